"""The recent frames of one unbroken stretch of one camera, and the choice among them by stamp."""

from collections.abc import Hashable, Sequence
from enum import Enum
from typing import Generic, TypeVar

import numpy as np

from f2mf_ros.frame import NS_PER_S

MAX_GAP_NS = NS_PER_S // 2  # also how late a frame can be before it counts as a seek
MIN_SPACING_NS = NS_PER_S // 100  # frames closer than this are thinned, which bounds the memory
ENOUGH = 0.8  # of the oldest wanted age
FROZEN_AFTER = 10  # frames with one stamp
STEPPED_AFTER = (4, NS_PER_S // 10)  # this many new frames over this long, all late, mean that the clock stepped back

T = TypeVar("T")


class Verdict(Enum):
    """What a frame did to the history."""

    KEPT = "kept"
    LATE = "the frame is late or repeated"
    GAP = "there was a gap of more than 0.5 s"
    REWOUND = "the stamps went back"
    CHANGED = "the picture's size or camera changed"

    @property
    def reset(self) -> bool:
        return self not in (Verdict.KEPT, Verdict.LATE)


def choose(ages: Sequence[float] | np.ndarray, wanted: Sequence[float]) -> list[int] | None:
    """The indices of different frames nearest to the wanted ages, or None if they reach back too little.

    Both run from the oldest to the present.
    """
    if len(ages) < len(wanted) or ages[0] < ENOUGH * wanted[0]:
        return None
    chosen = [len(ages) - 1]
    for older in reversed(range(len(wanted) - 1)):
        chosen.insert(0, older + int(np.abs(np.subtract(ages[older : chosen[0]], wanted[older])).argmin()))
    return chosen


class History(Generic[T]):
    def __init__(self, wanted_ages: Sequence[float]) -> None:
        self.wanted_ages = wanted_ages
        self.entries: list[tuple[int, T]] = []
        self._camera: Hashable = None
        self._seen: list[int] = []  # reaches back as far as a frame can be late
        self._late: list[int] = []
        self._last_stamp: int | None = None
        self._repeats = 0

    @property
    def frozen(self) -> bool:
        return self._repeats >= FROZEN_AFTER

    def push(self, stamp: int, item: T, camera: Hashable = None) -> Verdict:
        """Frames are only ever combined with ones of an equal `camera`."""
        self._repeats = self._repeats + 1 if stamp == self._last_stamp else 1
        self._last_stamp = stamp
        verdict = self._judge(stamp, camera)
        if verdict is Verdict.LATE:
            return verdict
        if verdict.reset:
            self.entries, self._seen = [], []
        self._camera, self._late = camera, []
        self._seen = [seen for seen in self._seen[-255:] if stamp - seen <= MAX_GAP_NS] + [stamp]
        if len(self.entries) > 1 and self.entries[-1][0] - self.entries[-2][0] < MIN_SPACING_NS:
            self.entries.pop()
        self.entries.append((stamp, item))
        while (
            len(self.entries) > len(self.wanted_ages) and stamp - self.entries[1][0] >= self.wanted_ages[0] * NS_PER_S
        ):
            del self.entries[0]
        return verdict

    def _judge(self, stamp: int, camera: Hashable) -> Verdict:
        if not self.entries:
            return Verdict.KEPT
        if camera != self._camera:
            return Verdict.CHANGED
        ahead = stamp - self.entries[-1][0]
        if abs(ahead) > MAX_GAP_NS:
            return Verdict.GAP if ahead > 0 else Verdict.REWOUND
        if ahead > 0:
            return Verdict.KEPT
        if stamp not in self._seen:
            self._late = [*self._late[-255:], stamp] if self._late and stamp > self._late[-1] else [stamp]
            if len(self._late) >= STEPPED_AFTER[0] and stamp - self._late[0] >= STEPPED_AFTER[1]:
                return Verdict.REWOUND
        return Verdict.LATE

    def select(self) -> list[tuple[int, T]] | None:
        """The frames to forecast from, oldest first; None while the history fills."""
        chosen = choose([(self.entries[-1][0] - stamp) / NS_PER_S for stamp, _ in self.entries], self.wanted_ages)
        return None if chosen is None else [self.entries[i] for i in chosen]


class Pairing(Generic[T]):
    """Gives each frame the one before it, but never across a gap, a loop or a change of camera."""

    def __init__(self) -> None:
        self._history: History[None] = History((0.0,))
        self._last: tuple[int, T] | None = None

    @property
    def frozen(self) -> bool:
        return self._history.frozen

    def push(self, stamp: int, item: T, camera: Hashable = None) -> tuple[int, T] | None:
        verdict = self._history.push(stamp, None, camera)
        if verdict is Verdict.LATE:
            return None
        earlier, self._last = self._last, (stamp, item)
        return None if verdict.reset else earlier
