"""A subscription that is read when its messages are needed.

rclpy's executor rebuilds its wait set in Python for every message, which holds up the inference thread.
Odometry and TF come hundreds of times a second, and are needed only once a frame.
"""

from collections.abc import Iterator
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile


class _NeverExecuted(CallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class Mailbox:
    def __init__(self, node: Node, kind: Any, topic: str, qos: QoSProfile) -> None:
        self._node, self._kind = node, kind
        self._subscription = node.create_subscription(kind, topic, lambda _: None, qos, callback_group=_NeverExecuted())

    def take(self) -> Iterator[Any]:
        """The messages that have come since the last call, as far as the depth of the queue goes."""
        with (handle := self._subscription.handle):
            while taken := handle.take_message(self._kind, False):
                yield taken[0]

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
