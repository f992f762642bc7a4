"""What a player publishes beside its pictures: CameraInfo, odometry, TF, and a user's label maps."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, TransformStamped, Vector3
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image

from f2mf_ros.frame import Camera, Frame
from f2mf_ros.io.decode import check_picture
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.io.sources import SideMessage
from f2mf_ros.nodes.support.geometry_input import GEOMETRY_DEPTH, ODOMETRY_TOPIC, TF_MESSAGE, camera_info_topic
from f2mf_ros.nodes.support.label_names import LABEL_INFO, PLAYER_LABELS, label_info
from f2mf_ros.nodes.support.map_info import camera_info
from f2mf_ros.nodes.support.node import BaseNode
from f2mf_ros.nodes.support.outputs import FILL, OutputGroup, is_installed, latched, message_class

ODOMETRY_FRAME = "odom"


def _quaternion(pose: np.ndarray) -> Quaternion:
    turn = cv2.Rodrigues(np.ascontiguousarray(pose[:3, :3]))[0].ravel()  # the axis, times the angle
    half_angle = float(np.linalg.norm(turn)) / 2
    x, y, z = (turn * np.sinc(half_angle / math.pi) / 2).tolist()
    return Quaternion(x=x, y=y, z=z, w=math.cos(half_angle))


def link(header: Any, child: str, pose: np.ndarray) -> TransformStamped:
    """`pose` is the child frame's, in the header's frame."""
    x, y, z = pose[:3, 3].tolist()
    transform = Transform(translation=Vector3(x=x, y=y, z=z), rotation=_quaternion(pose))
    return TransformStamped(header=header, child_frame_id=child, transform=transform)


def odometry(stamp: int, child: str, pose: np.ndarray) -> Odometry:
    message = Odometry(header=FILL.header(stamp, ODOMETRY_FRAME), child_frame_id=child)
    x, y, z = pose[:3, 3].tolist()
    message.pose.pose = Pose(position=Point(x=x, y=y, z=z), orientation=_quaternion(pose))
    return message


class SideOutputs:
    """A topic is advertised with its first message, so that a source with no odometry does not seem to have some."""

    def __init__(self, node: BaseNode[Any]) -> None:
        self._node = node
        self._outputs = OutputGroup(node, {})
        self._topics = {"camera_info": camera_info_topic(node), "odom": node.settings.odom or ODOMETRY_TOPIC}
        self._static_links: dict[str, TransformStamped] = {}  # by child
        self._camera: Camera | None = None

    def _send(self, topic: str, message: Any, qos: Any = GEOMETRY_DEPTH) -> None:
        self._outputs.add(topic, type(message), qos).send(message)

    def _send_links(self, links: list[TransformStamped], static: bool) -> None:
        if not is_installed(TF_MESSAGE):
            return
        if static:  # A latched topic keeps one message, which must have them all.
            self._static_links |= {entry.child_frame_id: entry for entry in links}
            self._send("/tf_static", FILL.make(TF_MESSAGE, transforms=list(self._static_links.values())), latched())
        else:
            self._send("/tf", FILL.make(TF_MESSAGE, transforms=links))

    def replay(self, recorded: SideMessage, restamp: Callable[[int], int]) -> None:
        if not is_installed(recorded.kind):
            return
        message = deserialize_message(bytes(recorded.data), message_class(recorded.kind))
        if recorded.role == "tf_static":
            self._send_links(message.transforms, static=True)
            return
        for stamped in message.transforms if recorded.role == "tf" else [message]:
            stamped.header.stamp = FILL.time(restamp(stamp_ns(stamped.header.stamp) or recorded.stamp_ns))
        if recorded.role == "tf":
            self._send_links(message.transforms, static=False)
        else:
            self._send(self._topics[recorded.role], message)

    def publish_geometry(self, frame: Frame) -> None:
        """For a source that knows its geometry but has no messages of it."""
        if (camera := frame.camera) is None:
            return
        info = camera_info(FILL.header(frame.stamp_ns, frame.frame_id), check_picture(frame.rgb), camera)
        self._send(self._topics["camera_info"], info)
        if camera.pose is not None and camera != self._camera:
            self._send_links([link(FILL.header(0, camera.vehicle_frame), frame.frame_id, camera.pose)], static=True)
        self._camera = camera
        if frame.pose is not None:
            message = odometry(frame.stamp_ns, camera.vehicle_frame, frame.pose)
            self._send(self._topics["odom"], message)
            self._send_links([link(message.header, camera.vehicle_frame, frame.pose)], static=False)

    def publish_label_names(self, frame: Frame) -> None:
        if frame.label_names and is_installed(LABEL_INFO):
            header = FILL.header(frame.stamp_ns, frame.frame_id)
            self._send(f"{PLAYER_LABELS}/label_info", label_info(header, frame.label_names), latched())

    def publish_labels(self, frame: Frame) -> None:
        if frame.labels is not None:
            header = FILL.header(frame.stamp_ns, frame.frame_id)
            self._outputs.add(PLAYER_LABELS, Image).publish(FILL.image, header, frame.labels)

    def close(self) -> None:
        self._outputs.close()
