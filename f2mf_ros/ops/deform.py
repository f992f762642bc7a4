"""Deformable convolution (Dai et al. 2017) as a bilinear read and one matrix product."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.ops.sampling import cell_positions, gather, sample


def deform_conv2d(source: Tensor, offsets: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A size-keeping convolution whose taps move by `offsets`: Bx(2*k*k)xHxW, (dy, dx) for each tap."""
    batch, _, height, width = source.shape
    size = weight.shape[-1]
    if offsets.shape != (batch, 2 * size * size, height, width):
        raise ValueError(f"expected offsets of {(batch, 2 * size * size, height, width)}, got {tuple(offsets.shape)}")
    cell_x, cell_y = cell_positions(source).view(2, -1, 1)
    taps = torch.arange(size * size, device=source.device)
    dy, dx = offsets.permute(0, 2, 3, 1).reshape(batch, height * width, size * size, 2).unbind(-1)
    x = dx + (cell_x + (taps % size - size // 2))
    y = dy + (cell_y + (taps // size - size // 2))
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
