"""What a frame gives. Each map is brought to the camera's size when it is first read."""

from dataclasses import dataclass, field
from numbers import Integral

import cv2
import numpy as np

from f2mf_ros.classes import UNLABELLED, Classes
from f2mf_ros.errors import F2MFError, Fault
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.inference.fast import download
from f2mf_ros.runtime.interfaces import Prediction
from f2mf_ros.runtime.lazy import lazy
from f2mf_ros.runtime.maps import CoarseMap, MovedMap, ScoreMap, Size, flow_array, resized, size_within, typical_error
from f2mf_ros.runtime.region import Mask, window
from f2mf_ros.runtime.stamps import Verdict

THUMBNAIL_CELLS = 84 * 48  # the area of the maps that the self-check compares
LONGEST_HORIZON_S = 1.0  # of `Result.forecast_at`: no forecaster is trained further ahead


@dataclass(frozen=True)
class Layout:
    """Where one frame's maps go in the camera's picture, and which of their pixels get a label."""

    size: Size  # the camera's
    crop: tuple[float, ...]
    mask: Mask
    threshold: float  # pixels of a lower confidence are unlabelled
    classes: Classes
    present: CoarseMap  # It says where the ego vehicle is, which is there in every forecast too.

    @property
    def crop_size(self) -> Size:
        rows, columns = window(self.crop, self.size)
        return rows.stop - rows.start, columns.stop - columns.start

    @property
    def thumbnail_size(self) -> Size:
        return size_within(self.crop_size, THUMBNAIL_CELLS)

    def ego_vehicle(self, size: Size) -> np.ndarray | None:
        """True where the crop, at this size, shows the vehicle that carries the camera; None if it shows none."""
        margin = self.present.ego_margin if isinstance(self.present, ScoreMap) else None
        return None if margin is None else resized(margin, size) > 0

    @lazy
    def _ego_vehicle(self) -> np.ndarray | None:
        return self.ego_vehicle(self.crop_size)

    def place(self, inner: np.ndarray, fill: int = 0) -> np.ndarray:
        """The crop's map in the whole picture, with `fill` outside the crop, on the ego vehicle and under the mask."""
        whole = inner
        if self._ego_vehicle is not None:
            inner[self._ego_vehicle] = fill
        if inner.shape[:2] != self.size:
            whole = np.full((*self.size, *inner.shape[2:]), fill, inner.dtype)
            whole[window(self.crop, self.size)] = inner
        if (hidden := self.mask.hidden(self.size)) is not None:
            whole[hidden] = fill
        return whole

    def enlarge(self, coarse: np.ndarray) -> np.ndarray:
        return self.place(resized(coarse, self.crop_size))

    def enlarge_shares(self, shares: np.ndarray) -> np.ndarray:
        """Values from 0 to 1 as a uint8 map."""
        return self.enlarge(cv2.convertScaleAbs(shares, alpha=255))


class SemanticMap:
    def __init__(self, layout: Layout, coarse: CoarseMap) -> None:
        self.layout, self.coarse = layout, coarse

    @lazy
    def labels(self) -> np.ndarray:
        """HxW uint8 class ids; 255 on the ego vehicle, where masked, and under the confidence threshold."""
        labels = self.layout.place(self.coarse.labels(self.layout.crop_size), UNLABELLED)
        if self.layout.threshold:
            labels[self.confidence < self.layout.threshold * 255] = UNLABELLED
        return labels

    @lazy
    def confidence(self) -> np.ndarray:
        """HxW uint8; 255 is certain."""
        return self.layout.enlarge_shares(self.coarse.confidence())

    def probability(self, *names: str) -> np.ndarray:
        """HxW float32: how likely each pixel has one of the named classes."""
        if not names:
            raise F2MFError('name one or more classes, as in probability("pedestrian", "bicyclist")')
        return self.layout.enlarge(self.coarse.probability(self.layout.classes.ids(*names)).clip(0, 1))

    @lazy
    def road_users(self) -> np.ndarray:
        """HxW uint8: how likely each pixel has one of the moving classes; 255 is certain."""
        moving = self.layout.classes.moving
        return self.layout.enlarge_shares(self.coarse.probability(moving) if moving else np.zeros((1, 1), np.float32))


class Forecast(SemanticMap):
    def __init__(
        self, layout: Layout, coarse: CoarseMap, prediction: Prediction, horizon: float, history_stamps: tuple[int, ...]
    ) -> None:
        super().__init__(layout, coarse)
        self.prediction = prediction
        self.horizon = horizon  # seconds
        self.history_stamps = history_stamps  # nanoseconds, oldest first; the last is the frame's own
        self.target_stamp = history_stamps[-1] + round(horizon * NS_PER_S)

    @lazy
    def coarse_flow(self) -> np.ndarray:
        """`flow` on the network's own grid, but in the camera's pixels."""
        flow = flow_array(self.prediction.flow)
        return flow * np.divide(self.layout.crop_size, flow.shape[:2])[::-1].astype(np.float32)

    @lazy
    def flow(self) -> np.ndarray:
        """HxWx2 float32 pixels (x, y), from each future pixel to where it is now."""
        return self.layout.enlarge(self.coarse_flow)

    @lazy
    def novelty(self) -> np.ndarray:
        """HxW uint8: the F2F weight. 255 is wholly imagined, 0 is wholly carried over from what was seen."""
        novelty = self.prediction.novelty
        return self.layout.enlarge_shares(np.zeros((1, 1)) if novelty is None else download(novelty[0].float()))


@dataclass(frozen=True)
class Result:
    stamp_ns: int
    present: SemanticMap
    forecasts: list[Forecast]  # one a horizon; empty while the history fills, and for a frame that stays out of it
    verdict: Verdict
    fault: Fault | None = None  # why the picture is of no use
    seconds: dict[str, float] = field(default_factory=dict)  # how long each stage took

    @property
    def labels(self) -> np.ndarray:
        return self.present.labels

    @property
    def confidence(self) -> np.ndarray:
        return self.present.confidence

    def forecast_at(self, target_stamp_ns: int) -> Forecast | None:
        """A forecast for any moment from the frame's own to 1 s later; None if the frame has no forecasts.

        It runs no network: the present's map is moved along a flow that is interpolated between the horizons.
        """
        if not isinstance(target_stamp_ns, Integral):
            raise F2MFError(f"the target stamp must be a whole number of nanoseconds, not {target_stamp_ns!r}")
        if not self.forecasts:
            return None
        horizon = min(max((int(target_stamp_ns) - self.stamp_ns) / NS_PER_S, 0.0), LONGEST_HORIZON_S)
        known = sorted(self.forecasts, key=lambda forecast: forecast.horizon)
        after = next((forecast for forecast in known if forecast.horizon >= horizon), known[-1])
        before = next((forecast for forecast in known[::-1] if 0 < forecast.horizon < horizon), after)
        if before is after:
            flow = after.prediction.flow * (horizon / after.horizon if after.horizon else 0.0)
        else:
            share = (horizon - before.horizon) / (after.horizon - before.horizon)
            flow = before.prediction.flow.lerp(after.prediction.flow, share)
        cells = flow_array(flow)
        moved = MovedMap(self.present.coarse, cells, typical_error(cells, horizon))
        return Forecast(self.present.layout, moved, Prediction(flow), horizon, after.history_stamps)
