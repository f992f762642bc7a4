"""The architectures' settings, as recipes give them and checkpoints record them."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from f2mf_ros.models.sizing import IMAGENET_MEAN, IMAGENET_STD


class Settings(BaseModel):
    """Immutable settings that refuse unknown names."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")


class TeacherConfig(Settings):
    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    pretrained: bool = True
    layers: tuple[int, ...] = (5, 8, 11)  # counted from 0
    token_channels: PositiveInt = 384
    pixels: PositiveInt = 672 * 504
    width: PositiveInt = 128


class SegmenterConfig(Settings):
    backbone: str  # any timm model with feature maps at strides 4 to 32
    pixels: PositiveInt  # the area of the working size
    mean: tuple[float, float, float] = IMAGENET_MEAN
    std: tuple[float, float, float] = IMAGENET_STD
    feature_width: PositiveInt = 128
    decoder_width: PositiveInt = 128
    decoder_stages: int = Field(3, ge=1, le=3)  # each doubles the resolution
    detail_widths: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None  # at strides 16, 8 and 4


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


class FlowConfig(Settings):
    network: Literal["pyramid", "simple", "correlation"] = "pyramid"  # ours, FlowNetS or FlowNetC
    width: PositiveFloat = 1.0  # multiplies every layer's channels
    pixels: PositiveInt = 1024 * 512  # a larger picture is shrunk to this area
    passes: PositiveInt = 1  # the pyramid's, on each level but the two finest
    # The rest is for FlowNetS and FlowNetC.
    batch_norm: bool = False
    normalise: bool = False  # correlate centred features of unit length
    mean: tuple[float, float, float] | None = None  # subtracted from RGB in 0..1; by default the pair's own
    flow_scale: PositiveFloat = 20.0  # pixels for one unit of the layers' output
