"""Layers that the forecasters share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.models.segmentation.swiftnet import conv_block
from f2mf_ros.ops.sampling import upsample


def zero_conv(in_channels: int, out_channels: int) -> nn.Conv2d:
    """A 1x1 layer that starts at zero, so that what it corrects starts uncorrected."""
    conv = nn.Conv2d(in_channels, out_channels, 1)
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv


class Hourglass(nn.Module):
    """A 1x1 layer at full resolution, plus wider context from half of it."""

    def __init__(self, in_channels: int, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.entry = conv_block(in_channels, width, 1)
        self.context = nn.ModuleList(conv_block(width, width, 3, dilation) for dilation in dilations)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        fine = self.entry(x)
        coarse = F.avg_pool2d(fine, 2)
        if bias is not None:
            coarse = coarse + upsample(bias, coarse.shape[-2:])
        for layer in self.context:
            coarse = coarse + layer(coarse)
        return fine + upsample(coarse, fine.shape[-2:])


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.block = conv_block(width, width, 3, dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.block(x)


def _down(in_channels: int, out_channels: int) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, 3, stride=2, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Three resolutions of a BxCxHxW map, and the mean of the coarsest as context for the whole picture."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_half = nn.Sequential(_down(width, width), Residual(width))
        self.to_quarter = nn.Sequential(_down(width, 2 * width), Residual(2 * width, 2))
        self.overall = nn.Conv2d(2 * width, 2 * width, 1)
        self.from_quarter = nn.Sequential(Residual(2 * width, 4), nn.Conv2d(2 * width, width, 1))
        self.from_half = Residual(width)
        self.finish = Residual(width)

    def forward(self, x: Tensor) -> Tensor:
        half = self.to_half(x)
        quarter = self.to_quarter(half)
        quarter = self.from_quarter(quarter + self.overall(quarter.mean((2, 3), keepdim=True)))
        half = self.from_half(half + _like(quarter, half))
        return self.finish(x + _like(half, x))


def _like(coarse: Tensor, fine: Tensor) -> Tensor:
    """Upsampled in its own precision, where autocast would go to fp32 and back."""
    with torch.autocast(coarse.device.type, enabled=False):
        return upsample(coarse, fine.shape[-2:])


def as_maps(output: Tensor) -> Tensor:
    """A head's output in fp32 and with whole channels, which is what the arithmetic on flow is fastest with."""
    return output.float().contiguous()


def head_maps(head: nn.Conv2d, hidden: Tensor) -> Tensor:
    """`as_maps` of a 1x1 layer's output. As a matrix product it gives whole channels with no copy."""
    assert head.bias is not None
    product = head.weight.flatten(1).expand(hidden.shape[0], -1, -1).bmm(hidden.flatten(2))
    return (product.float() + head.bias[:, None]).unflatten(2, hidden.shape[2:])
