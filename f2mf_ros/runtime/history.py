"""The recent frames of one unbroken stretch of one camera, and the choice among them by stamp."""

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

import numpy as np

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.runtime.stamps import MAX_GAP_NS, StampJudge, Verdict

MIN_SPACING_NS = NS_PER_S // 100  # frames closer than this are thinned, which bounds the memory
LEAST_REACH = 0.8  # of the oldest wanted age, so that a camera at 10 Hz forecasts from its fourth frame

T = TypeVar("T")


def choose(ages: Sequence[float] | np.ndarray, wanted: Sequence[float]) -> list[int] | None:
    """The indices of different frames that are spaced most like the wanted ages, or None if they reach back too little.

    Both run from the oldest to the present. Equal gaps give pairs that an earlier choice had too, at any frame rate.
    """
    if len(ages) < len(wanted) or ages[0] < LEAST_REACH * wanted[0]:
        return None
    chosen = [len(ages) - 1]
    for older in reversed(range(len(wanted) - 1)):
        age = ages[chosen[0]] + wanted[older] - wanted[older + 1]
        chosen.insert(0, older + int(np.abs(np.subtract(ages[older : chosen[0]], age)).argmin()))
    return chosen


class History(Generic[T]):
    def __init__(self, wanted_ages: Sequence[float]) -> None:
        self.wanted_ages = wanted_ages
        self.entries: list[tuple[int, T]] = []
        self.stamps = StampJudge()

    @property
    def frozen(self) -> bool:
        return self.stamps.frozen

    def push(self, stamp: int, item: T, camera: Hashable = None, shot: int = 0) -> Verdict:
        """Frames are only ever combined with ones of an equal `camera` and `shot`."""
        verdict, entries = self.stamps.judge(stamp, camera, shot), self.entries
        if not verdict.kept:
            return verdict
        if verdict.reset:
            entries.clear()
        crowded = len(entries) > 1 and entries[-1][0] - entries[-2][0] < MIN_SPACING_NS
        if entries and (crowded or self.stamps.misplaced is not None):
            entries.pop()
        entries.append((stamp, item))
        while len(entries) > len(self.wanted_ages) and stamp - entries[1][0] >= self.wanted_ages[0] * NS_PER_S:
            del entries[0]
        return verdict

    def pass_over(self, stamp: int) -> bool:
        """Takes note of a frame that is left out, and says whether that emptied the history.

        After a long fault in which the clock stepped back, the next good stamp can seem to follow the last one.
        """
        broken = bool(self.entries) and abs(stamp - self.entries[-1][0]) > MAX_GAP_NS
        if broken:
            self.entries.clear()
        return broken

    def select(self) -> list[tuple[int, T]] | None:
        """The frames to forecast from, oldest first; None while the history fills."""
        chosen = choose([(self.entries[-1][0] - stamp) / NS_PER_S for stamp, _ in self.entries], self.wanted_ages)
        return None if chosen is None else [self.entries[i] for i in chosen]


class Pairing(Generic[T]):
    """Gives each frame the one before it, but never across a gap, a loop or a change of camera."""

    def __init__(self) -> None:
        self._stamps = StampJudge()
        self._last: tuple[int, T] | None = None

    @property
    def frozen(self) -> bool:
        return self._stamps.frozen

    def push(self, stamp: int, item: T, camera: Hashable = None) -> tuple[int, T] | None:
        verdict = self._stamps.judge(stamp, camera)
        if not verdict.kept:
            return None
        earlier, self._last = self._last, (stamp, item)
        return None if verdict.reset else earlier
