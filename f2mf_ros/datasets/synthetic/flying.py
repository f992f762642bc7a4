"""Pairs in the manner of Flying Chairs: cut-outs over a background, each under its own affine motion.

A batch of scenes is a few small arrays, drawn with NumPy. Its pictures are rendered on the training device, with fixed
shapes and no host sync. Positions are (x, y) in pixels, with pixel centres at whole numbers. Layer 0 is the background.
"""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.datasets.synthetic.textures import blotches

Rng = np.random.Generator

TEXTURE_SIZE = (360, 640)
TEXTURES_PER_SCENE = 3  # stacked into one atlas, from which every layer takes a random part
GENERATED_SHARE = 0.25  # of the textures in use, since a street is blank where it has sky or asphalt
MOST_CUT_OUTS = 10
SHAPES, SHAPE_SIDE = 256, 128
STILL_BACKGROUNDS = 0.15  # the share of scenes from a camera that does not move
BEND_GRID = (6, 8)  # the control points of the smooth deformation, which stands in for depth


def _shape(rng: Rng) -> np.ndarray:
    """A mask: a slab with a few legs."""
    shape = np.zeros((SHAPE_SIDE, SHAPE_SIDE), np.uint8)
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(4, 12)))
    reach = rng.uniform(0.2, 0.5, len(angles)) * SHAPE_SIDE
    outline = (SHAPE_SIDE / 2 + reach * np.array([np.cos(angles), np.sin(angles)])).T.astype(np.int32)
    cv2.fillPoly(shape, [outline], (255,))
    for corner in outline[: rng.integers(5)].tolist():
        cv2.line(shape, corner, rng.integers(SHAPE_SIDE, size=2).tolist(), (255,), int(rng.integers(2, 10)))
    return cv2.GaussianBlur(shape, (3, 3), 0)


def _contrast(rgb: np.ndarray) -> float:
    return float(np.abs(np.diff(rgb[::8, ::2, 1].astype(np.float32))).mean())


def _turn(angle: np.ndarray, zoom: np.ndarray) -> np.ndarray:
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    return np.stack([cos, -sin, sin, cos], -1).reshape(*angle.shape, 2, 2)


