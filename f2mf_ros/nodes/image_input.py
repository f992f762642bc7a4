"""A subscription to a camera that follows its publisher's type and reliability."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CompressedImage, Image

from f2mf_ros.nodes.base import every
from f2mf_ros.nodes.declare import given_values

TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}


class Offer(NamedTuple):
    topic: str
    kind: str
    reliable: bool


class ImageInput:
    """Best effort loses large frames, and a reliable subscriber hears nothing from a best-effort camera."""

    def __init__(self, node: Node, topic: str, callback: Callable[[Any], None], wanted: Callable[[], bool]) -> None:
        self._node, self._callback, self._wanted = node, callback, wanted
        self.topic: str = node.resolve_topic_name(topic)
        self.offer: Offer | None = None
        self._subscription: Any = None
        self._timer = every(node, 0.1, self._follow)

    def _find_offer(self) -> Offer | None:
        for topic in (self.topic, f"{self.topic}/compressed"):
            if cameras := [info for info in self._node.get_publishers_info_by_topic(topic) if info.topic_type in TYPES]:
                reliable = all(info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in cameras)
                return Offer(topic, cameras[0].topic_type, reliable)
        return None

    def _follow(self) -> None:
        offer = (self._find_offer() or self.offer) if self._wanted() else None
        if offer == self.offer:
            return
        if self._subscription:  # DDS must let go of the old type first, so the new one waits for the next call.
            self._node.destroy_subscription(self._subscription)
            self._subscription = self.offer = None
        elif offer:
            qos = QoSProfile(
                depth=5, reliability=ReliabilityPolicy.RELIABLE if offer.reliable else ReliabilityPolicy.BEST_EFFORT
            )
            policies = [QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH]
            # Declaring this one would fix it at the first publisher's value.
            if f"qos_overrides.{offer.topic}.subscription.reliability" in given_values(self._node):
                policies.append(QoSPolicyKind.RELIABILITY)
            self._subscription = self._node.create_subscription(
                TYPES[offer.kind],
                offer.topic,
                self._callback,
                qos,
                qos_overriding_options=QoSOverridingOptions(policies),
            )
            self.offer = offer

    def explain_silence(self) -> str:
        if offer := self._find_offer():
            return f"{offer.topic} has a publisher, but no frames arrive: check the camera and its DDS profile"
        node = self._node
        others = [
            topic
            for topic, kinds in node.get_topic_names_and_types()
            if TYPES.keys() & set(kinds)
            and node.count_publishers(topic)
            and not any(ours in topic for ours in ("/present/", "/forecast/", "/optical_flow/"))
        ]
        return f"nobody publishes images on {self.topic}; " + (
            f"the image topics are: {', '.join(sorted(others))}" if others else "there are no image topics"
        )

    def destroy(self) -> None:
        self._node.destroy_timer(self._timer)
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
