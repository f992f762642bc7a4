"""Choosing a bounded number of moments from all through a drive of unknown length."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from f2mf_ros.frame import NS_PER_S

T = TypeVar("T")


class EvenSample(Generic[T]):
    """At most `most` items, at least `interval` seconds apart. When it is full, every other one goes."""

    def __init__(self, interval: float, most: int) -> None:
        self._interval, self._most = interval, most
        self._kept: list[tuple[int, T]] = []

    @property
    def items(self) -> list[T]:
        return [item for _, item in self._kept]

    def offer(self, stamp: int, make: Callable[..., T], *arguments: object) -> None:
        """The item is made only if it is due."""
        if not self._kept or abs(stamp - self._kept[-1][0]) >= self._interval * NS_PER_S:
            self._kept.append((stamp, make(*arguments)))
            if len(self._kept) > self._most:
                self._kept, self._interval = self._kept[::2], 2 * self._interval


def sample_evenly(stamped: Iterable[tuple[int, T]], interval: float, most: int) -> list[T]:
    chosen: EvenSample[T] = EvenSample(interval, most)
    for stamp, item in stamped:
        chosen.offer(stamp, lambda same: same, item)
    return chosen.items
