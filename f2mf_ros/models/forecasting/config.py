"""The forecasters' architectures, as recipes give them and checkpoints record them."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from f2mf_ros.models.config import Settings


class ForecasterConfig(Settings):
    history: tuple[float, ...] = (0.54, 0.36, 0.18, 0.0)  # the wanted ages of the frames, in seconds
    horizons: tuple[PositiveFloat, ...] = (0.18, 0.54)  # with `time_input`, the two ends of a range
    time_input: bool = False  # without it, there is one network for each horizon
    width: PositiveInt = 128
    squeeze: bool = False  # a 1x1 layer narrows the fusion layer's input to `width`
    shared_layers: int = Field(6, ge=0)
    deformable: bool = True
    normalise: bool = True
    correlation: bool = True
    correlation_width: PositiveInt = 128
    window: PositiveInt = 9
    f2f: bool = True
    f2m: bool = True
    warp: Literal["backward", "forward"] = "backward"
    detail_width: int = Field(0, ge=0)  # 0 switches the detail path off

    def covers(self, horizons: Sequence[float]) -> bool:
        """Whether one network forecasts them all."""
        return self.time_input and self.horizons[0] <= min(horizons) and max(horizons) <= self.horizons[-1]

    @model_validator(mode="after")
    def _consistent(self) -> "ForecasterConfig":
        if not (self.f2f or self.f2m):
            raise ValueError("at least one of f2f and f2m must be on")
        if len(self.history) < 2 or self.history[-1] != 0 or list(self.history) != sorted(set(self.history))[::-1]:
            raise ValueError("history must be two or more falling ages that end with 0")
        if not self.horizons or list(self.horizons) != sorted(set(self.horizons)):
            raise ValueError("horizons must be one or more rising times")
        if self.time_input and len(self.horizons) != 2:
            raise ValueError("with time_input, horizons must be the two ends of a range")
        if self.detail_width and not self.time_input:
            raise ValueError("the detail path needs time_input")
        if self.window % 2 == 0:
            raise ValueError("window must be odd")
        return self
