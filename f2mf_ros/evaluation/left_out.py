"""How long a drive was, and which stretches of it could not be scored."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.runtime.results import Result
from f2mf_ros.runtime.stamps import MAX_GAP_NS, Verdict

JOINED_WITHIN_S = 1.0  # A cause that comes back this soon extends its stretch, as when every frame is sent twice.


@dataclass
class Stretch:
    cause: str
    fault: str | None  # the kind of camera fault, if it was one
    start: float  # seconds since the drive's first frame
    end: float
    frames: int  # none for a gap, or where the stamps went back
    file: str | None = None  # of a still


class DriveLog:
    def __init__(self) -> None:
        self.frames = 0
        self.seconds = 0.0  # without the gaps
        self.stretches: list[Stretch] = []
        self._first_stamp = self._last_stamp = 0
        self._latest: dict[str, Stretch] = {}  # by the kind of cause

    def seconds_at(self, stamp_ns: int) -> float:
        """Since the drive's first frame."""
        return (stamp_ns - self._first_stamp) / NS_PER_S

    def add(self, result: Result, file: str | None = None) -> None:
        """`file` names a still, which has no place in time."""
        stamp, verdict = result.stamp_ns, result.verdict
        if not self.frames:
            self._first_stamp = self._last_stamp = stamp
        self.frames += 1
        now = self.seconds_at(stamp)
        if result.fault:
            self._leave_out(Stretch(str(result.fault), result.fault.kind, now, now, 1, file))
        elif not verdict.kept:
            self._leave_out(Stretch(verdict.value, None, now, now, 1))
        elif verdict.reset and (verdict is not Verdict.GAP or stamp - self._last_stamp > MAX_GAP_NS):
            # A gap that is only the frames that were left out is listed already.
            start = self.seconds_at(self._last_stamp) if verdict is Verdict.GAP else now
            self._leave_out(Stretch(verdict.value, None, start, now, 0))
        if verdict is not Verdict.LATE:
            if not file and 0 < stamp - self._last_stamp <= MAX_GAP_NS:
                self.seconds += (stamp - self._last_stamp) / NS_PER_S
            self._last_stamp = stamp

    def _leave_out(self, new: Stretch) -> None:
        kind = new.fault or new.cause
        latest = self._latest.get(kind)
        if latest and not new.file and abs(new.start - latest.end) <= JOINED_WITHIN_S:
            latest.end, latest.frames = max(latest.end, new.end), latest.frames + new.frames
        else:
            self._latest[kind] = new
            self.stretches.append(new)

    @property
    def faults(self) -> Counter[str]:
        """Frames by the kind of fault."""
        counts: Counter[str] = Counter()
        for stretch in self.stretches:
            if stretch.fault:
                counts[stretch.fault] += stretch.frames
        return counts

    def report(self) -> dict[str, Any]:
        return {
            "frames": self.frames,
            "seconds": round(self.seconds, 3),
            "faults": dict(self.faults),
            "left_out": [
                vars(stretch) | {"start": round(stretch.start, 3), "end": round(stretch.end, 3)}
                for stretch in self.stretches
            ],
        }
