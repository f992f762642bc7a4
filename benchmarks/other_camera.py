"""Make drives grey, dark and wide-angle, as a camera to try `f2mf adapt` on.

python benchmarks/other_camera.py DATA/drives/val OUT
"""

from contextlib import closing
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import typer

from f2mf_ros.io.sources import find_drives, open_source
from f2mf_ros.io.video import VideoWriter

BARREL = 0.35
DARKER = (255 * 0.35 * np.linspace(0, 1, 256) ** 1.3).round().astype(np.uint8)


@cache
def lens(height: int, width: int) -> np.ndarray:
    """Where each pixel looks. The corners stay, and the middle grows."""
    half = np.array([width - 1, height - 1]) / 2
    offsets = np.indices((height, width))[::-1].transpose(1, 2, 0) - half
    radii = (offsets**2).sum(2, keepdims=True) / (half**2).sum()
    return (half + offsets * (1 + BARREL * radii) / (1 + BARREL)).astype(np.float32)


def main(drives: Path, out: Path) -> None:
    out.mkdir(parents=True)
    for drive in find_drives([drives]):
        with closing(VideoWriter(out / f"{Path(drive).stem}.mp4")) as writer:
            for frame in open_source(drive):
                grey = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY)
                seen = cv2.LUT(cv2.remap(grey, lens(*grey.shape), None, cv2.INTER_LINEAR), DARKER)
                writer.write(cv2.cvtColor(seen, cv2.COLOR_GRAY2RGB), frame.stamp_ns)


if __name__ == "__main__":
    typer.run(main)
