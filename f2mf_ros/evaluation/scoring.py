"""Running models through a source, and scoring their maps beside copying, the flow warp and the oracle.

docs/evaluating.md describes the protocol.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.baselines import flow_warp, velocity
from f2mf_ros.evaluation.class_match import ClassMatch, match_classes
from f2mf_ros.evaluation.map_scores import HorizonScores, PresentScores
from f2mf_ros.evaluation.metrics import correctness, sample_pixels
from f2mf_ros.evaluation.references import GROUPS, HUMAN_LABELS, LARGE, OWN_MAP, Reference, from_labels
from f2mf_ros.evaluation.report import model_report
from f2mf_ros.evaluation.road_users import Arrival, RoadUserScorer
from f2mf_ros.evaluation.scores import DriveScores
from f2mf_ros.evaluation.sequences import Material
from f2mf_ros.evaluation.truth import REFERENCE_INTERVAL_S, Truth, Truths
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime.history import History
from f2mf_ros.runtime.matching import PendingForecasts
from f2mf_ros.runtime.pipeline import Pipeline
from f2mf_ros.runtime.results import Forecast, Result

LEAD_IN_NS = 595_000_000  # Forecasts count from 0.6 s into a stretch, so that every model is scored on the same frames.
GREY_AGES = (0.3, 0.0)  # seconds of pictures that are kept for the flow warp, which looks 0.2 s back
MOVING = 0.01  # picture widths a second, which a quarter of the picture must exceed
MOST_PIXELS = 1280 * 720  # Self-consistency samples a larger map on a grid: the networks see less than this anyway.


@dataclass
class _Origin:
    """A frame that was forecast from. Its maps count only once the longest horizon has arrived."""

    result: Result
    greys: list[tuple[int, np.ndarray]]
    scores: dict[float, HorizonScores] = field(default_factory=dict)

    @cached_property
    def velocity(self) -> np.ndarray:
        return velocity(self.greys)

    @cached_property
    def motion(self) -> str:
        speed = np.percentile(np.linalg.norm(self.velocity[::8, ::8], axis=2), 75)
        return "moving" if speed > MOVING * self.velocity.shape[1] else "standing"

    def score(self, forecast: Forecast, truth: np.ndarray, oracle: np.ndarray | None, match: ClassMatch) -> None:
        """There is an `oracle` where the truth is human labels, of which every pixel is scored."""
        stride = math.ceil(math.sqrt(truth.size / MOST_PIXELS)) if oracle is None else 1
        truth, last = sample_pixels(truth, stride), self.result.labels
        maps = {
            "forecast": sample_pixels(forecast.labels, stride),
            "flow warp": flow_warp(last, self.velocity, forecast.horizon, stride),
            "copy last": sample_pixels(last, stride),
        } | ({} if oracle is None else {"oracle": oracle})
        scores = self.scores[forecast.horizon] = HorizonScores()
        scores.frames[self.motion] = 1
        for name, labels in maps.items():
            scores.methods[self.motion, name] = Confusion(len(match.classes)).add(truth, match.model(labels))
        right = correctness(truth, match.model(maps["forecast"]))
        scores.calibration.add(sample_pixels(forecast.confidence, stride), right)
        scores.by_weight.add(255 - sample_pixels(forecast.novelty, stride), right)


class _Stretch:
    """Frames that follow one another with no gap or fault, and the forecasts that wait for later ones."""

    def __init__(self, start_ns: int, scores: DriveScores, road_users: RoadUserScorer | None) -> None:
        self.start_ns, self.road_users = start_ns, road_users
        self.greys: History[np.ndarray] = History(GREY_AGES)
        self.pending = [PendingForecasts[tuple[_Origin, Forecast]]() for _ in scores.horizons]
        self.origins: deque[_Origin] = deque()


class _Scorer:
    """One model on one source."""

    def __init__(self, pipeline: Pipeline, material: Material, truths: Truths, road_users: bool) -> None:
        self._pipeline, self._road_users = pipeline, road_users
        classes = pipeline.engine.classes
        if (match := match_classes(material.classes or classes, classes)) is None:
            raise F2MFError(
                f"none of the model's classes ({', '.join(classes.names)}) is named like a class of the human labels"
            )
        self._match = match
        self._large_match = truths.large and match_classes(truths.large.engine.classes, classes)
        horizons = {horizon: HorizonScores() for horizon in pipeline.horizons}
        human = material.classes is not None
        self.scores = DriveScores(material.name, material.part, classes, match.classes, human, horizons)
        self._stretch: _Stretch | None = None
        pipeline.reset()

    def end_stretch(self) -> None:
        if self._stretch and self._stretch.road_users:
            self._stretch.road_users.finish()
        self._stretch = None

    def end_sequence(self) -> None:
        self.end_stretch()
        self._pipeline.reset()

    def add(self, truth: Truth) -> None:
        result = self._pipeline.process(truth.frame)
        self.scores.log.add(result, truth.file or None)
        if result.fault or result.verdict.reset:
            self.end_stretch()
        if result.fault:
            return
        if truth.labels is not None:
            self._score_present(HUMAN_LABELS, self._match, truth.labels, result)
        if not result.verdict.kept:
            return
        if self._large_match and (large := truth.large_labels) is not None:
            self._score_present(LARGE, self._large_match, large, result)
        if self._stretch is None:
            road_users = RoadUserScorer(self.scores, truth.file) if self._road_users else None
            self._stretch = _Stretch(result.stamp_ns, self.scores, road_users)
        due = [] if truth.file else self._score_forecasts(self._stretch, truth, result)
        if self._stretch.road_users:
            self._stretch.road_users.add(truth.frame, result, self._references(truth, result), due)

    def _score_present(self, reference: str, match: ClassMatch, truth: np.ndarray, result: Result) -> None:
        scores = self.scores.present.setdefault(reference, PresentScores(match.classes))
        scores.count(match.truth(truth), match.model(result.labels), result.confidence)

    def _own_map(self, truth: Truth, result: Result) -> np.ndarray | None:
        """None between a user's label maps, where the present is itself only moved along the flow."""
        return None if self._pipeline.engine.segmenter is None and truth.frame.labels is None else result.labels

    def _references(self, truth: Truth, result: Result) -> dict[str, Reference]:
        if truth.lacks_references and truth.sampled and (labels := self._own_map(truth, result)) is not None:
            return {group: from_labels(OWN_MAP, labels, self.scores.model_classes, group) for group in GROUPS}
        return truth.references

    def _score_forecasts(self, stretch: _Stretch, truth: Truth, result: Result) -> list[Arrival]:
        stamp = result.stamp_ns
        stretch.greys.push(stamp, truth.grey)
        due = [arrived for pending in stretch.pending if (arrived := pending.due(stamp))]
        labels, oracle = (truth.labels, result.labels) if self.scores.human else (self._own_map(truth, result), None)
        if labels is not None:
            for origin, forecast in due:
                origin.score(forecast, self._match.truth(labels), oracle, self._match)
        while len(stretch.origins) > max(map(len, stretch.pending)):
            for horizon, scores in stretch.origins.popleft().scores.items():
                self.scores.horizons[horizon].add(scores)
        if result.forecasts and stamp - stretch.start_ns >= LEAD_IN_NS:
            origin = _Origin(result, list(stretch.greys.entries))
            stretch.origins.append(origin)
            for pending, forecast in zip(stretch.pending, result.forecasts, strict=True):
                pending.add(stamp, forecast.target_stamp, (origin, forecast))
        return [Arrival(origin.result, forecast) for origin, forecast in due]


