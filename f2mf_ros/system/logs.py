"""Keeping a fault that comes with every frame from flooding the log."""

import logging
import time


class Throttle(logging.Filter):
    """Lets each kind of message through once in a while. The kind is the format string."""

    def __init__(self, seconds: float = 5.0) -> None:
        super().__init__()
        self._seconds = seconds
        self._last: dict[str, float] = {}

    def allows(self, kind: str) -> bool:
        now = time.monotonic()
        if now - self._last.get(kind, -self._seconds) < self._seconds:
            return False
        self._last = {other: when for other, when in self._last.items() if now - when < self._seconds} | {kind: now}
        return True

    def filter(self, record: logging.LogRecord) -> bool:
        return self.allows(str(record.msg))
