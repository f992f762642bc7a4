"""What every forecaster of our segmenters' frames has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pydantic import NonNegativeFloat, model_validator
from torch import Tensor, nn

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.config import Settings
from f2mf_ros.models.segmentation.swiftnet import Encoded

TOLERANCE_S = 5e-4  # horizons are named in whole milliseconds
TYPICAL_HORIZON = 0.3  # seconds; it scales times and velocities to about one

Decode = Callable[[Tensor], Tensor]  # from stride-32 features to logits


class Timing(Settings):
    """The frames that a forecaster reads, and how far ahead it forecasts."""

    history: tuple[float, ...]  # the wanted ages of the frames, in seconds
    horizons: tuple[NonNegativeFloat, ...]  # the two ends of a range, unless `spans` says otherwise

    @property
    def spans(self) -> list[tuple[float, float]]:
        """For each network, its shortest and its longest horizon."""
        return [(self.horizons[0], self.horizons[-1])]

    def covers(self, horizons: Sequence[float]) -> bool:
        """Whether one network forecasts them all."""
        return any(low <= min(horizons) and max(horizons) <= high for low, high in self.spans)

    def networks_for(self, horizons: Sequence[float]) -> tuple[int, ...]:
        """Which network forecasts each horizon. Refuses a horizon that none was trained for."""
        slots = []
        for horizon in horizons:
            fits = [i for i, (low, high) in enumerate(self.spans) if low - TOLERANCE_S <= horizon <= high + TOLERANCE_S]
            if not fits:
                known = " and ".join(f"{low:g} to {high:g}" if low < high else f"{low:g}" for low, high in self.spans)
                raise F2MFError(f"these weights were trained for horizons of {known} s, not for {horizon:g} s")
            slots.append(fits[0])
        return tuple(slots)

    @model_validator(mode="after")
    def _ordered(self) -> "Timing":
        if len(self.history) < 2 or self.history[-1] != 0 or list(self.history) != sorted(set(self.history))[::-1]:
            raise ValueError("history must be two or more falling ages that end with 0")
        if not self.horizons or list(self.horizons) != sorted(set(self.horizons)):
            raise ValueError("horizons must be one or more rising times")
        return self


class ForecasterConfig(Timing, ABC):
    """An architecture, as a recipe gives it and a checkpoint records it."""

    @abstractmethod
    def build(self, channels: int, classes: int) -> "Forecaster":
        """An untrained forecaster for a segmenter with this many feature channels and logits."""


class Future(NamedTuple):
    """The first axis runs over histories and, within each, over horizons. Maps have strides of their own."""

    logits: Tensor
    flow: Tensor  # from each future cell to where it is now, in cells
    novelty: Tensor  # the weight of what was forecast from features, against what was carried along the flow
    confidence: Tensor | None  # None if it is the calibrated probability of the best logit
    features: list[Tensor]  # normalised forecasts, each of which has a loss
    advance: Tensor | None = None  # from each present cell to where it will be
    calibration: Tensor | None = None  # what `ops.labels.calibrated` needs to make probabilities of the logits


class Forecaster(nn.Module, ABC):
    """From a history of encoded frames to future logits, flow, novelty and confidence."""

    config: ForecasterConfig
    reads: tuple[str, ...] = ("features",)  # the fields of the history that `forward` needs, if it is given `steps`
    calibrates = False  # whether it gives a calibration, or else a confidence
    # BxTxHxW grey pictures to the flow from each to the one before. None if the forecaster reads features alone.
    measure_motion: Callable[[Tensor], Tensor] | None = None

    def networks_for(self, horizons: Sequence[float]) -> tuple[int, ...]:
        return self.config.networks_for(horizons)

    def person_threshold(self, horizon: float) -> float | None:
        """The probability from which a place is labelled as a person, whatever the logits say."""
        return None

    @abstractmethod
    def forward(
        self,
        history: Encoded,
        ages: Tensor,
        horizons: Tensor,
        slots: Sequence[int],
        decode: Decode,
        steps: Tensor | None = None,
    ) -> Future:
        """`history` is BxT..., `ages` BxT and `horizons` BxN seconds. `slots` comes from `networks_for`.

        `steps` is `measure_motion` of the history, from a caller that has it already.
        """


def per_horizon(x: Tensor, count: int) -> Tensor:
    """Each entry of the batch, `count` times in a row."""
    return x[:, None].expand(-1, count, *x.shape[1:]).flatten(0, 1)


def planes(values: Tensor, like: Tensor) -> Tensor:
    """BxN numbers as N constant channels of the size of `like`."""
    return values[:, :, None, None].expand(-1, -1, *like.shape[-2:])


def squash(motion: Tensor) -> Tensor:
    """A signed logarithm, which keeps fast motion in a range that layers can take."""
    return motion.sign() * (motion.abs() + 1).log()  # A CPU's log1p takes ten times as long.
