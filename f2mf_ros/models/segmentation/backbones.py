"""A segmenter's backbone: any of timm's, and the default's without timm.

Importing timm brings in torchvision and torch's compiler, which cost a node 200 MB and seconds at its start.
"""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from f2mf_ros.errors import F2MFError

# The inverted bottlenecks of MobileNetV4-Conv-S (Qin et al., 2024) at strides 16 and 32: the channels before, within
# and after, and the sizes of the depthwise kernels before and within. The first of a stage halves the resolution.
BOTTLENECKS = (
    ((64, 192, 96, 5, 5), *[(96, 192, 96, 0, 3)] * 4, (96, 384, 96, 3, 0)),
    (
        (96, 576, 128, 3, 3),
        (128, 512, 128, 5, 5),
        (128, 512, 128, 0, 5),
        (128, 384, 128, 0, 5),
        *[(128, 512, 128, 0, 3)] * 2,
    ),
)


class Backbone(NamedTuple):
    network: nn.Module  # from a picture to a list of maps
    strides: list[int]
    channels: list[int]


def _conv(
    before: int, after: int, size: int, stride: int = 1, groups: int = 1, relu: bool = True, norm: str = "bn"
) -> nn.Sequential:
    conv = nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=False)
    layers = {"conv": conv, norm: nn.BatchNorm2d(after), "act": nn.ReLU(inplace=True) if relu else nn.Identity()}
    return nn.Sequential(OrderedDict(layers))


class _Bottleneck(nn.Sequential):
    def __init__(self, before: int, within: int, after: int, first_size: int, middle_size: int, stride: int) -> None:
        super().__init__()
        self.residual = stride == 1
        if first_size:
            self.dw_start = _conv(before, before, first_size, groups=before, relu=False)
        self.pw_exp = _conv(before, within, 1)
        if middle_size:
            self.dw_mid = _conv(within, within, middle_size, stride, groups=within)
        self.pw_proj = _conv(within, after, 1, relu=False)

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input) if self.residual else super().forward(input)


class MobileNetV4Small(nn.Module):
    """timm's `mobilenetv4_conv_small`, with the same names for its weights."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_stem, self.bn1, self.act1 = _conv(3, 32, 3, 2)
        stages: list[Sequence[nn.Module]] = [
            [_conv(32, 32, 3, 2, norm="bn1"), _conv(32, 32, 1, norm="bn1")],
            [_conv(32, 96, 3, 2, norm="bn1"), _conv(96, 64, 1, norm="bn1")],
            *([_Bottleneck(*row, stride=1 if i else 2) for i, row in enumerate(rows)] for rows in BOTTLENECKS),
            [_conv(128, 960, 1, norm="bn1")],
        ]
        self.blocks = nn.Sequential(*(nn.Sequential(*stage) for stage in stages))

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [self.act1(self.bn1(self.conv_stem(image)))]
        for stage in self.blocks:
            maps.append(stage(maps[-1]))
        return [*maps[:4], maps[-1]]


def create_backbone(name: str, pretrained: bool) -> Backbone:
    if name.partition(".")[0] == "mobilenetv4_conv_small" and not pretrained:
        return Backbone(MobileNetV4Small(), [2, 4, 8, 16, 32], [32, 32, 64, 96, 960])
    import timm

    try:
        network = timm.create_model(name, pretrained, features_only=True)
    except (RuntimeError, OSError) as error:
        raise F2MFError(f"cannot load the timm backbone {name!r}: {error}") from error
    return Backbone(network, network.feature_info.reduction(), network.feature_info.channels())
