"""An observation on its way from the camera node to the forecaster node: by reference, or as a `Features` message."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from rclpy.qos_overriding_options import QoSOverridingOptions

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.images import Picture
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.msg import Features
from f2mf_ros.nodes.support.geometry_input import GeometryInput
from f2mf_ros.nodes.support.image_topic import CameraSubscription
from f2mf_ros.nodes.support.node import BaseNode
from f2mf_ros.nodes.support.outputs import DEPTH, FILL
from f2mf_ros.nodes.support.stopwatch import Stopwatch
from f2mf_ros.runtime.observation import Observation

PICTURES_KEPT = 24  # for overlays: more than the camera sends while the camera node works on one
LONGEST_TRANSPORT_S = 60  # A longer time means that the clocks differ, or that the message is from a bag.


@dataclass(frozen=True)
class Handover:
    observation: Observation
    rgb: np.ndarray | None  # for overlays
    missing_geometry: str
    watch: Stopwatch


Receive = Callable[[torch.device], Handover]  # called on the inference thread, unless the frame is skipped


def pack(observation: Observation, camera_stamp_ns: int, watch: Stopwatch) -> Any:
    tensors = [
        FILL.make("f2mf_ros/msg/Tensor", name=name, shape=list(shape), data=FILL.bytes_of(data))
        for name, (shape, data) in observation.to_tensors().items()
    ]
    watch.lap("transport")
    return FILL.make(
        "f2mf_ros/msg/Features",
        header=FILL.header(observation.stamp_ns, observation.frame_id),
        height=observation.size[0],
        width=observation.size[1],
        crop=list(observation.crop),
        segmenter=observation.segmenter,
        tensors=tensors,
        camera_stamp=FILL.time(camera_stamp_ns),
        stage_names=list(watch.seconds),
        stage_seconds=list(watch.seconds.values()),
        sent=FILL.time(time.time_ns()),
    )


def _resumed_stopwatch(message: Any) -> Stopwatch:
    seconds = dict(zip(message.stage_names, map(float, message.stage_seconds), strict=False))
    on_the_way = (time.time_ns() - stamp_ns(message.sent)) / NS_PER_S
    if 0 < on_the_way < LONGEST_TRANSPORT_S:
        seconds["transport"] = seconds.get("transport", 0.0) + on_the_way
    return Stopwatch(seconds)


class FeaturesInput:
    """For a forecaster in a process of its own. The message has no picture or geometry, so it listens for those too."""

    def __init__(
        self, node: BaseNode[Any], callback: Callable[[Receive], None], wants_pictures: Callable[[], bool]
    ) -> None:
        self._node, self._callback = node, callback
        self._pictures: deque[Picture] = deque(maxlen=PICTURES_KEPT)
        self._geometry = node.own(GeometryInput(node))
        # The camera node reports what is wrong with the pictures.
        node.own(
            CameraSubscription(node, "image", node.settings, self._pictures.append, lambda _: None, wants_pictures)
        )
        overrides = QoSOverridingOptions.with_default_policies()
        self._subscription = node.create_subscription(
            Features, "features", self._on_message, DEPTH, qos_overriding_options=overrides
        )

    def _on_message(self, message: Any) -> None:
        watch = _resumed_stopwatch(message)
        self._callback(lambda device: self._unpack(message, watch, device))

    def _unpack(self, message: Any, watch: Stopwatch, device: torch.device) -> Handover:
        watch.lap("queue")
        stamp, frame_id, size = stamp_ns(message.header.stamp), message.header.frame_id, (message.height, message.width)
        tensors = {tensor.name: (tensor.shape, tensor.data) for tensor in message.tensors}
        observation = Observation.from_tensors(stamp, frame_id, size, message.crop, message.segmenter, tensors, device)
        observation = replace(observation, **self._geometry.at(stamp, frame_id, size))
        picture = {picture.stamp_ns: picture for picture in self._pictures.copy()}.get(stamp_ns(message.camera_stamp))
        rgb = picture.rgb() if picture else None
        watch.lap("transport")
        missing = self._geometry.missing(observation.camera, frame_id)
        return Handover(observation, rgb if rgb is not None and rgb.shape[:2] == size else None, missing, watch)

    def explain_silence(self) -> str:
        topic = self._subscription.topic_name
        return "" if self._node.count_publishers(topic) else f"no camera node publishes {topic}"

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
