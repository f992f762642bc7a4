"""The camera node: pictures in; the present's map and features out."""

import time
from collections.abc import Callable
from typing import Any

from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.io.decode import decode_message
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.msg import Features
from f2mf_ros.nodes.features import pack
from f2mf_ros.nodes.health import State
from f2mf_ros.nodes.image_input import ImageInput
from f2mf_ros.nodes.inference import Handover, InferenceNode, Stopwatch
from f2mf_ros.nodes.map_info import MapInfo
from f2mf_ros.nodes.outputs import FILL, ImageOutputs, Output
from f2mf_ros.nodes.parameters import CameraParameters
from f2mf_ros.nodes.worker import Devices
from f2mf_ros.nodes.working import DISCOVERY_S
from f2mf_ros.runtime.images import PRESENT_IMAGES
from f2mf_ros.runtime.pipeline import Pipeline

CLOCK_TOLERANCE_S = 1.0
LATE_S = 0.5


class CameraNode(InferenceNode[CameraParameters]):
    def __init__(
        self,
        devices: Devices,
        hand_over: Callable[[Handover], None] | None = None,
        listens: bool = True,
        share: Callable[[Frame], None] | None = None,
        **options: Any,
    ) -> None:
        """`hand_over` and `share` are a forecaster and a FlowNet node in this process.

        A node that a player feeds directly does not listen.
        """
        super().__init__("camera", CameraParameters, devices, **options)
        self._hand_over, self._listens, self._share = hand_over, listens, share

    def open(self) -> None:
        self.open_engine()
        self._pipeline = Pipeline(
            self.engine.forecaster.trained_horizons,
            crop=self.settings.crop,
            mask=self.settings.mask,
            engine=self.engine,
        )
        self._present = ImageOutputs(self, "present", PRESENT_IMAGES, self.engine.classes.colors)
        self._features = Output(self, Features, "features")
        self._input = ImageInput(self, "image", self._on_image, lambda: self.active and self._listens)
        self._info = MapInfo(self, self._input.topic, self.engine.classes.names)
        self._opened = time.monotonic()
        self.apply(self.settings)

    def close(self) -> None:
        for part in (self._input, self._present, self._features, self._info):
            part.destroy()
        del self.engine, self._pipeline

    def apply(self, settings: CameraParameters) -> None:
        self._pipeline.confidence_threshold = settings.confidence_threshold
        self._info.publish_labels(settings.confidence_threshold)

    def _on_image(self, message: Any) -> None:
        header, settings = message.header, self.settings
        self._accept(
            stamp_ns(header.stamp),
            header.frame_id,
            lambda: decode_message(message, settings.encoding, settings.bit_depth),
        )

    def on_frame(self, frame: Frame) -> None:
        """For a player in this process."""
        self._accept(frame.stamp_ns, frame.frame_id, lambda: frame.rgb)

    def _accept(self, camera_stamp: int, frame_id: str, decode: Callable[[], Any]) -> None:
        if not self.active:
            return
        watch, now = Stopwatch(), self.get_clock().now().nanoseconds
        stamp = now if self.settings.stamps == "arrival" else camera_stamp
        self.health.received()
        self.health.count_lost(stamp)
        if now and stamp and abs(behind := (now - stamp) / NS_PER_S) > CLOCK_TOLERANCE_S:
            self.health.note(
                "clock",
                f"the camera's stamps are {abs(behind):.1f} s {'behind' if behind > 0 else 'ahead of'} this "
                "node's clock: "
                "synchronise the clocks, or set stamps:=arrival, or for a bag use_sim_time:=true",
            )

        def job() -> None:
            watch.lap("queue")
            frame = Frame(decode(), stamp, frame_id)
            watch.lap("decode")
            self._process(frame, camera_stamp, watch)

        self.submit(job)

    def _process(self, frame: Frame, camera_stamp: int, watch: Stopwatch) -> None:
        seen = self._pipeline.observe(frame)
        present = self._pipeline.present(seen)
        watch.lap("encode")
        handover = Handover(seen, frame.rgb, watch)
        if self._hand_over:  # The forecasts go first: they have a lead to lose.
            self._hand_over(handover)
        if self._share:
            self._share(frame)
        header = FILL.header(frame.stamp_ns, frame.frame_id)
        with self.outputs_lock:
            if not self.active:
                return
            self._features.publish(pack, handover, camera_stamp)
            self._present.publish(header, present, frame.rgb)
            self._info.publish(header, seen.size)
        self.health.processed(watch.total)
        if watch.total > LATE_S:
            self.health.note("late", f"a frame took {watch.total:.2f} s")

    def state(self) -> tuple[State, str]:
        if failure := self.failure():
            return failure
        if not self.health.has_input:
            looking = time.monotonic() - self._opened < DISCOVERY_S
            return State.NO_INPUT, "" if looking or not self._listens else self._input.explain_silence()
        if late := self.health.recent("late"):
            return State.LATE, late
        return (State.FINE if self.health.has_output else State.WARMING_UP), ""

    def warnings(self) -> list[str]:
        warnings = [*super().warnings(), self.health.recent("clock")]
        if time.monotonic() - self._opened > DISCOVERY_S:
            if not self.get_clock().now().nanoseconds:
                warnings.append("use_sim_time is set, but there is no /clock: play the bag with --clock")
            if not self._hand_over and not self._features.wanted:
                warnings.append("no forecaster node subscribes to the features")
        return list(filter(None, warnings))
