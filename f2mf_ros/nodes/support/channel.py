"""A topic within one process. rclpy has no intra-process transport, and would copy every picture and tensor."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Channel(Generic[T]):
    """It has one subscriber, whose callback runs on the sender's thread and must only queue its work."""

    def __init__(self) -> None:
        self._subscriber: tuple[Callable[[T], None], Callable[[], bool]] | None = None
        self.breaks = 0  # the sender's count of items that may not follow the one before

    def subscribe(self, callback: Callable[[T], None], wanted: Callable[[], bool]) -> None:
        self._subscriber = callback, wanted

    @property
    def wanted(self) -> bool:
        return self._subscriber is not None and self._subscriber[1]()

    def send(self, item: T) -> None:
        if self._subscriber and self.wanted:
            self._subscriber[0](item)
