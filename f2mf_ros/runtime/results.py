"""What a frame gives. Each map is brought to the camera's size when it is first read."""

from dataclasses import dataclass, field
from numbers import Integral

import numpy as np

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.errors import F2MFError, Fault
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.inference.fast import download
from f2mf_ros.runtime.interfaces import Prediction
from f2mf_ros.runtime.layout import Layout
from f2mf_ros.runtime.maps import CoarseMap, MovedMap, flow_array, typical_error
from f2mf_ros.runtime.stamps import Verdict
from f2mf_ros.runtime.tracking import PendingScene
from f2mf_ros.scene import Grid, Object, Scene
from f2mf_ros.system.lazy import lazy

LONGEST_HORIZON_S = 1.0  # of `Result.forecast_at`: no forecaster is trained further ahead


class SemanticMap:
    horizon = 0.0  # seconds

    def __init__(self, layout: Layout, coarse: CoarseMap, pending_scene: PendingScene | None = None) -> None:
        self.layout, self.coarse, self.pending_scene = layout, coarse, pending_scene

    @property
    def scene(self) -> Scene | None:
        """The tracks and the ground that `objects` and `grid` come from; None for a frame with a fault."""
        return self.pending_scene.read() if self.pending_scene else None

    @property
    def objects(self) -> list[Object]:
        return scene.objects(self.horizon) if (scene := self.scene) else []

    @property
    def grid(self) -> Grid | None:
        """None while nothing is known in metres."""
        return scene.grid(self.horizon) if (scene := self.scene) else None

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
        self,
        present: SemanticMap,
        coarse: CoarseMap,
        prediction: Prediction,
        horizon: float,
        history_stamps: tuple[int, ...],
    ) -> None:
        super().__init__(present.layout, coarse, present.pending_scene)
        self.prediction = prediction
        self.horizon = horizon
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

    @property
    def scene(self) -> Scene | None:
        return self.present.scene

    @property
    def objects(self) -> list[Object]:
        return self.present.objects

    @property
    def grid(self) -> Grid | None:
        return self.present.grid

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
        return Forecast(self.present, moved, Prediction(flow), horizon, after.history_stamps)
