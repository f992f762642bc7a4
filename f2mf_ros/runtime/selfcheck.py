"""Scores each forecast against the segmentation of the frame that then came, beside copying the last map."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime.awaited import Awaited

WINDOW_NS = 2 * NS_PER_S
PATIENCE_NS = 3 * NS_PER_S
MARGIN = 1.0  # mIoU. On a still scene the two are level, which is no fault.


class Score(NamedTuple):
    forecast: float
    copy: float
    failing: bool  # worse than copying for several seconds


class _Track:
    """The running scores of one horizon."""

    def __init__(self, horizon: float, classes: int) -> None:
        self.awaited: Awaited[tuple[np.ndarray, np.ndarray]] = Awaited(horizon)
        self.score: Score | None = None
        self._classes = classes
        self._recent: deque[tuple[int, np.ndarray]] = deque(maxlen=256)
        self._worse_since: int | None = None

    def settle(self, stamp: int, truth: np.ndarray) -> None:
        if (maps := self.awaited.due(stamp)) is None:
            return
        maps = (cv2.resize(maps[0], truth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT), maps[1])
        self._recent.append((stamp, np.stack([Confusion(self._classes).add(truth, labels).counts for labels in maps])))
        while stamp - self._recent[0][0] > WINDOW_NS:
            self._recent.popleft()
        ours, copy = (
            Confusion(self._classes, total).miou() for total in np.sum([counts for _, counts in self._recent], 0)
        )
        if not ours < copy - MARGIN:
            self._worse_since = None
        elif self._worse_since is None:
            self._worse_since = stamp
        self.score = Score(ours, copy, self._worse_since is not None and stamp - self._worse_since >= PATIENCE_NS)


class SelfCheck:
    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._tracks: dict[float, _Track] = {}  # replaced whole, so that another thread can read the scores

    @property
    def scores(self) -> dict[float, Score]:
        return {horizon: track.score for horizon, track in self._tracks.items() if track.score}

    def update(self, stamp: int, present: np.ndarray, forecasts: Mapping[float, np.ndarray]) -> None:
        """Call with every frame of the history. With no forecasts, as after a reset, the check starts again."""
        self._tracks = {horizon: self._tracks.get(horizon) or _Track(horizon, self._classes) for horizon in forecasts}
        for horizon, track in self._tracks.items():
            track.settle(stamp, present)
            track.awaited.add(stamp, (forecasts[horizon], present))
