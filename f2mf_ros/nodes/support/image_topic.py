"""Subscriptions to a topic of pictures, which follow its publisher's type and reliability."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

from f2mf_ros.errors import F2MFError
from f2mf_ros.io.images import CAMERA_TYPES, TRANSPORTS, ImageDecoder, Picture
from f2mf_ros.nodes.support.declare import given_values
from f2mf_ros.nodes.support.node import every
from f2mf_ros.nodes.support.outputs import is_installed, message_class
from f2mf_ros.nodes.support.parameters import DecodingParameters
from f2mf_ros.nodes.support.publishers import Publishers

FOLLOW_S = 0.2  # how often the graph is searched for the publisher
RAW_DEPTH = 5
COMPRESSED_DEPTH = 100  # They are small, and one lost packet of a video spoils all frames up to the next key frame.
OUR_IMAGES = ("/present/", "/forecast/", "/optical_flow/", "/objects/", "/view/", "/legend")


class Offer(NamedTuple):
    topic: str
    kind: str
    reliable: bool


class ImageSubscription:
    """Best effort loses large frames, and a reliable subscriber hears nothing from a best-effort camera."""

    def __init__(self, node: Node, topic: str, callback: Callable[[Any], None], wanted: Callable[[], bool]) -> None:
        """It subscribes only while the pictures are `wanted`."""
        self._node, self._callback, self._wanted = node, callback, wanted
        self.topic: str = node.resolve_topic_name(topic)
        self.offer: Offer | None = None
        self._publishers = Publishers()
        self.breaks = 0  # how often a message may have come from another camera than the one before
        self._senders: set[bytes] = set()  # of the last message
        self._subscription: Any = None
        self._timer = every(node, FOLLOW_S, self._follow)

    def _find_offer(self) -> Offer | None:
        for topic in (self.topic + suffix for suffix in ("", *TRANSPORTS)):
            if publishers := self._node.get_publishers_info_by_topic(topic):
                self._publishers.update(publishers)
                live = self._publishers.live
                if live[0].topic_type in CAMERA_TYPES and is_installed(live[0].topic_type):
                    reliable = all(info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in live)
                    return Offer(topic, live[0].topic_type, reliable)
        self._publishers.update([])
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
                depth=RAW_DEPTH if offer.kind.endswith(("/Image", "/RawImage")) else COMPRESSED_DEPTH,
                reliability=ReliabilityPolicy.RELIABLE if offer.reliable else ReliabilityPolicy.BEST_EFFORT,
            )
            policies = [QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH]
            # Declaring this one would fix it at the first publisher's value.
            if f"qos_overrides.{offer.topic}.subscription.reliability" in given_values(self._node):
                policies.append(QoSPolicyKind.RELIABILITY)
            self._subscription = self._node.create_subscription(
                message_class(offer.kind),
                offer.topic,
                self._on_message,
                qos,
                qos_overriding_options=QoSOverridingOptions(policies),
            )
            self.offer = offer
            self._on_break()

    def _on_message(self, message: Any) -> None:
        if self.offer and self._node.count_publishers(self.offer.topic) != self._publishers.known:
            self._find_offer()  # A newcomer's first frame must not get through.
        admitted, senders = self._publishers.admit(), {bytes(each.endpoint_gid) for each in self._publishers.live}
        if not admitted or senders - self._senders:
            self.breaks += 1
            self._on_break()
        self._senders = senders
        if admitted:
            self._callback(message)

    def _on_break(self) -> None:
        """The next message does not follow the last."""

    @property
    def conflict(self) -> str:
        """Why the topic is not being used, or ""."""
        if len(names := self._publishers.names) < 2:
            return ""
        return (
            f"{self.offer.topic if self.offer else self.topic} has {len(names)} publishers ({', '.join(names)}), "
            "whose frames would be mixed: stop all but one, or give each its own topic"
        )

    def explain_silence(self) -> str:
        node = self._node
        if offer := self._find_offer():
            return f"{offer.topic} has a publisher, but no frames arrive: check the camera and its DDS profile"
        image_topics = {
            topic: kinds[0]
            for topic, kinds in node.get_topic_names_and_types()
            if kinds[0] in CAMERA_TYPES
            and node.count_publishers(topic)
            and not any(ours in topic for ours in OUR_IMAGES)
        }
        for topic, kind in image_topics.items():
            if topic.removeprefix(self.topic) in ("", *TRANSPORTS) and not is_installed(kind):
                return f"{topic} is a {kind}: install the ROS package {kind.partition('/')[0]} here"
        return f"nobody publishes images on {self.topic}; " + (
            f"the image topics are: {', '.join(sorted(image_topics))}" if image_topics else "there are no image topics"
        )

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        if self._subscription:
            self._node.destroy_subscription(self._subscription)


class CameraSubscription(ImageSubscription):
    """Gives each picture of a camera. A video's packets are all decoded, and the rest waits until it is asked for."""

    def __init__(
        self,
        node: Node,
        topic: str,
        settings: DecodingParameters,
        on_picture: Callable[[Picture], None],
        on_error: Callable[[F2MFError], None],
        wanted: Callable[[], bool],
    ) -> None:
        super().__init__(node, topic, self._decode, wanted)
        self._settings, self._on_picture, self._on_error = settings, on_picture, on_error
        self._on_break()

    def _on_break(self) -> None:
        self._decoder = ImageDecoder(self._settings.encoding, self._settings.bit_depth)

    def _decode(self, message: Any) -> None:
        try:
            pictures = self._decoder.feed(message)
        except F2MFError as error:
            self._on_error(error)
        else:
            for picture in pictures:
                self._on_picture(picture)

    def explain_silence(self) -> str:
        return (self._publishers.live and self._decoder.waiting) or super().explain_silence()
