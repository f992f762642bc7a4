"""Time a training step of each default recipe, on small and large cameras.

python benchmarks/training.py DRIVE
"""

from contextlib import closing, redirect_stdout
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import f2mf_ros  # isort: skip  # noqa: F401  (before torch, as in the commands)

import cv2
import torch
import typer
from tabulate import tabulate

from f2mf_ros.cli.main import app
from f2mf_ros.frame import Frame
from f2mf_ros.io.sources import open_source
from f2mf_ros.io.video import VideoWriter
from f2mf_ros.runtime import Pipeline
from f2mf_ros.system.files import write_whole
from f2mf_ros.system.memory import keep_freed_memory

SIZES = ((640, 360), (1242, 375), (1920, 1080), (3840, 2160))
STEPS = 12


def time_steps(frames: list[Frame], size: tuple[int, int], root: Path, device: str) -> list[float]:
    """Mean milliseconds, with the making of the batch. The labelled set is model-labelled."""
    pipeline = Pipeline(device=device)
    with closing(VideoWriter(drive := root / "drive.mp4")) as writer:
        for number, frame in enumerate(frames):
            writer.write(rgb := cv2.resize(frame.rgb, size), frame.stamp_ns)
            if number % 8 == 0:
                for folder, picture in (("train", rgb[..., ::-1]), ("trainannot", pipeline.step(rgb, 0).labels)):
                    write_whole(root / folder / f"{number}.png", cv2.imencode(".png", picture)[1].tobytes())
                pipeline.reset()
    times = []
    for kind, *options in (
        ("segmenter", root, "--set", "pretrained=false"),
        ("forecaster", drive, "--val", "street", "--cache", root, "--set", "validation_samples=1"),
        ("flow", drive, "--set", "validation_samples=1"),
    ):
        options += ["--out", root / kind, "--device", device, "--set", f"steps={STEPS}"]
        with redirect_stdout(None):
            app(["train", kind, *map(str, options)], standalone_mode=False)
        times.append(1000 * torch.load(root / kind / f"{kind}.resume")["progress"]["seconds"] / STEPS)
    return times


def main(source: str, device: str = "auto") -> None:
    keep_freed_memory()
    frames, rows = list(islice(open_source(source), 0, 96, 3)), []
    for size in SIZES:
        with TemporaryDirectory() as folder:
            rows.append([f"{size[0]}x{size[1]}", *time_steps(frames, size, Path(folder), device)])
    print(tabulate(rows, ["ms a step", "segmenter", "forecaster", "flow"], "github", floatfmt=".0f"))


if __name__ == "__main__":
    typer.run(main)
