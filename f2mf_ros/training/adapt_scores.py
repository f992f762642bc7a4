"""Whether adapted weights are better than those that they started from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch

from f2mf_ros.classes import CAMVID
from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.sources import open_source
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime.matching import PendingForecasts
from f2mf_ros.runtime.pipeline import Pipeline
from f2mf_ros.system import processes
from f2mf_ros.training.data.footage import evenly
from f2mf_ros.training.data.pools import Example

Scores = dict[str, dict[str, float]]  # for each comparison, the IoU of each class that it has

PRESENT, STREET = "present", "synthetic street"
CLEARLY_WORSE = 3.0  # points of IoU. The same training with another seed moves a rare class by about as much.
FEWEST_PIXELS = 200  # A class with fewer has an IoU that is mostly noise, and counts as not seen.
LEAD_IN = 0.5  # of an excerpt, by when the history is full and the first forecast is due
STREET_VIEWS = [(seed, time) for seed in range(4) for time in (0.0, 3.0)]  # No training uses these seeds.


def _mean(by_class: dict[str, float]) -> float:
    return sum(by_class.values()) / len(by_class) if by_class else math.nan


@dataclass(frozen=True)
class Comparison:
    before: Scores
    after: Scores
    road_users: Sequence[str]

    @property
    def means(self) -> dict[str, tuple[float, float]]:
        """mIoU on the user's drives before and after, over the same classes."""
        return {name: (_mean(old), _mean(self.after[name])) for name, old in self.before.items() if name != STREET}

    @property
    def losses(self) -> list[str]:
        """In words, all that got worse: a mean at all, or a class of road user clearly."""
        losses = [f"mIoU ({name}) {old:.1f} to {new:.1f}" for name, (old, new) in self.means.items() if not new >= old]
        for name, by_class in self.before.items():
            for user in self.road_users:
                if user in by_class and not (new := self.after[name].get(user, 0)) >= by_class[user] - CLEARLY_WORSE:
                    losses.append(f"{user} ({name}) {by_class[user]:.1f} to {new:.1f}")
        return losses

    @property
    def unchecked(self) -> list[str]:
        """The classes of road user that nothing could be scored on."""
        return [user for user in self.road_users if not any(user in by_class for by_class in self.before.values())]

    @property
    def gain(self) -> float:
        return sum(new - old for old, new in self.means.values())

    @property
    def better(self) -> bool:
        return not self.losses and self.gain > 0


def _by_class(counts: np.ndarray, names: Sequence[str]) -> dict[str, float]:
    iou = Confusion(len(names), counts).iou()
    return {name: float(iou[i]) for i, name in enumerate(names) if counts[i].sum() >= FEWEST_PIXELS}


@cache
def street_example(seed: int, time: float) -> Example:
    view = Street(seed).render(time)
    return view.rgb, view.labels


def _street_scores(pipeline: Pipeline) -> dict[str, float]:
    confusion = Confusion(len(CAMVID))
    for seed, time in STREET_VIEWS:
        rgb, labels = street_example(seed, time)
        pipeline.reset()
        confusion.add(labels, pipeline.step(rgb, 0).labels)
    return _by_class(confusion.counts, CAMVID.names)


@dataclass(frozen=True)
class Scorer:
    """Scores weights against the teacher on held-out excerpts: the present maps, and their forecasts.

    Training forgets most easily what the drives lack. So a class of road user that the excerpts do not show is scored
    on the synthetic street.
    """

    excerpts: Sequence[str]
    frames_each: int
    label: Callable[[np.ndarray], np.ndarray]
    horizon: float
    device: torch.device

    def _count(self, pipeline: Pipeline, excerpt: str) -> np.ndarray:
        frames, pending = list(open_source(excerpt)), PendingForecasts[np.ndarray]()
        scored = evenly(range(int(LEAD_IN * len(frames)), len(frames)), self.frames_each)
        present, ahead = Confusion(len(pipeline.classes)), Confusion(len(pipeline.classes))
        pipeline.reset()
        for index, frame in enumerate(frames[: scored[-1] + 1]):
            result, forecast = pipeline.step(frame.rgb, frame.stamp_ns), pending.due(frame.stamp_ns)
            if result.forecasts:
                pending.add(frame.stamp_ns, frame.stamp_ns + round(self.horizon * NS_PER_S), result.forecasts[0].labels)
            if index in scored:
                present.add(truth := self.label(frame.rgb), result.labels)
                if forecast is not None:
                    ahead.add(truth, forecast)
        return np.stack([present.counts, ahead.counts])

    def __call__(self, weights: Path) -> Scores:
        pipeline = Pipeline([self.horizon], str(self.device), weights, backend="torch")
        classes = pipeline.engine.classes
        now, ahead = np.sum(processes.share_out(lambda own: self._count(pipeline, own), self.excerpts, "scoring"), 0)
        scores = {PRESENT: _by_class(now, classes.names), f"{self.horizon:g} s ahead": _by_class(ahead, classes.names)}
        unseen = {classes.names[i] for i in classes.moving} - scores[PRESENT].keys()
        if unseen and classes.names == CAMVID.names:
            scores[STREET] = {name: iou for name, iou in _street_scores(pipeline).items() if name in unseen}
        return scores
