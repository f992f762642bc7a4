"""Any drive, whether a bag, a video, a folder or the synthetic street, as a stream of frames."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from pathlib import Path

from f2mf_ros.datasets.synthetic.street import read_street, street_seed
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Frame, ReadOptions
from f2mf_ros.io.bags.files import bag_files, recordings_in
from f2mf_ros.io.bags.reader import read_bag
from f2mf_ros.io.drives import drives_in, find_drives
from f2mf_ros.io.folder import read_folder, stamped_pictures
from f2mf_ros.io.geometry import Geometry
from f2mf_ros.io.label_matching import add_label_folder, find_label_folder
from f2mf_ros.io.pending import PendingFrame, SideMessage, decode_frames
from f2mf_ros.io.video import read_video

__all__ = ["ReadOptions", "SideMessage", "find_drives", "open_recording", "open_source", "read_ahead"]

SLOWEST_FPS = 1e-3  # At a lower rate, a long source's stamps would not fit a message.


def _one_drive(path: Path, labels: str) -> tuple[Path, list[Path]]:
    """The drive that `path` is or holds, and its files if it is a bag."""
    if files := bag_files(path):
        return path, files
    if not path.exists():
        raise F2MFError(f"{path} does not exist")
    if not path.is_dir():
        return path, []
    drives = [drive for drive in drives_in(path)[0] if drive == path or drive.name != Path(labels).name]
    if drives[:1] == [path]:
        recordings = list(recordings_in(path).values())
        return path, recordings[0] if len(drives) == len(recordings) == 1 else []
    if len(drives) > 1:
        names = ", ".join(str(drive.relative_to(path)) for drive in drives[:10])
        raise F2MFError(f"{path} holds {len(drives)} drives, but one is needed; choose from: {names}")
    return _one_drive(drives[0], labels) if drives else (path, [])


def _read(source: Path, options: ReadOptions) -> Iterator[PendingFrame | SideMessage]:
    path, files = _one_drive(source, options.labels)
    label_folder = find_label_folder(options.labels, path)
    stamped: list[tuple[int, Path]] = []
    if files:
        items = read_bag(str(path), files, replace(options, labels="") if label_folder else options)
    elif options.labels and not label_folder:
        raise F2MFError(f"{path} is no bag, so its labels must be a folder of pictures, which {options.labels} is not")
    elif options.odom:
        raise F2MFError(f"{path} is no bag, so it has no odometry topic {options.odom}")
    elif options.camera_height and not options.field_of_view:
        raise F2MFError(
            f"{path} has no calibration: with --camera-height, give --field-of-view (field_of_view:= in ROS)"
        )
    else:
        geometry = Geometry(options.camera_height, options.field_of_view)
        stamped = stamped_pictures(path, options.fps) if path.is_dir() else []
        pictures = read_folder(stamped, options) if stamped else read_video(path, options)
        items = (PendingFrame(picture, geometry.attach) for picture in pictures)
    return add_label_folder(items, label_folder, [file for _, file in stamped]) if label_folder else items


def open_recording(source: str | Path, options: ReadOptions = ReadOptions()) -> Iterator[Frame | SideMessage]:
    """The frames of `source`, and among them a bag's CameraInfo, odometry and TF, in the order of their recording.

    A source with no good frame is refused here, before the first is asked for.
    """
    if not (options.fps == 0 or SLOWEST_FPS <= options.fps < math.inf):
        raise F2MFError(f"fps must be a positive number, not {options.fps}")
    path = Path(source).expanduser()
    if (seed := street_seed(str(source))) is not None and not path.exists():
        return read_street(seed, options)
    items, start = decode_frames(str(source), _read(path, options)), []
    for item in items:
        start.append(item)
        if isinstance(item, Frame):
            break
    return chain(start, items)


def open_source(source: str | Path, options: ReadOptions = ReadOptions()) -> Iterator[Frame]:
    """The frames of `source`. A source with no good frame is refused here, before the first is asked for."""
    return (item for item in open_recording(source, options) if isinstance(item, Frame))


def read_ahead(frames: Iterator[Frame]) -> Iterator[Frame]:
    """The same frames, each decoded while the caller works on the one before."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, frames, None)
        while frame := coming.result():
            coming = reader.submit(next, frames, None)
            yield frame
