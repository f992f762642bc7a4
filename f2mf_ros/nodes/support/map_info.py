"""The topics that describe the maps: `present/camera_info`, `label_info` and `legend`."""

import copy
from typing import Any

import numpy as np
from sensor_msgs.msg import CameraInfo, Image

from f2mf_ros.classes import Classes
from f2mf_ros.frame import Camera
from f2mf_ros.nodes.support.drawing import legend
from f2mf_ros.nodes.support.label_names import LABEL_INFO, label_info
from f2mf_ros.nodes.support.node import BaseNode
from f2mf_ros.nodes.support.outputs import FILL, Output, is_installed, latched, message_class


def camera_info(header: Any, size: tuple[int, int], camera: Camera | None) -> CameraInfo:
    """For a picture of `size`. With no camera K is zero, which means uncalibrated."""
    info = CameraInfo(header=header, height=size[0], width=size[1])
    if camera:
        k = camera.scaled(size).k
        info.distortion_model, info.d = camera.model, list(camera.distortion or [0.0] * 5)
        info.k, info.r, info.p = k.flatten(), np.eye(3).ravel(), np.c_[k, np.zeros(3)].ravel()
    return info


def matching_info(source: CameraInfo, header: Any, size: tuple[int, int]) -> CameraInfo:
    """The camera's own calibration for a map of `size`, with its region of interest and binning worked in."""
    info, roi = copy.deepcopy(source), source.roi
    across, down = size[1] / (roi.width or source.width), size[0] / (roi.height or source.height)
    resize = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
    to_map = resize @ np.array([[1, 0, -roi.x_offset], [0, 1, -roi.y_offset], [0, 0, 1]])
    info.k, info.p = ((to_map @ np.reshape(matrix, (3, -1))).ravel() for matrix in (source.k, source.p))
    info.header, (info.height, info.width) = header, size
    info.binning_x, info.binning_y, info.roi = 0, 0, type(roi)()
    return info


class MapInfo:
    def __init__(self, node: BaseNode[Any]) -> None:
        self._node = node
        self._camera_info = node.own(Output(node, CameraInfo, "present/camera_info"))
        self._legend = node.own(Output(node, Image, "legend", latched()))
        self._label_info = None
        if is_installed(LABEL_INFO):
            self._label_info = node.own(Output(node, message_class(LABEL_INFO), "label_info", latched()))

    def publish_classes(self, classes: Classes, threshold: float) -> None:
        header = FILL.header(self._node.get_clock().now().nanoseconds, "")
        self._legend.send(FILL.image(header, legend(classes)))
        if self._label_info:
            self._label_info.send(label_info(header, classes.names, threshold))

    def publish(self, header: Any, size: tuple[int, int], source: CameraInfo | None, camera: Camera | None) -> None:
        """The camera's own message is preferred, since it also has the rectification."""
        if source and source.k[0] and source.width and source.height and not self._node.settings.field_of_view:
            self._camera_info.publish(matching_info, source, header, size)
        else:
            self._camera_info.publish(camera_info, header, size, camera)
