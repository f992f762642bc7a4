"""Any drive, whether a bag, a video, a folder or the synthetic street, as a stream of frames."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from f2mf_ros.datasets.synthetic.street import read_street, street_seed
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Frame, ReadOptions
from f2mf_ros.io.bag import is_bag, read_bag
from f2mf_ros.io.folder import list_files, list_pictures, read_folder
from f2mf_ros.io.video import read_video

VIDEO_SUFFIXES = {".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v", ".ts", ".mts", ".mpg", ".mpeg"}


def open_source(source: str | Path, options: ReadOptions = ReadOptions()) -> Iterator[Frame]:
    """The frames of `source`. A source with no good frame is refused here, before the first is asked for."""
    if not (math.isfinite(options.fps) and options.fps >= 0):
        raise F2MFError(f"fps must be a positive number, not {options.fps}")
    path = Path(source).expanduser()
    if (seed := street_seed(str(source))) is not None and not path.exists():
        frames = read_street(seed, options)
    elif not path.exists():
        raise F2MFError(f"{source} does not exist")
    elif is_bag(path):
        frames = read_bag(path, options)
    else:
        frames = read_folder(path, options) if path.is_dir() else read_video(path, options)
    first = next(frames, None)
    if first is None:
        raise F2MFError(f"{source} holds no readable frame")
    return chain([first], frames)


def find_drives(sources: Iterable[str | Path]) -> list[str]:
    """The sources, with each folder of drives replaced by the drives in it."""
    drives = []
    for source in sources:
        path = Path(source).expanduser()
        if not path.is_dir() or is_bag(path):
            drives.append(str(source))
            continue
        inside = [p for p in list_files(path) if p.suffix.lower() in VIDEO_SUFFIXES or p.is_dir() or is_bag(p)]
        if list_pictures(path) and not any(p.is_file() for p in inside):
            drives.append(str(source))
        else:  # A folder with nothing to read is left for `open_source` to explain.
            drives += find_drives(p for p in inside if p.is_file() or list_files(p)) or [str(source)]
    return list(dict.fromkeys(drives))


def read_ahead(frames: Iterator[Frame]) -> Iterator[Frame]:
    """The same frames, each decoded while the caller works on the one before."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, frames, None)
        while frame := coming.result():
            coming = reader.submit(next, frames, None)
            yield frame
