"""Random crops, and the looks of other cameras."""

import cv2
import numpy as np

from f2mf_ros.classes import UNLABELLED

Rng = np.random.Generator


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
    middle_x, middle_y = (np.clip(wanted, reach, extent - reach) - 0.5).tolist()
    steps = (np.arange(size, dtype=np.float32) - (size - 1) / 2) / scale
    x, y = np.meshgrid(steps[::-1] if rng.random() < 0.5 else steps, steps)
    if other_lens:  # rolled, stretched, and bent like a wide angle
        roll, stretch = rng.normal(0, 0.04), float(np.exp(rng.normal(0, 0.08)))
        bend = 1 + rng.uniform(0, 0.3) * (x * x + y * y) / float(steps[0] ** 2 * 2)
        x, y = (x + roll * y) * bend * stretch, (y - roll * x) * bend / stretch
    x, y = (x + middle_x).astype(np.float32), (y + middle_y).astype(np.float32)
    return (
        cv2.remap(rgb, x, y, cv2.INTER_LINEAR, borderValue=(115, 115, 115)),
        cv2.remap(labels, x, y, cv2.INTER_NEAREST, borderValue=(UNLABELLED,)),
    )


def paste(
    rgb: np.ndarray, labels: np.ndarray, other: np.ndarray, where: np.ndarray, label: int
) -> tuple[np.ndarray, np.ndarray]:
    """Lays part of another picture over this one, so that a class is learnt by its looks and not by its street."""
    cover = cv2.GaussianBlur(where.astype(np.float32), (3, 3), 0.5)
    return cv2.blendLinear(other, rgb, cover, 1 - cover), np.where(where, np.uint8(label), labels)


def other_camera(rng: Rng, rgb: np.ndarray) -> np.ndarray:
    """Another exposure and white balance, and now and then night, glare, blur, grey, noise or hard JPEG."""
    night = rng.random() < 0.12
    gain = rng.uniform(0.25, 0.6) if night else np.exp(rng.normal(0, 0.2))
    gamma = rng.uniform(1.1, 1.7) if night else np.exp(rng.normal(0, 0.22))
    curves = np.linspace(0, 1, 256)[:, None] ** gamma * gain * np.exp(rng.normal(0, 0.12 if night else 0.05, 3))
    haze = rng.uniform(0, 0.25) if rng.random() < 0.2 else 0
    rgb = cv2.LUT(rgb, (255 * (curves * (1 - haze) + 0.7 * haze)).clip(0, 255).astype(np.uint8)[None])
    if rng.random() < 0.1:
        spot = np.zeros((12, 12, 3), np.float32)
        spot[rng.integers(8), rng.integers(12)] = rng.uniform(1500, 6000) * rng.uniform(0.85, 1, 3)
        glare = cv2.convertScaleAbs(cv2.GaussianBlur(spot, (0, 0), rng.uniform(1.5, 3)))
        rgb = cv2.add(rgb, cv2.resize(glare, rgb.shape[1::-1]))
    saturation = 0.0 if rng.random() < 0.15 else rng.uniform(0.6, 1.6)
    rgb = cv2.transform(rgb, saturation * np.eye(3) + (1 - saturation) * np.array([[0.299, 0.587, 0.114]] * 3))
    if rng.random() < 0.2:
        rgb = cv2.blur(rgb, (int(rng.choice([3, 5])), int(rng.choice([1, 3]))))
    if night or rng.random() < 0.1:
        noise = rng.standard_normal((*rgb.shape[:2], 1), np.float32) * rng.uniform(1, 6)
        rgb = (rgb + noise).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.2:
        _, packed = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 80))])
        rgb = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return rgb
