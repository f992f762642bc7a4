"""The forecaster node: observations in; future maps, flow, objects and grids out."""

import time
from collections.abc import Sequence
from typing import Any

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.messages import horizon_name
from f2mf_ros.msg import Forecast as ForecastMessage
from f2mf_ros.nodes.support.channel import Channel
from f2mf_ros.nodes.support.devices import device_worker
from f2mf_ros.nodes.support.features import FeaturesInput, Handover, Receive
from f2mf_ros.nodes.support.frame_input import CLOCK_TOLERANCE_S
from f2mf_ros.nodes.support.health import State, Status
from f2mf_ros.nodes.support.jobs import Jobs
from f2mf_ros.nodes.support.node import BaseNode
from f2mf_ros.nodes.support.outputs import FILL, OutputGroup, image_topics
from f2mf_ros.nodes.support.parameters import ForecasterParameters
from f2mf_ros.nodes.support.pipelines import PipelineSlot
from f2mf_ros.nodes.support.scene_outputs import SceneOutputs
from f2mf_ros.nodes.support.stopwatch import Stopwatch
from f2mf_ros.runtime.images import FORECAST_IMAGES
from f2mf_ros.runtime.pipeline import Pipeline
from f2mf_ros.runtime.results import Forecast, Result
from f2mf_ros.runtime.stamps import Verdict

FROZEN = "the camera's stamps are zero or frozen, so nothing can be forecast: set stamps:=arrival on the camera node"
NOW = "forecast/now"
NOW_TOLERANCE_NS = 50_000_000  # `now` aims at its own publication, so it has expired only if it misses by this much.


def _topic(horizon: float) -> str:
    return f"forecast/{horizon_name(horizon)}"


def _topics(prefix: str) -> dict[str, Any]:
    return {prefix: ForecastMessage, **image_topics(prefix, FORECAST_IMAGES)}


