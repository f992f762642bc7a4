"""The two halves of a frame's way, which `Pipeline` and the nodes share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor

from f2mf_ros.errors import F2MFError, ModelError
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.io.decode import check_picture
from f2mf_ros.io.messages import horizon_name
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.runtime.engine import Networks
from f2mf_ros.runtime.history import History, Verdict
from f2mf_ros.runtime.region import Mask, window
from f2mf_ros.runtime.results import Canvas, Forecast, SemanticMap
from f2mf_ros.runtime.selfcheck import SelfCheck


@dataclass(frozen=True)
class Observation:
    """What the camera's half hands to the forecaster's."""

    stamp_ns: int
    frame_id: str
    segmenter: str  # its fingerprint
    encoded: Encoded
    size: tuple[int, int]  # the camera's height and width
    crop: tuple[float, ...]

    def present(self, mask: Mask, threshold: float) -> SemanticMap:
        return SemanticMap(Canvas(self.size, self.crop, mask, threshold), self.encoded.logits[0])


def check_threshold(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise F2MFError(f"the confidence threshold must be from 0 to 1, not {threshold}")
    return threshold


def check_horizons(engine: Networks, horizons: Sequence[float]) -> tuple[float, ...]:
    if len(horizons) == 0:
        raise F2MFError("at least one horizon is needed")
    engine.weights.forecaster.networks_for(horizons)
    if len({horizon_name(horizon) for horizon in horizons}) < len(horizons):
        raise F2MFError(f"the horizons {list(horizons)} must differ by a millisecond or more")
    return tuple(map(float, horizons))


def observe(engine: Networks, frame: Frame, crop: tuple[float, ...]) -> Observation:
    size = check_picture(frame.rgb)
    encoded = engine.encode(frame.rgb[window(crop, size)])
    return Observation(frame.stamp_ns, frame.frame_id, engine.fingerprint, encoded, size, crop)


class Predictor:
    """One camera's temporal state: its history, and the check of its forecasts."""

    def __init__(self, engine: Networks, horizons: Sequence[float]) -> None:
        self.engine = engine
        self.horizons = check_horizons(engine, horizons)
        self.verdict = Verdict.KEPT  # on the last frame
        self.reset()

    def reset(self) -> None:
        self.filling = True
        self.history: History[Encoded] = History(self.engine.config.history)
        self.check = SelfCheck(len(self.engine.classes))
        self._steps: dict[tuple[int, int], Tensor] = {}  # the motion between two frames, by their stamps

    def _motion(self, stamps: Sequence[int], frames: Sequence[Encoded]) -> list[Tensor]:
        """Most pairs of a history were in an earlier one too, so only the newest are measured."""
        pairs = list(pairwise(stamps))
        first_new = next(i for i, pair in enumerate(pairs) if pair not in self._steps)
        self._steps = {pair: step for pair, step in self._steps.items() if pair[0] >= stamps[0]}
        self._steps |= zip(pairs[first_new:], self.engine.measure(frames[first_new:]), strict=True)
        return [self._steps[pair] for pair in pairs]

    def step(self, seen: Observation, present: SemanticMap) -> list[Forecast]:
        """Empty while the history fills, and for a frame that stays out of it. Forecasts share `present`'s canvas."""
        if seen.segmenter != self.engine.fingerprint:
            raise F2MFError(
                f"the features are from segmenter {seen.segmenter}, "
                f"but this forecaster needs {self.engine.fingerprint}: give both nodes the same weights"
            )
        self.verdict = self.history.push(seen.stamp_ns, seen.encoded, (seen.size, seen.crop, seen.frame_id))
        if self.verdict is Verdict.LATE:
            return []
        if self.verdict.reset:
            self._steps = {}
        forecasts, horizons = [], self.horizons
        if chosen := self.history.select():
            stamps, frames = zip(*chosen, strict=True)
            try:
                steps = self._motion(stamps, frames) if self.engine.weights.forecaster.measure_motion else []
                ages = [(seen.stamp_ns - stamp) / NS_PER_S for stamp in stamps]
                maps = self.engine.forecast(frames, ages, horizons, steps)
            except ModelError:
                self.reset()  # Any of its frames may be the cause.
                raise
            forecasts = [
                Forecast(present.canvas, horizon, stamps, *own) for horizon, *own in zip(horizons, *maps, strict=True)
            ]
        self.filling = not forecasts
        self.check.update(seen.stamp_ns, present.thumbnail, {f.horizon: f.thumbnail for f in forecasts})
        return forecasts
