"""Making a crop look like another camera's, or like night. The numbers are drawn on the host, and applied in batches.

The ranges were set by eye, to cover what dashcam pictures show.
"""

from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.ops.sampling import upsample

DAYLIGHT = 70  # the mean level above which a picture can be turned into night
NIGHT, HAZE, GLARE, GREY, BLUR, NOISE = 0.15, 0.15, 0.15, 0.12, 0.2, 0.3  # the share of changed crops that get each
GLARE_GRID = 12  # cells a side
SKY_BLUR = 5  # pixels. A darkened sky must not show where its label ends.


def draw_lighting(rng: np.random.Generator, rgb: np.ndarray, changed: bool) -> dict[str, np.ndarray]:
    """The settings that `relight` takes. Unless `changed`, they leave the picture as it is."""

    def sometimes(share: float) -> bool:
        return changed and rng.random() < share

    night = sometimes(NIGHT) and rgb[::8, ::8].mean() > DAYLIGHT
    glare = np.zeros((3, GLARE_GRID, GLARE_GRID))
    if sometimes(4 * GLARE if night else GLARE):
        y, x = np.indices(glare.shape[1:]) / GLARE_GRID - rng.random((2, 1, 1))
        glare += (
            np.exp(-(x * x + y * y) / rng.uniform(0.01, 0.1)) * rng.uniform(0.1, 0.7) * rng.uniform(0.7, 1, (3, 1, 1))
        )
    numbers = {
        "sky": rng.uniform(0, 0.3) if night else 1,
        "gamma": rng.uniform(1.1, 1.8) if night else np.exp(changed * rng.normal(0, 0.22)),
        "gain": rng.uniform(0.25, 0.7) if night else np.exp(changed * rng.normal(0, 0.2)),
        "balance": np.exp(changed * rng.normal(0, 0.15 if night else 0.05, 3)),
        "haze": sometimes(HAZE) * rng.uniform(0, 0.1 if night else 0.35),
        "saturation": 0 if sometimes(GREY) else np.exp(changed * rng.normal(0, 0.3)),
        "blur": sometimes(BLUR) * rng.uniform(0.5, 1),
        "noise": (night or sometimes(NOISE)) * rng.uniform(0, 0.06),
    }
    settings = {name: np.reshape(value, (-1, 1, 1)).astype(np.float32) for name, value in numbers.items()}
    return settings | {"glare": glare.astype(np.float32), "grain": rng.integers(0, 256, (1, *rgb.shape[:2]), np.uint8)}


def _blurred(maps: Tensor, side: int) -> Tensor:
    """The mean in a square window. As sums of shifted maps, it takes a CPU a third of the time of pooling."""
    height, width = maps.shape[-2:]
    maps = F.pad(maps, (side // 2,) * 4, "replicate")
    rows = reduce(torch.add, (maps[..., i : i + height, :] for i in range(side)))
    return reduce(torch.add, (rows[..., i : i + width] for i in range(side))) / side**2


def relight(image: Tensor, sky: Tensor, settings: dict[str, Tensor]) -> Tensor:
    """Bx3xHxW RGB in 0..1, and Bx1xHxW that is 1 where the sky is."""
    sky = _blurred(sky, SKY_BLUR)
    image = (image * (1 + sky * (settings["sky"] - 1))) ** settings["gamma"] * (settings["gain"] * settings["balance"])
    image = image + settings["haze"] * (0.7 - image) + upsample(settings["glare"], image.shape[-2:])
    image = torch.lerp(image.mean(1, keepdim=True), image, settings["saturation"])
    image = torch.lerp(image, _blurred(image, 3), settings["blur"])
    return (image + settings["noise"] * (settings["grain"] / 255 - 0.5)).clamp(0, 1)
