"""From coarse logits to a full-size label map, and to probabilities."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.ops.sampling import corner_weights, upsample

BAND_SCORES = 2**23  # upsampled at once on a GPU: 16 MB, whatever the size and the classes


def _cells(coarse: int, fine: int) -> tuple[Tensor, Tensor]:
    """For each fine pixel, the coarse cell before it and the way from there to the next."""
    position = ((torch.arange(fine) + 0.5) * (coarse / fine) - 0.5).clamp_min(0)
    return position.long(), position.frac()


def _argmax_in_bands(logits: Tensor, size: tuple[int, int]) -> Tensor:
    """Bilinear upsampling is separable, so columns that are widened first can be heightened apart."""
    widened = upsample(logits[None].half(), (logits.shape[1], size[1]))
    bands = widened.chunk(math.ceil(len(logits) * size[0] * size[1] / BAND_SCORES), 3)
    return torch.cat([upsample(band, (size[0], band.shape[3]))[0].argmax(0).byte() for band in bands], 1)


def upsampled_argmax(logits: Tensor, size: tuple[int, int]) -> Tensor:
    """The uint8 argmax of KxHxW logits after bilinear upsampling to `size`.

    Between four cells that agree, their class wins everywhere. So a CPU interpolates only along the borders.
    """
    if logits.is_cuda:
        return _argmax_in_bands(logits, size)
    classes, height, width = logits.shape
    table = F.pad(logits[None].float(), (0, 1, 0, 1), mode="replicate")[0].permute(1, 2, 0).contiguous()
    best = torch.from_numpy(table.numpy().argmax(2)).byte()  # NumPy's argmax is several times as fast
    corner = best[:-1, :-1]
    agreed = (corner == best[1:, :-1]) & (corner == best[:-1, 1:]) & (corner == best[1:, 1:])
    (rows, down), (columns, across) = _cells(height, size[0]), _cells(width, size[1])
    labels = corner.masked_fill(~agreed, 255).numpy().take(columns.numpy(), 1)[rows.numpy()]

    open_pixels = torch.from_numpy((labels == 255).ravel().nonzero()[0])
    y = open_pixels // size[1]
    x = open_pixels - y * size[1]
    fy, fx = down.index_select(0, y), across.index_select(0, x)
    first = rows.index_select(0, y) * (width + 1) + columns.index_select(0, x)
    index = first[:, None] + torch.tensor([0, 1, width + 1, width + 2])
    weights = corner_weights(fx, fy)
    scores = F.embedding_bag(index, table.view(-1, classes), per_sample_weights=weights, mode="sum")
    labels.ravel()[open_pixels.numpy()] = scores.numpy().argmax(1)
    return torch.from_numpy(labels)


def calibrated(logits: Tensor, calibration: Tensor | None = None) -> Tensor:
    """Probabilities from ...xKxHxW logits. `calibration` is a gain and K offsets, on a grid of its own."""
    return calibrated_logits(logits, calibration).softmax(-3)


def calibrated_logits(logits: Tensor, calibration: Tensor | None) -> Tensor:
    if calibration is None:
        return logits.float()
    maps = upsample(calibration.float().reshape(-1, *calibration.shape[-3:]), logits.shape[-2:])
    return maps[:, 1:].addcmul(maps[:, :1], logits).view(logits.shape)
