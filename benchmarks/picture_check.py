"""Print what the picture check refuses of real pictures, what it finds in spoilt ones, and its time.

python benchmarks/picture_check.py DATA [--splits train --splits val]    # DATA holds bdd/ and drives/
"""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import typer
from tabulate import tabulate

from f2mf_ros.frame import Frame
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.sources import open_source
from f2mf_ros.runtime.picture_check import PictureCheck

SPOILT_PICTURES = 100
SIZES = ((640, 360), (1920, 1080), (3840, 2160))
NOISE = np.random.default_rng(0).standard_normal((360, 640, 3), np.float32)


def blurred(rgb: np.ndarray, share_of_width: float) -> np.ndarray:
    small = cv2.resize(rgb, (160, 90), interpolation=cv2.INTER_AREA).astype(np.float32)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), 160 * share_of_width), (640, 360), interpolation=cv2.INTER_CUBIC)


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "fog, a fifth of the contrast": lambda rgb: 0.2 * rgb + 170 + NOISE,
    "a quarter of the light, and noise": lambda rgb: 0.25 * rgb + 4 * NOISE,
    "frost, a blur of 1.5% of the width": lambda rgb: blurred(rgb, 0.015) + NOISE,
    "frost, 4%": lambda rgb: 0.6 * blurred(rgb, 0.04) + 80 + 3 * NOISE,
    "covered": lambda rgb: 0.2 * blurred(rgb, 0.1) + 10 + 3 * NOISE,
    "noise": lambda rgb: rgb.mean() + 50 * NOISE,
}


def refused(rgb: np.ndarray) -> bool:
    return PictureCheck()(Frame(rgb, 0)).fault is not None


def main(data: Path, splits: list[str] | None = None) -> None:
    stills = [path for split in splits or ["val"] for path in sorted((data / "bdd" / split).iterdir())]
    print(f"BDD100K: {sum(refused(read_picture(path)) for path in stills)} of {len(stills)} stills refused")
    found: Counter[str] = Counter()
    for drive in (path for split in splits or ["val"] for path in sorted((data / "drives" / split).iterdir())):
        for finding in map(PictureCheck(), open_source(drive)):
            found.update(frames=1, faults=finding.fault is not None, repeats=finding.repeated)
    print("drives:", ", ".join(f"{count} {name}" for name, count in found.items()), end="\n\n")

    pictures = [cv2.resize(read_picture(path), (640, 360)) for path in stills[:SPOILT_PICTURES]]
    rows = [
        [name, f"{np.mean([refused(change(rgb).clip(0, 255).astype(np.uint8)) for rgb in pictures]):.0%}"]
        for name, change in CHANGES.items()
    ]
    print(tabulate(rows, ["", "refused"], "github"), end="\n\n")
    for size in SIZES:
        check, ms = PictureCheck(), []
        for i, rgb in enumerate(pictures[:30]):
            frame = Frame(cv2.resize(rgb, size), i * 50_000_000, pose=np.eye(4))
            started = time.perf_counter()
            check(frame)
            ms.append(1000 * (time.perf_counter() - started))
        print(f"{size[0]}x{size[1]}: {np.median(ms):.2f} ms")


if __name__ == "__main__":
    typer.run(main)
