"""Finding each frame's map among a user's own labels, which are a topic of its bag or a folder of pictures."""

import logging
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.io.folder import list_pictures
from f2mf_ros.io.labels import read_labels
from f2mf_ros.io.pending import PendingFrame, SideMessage
from f2mf_ros.io.stamps import stamps_in_names

log = logging.getLogger(__name__)

SAME_STAMP_NS = 1_000_000  # admits a stamp that was rounded, or has been through a floating-point number
LATEST_LABELS_NS = 5 * NS_PER_S  # how long after its picture a map may be recorded
MOST_UNMATCHED = 300  # With no match among so many maps, the rest of the bag is not searched.


def _report(where: str, count: int, matched: int, advice: str) -> None:
    if not matched:
        raise F2MFError(f"none of the {count} label maps {where} matches a frame: {advice}")
    if matched < count:
        log.warning("%d of the %d label maps %s match no frame: %s", count - matched, count, where, advice)


class _Recorded(NamedTuple):
    stamp_ns: int
    recorded_ns: int
    labels: np.ndarray


class LabelTopic:
    """The maps of a bag's topic that have been read and not yet claimed by their frames."""

    def __init__(self, where: str) -> None:
        self._where = where
        self._maps: deque[_Recorded] = deque(maxlen=MOST_UNMATCHED)
        self._count = self._matched = 0

    def add(self, stamp_ns: int, recorded_ns: int, labels: np.ndarray) -> None:
        self._maps.append(_Recorded(stamp_ns, recorded_ns, labels))
        self._count += 1

    def _place_of(self, stamp_ns: int) -> int | None:
        return next((i for i, entry in enumerate(self._maps) if abs(entry.stamp_ns - stamp_ns) <= SAME_STAMP_NS), None)

    def may_still_come(self, stamp_ns: int) -> bool:
        """Not once two later frames have their maps. One may overtake, in a segmenter with several threads."""
        later = sum(0 < entry.stamp_ns - stamp_ns < LATEST_LABELS_NS for entry in self._maps)
        return later < 2 and self._place_of(stamp_ns) is None

    def claim(self, stamp_ns: int, recorded_ns: int) -> np.ndarray | None:
        labels = None
        if (place := self._place_of(stamp_ns)) is not None:
            labels = self._maps[place].labels
            del self._maps[place]
            self._matched += 1
        while self._maps and self._maps[0].recorded_ns < recorded_ns - NS_PER_S:  # too early for any later frame
            self._maps.popleft()
        if not self._matched and self._count > MOST_UNMATCHED:
            self.report()
        return labels

    def report(self) -> None:
        advice = f"each must have its picture's stamp, and be recorded within {LATEST_LABELS_NS // NS_PER_S} s of it"
        _report(self._where, self._count, self._matched, advice)


def find_label_folder(labels: str, source: Path) -> Path | None:
    """The folder of pictures that `labels` names: beside the source, inside it, or else from the working folder."""
    given = Path(labels).expanduser()
    places = (source.absolute().parent / given, source / given, given)
    return next((place for place in places if labels and place.is_dir() and list_pictures(place)), None)


def _numbers(path: Path) -> tuple[int, ...]:
    """What a frame's name shares with its map's: frame_07 and 7_mask, or Cityscapes' leftImg8bit and gtFine."""
    return tuple(int(number) for number in re.findall(r"\d+", path.stem.removesuffix("_leftImg8bit")))


def _by_name(files: list[Path], pictures: list[Path]) -> dict[int, Path]:
    for key in (lambda path: path.stem, _numbers):
        maps = {key(file): file for file in files}
        found = {i: maps[key(picture)] for i, picture in enumerate(pictures) if key(picture) in maps}
        if found and len(maps) == len(files) and len(set(map(key, pictures))) == len(pictures):
            return found
    return {}


def _by_number(files: list[Path]) -> dict[int, Path]:
    """FFmpeg numbers frames from 1 and most programs from 0, so the first map must be the first frame's."""
    numbered = {numbers[-1]: file for file in files if (numbers := _numbers(file))}
    if len(numbered) < len(files) or (first := min(numbered)) > 1:
        return {}
    return {number - first: file for number, file in numbered.items()}


def _with_labels(pending: PendingFrame, file: Path, frame: Frame) -> Frame:
    return replace(pending.complete(frame), labels=read_labels(file))


def add_label_folder(
    items: Iterator[PendingFrame | SideMessage], folder: Path, pictures: list[Path]
) -> Iterator[PendingFrame | SideMessage]:
    """`pictures` are the frames' files in their order, or empty for a source that has none."""
    files, where = list_pictures(folder), f"in {folder}"
    by_stamp: list[tuple[int, Path]] = []
    if pictures:
        by_index, advice = _by_name(files, pictures), "give each the name of its picture, and keep nothing else there"
    else:
        by_stamp = sorted(zip(stamps_in_names(files) or (), files, strict=False))
        by_index = {} if by_stamp else _by_number(files)
        advice = "name each by its frame's stamp, or number them from the first frame's, as 0 or 1"
    if not (by_index or by_stamp):
        _report(where, len(files), 0, advice)
    index, used = 0, set()
    for item in items:
        if isinstance(item, PendingFrame):
            file, stamp = by_index.get(index), item.picture.stamp_ns
            place = bisect_left(by_stamp, stamp - SAME_STAMP_NS, key=lambda entry: entry[0])
            if place < len(by_stamp) and by_stamp[place][0] <= stamp + SAME_STAMP_NS:
                file = by_stamp[place][1]
            if file:
                item = PendingFrame(item.picture, partial(_with_labels, item, file))
                used.add(file)
            index += 1
        yield item
    _report(where, len(files), len(used), advice)
