"""A folder of pictures as a source."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted, ns

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.decode import read_picture
from f2mf_ros.system.logs import Throttle

log = logging.getLogger(__name__)
log.addFilter(Throttle())

PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp"}
_NANOSECONDS = re.compile(r"\d{18,19}")
_SECONDS = re.compile(r"(\d{9,10})\.(\d{1,9})")
_CITYSCAPES = re.compile(r"[a-z-]+_(\d{6})_(\d{6})_leftImg8bit")  # the recording, and the frame in it
CITYSCAPES_STEP_NS = 60_000_000  # as in the paper, where 3 frames are 180 ms


def list_files(folder: Path) -> list[Path]:
    """In natural order, without hidden ones."""
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return natsorted(visible, key=lambda path: path.name, alg=ns.IGNORECASE)


def list_pictures(folder: Path) -> list[Path]:
    return [path for path in list_files(folder) if path.suffix.lower() in PICTURE_SUFFIXES]


def _stamp_in_name(path: Path) -> int | None:
    if _NANOSECONDS.fullmatch(path.stem):
        return int(path.stem)
    if match := _SECONDS.fullmatch(path.stem):
        return int(match[1]) * NS_PER_S + int(match[2].ljust(9, "0"))
    if match := _CITYSCAPES.fullmatch(path.stem):
        return int(match[1] + match[2]) * CITYSCAPES_STEP_NS
    return None


def read_folder(folder: Path, options: ReadOptions) -> Iterator[Frame]:
    paths = list_pictures(folder)
    if not paths:
        raise F2MFError(f"{folder} holds no pictures and no bag")
    if options.fps:
        stamped = [(round(i * NS_PER_S / options.fps), path) for i, path in enumerate(paths)]
    else:
        stamped = sorted((stamp, path) for path in paths if (stamp := _stamp_in_name(path)) is not None)
        if len(stamped) < len(paths):
            raise F2MFError(f"the names in {folder} are not time stamps: give the frame rate with --fps (fps:= in ROS)")
    for stamp, path in stamped:
        try:
            rgb = read_picture(path, options.bit_depth)
        except F2MFError as error:
            log.warning("dropped a frame: %s", error)
        else:
            yield Frame(rgb, stamp)
