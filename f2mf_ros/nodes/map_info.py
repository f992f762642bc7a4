"""The topics that describe the maps: `present/camera_info` and `label_info`."""

import copy
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from f2mf_ros.nodes.outputs import Output


def matching_info(camera: CameraInfo | None, header: Any, size: tuple[int, int]) -> CameraInfo:
    """The camera's calibration for a map of `size`. With none, K is zero, which means uncalibrated."""
    height, width = size
    if camera is None or not (camera.width and camera.height):
        return CameraInfo(header=header, height=height, width=width)
    info = copy.deepcopy(camera)
    info.header = header
    # Binning and a region of interest already say how the picture differs from the calibration.
    if (info.height, info.width) != size and max(info.binning_x, info.binning_y) <= 1 and not info.roi.width:
        across, down = width / info.width, height / info.height
        resize = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
        info.k, info.p = ((resize @ np.reshape(matrix, (3, -1))).ravel() for matrix in (info.k, info.p))
        info.height, info.width = size
    return info


class MapInfo:
    def __init__(self, node: Node, image_topic: str, classes: Sequence[str]) -> None:
        self._node, self._classes = node, classes
        self._camera: CameraInfo | None = None
        topic = node.resolve_topic_name("camera_info")
        if topic == node.resolve_topic_name("camera_info", only_expand=True):  # not remapped: beside the image
            topic = image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
        self._subscription = node.create_subscription(CameraInfo, topic, self._remember, qos_profile_sensor_data)
        self._output = Output(node, CameraInfo, "present/camera_info")
        self._labels: Any = None
        if find_spec("vision_msgs"):
            from vision_msgs.msg import LabelInfo

            latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self._labels = node.create_publisher(LabelInfo, "label_info", latched)

    def _remember(self, camera: CameraInfo) -> None:
        self._camera = camera

    def publish_labels(self, threshold: float) -> None:
        if self._labels:
            from vision_msgs.msg import LabelInfo, VisionClass

            classes = [VisionClass(class_id=i, class_name=name) for i, name in enumerate(self._classes)]
            message = LabelInfo(class_map=classes, threshold=threshold)
            message.header.stamp = self._node.get_clock().now().to_msg()
            self._labels.publish(message)

    def publish(self, header: Any, size: tuple[int, int]) -> None:
        self._output.publish(matching_info, self._camera, header, size)

    def destroy(self) -> None:
        self._node.destroy_subscription(self._subscription)
        self._output.destroy()
        if self._labels:
            self._node.destroy_publisher(self._labels)
