"""Drives and folders of stills as arrays of pictures with one aspect ratio."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.folder import list_pictures
from f2mf_ros.io.sources import open_source
from f2mf_ros.runtime.stamps import StampJudge, Verdict

T = TypeVar("T")

MOST_FRAMES = 128  # in one clip, which bounds the memory that encoding takes
READERS = 4  # threads that decode
RATE_SLACK = 0.95  # A frame that comes a little early for the wanted rate is still kept.


class Clip(NamedTuple):
    """Frames with no gap, loop or change of size."""

    drive: str
    times: np.ndarray  # seconds from the first frame
    pictures: np.ndarray  # TxHxWx3

    def part(self, frames: slice) -> "Clip":
        return Clip(self.drive, self.times[frames] - self.times[frames][0], self.pictures[frames])


def check_apart(drives: Sequence[str], val: Sequence[str]) -> None:
    if both := {Path(drive).resolve() for drive in drives} & {Path(drive).resolve() for drive in val}:
        raise F2MFError(f"{min(both)} is given both to train and to validate on")


def evenly(items: Sequence[T], most: int) -> list[T]:
    """At most `most` items: the middles of equal parts."""
    count = min(most, len(items))
    return [items[i] for i in ((np.arange(count) + 0.5) * len(items) / count).astype(int)]


def unbroken(frames: Iterable[Frame], max_rate: float) -> Iterator[tuple[bool, Frame]]:
    """The frames to keep, each with whether it starts a new clip."""
    stamps, last = StampJudge(), None
    for frame in frames:
        verdict = stamps.judge(frame.stamp_ns, frame.rgb.shape)
        if verdict is Verdict.LATE:
            continue
        if verdict.reset or last is None or frame.stamp_ns - last >= RATE_SLACK * NS_PER_S / max_rate:
            last = frame.stamp_ns
            yield verdict.reset, frame


def _crop(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The largest middle part with the aspect ratio of `size`."""
    scale = min(rgb.shape[0] / size[0], rgb.shape[1] / size[1])
    top, left = (round((side - scale * wanted) / 2) for side, wanted in zip(rgb.shape, size, strict=False))
    return rgb[top : rgb.shape[0] - top, left : rgb.shape[1] - left]


def _resize(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(rgb, size[::-1], interpolation=cv2.INTER_AREA if len(rgb) > 1.3 * size[0] else cv2.INTER_LINEAR)


def _clips(drive: str, options: ReadOptions, size: tuple[int, int], max_rate: float) -> Iterator[Clip]:
    stamps: list[int] = []
    pictures: list[np.ndarray] = []

    def finish() -> Clip:
        clip = Clip(drive, (np.array(stamps) - stamps[0]) / NS_PER_S, np.stack(pictures))
        stamps.clear()
        pictures.clear()
        return clip

    for starts_anew, frame in unbroken(open_source(drive, options), max_rate):
        if starts_anew or len(stamps) == MOST_FRAMES:
            yield finish()
        rgb = _crop(frame.rgb, size)
        stamps.append(frame.stamp_ns)
        pictures.append(_resize(rgb, size) if len(rgb) > size[0] else rgb)
    yield finish()


def read_clips(drives: Sequence[str], options: ReadOptions, size: tuple[int, int], max_rate: float) -> Iterator[Clip]:
    """Pictures are cropped to the aspect ratio of `size`, and shrunk to it. A few drives are read at once, in turns."""
    waiting = deque(_clips(drive, options, size, max_rate) for drive in drives)
    reading: deque[tuple[Iterator[Clip], Future[Clip | None]]] = deque()
    with ThreadPoolExecutor(READERS) as readers:
        while waiting or reading:
            while waiting and len(reading) < READERS:
                reading.append((clips := waiting.popleft(), readers.submit(next, clips, None)))
            clips, coming = reading.popleft()
            if clip := coming.result():
                reading.append((clips, readers.submit(next, clips, None)))
                yield clip


def read_stills(folders: Sequence[Path], size: tuple[int, int], most_bytes: int) -> list[np.ndarray]:
    """Each folder's pictures, NxHxWx3, of one size: `size`, or less if no folder's first picture is that large."""
    paths = [list_pictures(folder) if folder.is_dir() else [] for folder in folders]
    for folder, found in zip(folders, paths, strict=True):
        if not found:
            raise F2MFError(f"{folder} is not a folder of pictures")
    scale = min(1, max(len(_crop(read_picture(found[0]), size)) for found in paths) / size[0])
    stored = (round(scale * size[0]), round(scale * size[1]))
    most = max(1, most_bytes // (3 * stored[0] * stored[1] * len(folders)))

    def read(path: Path) -> np.ndarray:
        return _resize(_crop(read_picture(path), stored), stored)

    with ThreadPoolExecutor(READERS) as readers:
        return [np.stack(list(readers.map(read, evenly(found, most)))) for found in paths]
