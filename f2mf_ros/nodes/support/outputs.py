"""Publishers that do no work while nobody listens."""

import array
import threading
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from rclpy.publisher import PublisherEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import Image

from f2mf_ros.io.colors import Colors
from f2mf_ros.io.messages import Filler
from f2mf_ros.nodes.support.node import BaseNode

DEPTH = 3


def latched(depth: int = 1) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def is_installed(kind: str) -> bool:
    """Whether this ROS has the package of a type such as tf2_msgs/msg/TFMessage. The ROS wheels lack some."""
    return find_spec(kind.partition("/")[0]) is not None


@cache
def message_class(kind: str) -> Any:
    package, _, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def _array(values: np.ndarray) -> Any:
    """rclpy takes an array.array as it is. Anything else it may check item by item, which takes 500 ms a picture."""
    packed = array.array(values.dtype.char)
    packed.frombytes(values.tobytes() if not values.size else values.data.cast("B"))
    return packed


FILL = Filler(lambda kind, **fields: message_class(kind)(**fields), _array)


class Output:
    """Reliable, because RViz subscribes that way. Any thread may publish, also while another closes it."""

    def __init__(self, node: BaseNode[Any], kind: Any, topic: str, qos: QoSProfile | int = DEPTH) -> None:
        self._node = node
        self._lock = threading.Lock()
        self._publisher = node.create_publisher(
            kind,
            topic,
            qos,
            qos_overriding_options=QoSOverridingOptions.with_default_policies(),
            # The executor would poll the default callbacks of every publisher, in Python, for each message.
            event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
        )

    @property
    def wanted(self) -> bool:
        with self._lock:
            return bool(self._node.active and self._publisher and self._publisher.get_subscription_count())

    def publish(self, build: Callable[..., Any], *arguments: Any) -> None:
        """Builds the message only if somebody listens. `build` may return None for no message."""
        if self.wanted and (message := build(*arguments)) is not None and self._node.active:
            self.send(message)

    def send(self, message: Any) -> None:
        """Publishes whether or not somebody listens yet, as a latched topic must."""
        with self._lock:
            if self._publisher:
                self._publisher.publish(message)

    def close(self) -> None:
        with self._lock:
            self._node.destroy_publisher(self._publisher)
            self._publisher = None


class OutputGroup:
    """Outputs by topic. The set of topics can change while another thread publishes."""

    def __init__(self, node: BaseNode[Any], kinds: Mapping[str, Any]) -> None:
        self._node = node
        self.outputs: dict[str, Output] = {}
        self.advertise(kinds)

    def advertise(self, kinds: Mapping[str, Any]) -> None:
        """`kinds` has the message class of each topic. Topics that stay keep their subscribers."""
        old = self.outputs
        self.outputs = {topic: old.get(topic) or Output(self._node, kind, topic) for topic, kind in kinds.items()}
        for topic in old.keys() - kinds.keys():
            old[topic].close()

    def add(self, topic: str, kind: Any, qos: QoSProfile | int = DEPTH) -> Output:
        """The topic's output, which is made if there is none yet."""
        if topic not in self.outputs:
            self.outputs = self.outputs | {topic: Output(self._node, kind, topic, qos)}
        return self.outputs[topic]

    def wanted(self, *topics: str) -> bool:
        return any(output.wanted for output in map(self.outputs.get, topics) if output)

    def publish(self, topic: str, build: Callable[..., Any], *arguments: Any) -> None:
        if output := self.outputs.get(topic):
            output.publish(build, *arguments)

    def publish_images(
        self, prefix: str, images: Mapping[str, Any], header: Any, shown: Any, rgb: np.ndarray | None, colors: Colors
    ) -> None:
        """The `images` of the map `shown`. With no picture from the camera, the overlay is left out."""
        for name, draw in images.items():
            if rgb is not None or name != "overlay":
                self.publish(f"{prefix}/{name}", lambda draw=draw: FILL.image(header, draw(shown, rgb, colors)))

    def close(self) -> None:
        self.advertise({})


def image_topics(prefix: str, images: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": Image for name in images}
