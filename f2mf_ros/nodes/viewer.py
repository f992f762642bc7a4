"""The viewer node: passes pictures and grids on to RViz, and marks those that have stopped coming.

RViz shows a topic's last message for ever. This node has a process of its own, so it also outlives a crash.
"""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import Image
from visualization_msgs.msg import Marker

from f2mf_ros.frame import NS_PER_S, Camera
from f2mf_ros.io.images import ImageDecoder
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.nodes.support.drawing import with_notice
from f2mf_ros.nodes.support.geometry_input import TF_MESSAGE
from f2mf_ros.nodes.support.health import RECENT_S, State, Status
from f2mf_ros.nodes.support.node import BaseNode, every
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
    message: Any = None  # the latest
    arrived: float = 0.0
    marked: float | None = None  # when RViz was last told that it is stale


class ViewerNode(BaseNode[ViewerParameters]):
    def __init__(self, **options: Any) -> None:
        super().__init__("viewer", ViewerParameters, **options)

    def open(self) -> None:
        settings = self.settings
        layout = Layout(settings.horizons, [camera.name for camera in camera_entries(settings.cameras)], settings.flow)
        self._outputs = self.own(OutputGroup(self, {"view/notice": Marker}))
        self._listening = [self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)]
        self._pictures = [self._relay(panel, Image) for panel in layout.pictures]
        self._grids = [self._relay(panel, OccupancyGrid) for panel in layout.grids]
        self._legend = self._relay(layout.legend, Image, latched())
        self._presents = {r.panel.camera: r for r in self._pictures if r.panel.topic == "present/overlay"}
        self._errors: dict[str, tuple[float, str]] = {}  # by node: when it reported one, and its message
        self._vehicle_frame = ""
        self._follow_vehicle(Camera.vehicle_frame)
        self._ticks = [every(self, 0.1, self._mark_stale), every(self, REPEAT_S, self._repeat)]
        self.own(self)

    def close(self) -> None:
        for timer in self._ticks:
            self.destroy_timer(timer)
        for subscription in self._listening:
            self.destroy_subscription(subscription)

    def _relay(self, panel: Panel, kind: Any, qos: Any = 1) -> Relay:
        relay = Relay(panel)
        self._outputs.add(panel.shown, kind)
        self._listening.append(self.create_subscription(kind, panel.source, partial(self._pass_on, relay), qos))
        return relay

    def _pass_on(self, relay: Relay, message: Any) -> None:
        relay.message, relay.arrived, relay.marked = message, time.monotonic(), None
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
            when, message = self._errors.get(f"f2mf: {self.resolve_topic_name(camera + node)}", (0.0, ""))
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
        return abs(stamp_ns(present.message.header.stamp) - stamp_ns(relay.message.header.stamp)) > STALE_S * NS_PER_S

    def _mark_stale(self) -> None:
        now = time.monotonic()
        for relay in self._pictures + self._grids:
            if self._is_stale(relay) and (relay.marked is None or now - relay.marked > REPEAT_S):
                relay.marked = now
                self._outputs.publish(
                    relay.panel.shown, self._blank_grid if relay in self._grids else self._notice, relay
                )
        self._outputs.publish("view/notice", self._notice_in_3d)

    def _notice(self, relay: Relay) -> Image:
        cause, message = self._cause(relay.panel.camera), relay.message
        if message is None:
            return FILL.image(
                FILL.header(0, VIEW_FRAME), with_notice(None, cause or f"Waiting for {relay.panel.source}")
            )
        text = f"STALE for {time.monotonic() - relay.arrived:.0f} s. {cause}"
        return FILL.image(message.header, with_notice(ImageDecoder().feed(message)[0].rgb(), text))

    def _blank_grid(self, relay: Relay) -> OccupancyGrid | None:
        if (grid := relay.message) is None:
            return None
        unknown = FILL.array(np.full(len(grid.data), -1, np.int8))
        return OccupancyGrid(header=grid.header, info=grid.info, data=unknown)

    def _notice_in_3d(self) -> Marker:
        marker = Marker(header=FILL.header(0, VIEW_FRAME), type=Marker.TEXT_VIEW_FACING, action=Marker.DELETE)
        if all(map(self._is_stale, self._grids)):
            # RViz draws a space as a very wide gap.
            marker.text = "STALE" if any(relay.message for relay in self._grids) else "No\ngeometry\nyet"
            marker.action, marker.pose.position.x, marker.pose.position.z, marker.scale.z = Marker.ADD, 12.0, 1.0, 2.0
            marker.color.r, marker.color.g, marker.color.b, marker.color.a = 1.0, 0.75, 0.15, 1.0
        return marker

    def _repeat(self) -> None:
        self._outputs.publish(self._legend.panel.shown, lambda: self._legend.message)

    def status(self) -> Status:
        return Status(State.FINE)
