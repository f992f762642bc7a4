"""What is wrong with one picture by itself: a blind camera, a covered or frosted lens, or noise."""

import math

import cv2
import numpy as np

from f2mf_ros.errors import Fault

SMALLEST_SIDE = 32  # A smaller picture is only checked for being flat.
MARGIN = 1 / 9  # of the height, left out above and below: dashcams print the time there, even on a black picture

LEAST_CONTRAST = 5.0  # grey levels. Thick fog leaves 7, and the darkest real night 40.
LEAST_STRUCTURE = 0.25  # the share of the variance that 4x4 averaging leaves: 1/16 of noise, over 0.4 of a scene
LOUD_NOISE = 12.0  # grey levels of standard deviation. Less is a blind sensor's own noise.
NOISE_PEAK = 8.5  # In pure noise, the 99th percentile of the edges' strength is about this many times the 25th.
WEAKEST_EDGES = 1.8  # grey levels above the noise
LEAST_SHARPNESS = 0.45  # fine edges over coarse ones: near 1 in any real scene, however faint; under 0.4 behind frost
DARK, BRIGHT = 60, 195  # mean grey levels, which only choose the words of a fault


def _halved(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, (picture.shape[1] // 2, picture.shape[0] // 2), interpolation=cv2.INTER_AREA)


def _ranked(values: np.ndarray, *shares: float) -> list[float]:
    ranks = [int(share * values.size) for share in shares]
    return np.partition(values.ravel(), ranks)[ranks].tolist()


def _edges(picture: np.ndarray) -> list[float]:
    """The strength of weak edges, which is the noise, and of the strongest."""
    return _ranked(cv2.absdiff(picture, cv2.blur(picture, (3, 3)))[1:-1, 1:-1], 0.25, 0.99)


def _variance(picture: np.ndarray) -> float:
    return float(cv2.meanStdDev(picture)[1][0, 0]) ** 2


def _blind(level: float) -> Fault:
    shade = "black" if level < DARK else "white" if level > BRIGHT else "one flat shade"
    return Fault(
        "blind", f"the camera is blind: its picture is {shade}; check the lens cap, the exposure and the cable"
    )


def content_fault(grey: np.ndarray) -> Fault | None:
    """`grey` holds single pixels from all over the picture."""
    level = cv2.mean(grey)[0]
    if min(grey.shape) < SMALLEST_SIDE:
        return _blind(level) if np.ptp(grey) < LEAST_CONTRAST else None
    margin = round(MARGIN * len(grey))
    samples = grey[margin:-margin].astype(np.float32)
    fine = _halved(samples)
    coarse = _halved(fine)
    variance = _variance(samples)
    structured = _variance(coarse) > LEAST_STRUCTURE * variance
    if not structured and variance > LOUD_NOISE**2:
        return Fault("noise", "the picture is only noise: check the camera's cable, its gain and the encoding")
    darkest, brightest = _ranked(coarse, 0.005, 0.995)
    if not structured or brightest - darkest < LEAST_CONTRAST:
        return _blind(level)
    noise, strongest = _edges(fine)
    edges = math.sqrt(max(strongest**2 - (NOISE_PEAK * noise) ** 2, 0))
    if edges >= max(WEAKEST_EDGES, LEAST_SHARPNESS * _edges(coarse)[1]):
        return None
    if level < DARK:
        return Fault("covered", "the camera is covered: its picture is dark and has no sharp edges; clear the lens")
    return Fault("frosted", "the lens is frosted, covered or out of focus: the picture has no sharp edges; clear it")
