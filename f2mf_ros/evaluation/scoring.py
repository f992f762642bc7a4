"""Scoring the forecasts of a source beside copying, the flow warp and the oracle."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from f2mf_ros.classes import UNLABELLED, Classes
from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.baselines import flow_warp, small_grey, velocity
from f2mf_ros.evaluation.sequences import Material, Sequence
from f2mf_ros.io.frame import NS_PER_S
from f2mf_ros.metrics import Calibration, Confusion
from f2mf_ros.runtime.awaited import Awaited
from f2mf_ros.runtime.history import History, Verdict
from f2mf_ros.runtime.pipeline import Pipeline, Result

LEAD_IN_NS = 595_000_000  # Forecasts count from 0.6 s into a stretch, so that every model is scored on the same frames.


def summarise(confusion: Confusion, classes: Classes) -> dict[str, Any]:
    def number(value: float) -> float | None:
        return None if np.isnan(value) else round(float(value), 2)

    by_class = dict(zip(classes.names, map(number, confusion.iou()), strict=True))
    return {"all": number(confusion.miou()), "moving": number(confusion.miou(classes.moving)), "classes": by_class}


@dataclass
class _Tally:
    """The sums for one horizon."""

    frames: int = 0
    methods: dict[str, Confusion] = field(default_factory=dict)
    calibration: Calibration = field(default_factory=Calibration)

    def absorb(self, other: "_Tally") -> None:
        self.frames += other.frames
        self.calibration.counts += other.calibration.counts
        for name, confusion in other.methods.items():
            self.methods.setdefault(name, Confusion(confusion.classes)).counts += confusion.counts


@dataclass
class _Origin:
    """A frame that was forecast from. It counts only once the longest horizon has arrived."""

    result: Result
    greys: list[tuple[int, np.ndarray]]
    tallies: dict[int, _Tally] = field(default_factory=dict)

    @cached_property
    def velocity(self) -> np.ndarray:
        return velocity(self.greys)

    def score(self, slot: int, truth: np.ndarray, oracle: np.ndarray | None, classes: int) -> None:
        forecast, last = self.result.forecasts[slot], self.result.labels
        maps = {
            "forecast": forecast.labels,
            "flow warp": flow_warp(last, self.velocity, forecast.horizon),
            "copy last": last,
            "oracle": oracle,
        }
        tally = _Tally(
            1, {name: Confusion(classes).add(truth, labels) for name, labels in maps.items() if labels is not None}
        )
        known = truth != UNLABELLED
        tally.calibration.add(forecast.confidence[known], (forecast.labels == truth)[known])
        self.tallies[slot] = tally


class Scorer:
    def __init__(self, pipeline: Pipeline, human: bool, on_frame: Callable[[], Any]) -> None:
        self._pipeline, self._human, self._on_frame = pipeline, human, on_frame
        self._classes = pipeline.engine.classes
        self._present, self._labelled = Confusion(len(self._classes)), 0
        self._tallies = [_Tally() for _ in pipeline.horizons]

    def add(self, sequence: Sequence) -> None:
        pipeline, start = self._pipeline, None
        pipeline.reset()
        greys: History[np.ndarray] = History((0.3, 0.0))
        origins: deque[_Origin] = deque()
        for frame, labels in sequence:
            self._on_frame()
            stamp = frame.stamp_ns
            result = pipeline.step(frame.rgb, stamp)
            if labels is not None:
                self._present.add(labels, result.labels)
                self._labelled += 1
            verdict = greys.push(stamp, small_grey(frame.rgb), frame.rgb.shape)
            if verdict is Verdict.LATE:
                continue
            if start is None or verdict.reset:
                start, awaited = stamp, [Awaited[_Origin](horizon) for horizon in pipeline.horizons]
                origins.clear()
            truth, oracle = (labels, result.labels) if self._human else (result.labels, None)
            for slot, waiting in enumerate(awaited):
                if (origin := waiting.due(stamp)) and truth is not None:
                    origin.score(slot, truth, oracle, len(self._classes))
            while len(origins) > max(map(len, awaited)):
                for slot, tally in origins.popleft().tallies.items():
                    self._tallies[slot].absorb(tally)
            if result.forecasts and stamp - start >= LEAD_IN_NS:
                origins.append(_Origin(result, list(greys.entries)))
                for waiting in awaited:
                    waiting.add(stamp, origins[-1])

    def report(self) -> dict[str, Any]:
        horizons = [
            {
                "seconds": horizon,
                "frames": tally.frames,
                "calibration_error": round(tally.calibration.error(), 4),
                "methods": {name: summarise(confusion, self._classes) for name, confusion in tally.methods.items()},
            }
            for horizon, tally in zip(self._pipeline.horizons, self._tallies, strict=True)
            if tally.frames
        ]
        present = {"frames": self._labelled, **summarise(self._present, self._classes)} if self._human else None
        return {
            "against": "human labels" if self._human else "self-consistency",
            "present": present,
            "horizons": horizons,
        }


def evaluate(pipeline: Pipeline, material: Material, on_frame: Callable[[], Any] = lambda: None) -> dict[str, Any]:
    """mIoU in percent, as plain data. docs/accuracy.md describes the protocol."""
    if material.classes and material.classes.names != pipeline.classes:
        raise F2MFError(
            f"the labels have {len(material.classes)} classes and the weights other ones "
            f"({len(pipeline.classes)}): use weights trained on this set"
        )
    scorer = Scorer(pipeline, material.classes is not None, on_frame)
    for sequence in material.sequences:
        scorer.add(sequence)
    report = scorer.report()
    if not (report["present"] or report["horizons"]):
        need = LEAD_IN_NS / NS_PER_S + max(pipeline.horizons)
        raise F2MFError(
            f"nothing could be scored: that takes {need:.1f} s without a gap, with frames near each horizon"
        )
    return report
