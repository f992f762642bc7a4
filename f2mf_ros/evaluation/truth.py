"""What each frame is scored against. It is worked out once, however many models are compared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from f2mf_ros.evaluation.baselines import small_grey
from f2mf_ros.evaluation.references import GROUPS, HUMAN_LABELS, LARGE, Reference, from_labels
from f2mf_ros.evaluation.sequences import Material
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.runtime.pipeline import Pipeline

REFERENCE_INTERVAL_S = 0.5  # Someone who runs across the road is in view for several of these.
EARLY = 0.02  # of the interval, so that jitter or rounding does not put a sample off by a frame


@dataclass
class Truth:
    frame: Frame
    labels: np.ndarray | None  # human ones
    number: int  # from 0
    sampled: bool  # whether it is one of the frames that `large` labels
    material: Material
    large: Pipeline | None

    @property
    def file(self) -> str:
        """The name of a still; empty for a frame of a drive."""
        return self.material.stills[self.number] if self.material.stills else ""

    @property
    def lacks_references(self) -> bool:
        """Whether no frame of the source has any."""
        return not (self.material.classes or self.material.boxes or self.large)

    @cached_property
    def grey(self) -> np.ndarray:
        return small_grey(self.frame.rgb)

    @cached_property
    def large_labels(self) -> np.ndarray | None:
        if not (self.large and self.sampled):
            return None
        self.large.reset()
        observation = self.large.observe(self.frame)
        return None if observation.fault else self.large.present(observation).labels

    @cached_property
    def references(self) -> dict[str, Reference]:
        """For each group, the best that the source has: human boxes, then human labels, then `large`."""
        boxes = self.material.boxes
        boxed = boxes.at(self.number) if boxes else {}
        if self.material.classes:
            kind, labels, classes = HUMAN_LABELS, self.labels, self.material.classes
        elif self.large:
            kind, labels, classes = LARGE, self.large_labels, self.large.engine.classes
        else:
            return boxed
        unboxed = [group for group in GROUPS if not (boxes and group in boxes.groups)]
        return boxed | {group: from_labels(kind, labels, classes, group) for group in unboxed if labels is not None}


class Truths:
    """Numbers a source's frames, and samples them for `large`."""

    def __init__(self, material: Material, large: Pipeline | None, interval: float) -> None:
        self._material, self.large, self._interval_ns = material, large, (1 - EARLY) * interval * NS_PER_S
        self.frames = 0
        self._last_sample: int | None = None

    def of_next(self, frame: Frame, labels: np.ndarray | None) -> Truth:
        stamp, last = frame.stamp_ns, self._last_sample
        if sampled := last is None or abs(stamp - last) >= self._interval_ns:
            self._last_sample = stamp
        self.frames += 1
        return Truth(frame, labels, self.frames - 1, sampled, self._material, self.large)