class ForecasterNode(BaseNode[ForecasterParameters]):
    def __init__(self, observations_in: Channel[Handover] | None = None, **options: Any) -> None:
        """With no channel from a camera node in the same process, it subscribes to `features`."""
        super().__init__("forecaster", ForecasterParameters, **options)
        self._observations_in = observations_in
        self.health.counts.update(history_resets=0, frames_out_of_order=0, forecasts_expired=0)

    def open(self) -> None:
        self._filling = True
        self._making_now_ns = 0  # how long the last message of `now` took to make
        self._maps = self.own(OutputGroup(self, {}))
        self._scene = self.own(SceneOutputs(self))
        self._slot = self.own(PipelineSlot(self))
        self._advertise(self.settings.horizons)
        self._features = None
        if self._observations_in:
            self._observations_in.subscribe(lambda handover: self._take(lambda _: handover), lambda: self.active)
        else:
            self._features = self.own(FeaturesInput(self, self._take, self._wants_pictures))
        self._jobs = self.own(Jobs(self, device_worker(self.settings.device)))  # last, so that it is closed first

    def apply(self, settings: ForecasterParameters) -> None:
        if pipeline := self._slot.pipeline:
            pipeline.horizons = settings.horizons
            pipeline.confidence_threshold = settings.confidence_threshold
        self._advertise(settings.horizons)

    def _advertise(self, horizons: Sequence[float]) -> None:
        prefixes = [NOW, *map(_topic, horizons)]
        self._maps.advertise({topic: kind for prefix in prefixes for topic, kind in _topics(prefix).items()})
        self._scene.advertise(horizons)

    def _wants_pictures(self) -> bool:
        overlays = [topic for topic in self._maps.outputs if topic.endswith("/overlay")]
        return self._maps.wanted(*overlays) or self._scene.wants_pictures

    def _take(self, receive: Receive) -> None:
        if self.active and (pipeline := self._slot.pipeline):
            self.health.received()
            self._jobs.submit(lambda: self._forecast(pipeline, receive(pipeline.engine.device)))

    def _forecast(self, pipeline: Pipeline, handover: Handover) -> None:
        observation, watch = handover.observation, handover.watch
        result = pipeline.predict(observation)
        watch.lap("forecast")
        self._note(result)
        header = FILL.header(observation.stamp_ns, observation.frame_id)
        forecasts = {_topic(forecast.horizon): forecast for forecast in result.forecasts}
        for topic, forecast in forecasts.items():
            self._publish_horizon(topic, header, forecast, pipeline, watch)
        if forecasts:
            self.health.processed(watch.total)
        self._scene.publish(result, handover, pipeline)
        if now := self._publish_now(header, result, pipeline, watch):
            forecasts = {NOW: now, **forecasts}
        for topic, forecast in forecasts.items():
            self._maps.publish_images(topic, FORECAST_IMAGES, header, forecast, handover.rgb, pipeline.colors)

    def _note(self, result: Result) -> None:
        self.set_fault(result.fault)
        self.health.counts["frames_out_of_order"] += result.verdict is Verdict.LATE
        if result.verdict.kept:
            self._filling = not result.forecasts
        if result.verdict.reset:
            self.health.counts["history_resets"] += 1
            self.report(f"the history starts again: {result.verdict.value}")

    def _publish_horizon(
        self, topic: str, header: Any, forecast: Forecast, pipeline: Pipeline, watch: Stopwatch
    ) -> None:
        message = FILL.forecast(header, forecast, pipeline.classes) if self._maps.wanted(topic) else None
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
            self._maps.publish(topic, FILL.timed, message, watch.seconds, expired)

    def _publish_now(self, header: Any, result: Result, pipeline: Pipeline, watch: Stopwatch) -> Forecast | None:
        if not self._maps.wanted(*_topics(NOW)):
            return None
        started, age = time.monotonic_ns(), self.get_clock().now().nanoseconds - result.stamp_ns
        if not 0 < age <= CLOCK_TOLERANCE_S * NS_PER_S:
            age = round(watch.total * NS_PER_S)  # The clocks differ, so only our own part of the delay is known.
        if (forecast := result.forecast_at(result.stamp_ns + age + self._making_now_ns)) is None:
            return None
        message = FILL.forecast(header, forecast, pipeline.classes)
        self._making_now_ns = time.monotonic_ns() - started
        watch.lap("maps")
        expired = self.get_clock().now().nanoseconds > forecast.target_stamp + NOW_TOLERANCE_NS
        self._maps.publish(NOW, FILL.timed, message, watch.seconds, expired)
        pipeline.check_now(result, forecast)
        return forecast

    def status(self) -> Status:
        if problem := self._slot.problem() or self._jobs.problem():
            return problem
        if not self.health.has_input:
            cause = self._features.explain_silence() if self._features else ""
            return Status(State.NO_INPUT, cause or "the camera node sends no features")
        if self._slot.pipeline and self._slot.pipeline.stamps_frozen:
            return Status(State.FAILED, FROZEN)
        if error := self.fault or self._scene.error:
            return Status(State.FAILED, error)
        if not self.health.has_output or self._filling:
            return Status(State.WARMING_UP, "the history is filling")
        if late := self.health.recent("late"):
            return Status(State.LATE, late)
        return Status(State.FINE)

    def _scores(self) -> dict[str, Any]:
        """The self-check, by the last part of the forecast's topic."""
        scores = self._slot.pipeline.scores if self._slot.pipeline and self.health.has_output else {}
        return {key if isinstance(key, str) else horizon_name(key): score for key, score in scores.items()}

    def warnings(self) -> list[str]:
        return [self._scene.warning] + [
            f"forecast/{name} has been worse than copying the last map for several seconds "
            f"({score.forecast:.0f} against {score.copy:.0f} mIoU)"
            for name, score in self._scores().items()
            if score.failing
        ]

    def values(self) -> dict[str, str]:
        values = self._scene.values()
        for name, score in self._scores().items():
            values |= {f"{name}_miou": f"{score.forecast:.1f}", f"{name}_copy_miou": f"{score.copy:.1f}"}
        return values
