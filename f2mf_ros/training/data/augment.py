"""Random crops of a picture and its labels."""

import cv2
import numpy as np

from f2mf_ros.classes import UNLABELLED

Rng = np.random.Generator

ROLL, STRETCH = 0.04, 0.1  # standard deviations: radians, and the log of the aspect ratio. Mountings and lenses differ.
MEAN_GREY = (115, 115, 115)  # about zero after normalisation


def random_crop(
    rng: Rng,
    rgb: np.ndarray,
    labels: np.ndarray,
    size: int,
    scale: float,
    centre: tuple[float, float] | None,
    other_lens: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """A square of the picture enlarged by `scale`, near `centre` (x, y) if given, and mirrored half of the time."""
    if scale < 0.7:  # Sampling alone would alias.
        shrunk = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        labels = cv2.resize(labels, shrunk.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        rgb, centre, scale = shrunk, centre and (centre[0] * scale, centre[1] * scale), 1.0
    extent = np.array(labels.shape[::-1], np.float32)
    reach = np.minimum(size / scale, extent) / 2
    wanted = rng.uniform(0, extent) if centre is None else centre + rng.uniform(-0.6, 0.6, 2) * reach
    middle = np.clip(wanted, reach, extent - reach) - 0.5
    roll, stretch = (rng.normal(0, ROLL), np.exp(rng.normal(0, STRETCH))) if other_lens else (0, 1)
    mirror = rng.choice([-1, 1])
    linear = np.array([[mirror * stretch, roll * stretch], [-mirror * roll / stretch, 1 / stretch]]) / scale
    to_source = np.c_[linear, middle - linear.sum(1) * (size - 1) / 2]

    def warp(image: np.ndarray, interpolation: int, outside: tuple[int, ...]) -> np.ndarray:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, to_source, (size, size), flags=flags, borderValue=outside)

    return warp(rgb, cv2.INTER_LINEAR, MEAN_GREY), warp(labels, cv2.INTER_NEAREST, (UNLABELLED,))


def paste(
    rgb: np.ndarray, labels: np.ndarray, other: np.ndarray, where: np.ndarray, label: int
) -> tuple[np.ndarray, np.ndarray]:
    """Lays part of another picture over this one, so that a class is learnt by its looks and not by its street."""
    cover = cv2.GaussianBlur(where.astype(np.float32), (3, 3), 0.5)
    return cv2.blendLinear(other, rgb, cover, 1 - cover), np.where(where, np.uint8(label), labels)
