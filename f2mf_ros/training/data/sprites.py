"""Flat shapes that move in front of a video, with exactly known flow. Positions are in the units of `ops.grids`.

Real drives have few things that pass in front of others, and measured flow is worst at their edges.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from f2mf_ros.ops.grids import cells_per_unit, centres, read


class Kind(NamedTuple):
    height: tuple[float, float]  # half of it
    aspect: float  # width over height
    crossing: float  # the spread of its own sideways speed, in heights a second


KINDS = (Kind((0.06, 0.35), 0.2, 0.45), Kind((0.25, 0.7), 0.02, 0.0), Kind((0.06, 0.25), 0.9, 1.2))  # person, pole, car
CONTACT_RATE = (-0.1, 0.45)  # one over the seconds until it would reach the camera
CHANGE_OF_PACE = 0.15  # the spread of its acceleration, as a share of its speed in a second


def draw_paths(rng: np.random.Generator, times: np.ndarray, count: int) -> np.ndarray:
    """`count`x2xTx2: each sprite's middle and half its size, at `times` in seconds from the present."""
    paths = []
    vanishing_point = rng.normal(0, [0.08, 0.12])
    for _ in range(count):
        kind = KINDS[rng.choice(len(KINDS), p=[0.5, 0.25, 0.25])]
        height = np.exp(rng.uniform(*np.log(kind.height)))
        size = height * np.array([kind.aspect * rng.uniform(0.7, 1.4), 1])
        rate = rng.uniform(*CONTACT_RATE) * (kind.crossing == 0 or rng.random() < 0.6)
        growth = 1 / np.maximum(1 - rate * times[:, None], 0.2)
        travelled = times + rng.normal(0, CHANGE_OF_PACE) * times**2
        own = np.outer(travelled, [2 * height * rng.normal(0, kind.crossing), 0])
        offset = np.array([rng.uniform(-0.9, 0.9), height * rng.uniform(-0.1, 0.6) * (1 if kind.crossing else -1)])
        paths.append([vanishing_point + (offset + own) * growth, size * growth])
    return np.array(paths)


def _cover(path: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    """For each frame, every cell's place on the sprite, and how much of the cell the sprite covers."""
    middle, size = path[..., None, None]
    place = (centres(like) - middle) / size
    radius = place.square().square().sum(1, keepdim=True) ** 0.25  # a box with round corners
    pixels = (size * cells_per_unit(like)).amin(1, keepdim=True)
    return place, ((1 - radius) * pixels + 0.5).clamp(0, 1)


def paste(pictures: Tensor, paths: Tensor, texture: Tensor, now: int) -> Tensor:
    """TxCxHxW pictures with the sprites in front, cut from around the middle of the 1xCxHxW `texture`."""
    for path in paths:
        place, cover = _cover(path, pictures)
        middle, size = path[:, now, :, None, None]
        looks = read(texture.expand(len(pictures), -1, -1, -1), middle.addcmul(place, size) * 0.7, "reflection")
        pictures = pictures.lerp(looks, cover)
    return pictures


def overrule(advance: Tensor, flow: Tensor, paths: Tensor) -> tuple[Tensor, Tensor]:
    """The background's flows to and from N future frames, with the sprites'. `paths` has the present and those frames.

    Each is Nx3xHxW, with a last channel that weighs the vector.
    """
    here, sure = centres(flow), torch.ones_like(flow[:, :1])
    for path in paths:
        place, cover = _cover(path, flow)
        middle, size = path[..., None, None]
        forward = torch.cat([middle[1:].addcmul(place[:1], size[1:]) - here, sure], 1)
        backward = torch.cat([middle[:1].addcmul(place[1:], size[:1]) - here, sure], 1)
        uncovered = read(cover[:1].expand_as(sure), here + flow[:, :2])  # It has no source in the present picture.
        flow = torch.cat([flow[:, :2], flow[:, 2:] * (1 - uncovered)], 1)
        advance, flow = advance.where(cover[:1] < 0.4, forward), flow.where(cover[1:] < 0.4, backward)
    return advance, flow
