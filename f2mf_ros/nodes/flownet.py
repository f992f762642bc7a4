"""The FlowNet node: pictures in; the optical flow between each two out."""

import time
from functools import partial
from typing import Any

from sensor_msgs.msg import Image

from f2mf_ros.frame import Frame
from f2mf_ros.io.colors import flow_color
from f2mf_ros.models.flow.weights import find_flow_weights
from f2mf_ros.msg import Flow
from f2mf_ros.nodes.support.channel import Channel
from f2mf_ros.nodes.support.devices import device_worker, shared
from f2mf_ros.nodes.support.frame_input import Arrival, FrameInput
from f2mf_ros.nodes.support.health import State, Status
from f2mf_ros.nodes.support.jobs import Jobs
from f2mf_ros.nodes.support.node import BaseNode
from f2mf_ros.nodes.support.outputs import FILL, OutputGroup
from f2mf_ros.nodes.support.parameters import FlowParameters
from f2mf_ros.runtime.flow import FlowEstimator
from f2mf_ros.runtime.history import Pairing
from f2mf_ros.runtime.picture_check import PictureCheck

FROZEN = "the camera's stamps are zero or frozen, so frames cannot be paired: set stamps:=arrival"
TOPICS = {"optical_flow": Flow, "optical_flow/flow": Image, "optical_flow/color": Image}


class FlowNode(BaseNode[FlowParameters]):
    def __init__(self, frames_in: Channel[Frame] | None = None, takes_turns: bool = False, **options: Any) -> None:
        """With a channel from a camera node in the same process, it does not decode the frames again.

        It has a thread of its own, because a slow flow in the forecasts' thread would leave gaps in their history.
        For a player that waits for each frame it `takes_turns` there, so that no pair is skipped.
        """
        super().__init__("flownet", FlowParameters, **options)
        self._frames_in, self._takes_turns = frames_in, takes_turns

    def open(self) -> None:
        weights, device, backend = self.settings.flow_weights, self.settings.device, self.settings.backend
        self._estimator = shared(
            [find_flow_weights(weights)], device, backend, lambda: FlowEstimator(device, True, weights, backend=backend)
        )
        self.hardware = self._estimator.description
        if self._estimator.device.type == "cuda":
            self.get_logger().info(f"optical flow runs on {self.hardware}, and slows any forecasts on that GPU")
        self._check, self._pairing = PictureCheck(), Pairing[Frame]()
        self._outputs = self.own(OutputGroup(self, TOPICS))
        self._jobs = self.own(Jobs(self, device_worker(device, "inference" if self._takes_turns else "flow")))
        self._input = self.own(FrameInput(self, self._on_frame, self._wanted, self._frames_in))

    def release(self) -> None:
        del self._estimator, self._pairing

    def _wanted(self) -> bool:
        return self.active and self._outputs.wanted(*TOPICS)

    def _on_frame(self, arrival: Arrival) -> None:
        frame = arrival.frame
        finding = self._check(frame)
        self.set_fault(finding.fault)
        if finding.fault or finding.repeated:
            return
        camera = frame.frame_id, frame.rgb.shape, finding.shot, arrival.breaks
        if earlier := self._pairing.push(frame.stamp_ns, frame, camera):
            self._jobs.submit(partial(self._estimate, earlier[1], arrival))

    def _estimate(self, earlier: Frame, arrival: Arrival) -> None:
        started = time.monotonic()
        flow = self._estimator(earlier.rgb, arrival.frame.rgb, self.settings.refine)
        header = FILL.header(earlier.stamp_ns, earlier.frame_id)
        self._outputs.publish("optical_flow", FILL.flow, header, arrival.frame.stamp_ns, flow)
        self._outputs.publish("optical_flow/flow", FILL.image, header, flow)
        self._outputs.publish("optical_flow/color", lambda: FILL.image(header, flow_color(flow, flow.shape[1])))
        self.health.processed(arrival.watch.total)
        # Only a camera node publishes features, in this process or another.
        if self._estimator.device.type == "cpu" and self.count_publishers(self.resolve_topic_name("features")):
            self.health.note(
                "slowing",
                f"optical flow takes {1000 * (time.monotonic() - started):.0f} ms a frame on the CPU, which slows "
                "the forecasts there: unsubscribe from it, or set refine:=false",
            )

    def status(self) -> Status:
        if problem := self._input.problem() or self._jobs.problem():
            return problem
        if not self._wanted():
            return Status(State.FINE)
        if error := FROZEN if self._pairing.frozen else self.fault:
            return Status(State.FAILED, error)
        return Status(State.FINE if self.health.has_output else State.WARMING_UP)

    def warnings(self) -> list[str]:
        return [self.health.recent("slowing")]
