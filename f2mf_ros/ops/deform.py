"""Deformable convolution (Dai et al. 2017) as a bilinear read and one matrix product."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.ops.constants import constant
from f2mf_ros.ops.sampling import gather, sample


@constant
def _taps_at_rest(device: torch.device, height: int, width: int, size: int) -> tuple[Tensor, Tensor]:
    cells, taps = torch.arange(height * width, device=device)[:, None], torch.arange(size * size, device=device)
    return (cells % width + taps % size - size // 2).float(), (cells // width + taps // size - size // 2).float()


def deform_conv2d(source: Tensor, offsets: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A size-keeping convolution whose taps move by `offsets`: Bx(2*k*k)xHxW, (dy, dx) for each tap."""
    batch, _, height, width = source.shape
    size = weight.shape[-1]
    if offsets.shape != (batch, 2 * size * size, height, width):
        raise ValueError(f"expected offsets of {(batch, 2 * size * size, height, width)}, got {tuple(offsets.shape)}")
    dy, dx = offsets.permute(0, 2, 3, 1).reshape(batch, height * width, size * size, 2).unbind(-1)
    rest_x, rest_y = _taps_at_rest(source.device, height, width, size)
    x, y = rest_x + dx, rest_y + dy
    columns = sample(source, x, y).permute(0, 2, 3, 1) if source.is_cuda else gather(source, x, y)
    result = F.linear(columns.reshape(batch, height, width, -1), weight.permute(0, 2, 3, 1).flatten(1), bias)
    return result.permute(0, 3, 1, 2)


class DeformConv2d(nn.Conv2d):
    """A 3x3 deformable convolution that predicts its own offsets, which start at zero."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)
        self.offsets = nn.Conv2d(in_channels, 18, 3, padding=1)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, input: Tensor) -> Tensor:
        return deform_conv2d(input, self.offsets(input), self.weight, self.bias)
