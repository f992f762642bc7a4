"""Local correlation of two feature maps."""

import torch
from torch import Tensor
from torch.nn import functional as F


def correlate(first: Tensor, second: Tensor, window: int) -> Tensor:
    """Equation 2: channel `u * window + v` is first[q] . second[q + (u, v) - window // 2], u down and v across.

    Each row is multiplied with the whole of the rows around it, and the band is cut from the product.
    That is more arithmetic than a loop of shifts, but one matrix product does it.
    """
    if first.shape != second.shape:
        raise ValueError(f"expected two maps of one shape, got {tuple(first.shape)} and {tuple(second.shape)}")
    batch, channels, height, width = first.shape
    reach = window // 2
    pitch = width + 2 * reach
    padded = F.pad(second.permute(0, 2, 3, 1), (0, 0, reach, reach, reach, reach))
    rows = padded.reshape(batch, -1, channels).unfold(1, window * pitch, pitch)
    products = first.permute(0, 2, 3, 1) @ rows
    taps = torch.arange(window * window, device=first.device)
    band = torch.arange(width, device=first.device)[:, None] + taps // window * pitch + taps % window
    return products.gather(3, band.expand(batch, height, -1, -1)).permute(0, 3, 1, 2)
