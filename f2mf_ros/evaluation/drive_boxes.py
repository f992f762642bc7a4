"""Human boxes for the frames of a drive, from a CSV file. docs/evaluating.md describes its columns."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from f2mf_ros.datasets.boxes import CYCLES, PEOPLE, SYNONYMS, VEHICLES, Box
from f2mf_ros.datasets.tables import read_table
from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.references import GROUPS, HUMAN_BOXES, Reference, RoadUser, from_box

log = logging.getLogger(__name__)

EDGES = ("left", "top", "right", "bottom")
FOOTPRINT = ("x", "y", "yaw", "length", "width")
OPTIONAL = ("clip", "class", "person", "object", "occluded", *FOOTPRINT)
IGNORED = ("ignore", "dontcare")  # the classes of a region in which nothing was boxed
NO = ("", "0", "0.0", "false", "no")
CROWD = "-1"  # in place of an id


@dataclass(frozen=True)
class Boxes:
    """The boxes of a drive or of a set of stills, by the frame's number from 0."""

    file: str
    groups: tuple[str, ...]  # those that the file has boxes of
    frames: dict[int, list[RoadUser]]

    @cached_property
    def _boxed_throughout(self) -> range:
        """The frames among which one with no row is empty. There are none if people boxed only every few frames."""
        numbers = sorted(self.frames)
        return range(numbers[0], numbers[-1]) if len(numbers) > 1 and np.median(np.diff(numbers)) == 1 else range(0)

    def at(self, number: int) -> dict[str, Reference]:
        """Empty for a frame that was not boxed."""
        if number not in self.frames and number not in self._boxed_throughout:
            return {}
        users = self.frames.get(number, [])
        return {group: Reference(HUMAN_BOXES, [user for user in users if user.group == group]) for group in self.groups}

    def check_length(self, frames: int) -> None:
        if (last := max(self.frames, default=0)) >= frames:
            raise F2MFError(
                f"{self.file} has boxes for frame {last}, but the drive's frames are 0 to {frames - 1}: "
                "count from 0, and give the drive that they were drawn on"
            )


def boxed_groups(users: Iterable[RoadUser]) -> tuple[str, ...]:
    """A file with no box of a group says nothing of where that group is."""
    present = {user.group for user in users if user.required}
    return tuple(group for group in GROUPS if group in present)


def _nearest_point(x: float, y: float, yaw: float, length: float, width: float) -> tuple[float, float]:
    """The point of a rectangle on the ground that is nearest to the vehicle."""
    axes = np.array([[math.cos(yaw), math.sin(yaw)], [-math.sin(yaw), math.cos(yaw)]])
    half = np.abs([length, width]) / 2
    offset = np.clip(axes @ (-x, -y), -half, half) @ axes
    return x + float(offset[0]), y + float(offset[1])


def _number(row: dict[str, str], column: str) -> float:
    try:
        value = float(row[column])
    except ValueError:
        value = math.nan
    if not abs(value) < 1e9:
        raise ValueError(f"{column} is {row[column]!r}, which is not a number such as 12.5")
    return value


def _road_users(row: dict[str, str]) -> list[RoadUser]:
    left, top, right, bottom = edges = tuple(_number(row, edge) for edge in EDGES)
    if left > right or top > bottom:
        raise ValueError("right and bottom are edges, so they cannot be less than left and top")
    if not (name := row["class"].lower().replace("_", " ") or ("person" if row["person"] else "")):
        raise ValueError("it has no class")
    if name in IGNORED:
        return [RoadUser(group, (left, top, right, bottom), required=False) for group in GROUPS]
    if (name := SYNONYMS.get(name, name)) not in VEHICLES + PEOPLE + CYCLES:
        return []
    position = None
    if row["x"] and row["y"]:
        position = _nearest_point(*(_number(row, column) if row[column] else 0 for column in FOOTPRINT))
    required = row["occluded"].lower() in NO and CROWD not in (row["person"], row["object"])
    return [from_box(Box(name, *edges), required, position)]


@lru_cache(maxsize=1)
def _read(file: Path, modified_ns: int) -> dict[str, Boxes]:
    """By clip. One file may serve a whole fleet, so it is read once."""
    clips: dict[str, dict[int, list[RoadUser]]] = defaultdict(lambda: defaultdict(list))
    unknown: Counter[str] = Counter()
    for cells in read_table(file, "frame", *EDGES, optional=OPTIONAL):
        row = dict(zip(("frame", *EDGES, *OPTIONAL), cells, strict=True))
        try:
            if (frame := _number(row, "frame")) < 0 or frame % 1:
                raise ValueError("frames are counted in whole numbers from 0")
            users = _road_users(row)
        except ValueError as error:
            raise F2MFError(f"cannot read a box of frame {row['frame']} in {file}: {error}") from error
        clips[row["clip"]][int(frame)] += users
        unknown[row["class"]] += not users
    groups = boxed_groups(user for frames in clips.values() for users in frames.values() for user in users)
    if unknown := +unknown:
        counts = ", ".join(f"{count} of {name!r}" for name, count in unknown.most_common(10))
        log.warning(
            "%s has boxes of classes that are neither people nor vehicles, which are left out: %s", file, counts
        )
    if not groups:
        raise F2MFError(f"{file} has no box of a {', '.join(VEHICLES + PEOPLE)} that is in plain view")
    return {clip: Boxes(str(file), groups, dict(frames)) for clip, frames in clips.items()}


def read_boxes(file: Path) -> dict[str, Boxes]:
    """By clip; the name is empty for a file that has no such column."""
    return _read(file, file.stat().st_mtime_ns)


def find_boxes(source: str, file: Path | None = None) -> Boxes | None:
    """The drive's boxes in `file`, or else in NAME_objects.csv beside it."""
    path = Path(source).expanduser().absolute()
    names = (path.name, path.stem)
    beside = [path.parent / f"{name}_objects.csv" for name in names]
    for candidate in filter(Path.is_file, [file, *beside] if file else beside):
        clips = read_boxes(candidate)
        if found := next((clips[name] for name in (*names, "") if name in clips), None):
            return found
    return None


def check_box_file(file: Path, drives: list[str]) -> None:
    """Refuses a file that would be scored against the wrong drive, or against none."""
    clips, paths = read_boxes(file), [Path(drive).expanduser().absolute() for drive in drives]
    if "" in clips:
        if len(drives) > 1 or len(clips) > 1:
            raise F2MFError(f"{file} must say which drive each box is of: give every row a `clip`, the drive's name")
        return
    matched = [name for path in paths for name in {path.name, path.stem} if name in clips]
    if not matched:
        raise F2MFError(f"no clip in {file} is named like a drive: it has {next(iter(clips))}, and not {paths[0].stem}")
    if twice := [name for name in matched if matched.count(name) > 1]:
        raise F2MFError(f"several drives are named {twice[0]}, so the boxes in {file} could be of any of them")
