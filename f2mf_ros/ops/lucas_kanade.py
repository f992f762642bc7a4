"""Dense flow between grey pictures, with no learnt weights and few operations.

It goes from coarse to fine. At each level a cell may first take over a neighbour's flow if that matches better
(propagation, as in PatchMatch), which sharpens the edges of moving things. Then it takes Lucas-Kanade steps, which are
exact to a fraction of a pixel. Two equal pictures give no flow. Flow is in the units of `grids`.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.ops.constants import constant
from f2mf_ros.ops.grids import cells_per_unit, centres, read, resize, smooth


class Level(NamedTuple):
    cell: int  # pixels a side that share one vector
    reach: int  # how many cells away the neighbours are whose flow is tried; 0 tries none
    steps: int


# Each level is twice as fine as the one before. These were chosen by the photometric error on held-out drives.
LEVELS = (Level(1, 0, 2), Level(1, 3, 1), Level(2, 3, 1), Level(2, 3, 1), Level(4, 2, 1))

DAMPING = 0.005  # holds a blank window at the flow that it has
CONTRAST_FLOOR = 0.015  # of white; fainter texture is mostly noise
# Gaussian deviations, in cells of the result.
ANTI_ALIAS = 0.48
CONTRAST_WINDOW = 0.45
PIXEL_WINDOW = 1.4  # for a level whose cells are single pixels
CELL_WINDOW = 0.87
COST_WINDOW = 1.4


def texture_pyramid(greys: Tensor, levels: int) -> list[Tensor]:
    """Local contrast, which does not change with the exposure, at sizes that halve. The coarsest comes first."""
    sizes = [[max(int(side) >> level, 1) for side in greys.shape[-2:]] for level in range(levels + 2)]
    pyramid = [greys]
    for size in sizes[1:]:
        pyramid.append(smooth(pyramid[-1], ANTI_ALIAS, size))
    textures = []
    for picture, background in zip(pyramid, pyramid[2:], strict=False):
        detail = picture - resize(background, picture.shape[-2:])
        contrast = smooth(detail.abs(), CONTRAST_WINDOW, background.shape[-2:]) + CONTRAST_FLOOR
        textures.append(detail / resize(contrast, picture.shape[-2:]))
    return textures[::-1]


@constant
def _neighbours(device: torch.device, height: int, width: int, reach: int) -> Tensor:
    """The numbers of each cell, and of the cells `reach` above, below, left and right of it."""
    ys, xs = torch.arange(height, device=device)[:, None], torch.arange(width, device=device)
    shifts = ((0, 0), (-reach, 0), (reach, 0), (0, -reach), (0, reach))
    return torch.cat([(ys + y).clamp(0, height - 1) * width + (xs + x).clamp(0, width - 1) for y, x in shifts]).ravel()


def _propagate(first: Tensor, second: Tensor, flow: Tensor, reach: int) -> Tensor:
    batch, _, height, width = map(int, flow.shape)
    index = _neighbours(flow.device, height, width, reach).expand(batch, 2, -1)
    options = flow.flatten(2).gather(2, index).view(batch, 2, -1, height, width)
    # One sample a cell is enough, as the window pools many cells.
    seen = read(second, (options + centres(flow)[:, :, None]).flatten(2, 3)).view(batch, -1, height, width)
    best = smooth((seen - resize(first, (height, width))).abs(), COST_WINDOW).min(1, keepdim=True).indices
    return options.gather(2, best[:, None].expand(-1, 2, -1, -1, -1))[:, :, 0]


@constant
def _gradient_scale(device: torch.device, height: int, width: int) -> tuple[Tensor, Tensor]:
    """What turns central differences of two pictures' sum into their mean gradient, and the damping in those units."""
    scale = cells_per_unit(torch.empty(height, width, device=device))
    return scale / 4, DAMPING * scale.square()


def _descend(first: Tensor, second: Tensor, flow: Tensor, window: float) -> tuple[Tensor, Tensor]:
    """One Lucas-Kanade step: the new flow, and the window's squared gradients along x and y and its mismatch.

    A window solves for its whole flow and not for a change, so that textured cells lead their blank neighbours.
    """
    scale, damping = _gradient_scale(first.device, *map(int, first.shape[-2:]))
    fine = resize(flow, first.shape[-2:])
    seen = read(second, centres(first) + fine)
    both = first + seen
    # The outermost pixels have no gradient, and so no say.
    differences = [both[..., 1:-1, 2:] - both[..., 1:-1, :-2], both[..., 2:, 1:-1] - both[..., :-2, 1:-1]]
    gradient = F.pad(torch.cat(differences, 1), (1, 1, 1, 1)) * scale
    gx, gy = gradient.split(1, 1)
    mismatch = first - seen
    error = mismatch.addcmul(gx, fine[:, :1]).addcmul(gy, fine[:, 1:])
    products = torch.cat([gradient.square(), mismatch.square(), gx * gy, gradient * error], 1)
    quality, mixed, wanted = smooth(products, window, flow.shape[-2:]).split([3, 1, 2], 1)
    diagonal, wanted = quality[:, :2] + damping, wanted.addcmul(damping, flow)
    other = diagonal.flip(1)
    determinant = (diagonal * other).addcmul(mixed, mixed, value=-1)
    return (other * wanted).addcmul(mixed, wanted.flip(1), value=-1) / determinant, quality


@torch.no_grad()
def measure_flow(greys: Tensor) -> Tensor:
    """BxTxHxW pictures in 0..1 to the motion from each to the one before: Bx(T-1)x5x(H/4)x(W/4).

    The channels are the flow (2), the texture that it rests on along x and y (2), and the mismatch that is left (1).
    The last three are about 0 to 1.
    """
    with torch.autocast(greys.device.type, enabled=False):
        batch, frames = map(int, greys.shape[:2])
        flow = greys.new_zeros(batch * (frames - 1), 2, 1, 1, dtype=torch.float32)
        for textures, level in zip(texture_pyramid(greys.float(), len(LEVELS)), LEVELS, strict=True):
            first, second = textures[:, 1:].flatten(0, 1)[:, None], textures[:, :-1].flatten(0, 1)[:, None]
            size = [max(int(side) // level.cell, 1) for side in first.shape[-2:]]
            flow = resize(flow, size).contiguous()
            if level.reach:
                flow = _propagate(first, second, flow, level.reach)
            for _ in range(level.steps):
                flow, quality = _descend(first, second, flow, PIXEL_WINDOW if level.cell == 1 else CELL_WINDOW)
        texture, mismatch = quality.sqrt().split([2, 1], 1)
        return torch.cat([flow, texture / cells_per_unit(first), mismatch], 1).unflatten(0, (batch, -1))
