"""Short drives made from still pictures, on any device: the camera drives in and turns, and road users move.

A still has no depth, so it is taken as a street: flat ground between two walls, with some relief. The picture
stretches like a rubber sheet, and nothing is ever uncovered. Lengths in a picture count in half its height.
"""

import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from f2mf_ros.ops.sampling import cell_positions, upsample
from f2mf_ros.ops.warp import warp_backward

FLOW_STRIDE = 8  # pixels
FOCAL_LENGTH = 2.0  # a vertical field of view of 53 degrees
CAMERA_HEIGHT = 1.4  # metres
WALL_DISTANCE = (3.0, 25.0)  # metres to either side
FURTHEST = (12.0, 90.0)  # metres to the end of the street
NEAREST = 5.0  # metres. Anything nearer would be stretched beyond recognition within a clip.
TOP_SPEED = 7.0  # metres a second
STANDING = 0.1  # the share of clips in which the camera stands
TURNING = 0.35  # and of those in which it turns
DRIFT, TURN = 0.03, 0.3  # a second: the spread of the sideways motion on a straight road, and in a turn
CROSSING = 0.13  # a second: the spread of the road users' own sideways motion
BOUNCE = 0.002  # the spread of the picture's height from frame to frame
ZOOM = (1.0, 1.3)
NOISE = 0.012  # of white, at most


class Clips(NamedTuple):
    frames: Tensor  # BxTx3xHxW in 0..1
    flows: Tensor  # BxTx2xhxw at FLOW_STRIDE, in cells: to the frame before. The first is zero.


class _Draws:
    """Random values for each picture of a batch, as Bx1x1x1 unless they are a field."""

    def __init__(self, count: int, generator: Generator) -> None:
        self._count, self._generator = count, generator

    def uniform(self, low: float = 0.0, high: float = 1.0, channels: int = 1) -> Tensor:
        unit = torch.rand(self._count, channels, 1, 1, generator=self._generator, device=self._generator.device)
        return low + (high - low) * unit

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        return torch.randn(self._count, *shape, generator=self._generator, device=self._generator.device)

    def field(self, channels: int, size: torch.Size) -> Tensor:
        """Smooth noise, with a few hills across the picture."""
        return upsample(self.normal((channels, 4, 6)), size)


def _street(draw: _Draws, offset: Tensor) -> Tensor:
    """One over the depth in metres, at each `offset` from the vanishing point."""
    x, y = offset.split(1, 1)
    walls = torch.maximum(x / draw.log_uniform(*WALL_DISTANCE), -x / draw.log_uniform(*WALL_DISTANCE))
    return torch.maximum(torch.maximum(y / CAMERA_HEIGHT, walls) / FOCAL_LENGTH, 1 / draw.log_uniform(*FURTHEST))


def _film(draw: _Draws, pictures: Tensor, paths: list[Tensor], size: tuple[int, int]) -> Tensor:
    """The frames whose cells show the still's at the ends of `paths`, as a noisy camera of any tint sees them."""
    rows, columns = paths[0].shape[-2:]
    x, y = (torch.cat(paths, 1).unflatten(1, (-1, 2)) * 2).unbind(2)
    shifts = upsample(torch.stack([x / columns, y / rows], 2).flatten(1, 2), size).unflatten(1, (-1, 2))
    x, y = cell_positions(shifts).unbind(1)
    grid = torch.stack(
        [shifts[:, :, 0] + ((2 * x + 1) / size[1] - 1), shifts[:, :, 1] + ((2 * y + 1) / size[0] - 1)], -1
    )
    tinted = pictures ** draw.log_uniform(0.75, 1.3) * draw.uniform(0.9, 1.1, channels=3)
    frames = F.grid_sample(tinted, grid.flatten(1, 2), padding_mode="reflection", align_corners=False)
    frames = frames.addcmul_(draw.normal((1, *frames.shape[2:])), draw.uniform(0, NOISE)).clamp_(0, 1)
    return frames.unflatten(2, (len(paths), -1)).transpose(1, 2)


def drive_into(
    pictures: Tensor, road_users: Tensor, size: tuple[int, int], frames: int, interval: float, generator: Generator
) -> Clips:
    """A clip of `size` from each of the Bx3xHxW `pictures` in 0..1, with `interval` seconds between its frames.

    `road_users` is Bx1 at any size: 1 where the picture shows something that can move by itself.
    """
    draw = _Draws(len(pictures), generator)
    road_users = upsample(road_users.float(), (size[0] // FLOW_STRIDE, size[1] // FLOW_STRIDE))
    cells, unit = road_users.shape[-2:], road_users.shape[-2] / 2
    centred = cell_positions(road_users) - cell_positions(road_users).mean((2, 3), keepdim=True)
    offset = centred / unit - 0.15 * draw.normal((2, 1, 1))
    street = _street(draw, offset)
    speed = TOP_SPEED * draw.uniform() ** 1.3 * (draw.uniform() > STANDING)
    turn = draw.normal() * torch.where(draw.uniform() < TURNING, TURN, DRIFT) * (speed > 0)
    speeding_up, steering = 0.2 * draw.normal(), 0.3 * draw.normal()  # shares a second
    bounces = BOUNCE * draw.normal((frames, 1, 1)) * (speed > 0)

    # What belongs to the scene, and so moves with it. A road user takes a margin along, or the sheet would squash it.
    outline = F.avg_pool2d(F.max_pool2d(road_users, 3, 1, 1), 3, 1, 1, count_include_pad=False)
    relief, crossing, pace = draw.field(3, cells).split(1, 1)
    approach = 1 - outline * (0.5 + 0.4 * pace + 0.5 * draw.normal()).clamp(-0.5, 1.3)  # 0 keeps its distance
    scene = torch.cat([(0.25 * relief).exp(), approach, outline * crossing * CROSSING * draw.uniform(0, 2)], 1)

    zoom = draw.log_uniform(*ZOOM)
    start = centred * (1 / zoom - 1) + unit * (1 - 1 / zoom) * draw.uniform(-1, 1, channels=2)
    lead = unit * turn * interval * frames / 2  # so that the middle of a turn has the whole picture in view
    paths = [start + torch.cat([lead, torch.zeros_like(lead)], 1)]
    flows = [torch.zeros_like(start)]
    for frame in range(1, frames):
        time, flow = (frame - frames / 2) * interval, flows[-1]
        bounce = (bounces[:, frame] - bounces[:, frame - 1])[:, None]
        for _ in range(2):  # The flow depends on what arrives in a cell, which depends on the flow.
            path = flow + warp_backward(paths[-1], flow, "border")
            nearness, closing, sideways = warp_backward(scene, path, "border").split(1, 1)
            growth = speed * (1 + speeding_up * time) * interval * closing * (street * nearness).clamp_max(1 / NEAREST)
            across = (turn * (1 + steering * time) + sideways) * interval
            flow = unit * (offset * (1 / (1 + growth) - 1) - torch.cat([across, bounce.expand_as(across)], 1))
        flows.append(flow)
        paths.append(flow + warp_backward(paths[-1], flow, "border"))
    return Clips(_film(draw, pictures, paths, size), torch.stack(flows, 1))
