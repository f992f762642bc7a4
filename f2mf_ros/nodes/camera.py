"""The camera node: pictures in; the present's map and features out."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Frame
from f2mf_ros.io.decode import check_picture
from f2mf_ros.io.labels import decode_labels
from f2mf_ros.io.messages import header_of
from f2mf_ros.msg import Features
from f2mf_ros.nodes.support.channel import Channel
from f2mf_ros.nodes.support.devices import device_worker
from f2mf_ros.nodes.support.features import Handover, pack
from f2mf_ros.nodes.support.frame_input import Arrival, FrameInput
from f2mf_ros.nodes.support.geometry_input import GeometryInput
from f2mf_ros.nodes.support.health import State, Status
from f2mf_ros.nodes.support.image_topic import ImageSubscription
from f2mf_ros.nodes.support.jobs import Jobs
from f2mf_ros.nodes.support.label_names import labels_topic
from f2mf_ros.nodes.support.map_info import MapInfo
from f2mf_ros.nodes.support.node import DISCOVERY_S, BaseNode
from f2mf_ros.nodes.support.outputs import FILL, Output, OutputGroup, image_topics
from f2mf_ros.nodes.support.parameters import CameraParameters
from f2mf_ros.nodes.support.pipelines import PipelineSlot
from f2mf_ros.runtime.images import PRESENT_IMAGES
from f2mf_ros.runtime.observation import Observation
from f2mf_ros.runtime.pipeline import Pipeline

LATE_S = 0.5  # A frame that takes longer than this makes the state `late`.


class CameraNode(BaseNode[CameraParameters]):
    def __init__(
        self,
        frames_in: Channel[Frame] | None = None,
        observations_out: Channel[Handover] | None = None,
        frames_out: Channel[Frame] | None = None,
        **options: Any,
    ) -> None:
        """The channels join it to a player, a forecaster node and a FlowNet node in the same process."""
        super().__init__("camera", CameraParameters, **options)
        self._frames_in = frames_in
        self._observations_out, self._frames_out = observations_out, frames_out

    def open(self) -> None:
        settings = self.settings
        self._present = self.own(OutputGroup(self, image_topics("present", PRESENT_IMAGES)))
        self._features = self.own(Output(self, Features, "features"))
        self._info = MapInfo(self)
        self._geometry = self.own(GeometryInput(self))
        self._slot = self.own(PipelineSlot(self, self._on_pipeline))
        self._jobs = self.own(Jobs(self, device_worker(settings.device)))
        self._input = self.own(FrameInput(self, self._on_frame, self._takes_frames, self._frames_in))
        self._breaks = 0
        self._labels = None
        if settings.labels and not self._frames_in:  # A player's frames bring their labels with them.
            self._labels = self.own(ImageSubscription(self, labels_topic(self), self._on_labels, self._takes_frames))
            self._input.on_stamp = self._expect_labels
        self._opened = time.monotonic()

    def _on_pipeline(self, pipeline: Pipeline) -> None:
        self._info.publish_classes(pipeline.engine.classes, self.settings.confidence_threshold)

    def apply(self, settings: CameraParameters) -> None:
        if pipeline := self._slot.pipeline:
            pipeline.confidence_threshold = settings.confidence_threshold
            self._info.publish_classes(pipeline.engine.classes, settings.confidence_threshold)

    def _takes_frames(self) -> bool:
        return self.active and self._slot.pipeline is not None

    def _expect_labels(self, stamp: int) -> None:
        """Any frame may yet be skipped, and labels for it must match all the same."""
        if pipeline := self._slot.pipeline:
            pipeline.skip(stamp)

    def _on_labels(self, message: Any) -> None:
        try:
            if pipeline := self._slot.pipeline:
                pipeline.add_labels(decode_labels(message), self._input.stamp_for(header_of(message)[0]))
        except F2MFError as error:
            self.health.note("labels", str(error))

    def _on_frame(self, arrival: Arrival) -> None:
        if pipeline := self._slot.pipeline:
            self._jobs.submit(partial(self._observe, pipeline, arrival))

    def _observe(self, pipeline: Pipeline, arrival: Arrival) -> None:
        frame, watch = arrival.frame, arrival.watch
        watch.lap("queue")
        if frame.camera is None:
            frame = replace(frame, **self._geometry.at(frame.stamp_ns, frame.frame_id, check_picture(frame.rgb)))
        if self._breaks != arrival.breaks:
            self._breaks = arrival.breaks
            pipeline.cut()
        observation = pipeline.observe(frame)
        watch.lap("encode")
        self.set_fault(observation.fault)
        # The present is published in a job of its own, after the forecasts, which have a lead to lose.
        self._features.publish(pack, observation, arrival.camera_stamp_ns, watch)
        if self._observations_out:
            missing = self._geometry.missing(frame.camera, frame.frame_id)
            self._observations_out.send(Handover(observation, frame.rgb, missing, watch.copy()))
        if self._frames_out:
            self._frames_out.breaks = self._breaks
            self._frames_out.send(frame)
        self._jobs.submit(partial(self._publish_present, pipeline, observation, arrival))

    def _publish_present(self, pipeline: Pipeline, observation: Observation, arrival: Arrival) -> None:
        header, present = FILL.header(observation.stamp_ns, observation.frame_id), pipeline.present(observation)
        self._present.publish_images("present", PRESENT_IMAGES, header, present, arrival.frame.rgb, pipeline.colors)
        self._info.publish(header, observation.size, self._geometry.info, observation.camera)
        self.health.processed(latency := arrival.watch.total)
        if latency > LATE_S:
            self.health.note("late", f"a frame took {latency:.2f} s")

    def _label_problem(self) -> str:
        if not self._labels:
            return ""
        unheard = "" if self._labels.offer else self._labels.explain_silence()
        return self._labels.conflict or self.health.recent("labels") or unheard

    def status(self) -> Status:
        if problem := self._slot.problem() or self._jobs.problem() or self._input.problem():
            return problem
        if self.fault:
            return Status(State.FAILED, self._label_problem() or self.fault)
        if late := self.health.recent("late"):
            return Status(State.LATE, late)
        return Status(State.FINE if self.health.has_output else State.WARMING_UP)

    def warnings(self) -> list[str]:
        warnings = [self.health.recent("clock"), "" if self.fault else self.health.recent("labels")]
        if time.monotonic() - self._opened > DISCOVERY_S:
            if not self.get_clock().now().nanoseconds:
                warnings.append("use_sim_time is set, but there is no /clock: play the bag with --clock")
            if not self._observations_out and not self._features.wanted:
                warnings.append("no forecaster node subscribes to the features")
        return warnings
