"""Make drives grey, dark and wide-angle, as cameras to try `f2mf adapt` on.

python benchmarks/other_camera.py DATA/drives/val OUT --camera harsh
"""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from enum import Enum
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import typer

from f2mf_ros.io.sources import find_drives, open_source
from f2mf_ros.io.video import VideoWriter
from f2mf_ros.training.data.excerpts import RATE
from f2mf_ros.training.data.footage import unbroken

GAMMA = 1.3


class Camera(str, Enum):
    mild = "mild"  # within the changes of camera that the shipped segmenter was trained with
    harsh = "harsh"  # beyond them


# The lens's barrel distortion, the brightness of white, the light lost in the corners, and the noise in levels of 255.
LOOKS = {Camera.mild: (0.35, 0.35, 0.0, 0.0), Camera.harsh: (1.0, 0.2, 0.6, 2.0)}


@cache
def lens(height: int, width: int, barrel: float) -> tuple[np.ndarray, np.ndarray]:
    """Where each pixel looks, and its squared distance from the middle. The corners stay, and the middle grows."""
    half = np.array([width - 1, height - 1]) / 2
    offsets = np.indices((height, width))[::-1].transpose(1, 2, 0) - half
    radii = (offsets**2).sum(2, keepdims=True) / (half**2).sum()
    return (half + offsets * (1 + barrel * radii) / (1 + barrel)).astype(np.float32), radii[..., 0].astype(np.float32)


def convert(drive: str, out: Path, camera: Camera) -> None:
    barrel, white, falloff, noise = LOOKS[camera]
    darker = (255 * white * np.linspace(0, 1, 256) ** GAMMA).astype(np.float32)
    rng = np.random.default_rng(0)
    with closing(VideoWriter(out / f"{Path(drive).stem}.mp4")) as writer:
        for _, frame in unbroken(open_source(drive), RATE):
            grey = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY)
            where, radii = lens(grey.shape[0], grey.shape[1], barrel)
            light = cv2.LUT(cv2.remap(grey, where, None, cv2.INTER_LINEAR), darker) * (1 - falloff * radii)
            seen = (light + noise * rng.standard_normal(grey.shape, np.float32)).round().clip(0, 255)
            writer.write(cv2.cvtColor(seen.astype(np.uint8), cv2.COLOR_GRAY2RGB), frame.stamp_ns)


def main(drives: list[Path], out: Path, camera: Camera = Camera.harsh) -> None:
    out.mkdir(parents=True)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(partial(convert, out=out, camera=camera), find_drives(drives)))


if __name__ == "__main__":
    typer.run(main)
