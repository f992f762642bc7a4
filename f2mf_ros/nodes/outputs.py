"""Publishers that do no work while nobody listens."""

import array
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import Image

from f2mf_ros.io.colors import Colors
from f2mf_ros.io.messages import Filler
from f2mf_ros.runtime.images import Draw

DEPTH = 3


def _make(kind: str, **fields: Any) -> Any:
    package, _, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)(**fields)


def _array(values: np.ndarray) -> Any:
    """rclpy takes an array.array as it is. Anything else it may check item by item, which takes 500 ms a picture."""
    packed = array.array(values.dtype.char)
    packed.frombytes(values.data.cast("B"))
    return packed


FILL = Filler(_make, _array)


class Output:
    """Reliable, because RViz subscribes that way."""

    def __init__(self, node: Node, kind: Any, topic: str) -> None:
        self._node = node
        self._publisher = node.create_publisher(
            kind, topic, DEPTH, qos_overriding_options=QoSOverridingOptions.with_default_policies()
        )

    @property
    def wanted(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def publish(self, build: Callable[..., Any], *arguments: Any) -> None:
        if self.wanted:
            self._publisher.publish(build(*arguments))

    def destroy(self) -> None:
        self._node.destroy_publisher(self._publisher)


class ImageOutputs:
    """The images of one map, under one prefix."""

    def __init__(self, node: Node, prefix: str, images: Mapping[str, Draw], colors: Colors) -> None:
        self._images, self._colors = images, colors
        self.outputs = {name: Output(node, Image, f"{prefix}/{name}") for name in images}

    def publish(self, header: Any, shown: Any, rgb: np.ndarray | None) -> None:
        """With no picture from the camera, the overlay is left out."""
        for name, output in self.outputs.items():
            if rgb is not None or name != "overlay":
                output.publish(lambda draw: FILL.image(header, draw(shown, rgb, self._colors)), self._images[name])

    def destroy(self) -> None:
        for output in self.outputs.values():
            output.destroy()
