"""The viewer node: passes pictures, grids and markers on to RViz, and marks those that have stopped coming.

RViz shows a topic's last message for ever. This node has a process of its own, so it also outlives a crash.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import Image
from visualization_msgs.msg import Marker, MarkerArray

from f2mf_ros.frame import NS_PER_S, Camera
from f2mf_ros.io.images import ImageDecoder
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.nodes.support.drawing import ALARM, with_notice
from f2mf_ros.nodes.support.geometry_input import TF_MESSAGE
from f2mf_ros.nodes.support.health import RECENT_S, State, Status
from f2mf_ros.nodes.support.node import BaseNode, every, status_name
from f2mf_ros.nodes.support.outputs import FILL, OutputGroup, is_installed, latched, message_class
from f2mf_ros.nodes.support.parameter_files import camera_entries
from f2mf_ros.nodes.support.parameters import ViewerParameters
from f2mf_ros.nodes.support.rviz import VIEW_FRAME, Layout, Panel
from f2mf_ros.nodes.support.side_outputs import link

STALE_S = 0.5  # the longest gap that the history bridges
REPEAT_S = 1.0  # What stands still is sent again this often, for an RViz that has just started or been reset.


@dataclass(eq=False)
class Relay:
    panel: Panel
    when_stale: Callable[["Relay"], Any]  # makes the message that takes the place of the latest
    message: Any = None  # the latest
    stamp_ns: int = 0
    arrived: float = 0.0
    marked: float | None = None  # when RViz was last told that it is stale


def _unknown_grid(relay: Relay) -> OccupancyGrid | None:
    if (grid := relay.message) is None:
        return None
    return OccupancyGrid(header=grid.header, info=grid.info, data=FILL.array(np.full(len(grid.data), -1, np.int8)))


def _notice_in_3d(relay: Relay) -> MarkerArray:
    """It takes the place of all markers, whose lifetime does not run out while /clock stands still."""
    notice = Marker(header=FILL.header(0, VIEW_FRAME), ns="notice", type=Marker.TEXT_VIEW_FACING)
    notice.text = "STALE" if relay.message else "No\ngeometry\nyet"  # RViz draws a space as a very wide gap.
    notice.pose.position.x, notice.pose.position.z, notice.scale.z = 12.0, 1.0, 2.0
    notice.color.r, notice.color.g, notice.color.b, notice.color.a = (value / 255 for value in (*ALARM, 255))
    return MarkerArray(markers=[Marker(header=notice.header, action=Marker.DELETEALL), notice])


class ViewerNode(BaseNode[ViewerParameters]):
    def __init__(self, **options: Any) -> None:
        super().__init__("viewer", ViewerParameters, **options)

    def open(self) -> None:
        settings = self.settings
        layout = Layout(settings.horizons, [camera.name for camera in camera_entries(settings.cameras)], settings.flow)
        self._outputs = self.own(OutputGroup(self, {}))
        self._listening = [self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)]
        self._relays = [
            *(self._relay(panel, Image, self._picture_with_notice) for panel in layout.pictures),
            *(self._relay(panel, OccupancyGrid, _unknown_grid) for panel in layout.grids),
            *(self._relay(panel, MarkerArray, _notice_in_3d) for panel in layout.markers),
        ]
        self._legend = self._relay(layout.legend, Image, lambda relay: relay.message, latched())
        self._presents = {r.panel.camera: r for r in self._relays if r.panel.topic == "present/overlay"}
        self._errors: dict[str, tuple[float, str]] = {}  # by node: when it reported one, and its message
        self._vehicle_frame = ""
        self._follow_vehicle(Camera.vehicle_frame)
        self._ticker = every(self, 0.1, self._mark_stale)
        self.own(self)

    def close(self) -> None:
        self.destroy_timer(self._ticker)
        for subscription in self._listening:
            self.destroy_subscription(subscription)

    def _relay(self, panel: Panel, kind: Any, when_stale: Callable[[Relay], Any], qos: Any = 1) -> Relay:
        relay = Relay(panel, when_stale)
        self._outputs.add(panel.shown, kind)
        self._listening.append(self.create_subscription(kind, panel.source, partial(self._pass_on, relay), qos))
        return relay

    def _pass_on(self, relay: Relay, message: Any) -> None:
        relay.message, relay.arrived, relay.marked = message, time.monotonic(), None
        if stamped := message.markers[-1:] if isinstance(message, MarkerArray) else [message]:
            relay.stamp_ns = stamp_ns(stamped[0].header.stamp)
        if isinstance(message, OccupancyGrid):
            self._follow_vehicle(message.header.frame_id)
        self._outputs.publish(relay.panel.shown, lambda: message)

    def _follow_vehicle(self, frame: str) -> None:
        """Also makes the vehicle's frame exist in TF, on a vehicle that publishes none."""
        if frame != self._vehicle_frame and is_installed(TF_MESSAGE):
            message = FILL.make(TF_MESSAGE, transforms=[link(FILL.header(0, frame), VIEW_FRAME, np.eye(4))])
            self._outputs.add("/tf_static", message_class(TF_MESSAGE), latched()).send(message)
        self._vehicle_frame = frame

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        for status in array.status:
            self._errors[status.name] = time.monotonic(), status.message * (status.level == DiagnosticStatus.ERROR)

    def _cause(self, camera: str) -> str:
        """The error of the first node on a frame's way that reports one."""
        for node in ("camera", "forecaster"):
            when, message = self._errors.get(status_name(self.resolve_topic_name(camera + node)), (0.0, ""))
            if message and time.monotonic() - when < RECENT_S:
                return message
        return ""

    def _is_stale(self, relay: Relay) -> bool:
        """After a jump in the stamps the present goes on at once, while the forecasts are still of the old scene."""
        if relay.message is None or time.monotonic() - relay.arrived > STALE_S:
            return True
        present = self._presents[relay.panel.camera]
        if present.message is None or present.arrived < relay.arrived or relay.panel.topic.startswith("optical_flow"):
            return False
        return abs(present.stamp_ns - relay.stamp_ns) > STALE_S * NS_PER_S

    def _mark_stale(self) -> None:
        now = time.monotonic()
        for relay in [*filter(self._is_stale, self._relays), self._legend]:
            if relay.marked is None or now - relay.marked > REPEAT_S:
                relay.marked = now
                self._outputs.publish(relay.panel.shown, relay.when_stale, relay)

    def _picture_with_notice(self, relay: Relay) -> Image:
        cause, message = self._cause(relay.panel.camera), relay.message
        if message is None:
            return FILL.image(
                FILL.header(0, VIEW_FRAME), with_notice(None, cause or f"Waiting for {relay.panel.source}")
            )
        text = f"STALE for {time.monotonic() - relay.arrived:.0f} s. {cause}"
        return FILL.image(message.header, with_notice(ImageDecoder().feed(message)[0].rgb(), text))

    def status(self) -> Status:
        return Status(State.FINE)
