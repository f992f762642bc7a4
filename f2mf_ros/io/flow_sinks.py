"""Where `f2mf flow` puts its results."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from f2mf_ros.io.colors import flow_color
from f2mf_ros.io.flow_files import flo_bytes, kitti_bytes
from f2mf_ros.io.video import VideoWriter


def _color_png(flow: np.ndarray) -> bytes:
    return cv2.imencode(".png", flow_color(flow, flow.shape[1])[..., ::-1])[1].tobytes()


# By format: the suffix, and the file's bytes.
FLOW_FORMATS: dict[str, tuple[str, Callable[[np.ndarray], bytes]]] = {
    "flo": (".flo", flo_bytes),
    "kitti": (".png", kitti_bytes),
    "color": (".png", _color_png),
}


class FlowVideoSink:
    def __init__(self, path: Path) -> None:
        self._writer = VideoWriter(path)

    def write(self, stamps: tuple[int, int], flow: np.ndarray) -> None:
        self._writer.write(flow_color(flow, flow.shape[1]), stamps[0])

    def close(self) -> None:
        self._writer.close()


class FlowFolderSink:
    """A file for each flow, and the two stamps of each in frames.csv."""

    def __init__(self, path: Path, format: str) -> None:
        path.mkdir()
        self._path, self._count, (self._suffix, self._pack) = path, 0, FLOW_FORMATS[format]
        self._index = (path / "frames.csv").open("w")
        self._index.write("file,stamp_ns,target_stamp_ns\n")

    def write(self, stamps: tuple[int, int], flow: np.ndarray) -> None:
        name = f"{self._count:06}{self._suffix}"
        self._count += 1
        (self._path / name).write_bytes(self._pack(flow))
        self._index.write(f"{name},{stamps[0]},{stamps[1]}\n")

    def close(self) -> None:
        self._index.close()
