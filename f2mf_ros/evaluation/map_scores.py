"""Pixel counts of label maps against the truth. The counts of several drives, or several processes, add up."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from f2mf_ros.classes import Classes
from f2mf_ros.evaluation.class_match import OTHER
from f2mf_ros.evaluation.metrics import Calibration, correctness
from f2mf_ros.ops.confusion import Confusion

WEIGHT_BINS = 10
MOTIONS = ("moving", "standing")


def summarise(confusion: Confusion, classes: Classes) -> dict[str, Any]:
    """mIoU in percent over all classes and over the moving ones, and each class's IoU."""

    def number(value: float) -> float | None:
        return None if np.isnan(value) else round(float(value), 2)

    by_class = dict(zip(classes.names, map(number, confusion.iou()), strict=True))
    by_class.pop(OTHER, None)
    whole = confusion.miou(range(len(by_class)))
    return {"all": number(whole), "moving": number(confusion.miou(classes.moving)), "classes": by_class}


def _add_up(sums: dict[Any, Confusion], key: Any, confusion: Confusion) -> None:
    sums.setdefault(key, Confusion(confusion.classes)).counts += confusion.counts


@dataclass
class PresentScores:
    """The segmenter's maps against one reference."""

    classes: Classes
    frames: int = 0
    calibration: Calibration = field(default_factory=Calibration)

    def __post_init__(self) -> None:
        self.confusion = Confusion(len(self.classes))

    def count(self, truth: np.ndarray, labels: np.ndarray, confidence: np.ndarray) -> None:
        self.frames += 1
        self.confusion.add(truth, labels)
        self.calibration.add(confidence, correctness(truth, labels))

    def add(self, other: "PresentScores") -> None:
        self.frames += other.frames
        self.confusion.counts += other.confusion.counts
        self.calibration.counts += other.calibration.counts

    def report(self) -> dict[str, Any]:
        return {
            "frames": self.frames,
            **summarise(self.confusion, self.classes),
            "calibration_error": round(self.calibration.error(), 4),
            "by_confidence": self.calibration.curve(Calibration.BINS),
        }


@dataclass
class HorizonScores:
    """The forecasts of one horizon, and the baselines on the same frames."""

    frames: Counter[str] = field(default_factory=Counter)  # by motion
    methods: dict[tuple[str, str], Confusion] = field(default_factory=dict)  # by motion and method
    calibration: Calibration = field(default_factory=Calibration)
    by_weight: Calibration = field(default_factory=Calibration)  # the same counts, by F2M weight

    def add(self, other: "HorizonScores") -> None:
        self.frames += other.frames
        self.calibration.counts += other.calibration.counts
        self.by_weight.counts += other.by_weight.counts
        for key, confusion in other.methods.items():
            _add_up(self.methods, key, confusion)

    def _summary(self, motions: tuple[str, ...], classes: Classes) -> dict[str, Any]:
        methods: dict[str, Confusion] = {}
        for (motion, name), confusion in self.methods.items():
            if motion in motions:
                _add_up(methods, name, confusion)
        scores = {name: summarise(confusion, classes) for name, confusion in methods.items()}
        return {"frames": sum(self.frames[motion] for motion in motions), "methods": scores}

    def report(self, classes: Classes) -> dict[str, Any]:
        return {
            **self._summary(MOTIONS, classes),
            "calibration_error": round(self.calibration.error(), 4),
            "stretches": {motion: self._summary((motion,), classes) for motion in MOTIONS if self.frames[motion]},
            "by_confidence": self.calibration.curve(Calibration.BINS),
            "by_f2m_weight": self.by_weight.curve(WEIGHT_BINS),
        }
