"""Matching forecasts with the frames that they were for."""

from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")

MOST_PENDING = 1024  # a second of forecasts at any camera's rate


class PendingForecasts(Generic[T]):
    """Forecasts whose time has not come. Their horizons can differ. Start a new one when the history starts again."""

    def __init__(self) -> None:
        self._pending: deque[tuple[int, int, T]] = deque(maxlen=MOST_PENDING)
        self._last_stamp: int | None = None

    def __len__(self) -> int:
        return len(self._pending)

    def add(self, stamp: int, target_stamp: int, item: T) -> None:
        """`stamp` is that of the frame that the forecast was made from."""
        self._pending.append((stamp, target_stamp, item))

    def due(self, stamp: int) -> T | None:
        """Call with every frame: the forecast whose target is nearest to it, if this is its nearest frame too.

        A forecast that misses the frame by more than half of its horizon is matched with none.
        """
        half_interval = 0 if self._last_stamp is None else (stamp - self._last_stamp) // 2
        self._last_stamp = stamp
        near = []
        for _ in range(len(self._pending)):
            made, target, item = entry = self._pending.popleft()
            if target > stamp + half_interval:
                self._pending.append(entry)
            elif abs(target - stamp) <= (target - made) // 2:
                near.append((abs(target - stamp), item))
        return min(near, key=lambda match: match[0])[1] if near else None
