"""The forecast that a user can have without us: the last map, warped along OpenCV's DIS flow."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from f2mf_ros.evaluation.metrics import sample_pixels
from f2mf_ros.frame import NS_PER_S

LOOK_BACK_S = (0.067, 0.2)
LONGEST_SIDE = 1024
ADVECTION_STEPS = 4


def small_grey(rgb: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    scale = min(1, LONGEST_SIDE / max(grey.shape))
    height, width = (max(64, round(side * scale)) for side in grey.shape)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)


def dis_flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """DIS medium, between two grey or RGB pictures."""
    greys = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if picture.ndim == 3 else picture for picture in (first, second))
    return cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*greys, None)  # type: ignore[call-overload]


def velocity(greys: Sequence[tuple[int, np.ndarray]]) -> np.ndarray:
    """Pixels a second at the last of the (stamp, picture) pairs: the mean of DIS medium over 67 and 200 ms."""
    *past, (now, present) = greys
    estimates = []
    for wanted in LOOK_BACK_S:
        stamp, grey = past[int(np.argmin([abs((now - stamp) / NS_PER_S - wanted) for stamp, _ in past]))]
        estimates.append(dis_flow(present, grey) * (NS_PER_S / (stamp - now)))
    return np.mean(estimates, 0)


def flow_warp(labels: np.ndarray, speed: np.ndarray, horizon: float, stride: int = 1) -> np.ndarray:
    """Scales the flow to the horizon, and advects it along itself to find where each future pixel is now.

    With a `stride` it follows only the pixels that `sample_pixels` picks, and the flow is not enlarged first.
    """
    size = labels.shape[::-1]
    field = cv2.resize(speed, size) if stride == 1 else speed
    step = _affine(field, horizon / ADVECTION_STEPS * np.divide(field.shape[1::-1], speed.shape[1::-1]), 0)
    zoom = np.divide(size, field.shape[1::-1])
    source = _affine(_sampled_positions(*size, stride), 1 / zoom, (1 / zoom - 1) / 2)
    for _ in range(ADVECTION_STEPS):
        source -= cv2.remap(step, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    source = _affine(source, zoom, (zoom - 1) / 2)
    return cv2.remap(labels, source, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def _affine(points: np.ndarray, scale: np.ndarray, shift: np.ndarray | float) -> np.ndarray:
    """`points * scale + shift`. NumPy is slow over so short a last axis."""
    return cv2.transform(points, np.column_stack([np.diag(scale), np.broadcast_to(shift, 2)]).astype(np.float32))


@lru_cache(maxsize=1)
def _sampled_positions(width: int, height: int, stride: int) -> np.ndarray:
    return sample_pixels(np.indices((height, width), np.float32)[::-1].transpose(1, 2, 0), stride)
