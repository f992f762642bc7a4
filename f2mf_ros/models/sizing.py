"""The size at which a network sees a camera's picture, and the way there."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def working_size(height: int, width: int, pixels: int, multiple: int = 32) -> tuple[int, int]:
    """About `pixels` pixels in the picture's aspect ratio, in whole cells of `multiple`."""
    aspect = min(max(width / height, 1 / 16), 16)
    rows = math.sqrt(pixels / aspect) / multiple
    return max(round(rows), 2) * multiple, max(round(rows * aspect), 2) * multiple


def resize_picture(rgb: Tensor, size: tuple[int, int]) -> Tensor:
    """HxWx3 uint8 to 1x3xhxw floats in 0..1, channels-last and anti-aliased."""
    image = rgb[None].permute(0, 3, 1, 2)
    if image.is_cuda:  # Only the CPU has a uint8 kernel, and there it is the fastest.
        image = image.float()
    return F.interpolate(image, size, mode="bilinear", antialias=True).to(torch.float32) / 255
