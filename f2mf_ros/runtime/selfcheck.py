"""Scores each forecast against the segmentation of the frame that then came, beside copying the last map."""

from collections import deque
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.runtime.matching import PendingForecasts

NOW = "now"  # the key of forecasts for the moment at which they are published
WINDOW_NS = 2 * NS_PER_S  # the scores are over this long
MOST_FRAMES = 256  # in that window, which bounds the time at any frame rate
PATIENCE_NS = 3 * NS_PER_S  # longer than the window, so that one bad moment is no failure
MARGIN = 1.0  # mIoU. On a still scene the two are level, which is no fault.

Key = float | str  # a horizon, or NOW


class Score(NamedTuple):
    forecast: float
    copy: float
    failing: bool  # worse than copying for several seconds


def _overlaps(truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """2x256: each id's intersection and union. A confusion matrix would grow with the square of the classes."""
    hits, true, predicted = (np.bincount(ids, minlength=256) for ids in (truth[truth == labels], truth, labels))
    return np.stack([hits, true + predicted - hits])


class _RunningScore:
    def __init__(self, classes: int) -> None:
        self.pending: PendingForecasts[tuple[np.ndarray, np.ndarray]] = PendingForecasts()
        self.score: Score | None = None
        self._classes = classes
        self._recent: deque[tuple[int, np.ndarray]] = deque(maxlen=MOST_FRAMES)
        self._worse_since: int | None = None

    def settle(self, stamp: int, truth: np.ndarray) -> None:
        if (maps := self.pending.due(stamp)) is None or not (known := truth < self._classes).any():
            return
        self._recent.append((stamp, np.stack([_overlaps(truth[known], labels[known]) for labels in maps])))
        while stamp - self._recent[0][0] > WINDOW_NS:
            self._recent.popleft()
        totals = np.sum([counts for _, counts in self._recent], 0)[..., : self._classes]
        ours, copy = (100 * float(np.mean(hits[union > 0] / union[union > 0])) for hits, union in totals)
        if ours >= copy - MARGIN:
            self._worse_since = None
        elif self._worse_since is None:
            self._worse_since = stamp
        self.score = Score(ours, copy, self._worse_since is not None and stamp - self._worse_since >= PATIENCE_NS)


class SelfCheck:
    """Of one unbroken stretch of frames. All of its label maps have one size."""

    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._running: dict[Key, _RunningScore] = {}  # replaced whole, so that another thread can read the scores

    @property
    def scores(self) -> dict[Key, Score]:
        return {key: running.score for key, running in self._running.items() if running.score}

    def settle(self, stamp: int, present: np.ndarray, keys: Collection[Key]) -> None:
        """Call with every frame of the history. It scores the forecasts that are due, and drops all other keys."""
        self._running = {key: self._running.get(key) or _RunningScore(self._classes) for key in keys}
        for running in self._running.values():
            running.settle(stamp, present)

    def add(self, key: Key, stamp: int, target_stamp: int, forecast: np.ndarray, present: np.ndarray) -> None:
        if running := self._running.get(key):
            running.pending.add(stamp, target_stamp, (forecast, present))
