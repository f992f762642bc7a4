"""Local correlation of two feature maps."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.ops.constants import constant

TILE = 8


def unit_length(x: Tensor) -> Tensor:
    """Each cell's features, scaled to a length of one."""
    return x * (x.float().square().sum(1, keepdim=True) + 1e-12).rsqrt()


def _tiled(length: int, tile: int, reach: int, step: int, device: torch.device) -> Tensor:
    """Along one axis, the cells of each tile and of `reach` more on both sides. A tile's cells are `step` apart."""
    tiles = torch.arange(math.ceil(length / (tile * step)) * step, device=device)
    starts = tiles // step * (tile * step) + tiles % step
    return starts[:, None] + step * torch.arange(-reach, tile + reach, device=device)


@constant
def _rows(device: torch.device, batch: int, height: int, width: int, tile: int, reach: int, step: int) -> Tensor:
    """Each tile's cells by their number. The number after a map's last stands for all that are outside."""
    ys, xs = (_tiled(side, tile, reach, step, device) for side in (height, width))
    ys, xs = ys[:, None, :, None], xs[None, :, None, :]
    inside = (ys >= 0) & (ys < height) & (xs >= 0) & (xs < width)
    rows = torch.where(inside, ys * width + xs, height * width).flatten()
    return (rows + (height * width + 1) * torch.arange(batch, device=device)[:, None]).flatten()


@constant
def _band(device: torch.device, tile: int, window: int) -> Tensor:
    """For each cell of a tile, where its window is among the cells that the tile reaches."""
    pitch = tile + window - 1
    cells, taps = (torch.arange(side * side, device=device) for side in (tile, window))
    return (cells // tile * pitch + cells % tile)[:, None] + taps // window * pitch + taps % window


def _patches(source: Tensor, tile: int, reach: int, step: int) -> Tensor:
    """BxCxHxW as Bx(tiles)x(cells)xC, with zeros outside the map."""
    batch, channels, height, width = map(int, source.shape)
    rows = _rows(source.device, batch, height, width, tile, reach, step)
    table = F.pad(source.permute(0, 2, 3, 1).reshape(batch, -1, channels), (0, 0, 0, 1))
    return table.reshape(-1, channels).index_select(0, rows).view(batch, -1, (tile + 2 * reach) ** 2, channels)


def correlate(first: Tensor, second: Tensor, window: int, step: int = 1) -> Tensor:
    """Equation 2: channel `u * window + v` is first[q] . second[q + step * ((u, v) - window // 2)], u down, v across.

    Each small tile is multiplied with all the cells that it can reach, and the band is cut from the product.
    That is more arithmetic than a loop of shifts, but one matrix product does it.
    """
    if first.shape != second.shape:
        raise ValueError(f"expected two maps of one shape, got {tuple(first.shape)} and {tuple(second.shape)}")
    batch, _, height, width = map(int, first.shape)
    tile = TILE if window > TILE else TILE // 2
    products = _patches(first, tile, 0, step) @ _patches(second, tile, window // 2, step).transpose(2, 3)
    wanted = products.gather(3, _band(first.device, tile, window).expand(*products.shape[:2], -1, -1))
    down, across = (math.ceil(side / (tile * step)) for side in (height, width))
    laid_out = wanted.view(batch, down, step, across, step, tile, tile, -1).permute(0, 1, 5, 2, 3, 6, 4, 7)
    return laid_out.reshape(batch, down * tile * step, across * tile * step, -1)[:, :height, :width].permute(0, 3, 1, 2)