def _why_unscored(scores: DriveScores) -> str:
    if scores.present or scores.road_users or any(horizon.methods for horizon in scores.horizons.values()):
        return ""
    need = LEAD_IN_NS / NS_PER_S + max(scores.horizons)
    if faults := [stretch for stretch in scores.log.stretches if stretch.fault]:
        count, cause = sum(stretch.frames for stretch in faults), max(faults, key=lambda fault: fault.frames).cause
        return f"nothing could be scored, as {count} of {scores.log.frames} frames had a fault: {cause}"
    return f"nothing could be scored: that takes {need:.1f} s without a gap, with frames near each horizon"


def score(
    pipelines: Sequence[Pipeline],
    material: Material,
    large: Pipeline | None = None,
    interval: float = REFERENCE_INTERVAL_S,
    road_users: bool = True,
    on_frame: Callable[[], Any] = lambda: None,
) -> list[DriveScores]:
    """The scores of each pipeline, on the same frames. `large` labels one of them every `interval` seconds."""
    truths = Truths(material, large, interval)
    scorers = [_Scorer(pipeline, material, truths, road_users) for pipeline in pipelines]
    for sequence in material.sequences:
        for frame, labels in sequence:
            on_frame()
            truth = truths.of_next(frame, labels)
            for scorer in scorers:
                scorer.add(truth)
        for scorer in scorers:
            scorer.end_sequence()
    if material.boxes:
        material.boxes.check_length(truths.frames)
    for scorer in scorers:
        scorer.scores.unscored = _why_unscored(scorer.scores)
    return [scorer.scores for scorer in scorers]


def evaluate(pipeline: Pipeline, material: Material) -> dict[str, Any]:
    """One model's report on one source. Road users are scored only if it has boxes."""
    (scores,) = score([pipeline], material, road_users=material.boxes is not None)
    if scores.unscored:
        raise F2MFError(scores.unscored)
    return model_report(material.name, [scores])
