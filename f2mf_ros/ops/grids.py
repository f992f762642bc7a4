"""Maps in `grid_sample`'s units, in which the picture spans -1 to 1 on both axes.

A flow in these units means the same at every resolution, so it can be resized and sampled with no scaling.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.ops.constants import constant


@constant
def _centres(device: torch.device, height: int, width: int) -> Tensor:
    xs, ys = ((2 * torch.arange(n, device=device) + 1) / n - 1 for n in (width, height))
    return torch.stack([xs.expand(height, width), ys[:, None].expand(height, width)])[None]


def centres(like: Tensor) -> Tensor:
    """1x2xHxW: the (x, y) of every cell of the map `like`."""
    return _centres(like.device, int(like.shape[-2]), int(like.shape[-1]))


@constant
def _cells_per_unit(device: torch.device, height: int, width: int) -> Tensor:
    return torch.stack([torch.full((1, 1), side / 2, device=device) for side in (width, height)])


def cells_per_unit(like: Tensor) -> Tensor:
    """2x1x1: what turns a flow in these units into cells of the map `like`."""
    return _cells_per_unit(like.device, int(like.shape[-2]), int(like.shape[-1]))


def read(source: Tensor, positions: Tensor, padding: str = "border") -> Tensor:
    """BxCxHxW at the Bx2xMxN positions, bilinearly: BxCxMxN."""
    return F.grid_sample(source.float(), positions.permute(0, 2, 3, 1), padding_mode=padding, align_corners=False)


def length(flow: Tensor) -> Tensor:
    """Bx1xHxW: how many cells long each vector is. Its gradient is finite at zero."""
    return ((flow * cells_per_unit(flow)).square().sum(1, keepdim=True) + 1e-8).sqrt()


def _offsets(device: torch.device, before: int, after: int, clamp: bool = False) -> Tensor:
    """`after`x`before`: from the middle of each new cell to that of each old one, in old cells."""
    middles = (torch.arange(after, device=device)[:, None] + 0.5) * (before / after) - 0.5
    return torch.arange(before, device=device) - (middles.clamp(0, before - 1) if clamp else middles)


@constant
def _gaussian_rows(device: torch.device, before: int, after: int, sigma: float) -> Tensor:
    distances = _offsets(device, before, after) / (sigma * before / after)
    weights = (distances.square() / -2).exp() * (distances.abs() < 3)  # The far tail would be denormal, and slow.
    return weights / weights.sum(1, keepdim=True)


def smooth(source: Tensor, sigma: float, size: Sequence[int] | None = None) -> Tensor:
    """Gaussian means around the cells of a grid of `size`. `sigma` is in those cells.

    As two matrix products it is faster on a CPU than pooling or a convolution with few channels.
    """
    before = [int(side) for side in source.shape[-2:]]
    sides = zip(before, size or before, strict=True)
    return _separable(source, *(_gaussian_rows(source.device, old, int(new), sigma) for old, new in sides))


@constant
def _bilinear_rows(device: torch.device, before: int, after: int) -> Tensor:
    return (1 - _offsets(device, before, after, clamp=True).abs()).clamp_min(0)


def resize(source: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinearly. It is for maps of few channels, whose resizing OpenVINO does far faster as matrix products."""
    before, after = tuple(map(int, source.shape[-2:])), tuple(map(int, size))
    if before == after:
        return source
    if not torch.onnx.is_in_onnx_export():
        return F.interpolate(source, after, mode="bilinear")
    return _separable(source, *(_bilinear_rows(source.device, *sides) for sides in zip(before, after, strict=True)))


def _separable(source: Tensor, down: Tensor, across: Tensor) -> Tensor:
    with torch.autocast(source.device.type, enabled=False):
        maps = source.float().flatten(0, 1)
        return (torch.bmm(down.expand(maps.shape[0], -1, -1), maps) @ across.T).unflatten(0, source.shape[:2])


@constant
def _splat_tables(device: torch.device, height: int, width: int) -> tuple[Tensor, ...]:
    """For a map with a margin of one cell before it and two after it, which takes all that lands outside."""
    like, pitch = torch.empty(height, width, device=device), width + 3
    scale, corners = cells_per_unit(like), torch.arange(4, device=device)[:, None]
    return (centres(like) + 1) * scale + 0.5, 0 * scale, 2 * scale + 1, corners // 2 * pitch + corners % 2


def splat_bilinear(source: Tensor, flow: Tensor) -> Tensor:
    """Moves each cell along its flow, and adds it to the four cells around where it lands."""
    batch, channels, height, width = map(int, source.shape)
    start, least, most, corners = _splat_tables(flow.device, height, width)
    landing = start.addcmul(flow.nan_to_num(), cells_per_unit(flow)).clamp(least, most).flatten(2)
    cell = landing.detach().floor()
    after = landing - cell
    along_x, along_y = torch.stack([1 - after, after], 2).unbind(1)
    shares = (along_y[:, :, None] * along_x[:, None]).view(batch, 1, 4, -1)
    index = cell[:, :1].add(cell[:, 1:], alpha=width + 3).long() + corners
    values = (source.flatten(2)[:, :, None] * shares).flatten(2)
    total = values.new_zeros(batch, channels, (height + 3) * (width + 3))
    total = total.scatter_add(2, index.view(batch, 1, -1).expand_as(values), values)
    return total.view(batch, channels, height + 3, width + 3)[..., 1:-2, 1:-2]
