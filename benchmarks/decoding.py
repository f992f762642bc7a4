"""How fast recordings are read: python benchmarks/decoding.py [WIDTHxHEIGHT], by default 3840x2160."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from tabulate import tabulate

from f2mf_ros.cli.options import parse_size
from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.bags.writer import BagWriter
from f2mf_ros.io.sources import open_source
from f2mf_ros.io.video import VideoWriter
from f2mf_ros.system.memory import keep_freed_memory

FRAMES, FPS = 24, 30


def write_sources(folder: Path, size: tuple[int, int]) -> Iterator[tuple[str, Path]]:
    street = Street(0)
    with closing(VideoWriter(folder / "a.mp4")) as video, closing(BagWriter(folder / "jpeg")) as bag:
        for number in range(FRAMES):
            rgb, stamp = cv2.resize(street.render(number / FPS).rgb, size[::-1]), (number + 1) * NS_PER_S // FPS
            video.write(rgb, stamp)
            header, jpeg = bag.filler.header(stamp, "camera"), np.ravel(cv2.imencode(".jpg", rgb)[1])
            message = bag.filler.make("sensor_msgs/msg/CompressedImage", header=header, format="jpeg", data=jpeg)
            bag.write("/image/compressed", stamp, message)
    yield "H.264 in an mp4", folder / "a.mp4"
    yield "JPEG in an mcap", folder / "jpeg"


def main(size: str = "3840x2160") -> None:
    keep_freed_memory()
    rows = []
    with TemporaryDirectory() as folder:
        for name, source in write_sources(Path(folder), parse_size(size)):
            next(open_source(source))  # warms up
            wall, cpu = time.perf_counter(), time.process_time()
            count = sum(1 for _ in open_source(source))
            rows.append([name, 1000 * (time.perf_counter() - wall) / count, 1000 * (time.process_time() - cpu) / count])
    print(f"{size}, {cv2.getNumThreads()} threads")
    print(tabulate(rows, ["source", "ms a frame", "ms of CPU time"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
