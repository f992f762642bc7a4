"""Measuring the motion between grey pictures, with no learnt weights.

Coarse to fine. At each level a cell first takes over a neighbour's flow if that matches its patch better, which
sharpens the edges of moving things, and then takes Lucas-Kanade steps, which are exact to a fraction of a pixel.
Two equal pictures give a flow of exactly zero.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.ops.constants import constant
from f2mf_ros.ops.sampling import resize_flow, upsample


class Level(NamedTuple):
    cell: int  # pixels a side that share one vector
    reach: int  # how many cells away the neighbours are that are tried; 0 tries none
    steps: int


LEVELS = (Level(1, 0, 4), Level(1, 3, 3), Level(2, 3, 3), Level(2, 3, 2), Level(4, 0, 1))  # each twice as fine
DAMPING = 0.005
CONTRAST_FLOOR = 0.015


def _running_sums(x: Tensor, size: int, axis: int) -> Tensor:
    """Of an odd number of neighbours."""
    length = int(x.shape[axis])
    pairs = x.narrow(axis, 0, length - 1) + x.narrow(axis, 1, length - 1)
    total = x.narrow(axis, size - 1, length - size + 1)
    for start in range(0, size - 1, 2):
        total = total + pairs.narrow(axis, start, length - size + 1)
    return total


def blur(x: Tensor, size: int = 3) -> Tensor:
    """The mean over a square, with the border repeated."""
    channels = int(x.shape[1])
    padded = F.pad(x, (size // 2,) * 4, mode="replicate")
    if channels == 1 and not x.is_cuda:  # A CPU's convolution needs several channels to be quick.
        return _running_sums(_running_sums(padded, size, 2), size, 3) / size**2
    return F.conv2d(padded, x.new_full((channels, 1, size, size), 1 / size**2), groups=channels)


def _cell_sums(x: Tensor, cell: int) -> Tensor:
    """Adding strided views is several times as fast as pooling on a CPU."""
    while cell > 1:
        x = x[..., ::2, :] + x[..., 1::2, :]
        x = x[..., ::2] + x[..., 1::2]
        cell //= 2
    return x


def halve(x: Tensor) -> Tensor:
    return _cell_sums(x, 2) / 4


def texture(grey: Tensor) -> Tensor:
    """Local contrast, which does not change with the exposure."""
    detail = grey - blur(grey, 7)
    return detail / (blur(detail.abs(), 7) + CONTRAST_FLOOR)


@constant
def _grid(device: torch.device, height: int, width: int, cell: int) -> tuple[Tensor, Tensor]:
    """In grid_sample's units: each pixel's place, and the size of a cell."""
    xs, ys = (torch.linspace(1 / n - 1, 1 - 1 / n, n, device=device) for n in (width, height))
    scale = torch.stack([xs.new_full((1, 1), 2 * cell / side) for side in (width, height)])
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy")), scale


class Pair:
    """Two pictures of one level, Bx1xHxW each."""

    def __init__(self, first: Tensor, second: Tensor, cell: int) -> None:
        self.first, self.second, self.cell = first, second, cell
        height, width = first.shape[-2:]
        self._identity, self._scale = _grid(first.device, int(height), int(width), cell)

    def seen(self, second: Tensor, flow: Tensor) -> Tensor:
        """`second`, which may have any channels, moved back along `flow` to line up with the first picture."""
        grid = self._identity + upsample(flow * self._scale, self.first.shape[-2:])
        return F.grid_sample(second, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)

    def borrow(self, flow: Tensor, reach: int) -> Tensor:
        batch, _, height, width = flow.shape
        padded = F.pad(flow, (reach,) * 4, mode="replicate")
        corners = ((reach, reach), (0, reach), (2 * reach, reach), (reach, 0), (reach, 2 * reach))
        options = torch.stack([padded[..., y : y + height, x : x + width] for y, x in corners], 1)
        seen = self.seen(self.second.expand(-1, len(corners), -1, -1).flatten(0, 1)[:, None], options.flatten(0, 1))
        cost = blur(_cell_sums((seen.view(batch, -1, *seen.shape[-2:]) - self.first).abs(), self.cell), 5)
        best = cost.min(1, keepdim=True).indices
        return options.gather(1, best[:, :, None].expand(-1, -1, 2, -1, -1))[:, 0]

    def descend(self, flow: Tensor, seen: Tensor) -> Tensor:
        """One Lucas-Kanade step. `seen` is the second picture under `flow`."""
        error, both = self.first - seen, self.first + seen
        # The mean gradient of the two pictures. The outermost pixels have none, and so no say.
        gx = F.pad(both[..., 1:-1, 2:] - both[..., 1:-1, :-2], (1, 1, 1, 1)) / 4
        gy = F.pad(both[..., 2:, 1:-1] - both[..., :-2, 1:-1], (1, 1, 1, 1)) / 4
        sums = _cell_sums(torch.cat([gx * gx, gx * gy, gy * gy, gx * error, gy * error], 1), self.cell)
        xx, xy, yy, xe, ye = sums.split(1, 1)
        xx, yy = xx + DAMPING * self.cell**2, yy + DAMPING * self.cell**2
        u, v = flow.split(1, 1)
        # A window solves for the whole flow, not a step, so that textured cells lead their blank neighbours.
        system = torch.cat([xx, xy, yy, xx * u + xy * v + xe / self.cell, xy * u + yy * v + ye / self.cell], 1)
        a, b, c, p, q = blur(system, 5 if self.cell == 1 else 3).split(1, 1)
        return torch.cat([c * p - b * q, a * q - b * p], 1) / (a * c - b * b)


@torch.no_grad()
def measure_motion(greys: Tensor) -> Tensor:
    """BxTxHxW pictures in 0..1 to the flow from each to the one before: Bx(T-1)x2x(H/4)x(W/4), in cells."""
    with torch.autocast(greys.device.type, enabled=False):
        batch, frames = greys.shape[:2]
        pyramid = [greys.float().flatten(0, 1)[:, None].contiguous()]
        for _ in LEVELS[1:]:
            pyramid.insert(0, halve(blur(pyramid[0])))
        flow = pyramid[0].new_zeros(batch * (frames - 1), 2, 1, 1)
        for pictures, (cell, reach, steps) in zip(pyramid, LEVELS, strict=True):
            contrast = texture(pictures).unflatten(0, (batch, frames))
            pair = Pair(contrast[:, 1:].flatten(0, 1), contrast[:, :-1].flatten(0, 1), cell)
            flow = resize_flow(flow, (pictures.shape[-2] // cell, pictures.shape[-1] // cell))
            if reach:
                flow = pair.borrow(flow, reach)
            for _ in range(steps):
                flow = pair.descend(flow, pair.seen(pair.second, flow))
        return flow.unflatten(0, (batch, -1))
