"""Short stretches from all through a user's drives, as folders of pictures. They bound the work of adapting."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2

from f2mf_ros.files import staged
from f2mf_ros.io.frame import NS_PER_S, Frame
from f2mf_ros.io.spread import Spread
from f2mf_ros.runtime.region import window
from f2mf_ros.training.clips import unbroken

SECONDS = 2.0
RATE = 15.0  # frames a second, at most
FIRST_STAMP = 10**18  # so that the names read as nanoseconds


def _stretches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    stretch: list[Frame] = []
    for starts_anew, frame in unbroken(frames, RATE):
        stretch = [frame] if starts_anew else [*stretch, frame]
        if frame.stamp_ns - stretch[0].stamp_ns >= SECONDS * NS_PER_S:
            yield stretch
            stretch = []


def write_excerpts(folder: Path, frames: Iterable[Frame], most: int, crop: tuple[float, ...], pixels: int) -> None:
    """Each goes into a numbered subfolder, cropped, and shrunk if it has more than `pixels`."""

    def pack(stretch: list[Frame]) -> dict[str, bytes]:
        files = {}
        for frame in stretch:
            rgb = frame.rgb[window(crop, (frame.rgb.shape[0], frame.rgb.shape[1]))]
            if (scale := math.sqrt(pixels / rgb[..., 0].size)) < 1:
                rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            packed = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 98])[1]
            files[f"{FIRST_STAMP + frame.stamp_ns - stretch[0].stamp_ns}.jpg"] = packed.tobytes()
        return files

    chosen: Spread[dict[str, bytes]] = Spread(SECONDS, most)
    for stretch in _stretches(frames):
        chosen.offer(stretch[0].stamp_ns, pack, stretch)
    with staged(folder) as draft:
        draft.mkdir()
        for number, files in enumerate(chosen.items):
            (excerpt := draft / f"{folder.name}-{number:05}").mkdir()
            for name, data in files.items():
                (excerpt / name).write_bytes(data)
