"""From coarse logits to a full-size label map, and to probabilities."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.ops.sampling import upsample

BAND_SCORES = 2**23  # upsampled at once on a GPU: 16 MB, whatever the size and the classes


class _Axis(NamedTuple):
    """How the pixels along one axis lie between the cells."""

    cell: np.ndarray  # for each pixel, the cell before it
    fraction: np.ndarray  # and the way from there to the next
    pixels: np.ndarray  # Nx(cells): the pixels after each cell. A cell with fewer than N repeats its last.
    has_pixels: np.ndarray


@lru_cache(32)
def _axis(cells: int, pixels: int) -> _Axis:
    position = ((np.arange(pixels) + 0.5) * (cells / pixels) - 0.5).clip(0)
    cell = position.astype(int)
    counts = np.bincount(cell, minlength=cells)
    after = counts.cumsum() - counts + np.minimum(np.arange(counts.max())[:, None], counts - 1)
    return _Axis(cell, (position - cell).astype(np.float32), after, counts > 0)


def _first_best(scores: np.ndarray) -> np.ndarray:
    """The uint8 argmax along the first axis, of KxMxN. NumPy's own is not vectorised along that axis."""
    ranks = np.arange(len(scores), 0, -1, dtype=np.uint8)[:, None, None]
    return len(scores) - ((scores == scores.max(0)) * ranks).max(0)


def _argmax_along_borders(logits: Tensor, size: tuple[int, int]) -> Tensor:
    """Between four cells that agree, their class wins everywhere. So only the other blocks are interpolated."""
    table = F.pad(logits[None].float(), (0, 1, 0, 1), mode="replicate")[0].contiguous().numpy()
    rows, columns, pitch = _axis(logits.shape[1], size[0]), _axis(logits.shape[2], size[1]), table.shape[2]
    best = _first_best(table)
    corner = best[:-1, :-1]
    labels = corner.take(columns.cell, 1)[rows.cell]
    disputed = (corner != best[1:, :-1]) | (corner != best[:-1, 1:]) | (corner != best[1:, 1:])
    y, x = np.nonzero(disputed & rows.has_pixels[:, None] & columns.has_pixels)

    ys, xs = rows.pixels.take(y, 1), columns.pixels.take(x, 1)
    across, flat = columns.fraction[xs], table.reshape(len(table), 1, -1)
    top_left, top_right, bottom_left, bottom_right = (
        flat.take(y * pitch + x + to, 2) for to in (0, 1, pitch, pitch + 1)
    )
    top = top_left + (top_right - top_left) * across
    slope = bottom_left + (bottom_right - bottom_left) * across - top
    for row in ys:  # One row of every block at a time stays in the cache.
        labels.ravel()[row * size[1] + xs] = _first_best(top + slope * rows.fraction[row])
    return torch.from_numpy(labels)


def _argmax_in_bands(logits: Tensor, size: tuple[int, int]) -> Tensor:
    """Bilinear upsampling is separable, so columns that are widened first can be heightened apart."""
    widened = upsample(logits[None].half(), (logits.shape[1], size[1]))
    bands = widened.chunk(math.ceil(len(logits) * size[0] * size[1] / BAND_SCORES), 3)
    return torch.cat([upsample(band, (size[0], band.shape[3]))[0].argmax(0).byte() for band in bands], 1)


def upsampled_argmax(logits: Tensor, size: tuple[int, int]) -> Tensor:
    """The uint8 argmax of KxHxW logits after bilinear upsampling to `size`."""
    return (_argmax_in_bands if logits.is_cuda else _argmax_along_borders)(logits, size)


def calibrated(logits: Tensor, calibration: Tensor | None = None) -> Tensor:
    """Probabilities from ...xKxHxW logits. `calibration` is a gain and K offsets, on a grid of its own."""
    return calibrated_logits(logits, calibration).softmax(-3)


def calibrated_logits(logits: Tensor, calibration: Tensor | None) -> Tensor:
    if calibration is None:
        return logits.float()
    maps = upsample(calibration.float().reshape(-1, *calibration.shape[-3:]), logits.shape[-2:])
    return maps[:, 1:].addcmul(maps[:, :1], logits).view(logits.shape)
