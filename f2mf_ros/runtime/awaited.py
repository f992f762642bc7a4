"""Matching forecasts with the frames that they were for."""

from collections import deque
from typing import Generic, TypeVar

from f2mf_ros.frame import NS_PER_S

T = TypeVar("T")


class Awaited(Generic[T]):
    """The forecasts of one horizon whose time has not come. Stamps must rise; start a new one after a reset."""

    def __init__(self, horizon: float) -> None:
        self._horizon_ns = round(horizon * NS_PER_S)
        self._waiting: deque[tuple[int, T]] = deque(maxlen=1024)
        self._last_stamp: int | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, stamp: int, item: T) -> None:
        """`stamp` is that of the frame that the forecast was made from."""
        self._waiting.append((stamp + self._horizon_ns, item))

    def due(self, stamp: int) -> T | None:
        """Call with every frame: the forecast whose target is nearest to it, if this is its nearest frame too."""
        half_interval = 0 if self._last_stamp is None else (stamp - self._last_stamp) // 2
        self._last_stamp = stamp
        ripe = []
        while self._waiting and self._waiting[0][0] <= stamp + half_interval:
            ripe.append(self._waiting.popleft())
        near = [(abs(target - stamp), item) for target, item in ripe if abs(target - stamp) <= self._horizon_ns // 2]
        return min(near, key=lambda entry: entry[0])[1] if near else None