def _affine(origin: np.ndarray, linear: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The 3x3 matrices with this linear part that take `origin` to `target`."""
    matrix = np.zeros((*linear.shape[:-2], 3, 3))
    matrix[..., :2, :2], matrix[..., 2, 2] = linear, 1
    matrix[..., :2, 2] = target - (linear @ origin[..., None])[..., 0]
    return matrix


def _moves(rng: Rng, centres: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Each layer's motion: mostly small, and now and then several times the typical size."""
    count, layers, _ = centres.shape
    pixels = motion[:, None] * rng.uniform(0.2, 1.5, (count, layers))
    pixels[:, 0] = motion / 2 * (rng.random(count) > STILL_BACKGROUNDS)
    strain = np.minimum(pixels / 100, 0.08)[..., None] * (0.6, 1, 0.4, 0.4, 0.4, 0.4)
    turn, zoom, skew = np.split((rng.laplace(size=strain.shape) * strain).clip(-0.25, 0.25), [1, 2], -1)
    linear = _turn(turn[..., 0], np.exp(zoom[..., 0])) + skew.reshape(count, layers, 2, 2)
    moves = _affine(centres, linear, centres + rng.laplace(size=centres.shape) * pixels[..., None])
    moves[:, 1:] = moves[:, :1] @ moves[:, 1:]
    return moves


def _apply(matrices: Tensor, points: Tensor) -> Tensor:
    """...x2x3 on ...x2. A matrix product could be run with too few digits for a fraction of a pixel."""
    return matrices[..., 2].addcmul(matrices[..., 0], points[..., :1]).addcmul(matrices[..., 1], points[..., 1:])


def _per_pixel(values: Tensor, shown: Tensor) -> Tensor:
    """Of each picture's `values` for each layer, those of the layer that each pixel shows."""
    first_rows = torch.arange(len(values), device=shown.device).view(-1, 1, 1) * values.shape[1]
    return values.flatten(0, 1)[shown + first_rows]


class FlyingCutOuts(nn.Module):
    """Move it to the device that is to render."""

    textures: Tensor
    shapes: Tensor

    def __init__(self, pictures: Sequence[np.ndarray], rng: Rng) -> None:
        super().__init__()
        generated = [blotches(rng, TEXTURE_SIZE) for _ in range(min(64, 2 + len(pictures) // 8))]
        textures = np.empty((len(pictures) + len(generated), *TEXTURE_SIZE, 3), np.uint8)
        for texture, picture in zip(textures, [*pictures, *generated], strict=True):
            texture[:] = cv2.resize(picture, TEXTURE_SIZE[::-1], interpolation=cv2.INTER_AREA)
        contrasts = np.array([_contrast(texture) + 0.1 for texture in textures[: len(pictures)]])
        odds = np.append(contrasts / contrasts.sum(), np.full(len(generated), 1 / len(generated)))
        odds[len(pictures) :] *= GENERATED_SHARE / (1 - GENERATED_SHARE)
        self._odds = odds / odds.sum()
        self.register_buffer("textures", torch.from_numpy(textures))
        self.register_buffer("shapes", torch.from_numpy(np.stack([_shape(rng) for _ in range(SHAPES)])))

    def scenes(self, rng: Rng, size: tuple[int, int], motion: np.ndarray) -> dict[str, Tensor]:
        """One scene for each `motion`, which is a cut-out's typical shift in pixels. The background moves less."""
        layers = (len(motion), 1 + MOST_CUT_OUTS)
        centres = rng.uniform(0, size[::-1], (*layers, 2))
        moves = _moves(rng, centres, motion)

        angles = rng.uniform(-np.pi, np.pi, layers)
        angles[:, 0] = rng.laplace(0, 0.3, len(motion))
        atlas = np.array([TEXTURE_SIZE[1], TEXTURES_PER_SCENE * TEXTURE_SIZE[0]])
        linear = _turn(angles, np.exp(rng.uniform(-0.3, 0.4, layers))) * (2 / atlas[:, None])
        to_texture = _affine(centres, linear, rng.uniform(-0.8, 0.8, centres.shape))

        sides = min(size) * np.exp(rng.uniform(-1.5, 0.4, layers))
        linear = _turn(rng.uniform(-np.pi, np.pi, layers), 2 / sides) * np.exp(rng.normal(0, 0.3, (*layers, 2, 1)))
        absent = np.arange(layers[1]) > rng.integers(MOST_CUT_OUTS + 1, size=(len(motion), 1))
        to_shape = _affine(centres, linear * ~absent[..., None, None], 2.0 * absent[..., None])  # 2 is off the mask

        back = np.stack([np.broadcast_to(np.eye(3), moves.shape), np.linalg.inv(moves)], 1)  # from both pictures
        bend = np.minimum(0.1 * motion, 3) * rng.uniform(-1, 1.5, len(motion)).clip(0)
        numbers = {
            "to_texture": (to_texture[:, None] @ back)[..., :2, :],
            "to_shape": (to_shape[:, None] @ back)[:, :, 1:, :2],
            "moves": moves[..., :2, :],
            "tints": np.exp(rng.normal(0, 0.2, (*layers, 1)) + rng.normal(0, 0.1, (*layers, 3))),
            "bends": rng.normal(size=(len(motion), 2, *BEND_GRID)) * bend[:, None, None, None],
            "softness": rng.uniform(0.1, 0.8, (len(motion), 1, 1, 1)),
        }
        return {name: torch.tensor(array, dtype=torch.float32) for name, array in numbers.items()} | {
            "textures": torch.tensor(rng.choice(len(self._odds), (len(motion), TEXTURES_PER_SCENE), p=self._odds)),
            "shapes": torch.tensor(rng.integers(SHAPES, size=(len(motion), MOST_CUT_OUTS))),
        }

    def _shown_layers(self, scenes: Mapping[str, Tensor], points: Tensor) -> Tensor:
        """Bx2xHxW: the top layer at each of the Bx2xHxWx2 points."""
        count, _, height, width, _ = points.shape
        grid = _apply(scenes["to_shape"].transpose(1, 2)[:, :, :, None, None], points[:, None])
        masks = self.shapes[scenes["shapes"].flatten(), None].float()
        covered = F.grid_sample(masks, grid.reshape(len(masks), 2 * height, width, 2), align_corners=False) > 127
        numbers = torch.arange(1, 1 + MOST_CUT_OUTS, device=points.device, dtype=torch.uint8).view(-1, 1, 1, 1)
        return (covered.view(count, -1, 2, height, width) * numbers).amax(1).long()

    def forward(self, scenes: Mapping[str, Tensor], size: tuple[int, int]) -> tuple[Tensor, Tensor]:
        """The pictures as Bx2x3xHxW in 0..1, and the exact flow from the first to the second as Bx2xHxW."""
        axes = (torch.arange(side, device=self.shapes.device, dtype=torch.float32) for side in size[::-1])
        pixels = torch.stack(torch.meshgrid(*axes, indexing="xy"), -1)
        bent = pixels + F.interpolate(scenes["bends"], size, mode="bicubic", align_corners=True).permute(0, 2, 3, 1)
        points = torch.stack([bent, pixels.expand_as(bent)], 1)
        shown = self._shown_layers(scenes, points)
        flow = _apply(_per_pixel(scenes["moves"], shown[:, 0]), bent) - pixels

        grid = _apply(_per_pixel(scenes["to_texture"].flatten(0, 1), shown.flatten(0, 1)), points.flatten(0, 1))
        atlas = self.textures[scenes["textures"]].flatten(1, 2).permute(0, 3, 1, 2).float()
        tall = F.grid_sample(atlas, grid.view(len(atlas), -1, size[1], 2), "bilinear", "reflection", False)
        tall = tall * _per_pixel(scenes["tints"] / 255, shown.flatten(1, 2)).permute(0, 3, 1, 2)
        sharp = tall.reshape(len(atlas), 6, *size)
        soft = sharp.lerp(F.avg_pool2d(sharp, 3, 1, 1, count_include_pad=False), scenes["softness"]).clamp(0, 1)
        return soft.unflatten(1, (3, 2)).transpose(1, 2), flow.permute(0, 3, 1, 2)
