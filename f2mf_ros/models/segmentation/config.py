"""The segmenters' architectures, as recipes give them and checkpoints record them."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from f2mf_ros.models.config import Settings
from f2mf_ros.models.sizing import IMAGENET_MEAN, IMAGENET_STD

MOST_PIXELS, MOST_CHANNELS = 4096 * 4096, 4096  # Only a damaged file asks for more.


class TeacherConfig(Settings):
    """The defaults are those of the first release, whose checkpoints do not name the later settings."""

    backbone: str = "vit_small_patch14_dinov2.lvd142m"  # any of timm's vision transformers
    pretrained: bool = True
    layers: tuple[int, ...] = (5, 8, 11)  # those that the head reads, counted from 0
    token_channels: int = Field(default=384, gt=0, le=MOST_CHANNELS)
    pixels: int = Field(default=672 * 504, gt=0, le=MOST_PIXELS)  # the area of the working size
    width: int = Field(default=128, gt=0, le=MOST_CHANNELS)
    head: Literal["tokens", "detail"] = "tokens"
    adapter_rank: int = Field(default=0, ge=0, le=MOST_CHANNELS)  # of the change to each linear layer of the backbone
    ego_vehicle: bool = False  # one more output after the classes, for the bonnet, dashboard and mirror


class SegmenterConfig(Settings):
    backbone: str  # any timm model with feature maps at strides 4 to 32
    pixels: int = Field(gt=0, le=MOST_PIXELS)  # the area of the working size
    mean: tuple[float, float, float] = IMAGENET_MEAN
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = IMAGENET_STD
    feature_width: PositiveInt = 128
    decoder_width: PositiveInt = 128
    decoder_stages: int = Field(3, ge=1, le=3)  # each doubles the resolution
    detail_widths: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None  # at strides 16, 8 and 4
    ego_vehicle: bool = False  # one more output after the classes, for the bonnet, dashboard and mirror
