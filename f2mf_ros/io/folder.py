"""A folder of pictures as a source."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from natsort import natsorted, ns

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, ReadOptions
from f2mf_ros.io.decode import BitDepth, has_8_bits, read_picture
from f2mf_ros.io.images import Picture
from f2mf_ros.io.stamps import stamps_in_file, stamps_in_names

PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp"}
MOST_CAMERAS = 16  # whose pictures might share a folder
CITYSCAPES_STEP_NS = 60_000_000  # as in the paper, where 3 frames are 180 ms
_CITYSCAPES = re.compile(r"[a-z-]+_(\d{6})_(\d{6})_leftImg8bit")  # the recording, and the frame in it


def list_files(folder: Path) -> list[Path]:
    """In natural order, without hidden ones."""
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return natsorted(visible, key=lambda path: path.name, alg=ns.IGNORECASE)


def list_pictures(folder: Path) -> list[Path]:
    return [path for path in list_files(folder) if path.suffix.lower() in PICTURE_SUFFIXES]


def _refuse_several_cameras(folder: Path, pictures: list[Path]) -> None:
    """In the order of their stamps, left_1700000000.05 and right_1700000000.07 would pass for one camera."""
    by_words = defaultdict(list)
    for picture in pictures:
        by_words[re.sub(r"[\W\d_]", "", picture.stem)].append(picture.name)
    # Words that are in only a few of the names are a hash or a remark.
    examples = [names[0] for names in by_words.values() if len(names) > max(1, len(pictures) / MOST_CAMERAS)]
    if len(examples) > 1:
        one, other = examples[:2]
        raise F2MFError(f"{folder} seems to mix cameras, as in {one} and {other}: give each a folder of its own")


def _named_stamps(folder: Path, pictures: list[Path]) -> list[int] | None:
    frames = [match for picture in pictures if (match := _CITYSCAPES.fullmatch(picture.stem))]
    if len(frames) == len(pictures):
        return [int(match[1] + match[2]) * CITYSCAPES_STEP_NS for match in frames]
    if stamps := stamps_in_names(pictures):
        _refuse_several_cameras(folder, pictures)
    return stamps


def stamped_pictures(folder: Path, fps: float) -> list[tuple[int, Path]]:
    """The pictures with their stamps, in the order in which they were taken."""
    if not (pictures := list_pictures(folder)):
        raise F2MFError(f"{folder} holds no pictures, no video and no bag")
    stamped = None
    if stamps := _named_stamps(folder, pictures):
        stamped = sorted(zip(stamps, pictures, strict=True))
        pictures = [picture for _, picture in stamped]
    if fps:
        return [(round(i * NS_PER_S / fps), picture) for i, picture in enumerate(pictures)]
    if stamped:
        return stamped
    if stamps := stamps_in_file(folder, pictures):
        return list(zip(stamps, pictures, strict=True))
    raise F2MFError(f"the names in {folder} are not time stamps: give the frame rate with --fps (fps:= in ROS)")


def read_folder(stamped: list[tuple[int, Path]], options: ReadOptions) -> Iterator[Picture]:
    depth = BitDepth(options.bit_depth)
    for stamp, path in stamped:
        try:
            with path.open("rb") as file:
                any_order = has_8_bits(file.read(32))
        except OSError:
            any_order = True  # Decoding it reports the cause.
        yield Picture(stamp, "camera", partial(read_picture, path, depth), any_order)
