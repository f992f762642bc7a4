"""The subscriptions that tell a camera's lens, its mounting and the vehicle's motion."""

import time
from collections.abc import Callable
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo

from f2mf_ros.frame import Camera
from f2mf_ros.io.geometry import Geometry, is_rectified
from f2mf_ros.io.images import TRANSPORTS
from f2mf_ros.nodes.support.mailbox import Mailbox
from f2mf_ros.nodes.support.node import DISCOVERY_S, BaseNode, every
from f2mf_ros.nodes.support.outputs import is_installed, latched, message_class

TF_MESSAGE = "tf2_msgs/msg/TFMessage"
ODOMETRY_TOPIC = "/odom"
GEOMETRY_DEPTH = 100  # of the queues of TF and odometry, as in tf2_ros


def _from_any_publisher(depth: int = GEOMETRY_DEPTH) -> QoSProfile:
    """Best effort matches reliable publishers too."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


def camera_info_topic(node: BaseNode[Any]) -> str:
    """`camera_info` if that is remapped, and otherwise the topic of that name beside the image."""
    topic: str = node.resolve_topic_name("camera_info")
    if topic != node.resolve_topic_name("camera_info", only_expand=True):
        return topic
    image: str = node.resolve_topic_name("image")
    for transport in TRANSPORTS:
        image = image.removesuffix(transport)
    return image.rpartition("/")[0] + "/camera_info"


class GeometryInput:
    """Only one thread may use it, and it must be closed after that thread's jobs."""

    def __init__(self, node: BaseNode[Any]) -> None:
        settings, self._node = node.settings, node
        rectified = is_rectified(node.resolve_topic_name("image"))
        self._geometry = Geometry(settings.camera_height, settings.field_of_view, rectified)
        self.info: CameraInfo | None = None  # the latest
        self._mailboxes: list[tuple[Mailbox, Callable[[Any], None]]] = []
        self._frame_id: str | None = None
        self._opened = time.monotonic()
        self._info_topic = camera_info_topic(node)
        self._subscribe(CameraInfo, self._info_topic, self._on_info, _from_any_publisher(1))
        self._subscribe(Odometry, settings.odom or ODOMETRY_TOPIC, self._geometry.add_odometry, _from_any_publisher())
        if is_installed(TF_MESSAGE):
            qos = latched(GEOMETRY_DEPTH)
            self._subscribe(message_class(TF_MESSAGE), "/tf_static", self._geometry.add_transforms, qos)
        self._timers = {
            "latched info": every(node, 1.0, self._look_for_latched_info),
            "tf": every(node, 0.5, self._look_for_mounting),
        }

    def _subscribe(self, kind: Any, topic: str, reader: Callable[[Any], None], qos: QoSProfile) -> None:
        self._mailboxes = [*self._mailboxes, (Mailbox(self._node, kind, topic, qos), reader)]

    def _on_info(self, info: CameraInfo) -> None:
        self.info = info
        self._geometry.add_info(info)

    def _look_for_latched_info(self) -> None:
        """Some drivers publish their CameraInfo only once."""
        publishers = self._node.get_publishers_info_by_topic(self._info_topic)
        if any(info.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for info in publishers):
            self._subscribe(CameraInfo, self._info_topic, self._on_info, latched())
            self._timers["latched info"].cancel()

    def _look_for_mounting(self) -> None:
        """/tf can have hundreds of messages a second, so it is heard only if /tf_static lacks the mounting."""
        if self._frame_id is None or time.monotonic() - self._opened < DISCOVERY_S:
            return
        self._timers["tf"].cancel()
        if is_installed(TF_MESSAGE) and not self._geometry.has_mounting(self._frame_id):
            self._subscribe(message_class(TF_MESSAGE), "/tf", self._geometry.add_transforms, _from_any_publisher())

    def at(self, stamp_ns: int, frame_id: str, size: tuple[int, int]) -> dict[str, Any]:
        """The `camera` and `pose` of a frame or an observation."""
        for mailbox, reader in self._mailboxes:
            for message in mailbox.take():
                reader(message)
        self._frame_id = frame_id
        return {"camera": self._geometry.camera(frame_id, size), "pose": self._geometry.pose(stamp_ns)}

    def missing(self, camera: Camera | None, frame_id: str) -> str:
        """What a frame with this camera lacks for results in metres, or ""."""
        if camera and (camera.pose is not None or camera.height):
            return ""
        if camera and not self.info and not self._node.settings.field_of_view:  # from a player in this process
            return "the source has no mounting in TF: set camera_height"
        where = "" if self.info or self._node.settings.field_of_view else f" (on {self._info_topic})"
        return self._geometry.missing(frame_id) + where

    def close(self) -> None:
        for timer in self._timers.values():
            self._node.destroy_timer(timer)
        for mailbox, _ in self._mailboxes:
            mailbox.close()
