"""The segmenters' architectures, as recipes give them and checkpoints record them."""

from pydantic import Field, PositiveInt

from f2mf_ros.models.config import Settings
from f2mf_ros.models.sizing import IMAGENET_MEAN, IMAGENET_STD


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
