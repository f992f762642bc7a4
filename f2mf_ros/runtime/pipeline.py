"""The steps of a frame, in order: picture check, segmenter, history, forecaster, maps, objects and grid."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from f2mf_ros.classes import named_classes
from f2mf_ros.errors import F2MFError, ModelError
from f2mf_ros.frame import Camera, Frame, check_pose
from f2mf_ros.inference.backends import PLAIN
from f2mf_ros.io.decode import check_picture
from f2mf_ros.runtime.download import download_checked
from f2mf_ros.runtime.engine import Engine
from f2mf_ros.runtime.external import ExternalLabels, check_labels
from f2mf_ros.runtime.history import History
from f2mf_ros.runtime.interfaces import Tensors
from f2mf_ros.runtime.layout import Layout
from f2mf_ros.runtime.maps import forecast_map, present_map
from f2mf_ros.runtime.observation import Observation
from f2mf_ros.runtime.picture_check import PictureCheck
from f2mf_ros.runtime.region import WHOLE, Mask, check_crop, cropped
from f2mf_ros.runtime.results import Forecast, Result, SemanticMap
from f2mf_ros.runtime.segmenters import Preprocessing
from f2mf_ros.runtime.selfcheck import NOW, Key, Score, SelfCheck
from f2mf_ros.runtime.stamps import Verdict
from f2mf_ros.runtime.tracking import NO_PICTURE, PendingScene, Tracking

log = logging.getLogger(__name__)

HORIZONS = (0.18, 0.54)


class Pipeline:
    """One camera's forecaster. docs/offline.md describes the arguments."""

    def __init__(
        self,
        horizons: Sequence[float] = HORIZONS,
        device: str = "auto",
        weights: str | Path = "default",
        *,
        crop: Sequence[float] = WHOLE,
        mask: str | Path | None = None,
        confidence_threshold: float = 0.0,
        backend: str = "auto",
        fast: bool = True,
        segmenter: str | Path = "",
        classes: Sequence[str] | None = None,
        road_classes: Sequence[str] | None = None,
        moving_classes: Sequence[str] | None = None,
        preprocessing: Preprocessing | None = None,
        camera: Camera | None = None,
        camera_height: float | None = None,
        engine: Engine | None = None,
    ) -> None:
        self._crop, self._mask = check_crop(crop), Mask(mask)
        self.confidence_threshold = confidence_threshold
        self._camera = _checked_camera(camera, camera_height)
        self._camera_height = camera_height or None
        if engine is None:
            named = None if classes is None else named_classes(classes, None, road_classes, moving_classes)
            if not segmenter and (road_classes or moving_classes):
                raise F2MFError("road_classes and moving_classes are for your own segmenter: ours has its own")
            engine = Engine(weights, device, backend if fast else PLAIN, segmenter, named, preprocessing)
        self.engine = engine
        self.horizons = horizons
        self.classes, self.colors = engine.classes.names, engine.classes.colors
        self.reset()

    @property
    def horizons(self) -> Sequence[float]:
        return self._horizons

    @horizons.setter
    def horizons(self, horizons: Sequence[float]) -> None:
        self._horizons = self.engine.check_horizons(horizons)

    @property
    def confidence_threshold(self) -> float:
        return self._threshold

    @confidence_threshold.setter
    def confidence_threshold(self, threshold: float) -> None:
        if not 0 <= threshold <= 1:
            raise F2MFError(f"the confidence threshold must be from 0 to 1, not {threshold}")
        self._threshold = threshold

    @property
    def scores(self) -> dict[Key, Score]:
        """By horizon, the running mIoU of the forecasts and of copying, against the frames that then came."""
        return self._self_check.scores

    @property
    def stamps_frozen(self) -> bool:
        return self._history.frozen

    def reset(self) -> None:
        """Forgets all frames, as before another drive."""
        self._picture_check = PictureCheck()
        self._external = ExternalLabels()
        self._tracking = Tracking(self.engine.classes, always=bool(self._camera or self._camera_height))
        self._forget_history()

    def cut(self) -> None:
        """Says that the next frame does not follow the last. Unlike `reset`, it reaches a `predict` elsewhere."""
        self._picture_check.cut()

    def _forget_history(self) -> None:
        self._history: History[Tensors] = History(self.engine.history_ages)
        self._start_stretch()

    def _start_stretch(self) -> None:
        self._memory: dict[Any, Any] = {}
        self._last_scene: PendingScene | None = None
        self._self_check = SelfCheck(len(self.classes))

    def add_labels(self, labels: np.ndarray, stamp_ns: int) -> None:
        """Takes an external segmenter's map for this stamp's frame, which may be past. Any thread can call it."""
        if self.engine.segmenter is not None:
            raise F2MFError('this pipeline has a segmenter of its own: for your labels, give it segmenter="external"')
        self._external.add(cropped(check_labels(labels, len(self.classes)), self._crop), _checked_stamp(stamp_ns))

    def skip(self, stamp_ns: int) -> None:
        """Notes a frame that came but is not processed, so that labels with its stamp match. Any thread can call it."""
        self._external.skip(stamp_ns)

    def step(
        self,
        rgb: np.ndarray,
        stamp_ns: int,
        labels: np.ndarray | None = None,
        pose: np.ndarray | None = None,
        frame_id: str = "camera",
    ) -> Result:
        pose = None if pose is None else check_pose(pose)
        return self.process(Frame(rgb, _checked_stamp(stamp_ns), frame_id, pose=pose), labels)

    def process(self, frame: Frame, labels: np.ndarray | None = None) -> Result:
        started, stamps_were_frozen = time.perf_counter(), self.stamps_frozen
        observation = self.observe(frame, labels)
        observed = time.perf_counter()
        result = self.predict(observation)
        result.seconds.update(encode=observed - started, forecast=time.perf_counter() - observed)
        if self.stamps_frozen and not stamps_were_frozen:
            log.error(
                "the stamps are frozen at %d ns, so nothing is forecast: pass the arrival time (time.monotonic_ns()) "
                "as the stamp, or give a recording --fps",
                frame.stamp_ns,
            )
        return result

    def observe(self, frame: Frame, labels: np.ndarray | None = None) -> Observation:
        """The first half: the picture check and the segmenter."""
        size, engine = check_picture(frame.rgb), self.engine
        if labels is None and engine.segmenter is None:
            labels = frame.labels
        if labels is not None:
            self.add_labels(labels, frame.stamp_ns)
        seen = replace(frame, rgb=cropped(frame.rgb, self._crop))

        finding, tensors = self._picture_check(seen), {}
        if not finding.fault:
            tensors = engine.segmenter(seen) if engine.segmenter else self._external(seen, finding)
            if tensors:
                tensors |= engine.forecaster.encode(seen.rgb)
            else:
                finding = finding._replace(fault=self._external.fault(frame.stamp_ns))
        source = frame.stamp_ns, frame.frame_id, size, self._crop, engine.fingerprint
        return Observation(*source, tensors, finding, frame.camera, frame.pose)

    def present(self, observation: Observation) -> SemanticMap:
        """The frame's own map, for a caller that leaves `predict` to another process."""
        download_checked([], segmenter=observation.tensors.values())
        return self._present(observation)

    def _present(self, observation: Observation) -> SemanticMap:
        coarse, classes = present_map(observation.tensors, len(self.classes)), self.engine.classes
        layout = Layout(observation.size, observation.crop, self._mask, self._threshold, classes, coarse)
        return SemanticMap(layout, coarse)

    def predict(self, observation: Observation) -> Result:
        """The second half: the history, the forecaster, and the maps, objects and grid that are read later."""
        self._check_source(observation)
        present, stamp = self._present(observation), observation.stamp_ns
        verdict = self._remember(observation)
        forecasts = self._forecast(present) if verdict.kept else []
        try:
            size = present.layout.thumbnail_size
            thumbnail, *future = download_checked(
                [shown.coarse.thumbnail(size) for shown in (present, *forecasts)],
                segmenter=observation.tensors.values(),
                forecaster=[part for forecast in forecasts for part in forecast.prediction if isinstance(part, Tensor)],
            )
        except ModelError:
            self._forget_history()  # Any of its frames may be the cause.
            raise
        if verdict.kept:
            self._self_check.settle(stamp, thumbnail, [*self.horizons, NOW])
            for forecast, labels in zip(forecasts, future, strict=True):
                self._self_check.add(forecast.horizon, stamp, forecast.target_stamp, labels, thumbnail)
            self._last_scene = self._track(observation, present.layout)
        for shown in (present, *forecasts):  # A late or repeated frame shows the objects of the last one that was kept.
            shown.pending_scene = None if observation.fault else self._last_scene
        return Result(stamp, present, forecasts, verdict, observation.fault)

    def _track(self, observation: Observation, layout: Layout) -> PendingScene:
        camera = self._camera or observation.camera
        if camera and self._camera_height and camera.pose is None and camera.height != self._camera_height:
            camera = replace(camera, height=self._camera_height)
        frame = Frame(NO_PICTURE, observation.stamp_ns, observation.frame_id, camera, observation.pose)
        return self._tracking.add(frame, layout, observation.tensors["grey"], starts_anew=self._last_scene is None)

    def _check_source(self, observation: Observation) -> None:
        if observation.segmenter != self.engine.fingerprint:
            raise F2MFError(
                f"the features are from segmenter {observation.segmenter}, but this forecaster needs "
                f"{self.engine.fingerprint}: give both nodes the same weights, or the same segmenter and classes"
            )
        if not observation.fault and (missing := {"grey", *self.engine.forecaster.inputs} - set(observation.tensors)):
            raise F2MFError(f"the features' tensor {min(missing)!r} is missing")

    def _remember(self, observation: Observation) -> Verdict:
        fault, repeated, shot = observation.finding
        if (fault or repeated) and self._history.pass_over(observation.stamp_ns):
            self._start_stretch()
        if fault:
            self._self_check = SelfCheck(len(self.classes))
            return Verdict.UNUSABLE
        if repeated:
            return Verdict.REPEATED
        kept = {name: observation.tensors[name] for name in self.engine.forecaster.inputs}
        camera = observation.size, observation.crop, observation.frame_id
        verdict = self._history.push(observation.stamp_ns, kept, camera, shot)
        if verdict.reset:
            self._start_stretch()
        return verdict

    def _forecast(self, present: SemanticMap) -> list[Forecast]:
        if not (history := self._history.select()):
            return []
        horizons, stamps, forecasts = self.horizons, tuple(stamp for stamp, _ in history), []
        predictions = self.engine.forecaster(history, horizons, self._memory, present.coarse.labels)
        for horizon, prediction in zip(horizons, predictions, strict=True):
            coarse = forecast_map(prediction, present.coarse, horizon, self.engine.classes)
            forecasts.append(Forecast(present, coarse, prediction, horizon, stamps))
        return forecasts

    def check_now(self, result: Result, forecast: Forecast) -> None:
        """Enters a forecast from `result.forecast_at` in the self-check, whose score for it is `scores["now"]`."""
        size = result.present.layout.thumbnail_size
        labels, present = download_checked([shown.coarse.thumbnail(size) for shown in (forecast, result.present)])
        self._self_check.add(NOW, result.stamp_ns, forecast.target_stamp, labels, present)


def _checked_stamp(stamp_ns: int) -> int:
    if not isinstance(stamp_ns, Integral):
        raise F2MFError(f"the stamp must be a whole number of nanoseconds, not {stamp_ns!r}")
    return int(stamp_ns)


def _checked_camera(camera: Camera | None, height: float | None) -> Camera | None:
    if camera is not None and not isinstance(camera, Camera):
        raise F2MFError(f"camera must be a Camera, such as Camera(k=k, pose=pose), not {type(camera).__name__}")
    if height and not 0 < height < np.inf:
        raise F2MFError(f"camera_height must be a positive number of metres, not {height}")
    return camera
