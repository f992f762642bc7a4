"""Frames in, forecasts out."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Frame
from f2mf_ros.inference.backends import PLAIN
from f2mf_ros.runtime.engine import Engine
from f2mf_ros.runtime.region import WHOLE, Mask, check_crop
from f2mf_ros.runtime.results import Forecast, SemanticMap
from f2mf_ros.runtime.selfcheck import Score
from f2mf_ros.runtime.stages import Predictor, check_threshold, observe

log = logging.getLogger(__name__)

HORIZONS = (0.18, 0.54)


@dataclass(frozen=True)
class Result:
    stamp_ns: int
    present: SemanticMap
    forecasts: list[Forecast]  # one a horizon; empty while the history fills, and for a late or repeated frame
    seconds: dict[str, float]  # how long each stage took

    @property
    def labels(self) -> np.ndarray:
        return self.present.labels

    @property
    def confidence(self) -> np.ndarray:
        return self.present.confidence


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
    ) -> None:
        self._crop, self._mask, self._threshold = check_crop(crop), Mask(mask), check_threshold(confidence_threshold)
        self.engine = Engine(weights, device, backend if fast else PLAIN)
        self._predictor = Predictor(self.engine, horizons)
        self.horizons = self._predictor.horizons
        self.classes = self.engine.classes.names
        self.colors = self.engine.classes.colors

    @property
    def scores(self) -> dict[float, Score]:
        """By horizon, the running mIoU of the forecasts and of copying, against the frames that then came."""
        return self._predictor.check.scores

    def reset(self) -> None:
        """Forgets the history, as before another drive."""
        self._predictor.reset()

    def step(self, rgb: np.ndarray, stamp_ns: int) -> Result:
        if not isinstance(stamp_ns, Integral):
            raise F2MFError(f"the stamp must be a whole number of nanoseconds, not {stamp_ns!r}")
        was_frozen = self._predictor.history.frozen
        started = time.perf_counter()
        seen = observe(self.engine, Frame(rgb, int(stamp_ns)), self._crop)
        present = seen.present(self._mask, self._threshold)
        encoded = time.perf_counter()
        forecasts = self._predictor.step(seen, present)
        seconds = {"encode": encoded - started, "forecast": time.perf_counter() - encoded}
        if self._predictor.history.frozen and not was_frozen:
            log.error(
                "the stamps are frozen at %d ns, so nothing is forecast: pass the arrival time (time.monotonic_ns()) "
                "as the stamp, or give a recording --fps",
                stamp_ns,
            )
        return Result(seen.stamp_ns, present, forecasts, seconds)
