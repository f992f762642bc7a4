"""Judging a camera's stamps: which frames follow one another, and which stamps are wrong."""

from collections import deque
from collections.abc import Hashable
from enum import Enum
from itertools import pairwise
from statistics import median

from f2mf_ros.frame import NS_PER_S

MAX_GAP_NS = NS_PER_S // 2  # also how late a frame can be before it counts as a seek
FROZEN_AFTER = 10  # frames with one stamp
# This many new frames over this long, all of them late, mean that the clock stepped back.
STEPPED_BACK_FRAMES, STEPPED_BACK_NS = 4, NS_PER_S // 10
STAMPS_KEPT = 256  # bounds the memory at any frame rate
PERIOD_INTERVALS = 9  # the frame period is the median of this many intervals
OFF_BEAT = 0.25  # of the period. A stamp that is further out makes speeds wrong by more than the forecaster can absorb.


class Verdict(Enum):
    """What a frame did to the history."""

    KEPT = "kept"
    LATE = "the frame is late, or its stamp is repeated"
    REPEATED = "the picture is the same as the one before"
    UNUSABLE = "the picture is of no use"
    GAP = "there was a gap of more than 0.5 s"
    REWOUND = "the stamps went back"
    CHANGED = "the picture's size or camera changed"
    CUT = "the picture shows another scene"

    @property
    def kept(self) -> bool:
        """Whether the frame entered the history."""
        return self not in (Verdict.LATE, Verdict.REPEATED, Verdict.UNUSABLE)

    @property
    def reset(self) -> bool:
        """Whether the history started again with this frame."""
        return self.kept and self is not Verdict.KEPT


class StampJudge:
    def __init__(self) -> None:
        self.misplaced: int | None = None  # the stamp before the newest kept one, if it has turned out to be wrong
        self._view: tuple[Hashable, int] = (None, 0)
        self._kept: deque[int] = deque(maxlen=STAMPS_KEPT)
        self._late: deque[int] = deque(maxlen=STAMPS_KEPT)  # since the last kept frame
        self._rising: deque[int] = deque(maxlen=STAMPS_KEPT)  # the last run of new late stamps that rise
        self._last_stamp: int | None = None
        self._repeats = 0

    @property
    def frozen(self) -> bool:
        return self._repeats >= FROZEN_AFTER

    def judge(self, stamp: int, camera: Hashable = None, shot: int = 0) -> Verdict:
        """Frames only ever follow ones of an equal `camera` and `shot`."""
        self._repeats = self._repeats + 1 if stamp == self._last_stamp else 1
        self._last_stamp = stamp
        verdict = self._verdict(stamp, camera, shot)
        if verdict is Verdict.LATE:
            self._late.append(stamp)
            return verdict
        if verdict.reset:
            self._kept.clear()
        self.misplaced = self._kept[-1] if self._last_was_misplaced(stamp) else None
        self._view = camera, shot
        self._kept.append(stamp)
        self._late.clear()
        self._rising.clear()
        return verdict

    def _verdict(self, stamp: int, camera: Hashable, shot: int) -> Verdict:
        if not self._kept:
            return Verdict.KEPT
        if camera != self._view[0]:
            return Verdict.CHANGED
        ahead = stamp - self._kept[-1]
        if abs(ahead) > MAX_GAP_NS:
            return Verdict.GAP if ahead > 0 else Verdict.REWOUND
        if ahead > 0:
            return Verdict.KEPT if shot == self._view[1] else Verdict.CUT
        if stamp not in self._kept:
            if self._rising and stamp <= self._rising[-1]:
                self._rising.clear()
            self._rising.append(stamp)
            if len(self._rising) >= STEPPED_BACK_FRAMES and stamp - self._rising[0] >= STEPPED_BACK_NS:
                return Verdict.REWOUND
        return Verdict.LATE

    def _last_was_misplaced(self, stamp: int) -> bool:
        """A wrong stamp leaves its own place empty and crowds another. Lost or swapped frames crowd none."""
        if len(self._kept) < 3:
            return False
        *earlier, suspect = list(self._kept)[-PERIOD_INTERVALS - 2 :]
        period = median(later - sooner for sooner, later in pairwise(earlier))
        arrived = sorted([earlier[-1], suspect, stamp, *(late for late in self._late if late > earlier[-1])])
        intervals = [later - sooner for sooner, later in pairwise(arrived)]
        return min(intervals) < (1 - OFF_BEAT) * period and max(intervals) > (1 + OFF_BEAT) * period
