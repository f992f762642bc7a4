"""Scoring the forecasts of a source beside copying, the flow warp and the oracle."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.baselines import flow_warp, small_grey, velocity
from f2mf_ros.evaluation.sequences import Material, Sequence
from f2mf_ros.evaluation.tally import Moment, Scores, Tally, worst
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.colors import side_by_side
from f2mf_ros.io.spread import Spread
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime.awaited import Awaited
from f2mf_ros.runtime.history import History, Verdict
from f2mf_ros.runtime.pipeline import Pipeline, Result

LEAD_IN_NS = 595_000_000  # Forecasts count from 0.6 s into a stretch, so that every model is scored on the same frames.
MOVING = 0.01  # picture widths a second, which a quarter of the picture must exceed
TEACHER_FRAMES, TEACHER_INTERVAL_S = 24, 1.0

Labeller = Callable[[np.ndarray], np.ndarray]


@dataclass
class _Origin:
    """A frame that was forecast from. It counts only once the longest horizon has arrived."""

    result: Result
    greys: list[tuple[int, np.ndarray]]
    tallies: dict[float, Tally] = field(default_factory=dict)

    @cached_property
    def velocity(self) -> np.ndarray:
        return velocity(self.greys)

    @cached_property
    def stretch(self) -> str:
        speed = np.percentile(np.linalg.norm(self.velocity[::8, ::8], axis=2), 75)
        return "moving" if speed > MOVING * self.velocity.shape[1] else "standing"

    def score(self, slot: int, truth: np.ndarray, oracle: np.ndarray | None, classes: int) -> float:
        """Returns the share of pixels that the forecast got wrong."""
        forecast, last = self.result.forecasts[slot], self.result.labels
        maps = {
            "forecast": forecast.labels,
            "flow warp": flow_warp(last, self.velocity, forecast.horizon),
            "copy last": last,
            "oracle": oracle,
        }
        tally = self.tallies[forecast.horizon] = Tally()
        tally.frames[self.stretch] = 1
        for name, labels in maps.items():
            if labels is not None:
                tally.methods[self.stretch, name] = Confusion(classes).add(truth, labels)
        known = truth != UNLABELLED
        right = (forecast.labels == truth)[known]
        tally.calibration.add(forecast.confidence[known], right)
        tally.by_weight.add(255 - forecast.novelty[known], right)
        return 1 - np.count_nonzero(right) / right.size if right.size else 0.0


class _Scorer:
    def __init__(self, pipeline: Pipeline, material: Material, on_frame: Callable[[], Any]) -> None:
        self._pipeline, self._source, self._on_frame = pipeline, material.name, on_frame
        tallies = {horizon: Tally() for horizon in pipeline.horizons}
        self.scores = Scores(pipeline.engine.classes, material.classes is not None, tallies)
        self.samples: Spread[tuple[np.ndarray, np.ndarray]] = Spread(TEACHER_INTERVAL_S, TEACHER_FRAMES)
        self._first_stamp: int | None = None

    def _note(self, wrong: float, origin: _Origin, slot: int, rgb: np.ndarray, truth: np.ndarray) -> None:
        forecast, stamp = origin.result.forecasts[slot], origin.result.stamp_ns
        moment = Moment(wrong, forecast.horizon, self._source, stamp, (stamp - (self._first_stamp or 0)) / NS_PER_S)
        self.scores.moments = worst([*self.scores.moments, moment])
        if any(kept is moment for kept in self.scores.moments):
            maps = [("what came", None), ("forecast", forecast.labels), ("its labels", truth)]
            sheet = side_by_side(rgb, maps, self._pipeline.colors, columns=3)
            moment.jpeg = cv2.imencode(".jpg", sheet[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()

    def add(self, sequence: Sequence) -> None:
        pipeline, scores, start = self._pipeline, self.scores, None
        classes, longest = len(scores.classes), int(np.argmax(pipeline.horizons))
        pipeline.reset()
        greys: History[np.ndarray] = History((0.3, 0.0))
        origins: deque[_Origin] = deque()
        for frame, labels in sequence:
            self._on_frame()
            stamp = frame.stamp_ns
            self._first_stamp = stamp if self._first_stamp is None else self._first_stamp
            result = pipeline.step(frame.rgb, stamp)
            self.samples.offer(stamp, lambda rgb, seen: (rgb, seen.labels), frame.rgb, result)
            if labels is not None:
                scores.add_present("human", Confusion(classes).add(labels, result.labels))
            verdict = greys.push(stamp, small_grey(frame.rgb), frame.rgb.shape)
            if verdict is Verdict.LATE:
                continue
            if start is None or verdict.reset:
                start, awaited = stamp, [Awaited[_Origin](horizon) for horizon in pipeline.horizons]
                origins.clear()
            truth, oracle = (labels, result.labels) if scores.human else (result.labels, None)
            for slot, waiting in enumerate(awaited):
                if (origin := waiting.due(stamp)) and truth is not None:
                    wrong = origin.score(slot, truth, oracle, classes)
                    if slot == longest:
                        self._note(wrong, origin, slot, frame.rgb, truth)
            while len(origins) > max(map(len, awaited)):
                for horizon, tally in origins.popleft().tallies.items():
                    scores.horizons[horizon].absorb(tally)
            if result.forecasts and stamp - start >= LEAD_IN_NS:
                origins.append(_Origin(result, list(greys.entries)))
                for waiting in awaited:
                    waiting.add(stamp, origins[-1])


def score(
    pipeline: Pipeline, material: Material, teacher: Labeller | None = None, on_frame: Callable[[], Any] = lambda: None
) -> Scores:
    """docs/accuracy.md describes the protocol."""
    if material.classes and material.classes.names != pipeline.classes:
        raise F2MFError(
            f"the labels have {len(material.classes)} classes and the weights other ones "
            f"({len(pipeline.classes)}): use weights trained on this set"
        )
    scorer = _Scorer(pipeline, material, on_frame)
    for sequence in material.sequences:
        scorer.add(sequence)
    scores = scorer.scores
    if not (scores.present or any(tally.methods for tally in scores.horizons.values())):
        need = LEAD_IN_NS / NS_PER_S + max(pipeline.horizons)
        raise F2MFError(
            f"nothing could be scored: that takes {need:.1f} s without a gap, with frames near each horizon"
        )
    if teacher:
        for rgb, labels in scorer.samples.items:
            taught = np.where(labels == UNLABELLED, labels, teacher(rgb))
            scores.add_present("teacher", Confusion(len(scores.classes)).add(taught, labels))
    return scores


def evaluate(pipeline: Pipeline, material: Material) -> dict[str, Any]:
    return score(pipeline, material).report()
