"""What a node knows about how it is doing. The executor and the worker both write; the executor reads."""

import time
from collections import Counter, deque
from enum import Enum
from statistics import median_high
from typing import NamedTuple

import numpy as np

from f2mf_ros.runtime.stamps import MAX_GAP_NS

RECENT_S = 2.0  # how long an event stays in the diagnostics
SILENT_S = 1.0  # with no frame for this long, there is no input or no output
TIMES_KEPT = 240  # for the rates: RECENT_S at 120 Hz
LATENCIES_KEPT = 200
INTERVALS_KEPT = 31  # Their median is the camera's usual interval.


class State(Enum):
    """The value is the start of the diagnostic message."""

    FINE = "fine"
    INACTIVE = "inactive"
    WARMING_UP = "warming up"
    LATE = "late"
    NO_INPUT = "no input"
    FAILED = "failed"


class Status(NamedTuple):
    state: State
    cause: str = ""


def _rate(times: deque[float]) -> float:
    now = time.monotonic()
    recent = [when for when in times.copy() if now - when < RECENT_S]
    return (len(recent) - 1) / (recent[-1] - recent[0]) if len(recent) > 1 and recent[-1] > recent[0] else 0.0


class Health:
    def __init__(self) -> None:
        self.counts = Counter(
            dict.fromkeys(
                ("frames_received", "frames_processed", "frames_lost", "frames_skipped", "frames_rejected"), 0
            )
        )
        self._inputs: deque[float] = deque(maxlen=TIMES_KEPT)
        self._outputs: deque[float] = deque(maxlen=TIMES_KEPT)
        self._latencies: deque[float] = deque(maxlen=LATENCIES_KEPT)
        self._intervals: deque[int] = deque(maxlen=INTERVALS_KEPT)
        self._last_stamp: int | None = None
        self._notes: dict[str, tuple[float, str]] = {}

    def received(self) -> None:
        self.counts["frames_received"] += 1
        self._inputs.append(time.monotonic())

    def count_lost(self, stamp: int) -> None:
        """A frame is taken as lost where the stamps leave room for it at the usual interval."""
        interval = 0 if self._last_stamp is None else stamp - self._last_stamp
        if 0 < interval <= MAX_GAP_NS:
            self._intervals.append(interval)
            self.counts["frames_lost"] += max(0, round(interval / median_high(self._intervals)) - 1)
        if not -MAX_GAP_NS <= interval < 0:
            self._last_stamp = stamp

    def processed(self, latency: float) -> None:
        self.counts["frames_processed"] += 1
        self._outputs.append(time.monotonic())
        self._latencies.append(latency)

    @property
    def has_input(self) -> bool:
        return bool(self._inputs) and time.monotonic() - self._inputs[-1] < SILENT_S

    @property
    def has_output(self) -> bool:
        return bool(self._outputs) and time.monotonic() - self._outputs[-1] < SILENT_S

    def note(self, kind: str, text: str) -> None:
        self._notes[kind] = (time.monotonic(), text)

    def recent(self, kind: str) -> str:
        """The text of the last note of this kind, if it is recent."""
        when, text = self._notes.get(kind, (0.0, ""))
        return text if time.monotonic() - when < RECENT_S else ""

    def values(self) -> dict[str, str]:
        values = {"input_rate_hz": f"{_rate(self._inputs):.1f}", "output_rate_hz": f"{_rate(self._outputs):.1f}"}
        values |= {name: str(count) for name, count in dict(self.counts).items()}
        if latencies := list(self._latencies.copy()):
            values |= {f"latency_p{rank}_ms": f"{1000 * np.percentile(latencies, rank):.1f}" for rank in (50, 99)}
        return values
