"""The forecaster node: features in; future maps and flow out."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from rclpy.qos_overriding_options import QoSOverridingOptions

from f2mf_ros.io.decode import decode_message
from f2mf_ros.io.messages import horizon_name
from f2mf_ros.msg import Features
from f2mf_ros.msg import Forecast as ForecastMessage
from f2mf_ros.nodes.features import resume_stopwatch, unpack
from f2mf_ros.nodes.health import State
from f2mf_ros.nodes.image_input import ImageInput
from f2mf_ros.nodes.inference import Handover, InferenceNode, Stopwatch
from f2mf_ros.nodes.outputs import DEPTH, FILL, ImageOutputs, Output
from f2mf_ros.nodes.parameters import ForecasterParameters
from f2mf_ros.nodes.worker import Devices
from f2mf_ros.runtime.history import Verdict
from f2mf_ros.runtime.images import FORECAST_IMAGES
from f2mf_ros.runtime.pipeline import Pipeline
from f2mf_ros.runtime.results import Forecast

FROZEN = "the camera's stamps are zero or frozen, so nothing can be forecast: set stamps:=arrival on the camera node"
PICTURES_KEPT = 24  # for overlays, when split


class ForecasterNode(InferenceNode[ForecasterParameters]):
    def __init__(self, devices: Devices, split: bool, **options: Any) -> None:
        super().__init__("forecaster", ForecasterParameters, devices, **options)
        self._split = split
        self._outputs: dict[str, tuple[Output, ImageOutputs]] = {}
        self._pictures: deque[Any] = deque(maxlen=PICTURES_KEPT)
        self.health.counts.update(history_resets=0, frames_out_of_order=0, forecasts_expired=0)

    def open(self) -> None:
        self.open_engine()
        self._pipeline = Pipeline(self.settings.horizons, mask=self.settings.mask, engine=self.engine)
        self._filling = True
        self.apply(self.settings)
        if self._split:
            overrides = QoSOverridingOptions.with_default_policies()
            self._subscription = self.create_subscription(
                Features, "features", self._on_features, DEPTH, qos_overriding_options=overrides
            )
            self._camera = ImageInput(self, "image", lambda image: self._pictures.append(image), self._wants_overlay)

    def close(self) -> None:
        self._advertise(())
        if self._split:
            self.destroy_subscription(self._subscription)
            self._camera.destroy()
        del self.engine, self._pipeline

    def apply(self, settings: ForecasterParameters) -> None:
        horizons = self.engine.check_horizons(settings.horizons)
        with self.outputs_lock:
            self._advertise(horizons)
            self._pipeline.horizons = horizons
            self._pipeline.confidence_threshold = settings.confidence_threshold

    def _advertise(self, horizons: Sequence[float]) -> None:
        names = set(map(horizon_name, horizons))
        for name in self._outputs.keys() - names:
            for output in self._outputs.pop(name):
                output.destroy()
        for name in names - self._outputs.keys():
            topic = f"forecast/{name}"
            self._outputs[name] = (
                Output(self, ForecastMessage, topic),
                ImageOutputs(self, topic, FORECAST_IMAGES, self.engine.classes.colors),
            )

    def _wants_overlay(self) -> bool:
        return self.active and any(images.outputs["overlay"].wanted for _, images in self._outputs.values())

    def take_over(self, handover: Handover) -> None:
        """For a camera node in this process, on its worker's thread."""
        if self.active:
            self.health.received()
            self.guarded(lambda: self._process(handover))

    def _on_features(self, message: Any) -> None:
        if not self.active:
            return
        watch = resume_stopwatch(message)
        self.health.received()

        def job() -> None:
            watch.lap("queue")
            seen = unpack(message, self.engine.device)
            watch.lap("transport")
            self._process(Handover(seen, self._picture_for(message), watch))

        self.submit(job)

    def _picture_for(self, features: Any) -> np.ndarray | None:
        for message in reversed(self._pictures.copy()):
            if message.header.stamp == features.camera_stamp:
                rgb = decode_message(message, self.settings.encoding, self.settings.bit_depth)
                return rgb if rgb.shape[:2] == (features.height, features.width) else None
        return None

    def _process(self, handover: Handover) -> None:
        seen, watch = handover.seen, handover.watch
        result = self._pipeline.predict(seen)
        forecasts = result.forecasts
        self._filling = not forecasts if result.verdict.kept else self._filling
        watch.lap("forecast")
        self.health.counts["frames_out_of_order"] += result.verdict is Verdict.LATE
        if result.verdict.reset:
            self.health.counts["history_resets"] += 1
            self.report(f"the history starts again: {result.verdict.value}")
        header = FILL.header(seen.stamp_ns, seen.frame_id)
        with self.outputs_lock:
            ready = [
                (f, *outputs)
                for f in forecasts
                if self.active and (outputs := self._outputs.get(horizon_name(f.horizon)))
            ]
            for forecast, output, _ in ready:
                self._publish(output, header, forecast, watch)
            if ready:
                self.health.processed(watch.total)
            for forecast, _, images in ready:
                images.publish(header, forecast, handover.rgb)

    def _publish(self, output: Output, header: Any, forecast: Forecast, watch: Stopwatch) -> None:
        message = FILL.forecast(header, forecast, self.engine.classes.names) if output.wanted else None
        watch.lap("maps")
        # The second test holds even when the camera's clock is ahead of ours, or ours stands still.
        expired = self.get_clock().now().nanoseconds > forecast.target_stamp or watch.total > forecast.horizon
        if expired:
            self.health.counts["forecasts_expired"] += 1
            self.health.note(
                "late",
                f"forecasts for {forecast.horizon:g} s ahead are expired when published ({watch.total:.2f} s "
                "after arrival)",
            )
        if message:
            output.publish(FILL.timed, message, watch.seconds, expired)

    def state(self) -> tuple[State, str]:
        if failure := self.failure():
            return failure
        if not self.health.has_input:
            gone = self._split and not self.count_publishers(self._subscription.topic_name)
            return (
                State.NO_INPUT,
                f"no camera node publishes {self._subscription.topic_name}"
                if gone
                else "the camera node sends no features",
            )
        if self._pipeline.stamps_frozen:
            return State.FAILED, FROZEN
        if not self.health.has_output or self._filling:
            return State.WARMING_UP, "the history is filling"
        if late := self.health.recent("late"):
            return State.LATE, late
        return State.FINE, ""

    def _scores(self) -> dict[Any, Any]:
        return self._pipeline.scores if self.active and self.health.has_output else {}

    def warnings(self) -> list[str]:
        return super().warnings() + [
            f"the forecast for {horizon:g} s has been worse than copying the last map for several seconds "
            f"({score.forecast:.0f} against {score.copy:.0f} mIoU)"
            for horizon, score in self._scores().items()
            if score.failing
        ]

    def values(self) -> dict[str, str]:
        values = super().values()
        for horizon, score in self._scores().items():
            name = horizon_name(horizon)
            values |= {f"{name}_miou": f"{score.forecast:.1f}", f"{name}_copy_miou": f"{score.copy:.1f}"}
        return values
