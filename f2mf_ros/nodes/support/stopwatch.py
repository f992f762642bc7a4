"""Where the time of one frame goes."""

import time
from dataclasses import dataclass, field


@dataclass
class Stopwatch:
    """Started when the frame arrives."""

    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    _last: float = field(default_factory=time.monotonic)

    def lap(self, stage: str) -> None:
        """Counts the time since the last lap towards `stage`."""
        now = time.monotonic()
        self.seconds[stage] = self.seconds.get(stage, 0.0) + now - self._last
        self._last = now

    @property
    def total(self) -> float:
        return sum(self.seconds.values()) + time.monotonic() - self._last

    def copy(self) -> "Stopwatch":
        """For another node, whose stages are its own from here on."""
        return Stopwatch(dict(self.seconds), self._last)
