"""From coarse logits to a full-size label map, and to probabilities."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from f2mf_ros.ops.sampling import upsample

TINY = 1e-9  # keeps a quotient and a logarithm finite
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


class ArgmaxOnCpu:
    """Between four cells that agree, their class wins everywhere. So only the other blocks are interpolated."""

    def __init__(self, logits: Tensor) -> None:
        self._scores = logits.contiguous().float().numpy()
        self._best = _first_best(self._scores)
        self.coarse = torch.from_numpy(self._best)
        best = np.pad(self._best, (0, 1), "edge")
        self._disputed = (self._best != best[1:, :-1]) | (self._best != best[:-1, 1:]) | (self._best != best[1:, 1:])

    def upsampled(self, size: tuple[int, int]) -> Tensor:
        classes, height, width = self._scores.shape
        rows, columns = _axis(height, size[0]), _axis(width, size[1])
        labels = self._best.take(columns.cell, 1)[rows.cell]
        y, x = np.divmod(np.flatnonzero(self._disputed & rows.has_pixels[:, None] & columns.has_pixels), width)

        ys, xs = rows.pixels.take(y, 1), columns.pixels.take(x, 1)
        across, flat = columns.fraction[xs], self._scores.reshape(classes, 1, -1)
        cell, right, down = y * width + x, x < width - 1, (y < height - 1) * width
        top_left, top_right, bottom_left, bottom_right = (
            flat.take(cell + to, 2) for to in (0, right, down, down + right)
        )
        top = top_left + (top_right - top_left) * across
        slope = bottom_left + (bottom_right - bottom_left) * across - top
        scores = np.empty_like(top)
        for row in ys:  # One row of every block at a time stays in the cache.
            np.add(np.multiply(slope, rows.fraction[row], out=scores), top, out=scores)
            labels.ravel()[row * size[1] + xs] = _first_best(scores)
        return torch.from_numpy(labels)


class ArgmaxOnGpu:
    """Bilinear upsampling is separable, so columns that are widened first can be heightened apart, in bands."""

    def __init__(self, logits: Tensor) -> None:
        self._logits = logits

    @property
    def coarse(self) -> Tensor:
        return self._logits.argmax(0)

    def upsampled(self, size: tuple[int, int]) -> Tensor:
        widened = upsample(self._logits[None].half(), (self._logits.shape[1], size[1]))
        bands = widened.chunk(math.ceil(len(self._logits) * size[0] * size[1] / BAND_SCORES), 3)
        return torch.cat([upsample(band, (size[0], band.shape[3]))[0].argmax(0).byte() for band in bands], 1)


def argmax(logits: Tensor) -> ArgmaxOnCpu | ArgmaxOnGpu:
    """The best class of KxHxW logits: `coarse` in each cell, and `upsampled(size)` as uint8 after bilinear resizing."""
    return ArgmaxOnGpu(logits) if logits.is_cuda else ArgmaxOnCpu(logits)


def favoured(logits: Tensor, probabilities: Tensor, ids: Sequence[int], threshold: float) -> Tensor:
    """KxHxW logits in which the likeliest of the classes `ids` wins wherever they together reach `threshold`."""
    logits, own = logits.to(torch.float32, copy=True), torch.stack([probabilities[i] for i in ids])
    total, best = own.sum(0), logits.amax(0)
    # The margin changes smoothly, so that outlines are drawn between the cells.
    margins = (own / own.amax(0).clamp_min(TINY) * total / threshold).clamp_min(TINY).log()
    for i, margin in zip(ids, margins, strict=True):
        logits[i] = torch.maximum(logits[i], best + margin)
    return logits


def calibrated(logits: Tensor, calibration: Tensor | None = None) -> Tensor:
    """Probabilities from ...xKxHxW logits. `calibration` is a gain and K offsets, on a grid of its own."""
    return calibrated_logits(logits, calibration).softmax(-3)


def calibrated_logits(logits: Tensor, calibration: Tensor | None) -> Tensor:
    if calibration is None:
        return logits.float()
    maps = upsample(calibration.float().reshape(-1, *calibration.shape[-3:]), logits.shape[-2:])
    return maps[:, 1:].addcmul(maps[:, :1], logits).view(logits.shape)
