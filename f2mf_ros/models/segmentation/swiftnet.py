"""The single-frame model: SwiftNet without skips (section 3.1), and an optional decoder with them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.segmentation.backbones import create_backbone
from f2mf_ros.models.segmentation.config import SegmenterConfig
from f2mf_ros.ops.sampling import pool, upsample

STRIDES = (4, 8, 16, 32)


class Encoded(NamedTuple):
    """All that is kept of a frame. A history has the same tensors with a time axis after the batch."""

    features: Tensor  # at stride 32
    logits: Tensor  # at stride 4
    grey: Tensor  # the picture at stride 2, in 0..1


def conv_block(in_channels: int, out_channels: int, size: int = 3, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, size, padding=size // 2 * dilation, dilation=dilation, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class PyramidPooling(nn.Module):
    """Context from grids that are 8, 4 and 2 cells high."""

    GRIDS = (8, 4, 2)

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        level_width = width // len(self.GRIDS)
        self.reduce = conv_block(in_channels, width, 1)
        self.levels = nn.ModuleList(conv_block(width, level_width, 1) for _ in self.GRIDS)
        self.fuse = nn.Conv2d(width + level_width * len(self.GRIDS), width, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x)
        height, width = map(int, x.shape[-2:])
        context = [
            upsample(level(pool(x, (rows, max(1, round(rows * width / height))))), (height, width))
            for rows, level in zip(self.GRIDS, self.levels, strict=True)
        ]
        return self.fuse(torch.cat([x, *context], 1))


class Decoder(nn.Module):
    """CNN UP: at each stage twice the resolution, a skip if there is one, and a 3x3 convolution."""

    def __init__(
        self, in_channels: int, widths: Sequence[int], classes: int, skip_channels: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.entry = nn.Sequential(nn.BatchNorm2d(in_channels), nn.ReLU())
        self.narrow = nn.ModuleList(
            nn.Identity() if before == after else nn.Conv2d(before, after, 1, bias=False)
            for before, after in zip([in_channels, *widths], widths, strict=False)
        )
        self.skips = nn.ModuleList(conv_block(c, width, 1) for c, width in zip(skip_channels, widths, strict=False))
        self.stages = nn.ModuleList(conv_block(width, width) for width in widths)
        self.classify = nn.Conv2d(widths[-1], classes, 1)

    def forward(self, features: Tensor, skips: Sequence[Tensor] = ()) -> Tensor:
        x = self.entry(features)
        for i, (narrow, stage) in enumerate(zip(self.narrow, self.stages, strict=True)):
            x = F.interpolate(narrow(x), scale_factor=2.0, mode="bilinear")
            x = stage(x + self.skips[i](skips[i]) if skips else x)
        return self.classify(x)


class SwiftNet(nn.Module):
    """`decoder` reads the stride-32 features alone, so it can read forecast ones. `detail` sees the present only."""

    mean: Tensor
    std: Tensor

    def __init__(self, config: SegmenterConfig, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("mean", torch.tensor(config.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(config.std).view(3, 1, 1), persistent=False)
        self.backbone, strides, widths = create_backbone(config.backbone, pretrained)
        by_stride = {stride: i for i, stride in enumerate(strides)}
        if not by_stride.keys() >= set(STRIDES):
            raise F2MFError(f"{config.backbone} has maps at strides {strides}, but {STRIDES} are needed")
        self.taps = [by_stride[stride] for stride in reversed(STRIDES)]
        channels = [widths[i] for i in self.taps]
        self.channels_last_maps = getattr(self.backbone, "output_fmt", None) == "NHWC"
        classes += config.ego_vehicle
        self.pooling = PyramidPooling(channels[0], config.feature_width)
        self.decoder = Decoder(config.feature_width, [config.decoder_width] * config.decoder_stages, classes)
        self.detail = (
            Decoder(config.feature_width, config.detail_widths, classes, channels[1:]) if config.detail_widths else None
        )

    def encode(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The stride-32 features and the skips of Bx3xHxW RGB in 0..1, with sides that are multiples of 32."""
        if image.shape[-2] % 32 or image.shape[-1] % 32:
            raise ValueError(f"expected sides that are multiples of 32, got {tuple(image.shape)}")
        maps = self.backbone((image - self.mean) / self.std)
        top, *skips = (maps[i].permute(0, 3, 1, 2) if self.channels_last_maps else maps[i] for i in self.taps)
        return self.pooling(top), skips

    def forward(self, image: Tensor) -> Encoded:
        features, skips = self.encode(image)
        logits = self.detail(features, skips) if self.detail else self.decoder(features)
        red, green, blue = image.split(1, 1)
        return Encoded(features, logits, F.avg_pool2d((red + green + blue) / 3, 2))
