"""The sums that a score is made of. Those of several sources, or several processes, add up."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from f2mf_ros.classes import Classes
from f2mf_ros.evaluation.metrics import Calibration
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.ops.confusion import Confusion

WEIGHT_BINS = 10
MOMENTS_KEPT = 6
MOMENTS_APART_NS = 2 * NS_PER_S
STRETCHES = ("moving", "standing")


def summarise(confusion: Confusion, classes: Classes) -> dict[str, Any]:
    def number(value: float) -> float | None:
        return None if np.isnan(value) else round(float(value), 2)

    by_class = dict(zip(classes.names, map(number, confusion.iou()), strict=True))
    return {"all": number(confusion.miou()), "moving": number(confusion.miou(classes.moving)), "classes": by_class}


def _add_up(sums: dict[Any, Confusion], key: Any, confusion: Confusion) -> None:
    sums.setdefault(key, Confusion(confusion.classes)).counts += confusion.counts


@dataclass
class Moment:
    """A forecast that went badly."""

    wrong: float  # the share of pixels
    horizon: float
    source: str
    stamp_ns: int  # of the frame that it was made from
    seconds: float  # since the source's first frame
    jpeg: bytes = b""


def worst(moments: list[Moment]) -> list[Moment]:
    """Each from a scene of its own."""
    kept: list[Moment] = []
    for moment in sorted(moments, key=lambda moment: -moment.wrong):
        if all(
            other.source != moment.source or abs(other.stamp_ns - moment.stamp_ns) > MOMENTS_APART_NS for other in kept
        ):
            kept.append(moment)
    return kept[:MOMENTS_KEPT]


@dataclass
class Tally:
    """For one horizon."""

    frames: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STRETCHES, 0))
    methods: dict[tuple[str, str], Confusion] = field(default_factory=dict)  # by stretch and method
    calibration: Calibration = field(default_factory=Calibration)
    by_weight: Calibration = field(default_factory=Calibration)  # the same counts, by F2M weight

    def absorb(self, other: "Tally") -> None:
        self.frames = {stretch: count + other.frames[stretch] for stretch, count in self.frames.items()}
        self.calibration.counts += other.calibration.counts
        self.by_weight.counts += other.by_weight.counts
        for key, confusion in other.methods.items():
            _add_up(self.methods, key, confusion)

    def _summary(self, stretches: tuple[str, ...], classes: Classes) -> dict[str, Any]:
        methods: dict[str, Confusion] = {}
        for (stretch, name), confusion in self.methods.items():
            if stretch in stretches:
                _add_up(methods, name, confusion)
        scores = {name: summarise(confusion, classes) for name, confusion in methods.items()}
        return {"frames": sum(self.frames[stretch] for stretch in stretches), "methods": scores}

    def report(self, classes: Classes) -> dict[str, Any]:
        return {
            **self._summary(STRETCHES, classes),
            "calibration_error": round(self.calibration.error(), 4),
            "stretches": {stretch: self._summary((stretch,), classes) for stretch in STRETCHES if self.frames[stretch]},
            "by_confidence": self.calibration.curve(Calibration.BINS),
            "by_f2m_weight": self.by_weight.curve(WEIGHT_BINS),
        }


@dataclass
class Scores:
    classes: Classes
    human: bool  # whether the truth is human labels
    horizons: dict[float, Tally]
    present: dict[str, Confusion] = field(default_factory=dict)  # by what the segmenter is compared with
    present_frames: dict[str, int] = field(default_factory=dict)
    moments: list[Moment] = field(default_factory=list)

    def add_present(self, against: str, confusion: Confusion, frames: int = 1) -> None:
        _add_up(self.present, against, confusion)
        self.present_frames[against] = self.present_frames.get(against, 0) + frames

    def absorb(self, other: "Scores") -> None:
        for horizon, tally in other.horizons.items():
            self.horizons[horizon].absorb(tally)
        for against, confusion in other.present.items():
            self.add_present(against, confusion, other.present_frames[against])
        self.moments = worst(self.moments + other.moments)

    def report(self) -> dict[str, Any]:
        """Plain data; mIoU is in percent. docs/accuracy.md describes it."""
        present = {
            against: {"frames": self.present_frames[against], **summarise(confusion, self.classes)}
            for against, confusion in self.present.items()
        }
        return {
            "against": "human labels" if self.human else "self-consistency",
            "present": present.get("human"),
            "teacher_agreement": present.get("teacher"),
            "horizons": [
                {"seconds": horizon, **tally.report(self.classes)}
                for horizon, tally in self.horizons.items()
                if tally.methods
            ],
            "worst": [
                {
                    "source": moment.source,
                    "seconds": round(moment.seconds, 3),
                    "stamp_ns": moment.stamp_ns,
                    "horizon": moment.horizon,
                    "wrong": round(100 * moment.wrong, 2),
                }
                for moment in self.moments
            ],
        }
