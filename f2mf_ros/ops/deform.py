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


def multiply_then_read(source: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """`deform_conv2d` with no bias, in the order that suits a GPU.

    Each tap's weights are applied first. The bilinear reads then have the output's channels and not the input's,
    and no two taps add their gradients to the same memory.
    """
    batch, _, height, width = source.shape
    rest_x, rest_y = _taps_at_rest(source.device, height, width, weight.shape[-1])
    dy, dx = offsets.flatten(2).unflatten(1, (-1, 2)).unbind(2)
    x, y = rest_x.T + dx, rest_y.T + dy
    by_tap = F.conv2d(source, weight.permute(2, 3, 0, 1).flatten(0, 2)[:, :, None, None])
    by_tap = by_tap.to(x.dtype, memory_format=torch.contiguous_format).reshape(-1, weight.shape[0], height, width)
    read = sample(by_tap, x.reshape(-1, height, width), y.reshape(-1, height, width))
    return read.unflatten(0, (batch, -1)).sum(1).contiguous(memory_format=torch.channels_last)


def deform_conv2d(source: Tensor, offsets: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A size-keeping convolution whose taps move by `offsets`: Bx(2*k*k)xHxW, (dy, dx) for each tap."""
    batch, _, height, width = source.shape
    size = weight.shape[-1]
    if offsets.shape != (batch, 2 * size * size, height, width):
        raise ValueError(f"expected offsets of {(batch, 2 * size * size, height, width)}, got {tuple(offsets.shape)}")
    if source.is_cuda:
        result = multiply_then_read(source, offsets, weight)
        return result if bias is None else result + bias[:, None, None]
    rest_x, rest_y = _taps_at_rest(source.device, height, width, size)
    dy, dx = offsets.permute(0, 2, 3, 1).reshape(batch, height * width, size * size, 2).unbind(-1)
    columns = gather(source, rest_x + dx, rest_y + dy)
    result = F.linear(columns.reshape(batch, height, width, -1), weight.permute(0, 2, 3, 1).flatten(1), bias)
    return result.permute(0, 3, 1, 2)


class DeformConv2d(nn.Conv2d):
    """A 3x3 deformable convolution that predicts its own offsets, which start at zero."""

    rigid = False  # Training sets it while the offsets are still zero: it is then an ordinary, faster convolution.

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)
        self.offsets = nn.Conv2d(in_channels, 18, 3, padding=1)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, input: Tensor) -> Tensor:
        if self.rigid:
            return super().forward(input)
        return deform_conv2d(input, self.offsets(input), self.weight, self.bias)
