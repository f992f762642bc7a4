"""The FlowNet node: pictures in; the optical flow between each two out."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from sensor_msgs.msg import Image

from f2mf_ros.frame import Frame
from f2mf_ros.io.colors import flow_color
from f2mf_ros.io.decode import decode_message
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.models.flow.weights import find_flow_weights
from f2mf_ros.msg import Flow
from f2mf_ros.nodes.health import State
from f2mf_ros.nodes.image_input import ImageInput
from f2mf_ros.nodes.outputs import FILL, Output
from f2mf_ros.nodes.parameters import FlowParameters
from f2mf_ros.nodes.worker import Devices
from f2mf_ros.nodes.working import DISCOVERY_S, WorkingNode
from f2mf_ros.runtime.flow import FlowEstimator
from f2mf_ros.runtime.history import Pairing

Picture = Callable[[], np.ndarray]  # decoded when first called

FROZEN = "the camera's stamps are zero or frozen, so frames cannot be paired: set stamps:=arrival"


class FlowNode(WorkingNode[FlowParameters]):
    def __init__(self, devices: Devices, listens: bool = True, takes_turns: bool = False, **options: Any) -> None:
        """A node that a camera node in this process feeds with its decoded frames does not listen.

        It has a thread of its own, because a slow flow in the forecasts' thread would leave gaps in their history.
        For a player that waits for each frame it `takes_turns` there, so that no pair is skipped.
        """
        super().__init__("flownet", FlowParameters, devices, **options)
        self._listens, self.lane = listens, "" if takes_turns else "flow"

    def open(self) -> None:
        weights, device, backend = self.settings.flow_weights, self.settings.device, self.settings.backend
        self._estimator = self.devices.shared(
            [find_flow_weights(weights)], device, backend, lambda: FlowEstimator(device, True, weights, backend=backend)
        )
        self.hardware = self._estimator.description
        if self._estimator.device.type == "cuda":
            self.get_logger().info(f"optical flow runs on {self.hardware}, and slows any forecasts on that GPU")
        self._pairing: Pairing[Picture] = Pairing()
        self._outputs = (
            Output(self, Flow, "optical_flow"),
            Output(self, Image, "optical_flow/flow"),
            Output(self, Image, "optical_flow/color"),
        )
        self._input = ImageInput(self, "image", self._on_image, lambda: self.active and self._listens and self._wanted)
        self._idle_until = time.monotonic()

    def close(self) -> None:
        for part in (self._input, *self._outputs):
            part.destroy()
        del self._estimator, self._pairing

    @property
    def _wanted(self) -> bool:
        return any(output.wanted for output in self._outputs)

    def _on_image(self, message: Any) -> None:
        settings, header = self.settings, message.header
        stamp = self.get_clock().now().nanoseconds if settings.stamps == "arrival" else stamp_ns(header.stamp)
        self._accept(
            stamp, header.frame_id, cache(lambda: decode_message(message, settings.encoding, settings.bit_depth))
        )

    def on_frame(self, frame: Frame) -> None:
        """For a camera node in this process, on its worker's thread."""
        with self.outputs_lock:
            self._accept(frame.stamp_ns, frame.frame_id, lambda: frame.rgb)

    def _accept(self, stamp: int, frame_id: str, picture: Picture) -> None:
        if not self.active:
            return
        self.health.received()
        arrived = time.monotonic()
        if (earlier := self._pairing.push(stamp, picture, frame_id)) and self._wanted:
            header = FILL.header(earlier[0], frame_id)
            self.submit(lambda: self._process(header, stamp, earlier[1](), picture(), arrived))

    def _process(self, header: Any, stamp: int, first: np.ndarray, second: np.ndarray, arrived: float) -> None:
        if first.shape != second.shape:
            return
        started = time.monotonic()
        flow = self._estimator(first, second, self.settings.refine)
        with self.outputs_lock:
            if not self.active:
                return
            message, image, color = self._outputs
            message.publish(FILL.flow, header, stamp, flow)
            image.publish(FILL.image, header, flow)
            color.publish(lambda: FILL.image(header, flow_color(flow, flow.shape[1])))
        self.health.processed(time.monotonic() - arrived)
        # Only a camera node publishes features, in this process or another.
        if self._estimator.device.type == "cpu" and self.count_publishers(self.resolve_topic_name("features")):
            self.health.note(
                "slowing",
                f"optical flow takes {1000 * (time.monotonic() - started):.0f} ms a frame on the CPU, which slows "
                "the forecasts there: unsubscribe from it, or set refine:=false",
            )

    def state(self) -> tuple[State, str]:
        if not self._wanted:
            self._idle_until = time.monotonic()
            return State.FINE, ""
        if failure := self.failure():
            return failure
        if not self.health.has_input:
            if not self._listens:
                return State.NO_INPUT, "the camera node sends no frames"
            looking = time.monotonic() - self._idle_until < DISCOVERY_S
            return State.NO_INPUT, "" if looking else self._input.explain_silence()
        if self._pairing.frozen:
            return State.FAILED, FROZEN
        return (State.FINE if self.health.has_output else State.WARMING_UP), ""

    def warnings(self) -> list[str]:
        return [*super().warnings(), *filter(None, [self.health.recent("slowing")])]
