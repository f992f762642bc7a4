"""The times of a folder's pictures, from their names or from a text file beside them."""

import re
from calendar import timegm
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S

STAMP_FILES = ("timestamps.txt", "times.txt")  # of KITTI's raw data and of its odometry set
UNITS = {"s": NS_PER_S, "ms": 1_000_000, "us": 1000, "ns": 1}
UNIX_SECONDS = range(946_684_800, 4_102_444_800)  # the years 2000 to 2099, by which a number's unit is known
SHORTEST_STEP_NS = 2_000_000  # Numbers that would mean over 500 frames a second are a counter, and not a time.

_DATE = re.compile(
    r"(?<!\d)(20\d\d)[-_]?(\d\d)[-_]?(\d\d)[-_T ]?(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)(?:[-_.,]?(\d{1,9}))?(?!\d)", re.ASCII
)
_UNIX = re.compile(r"(?<!\d)(\d{9,19})(?:([._-])(\d{1,9}))?(?!\d)", re.ASCII)
_WITH_UNIT = re.compile(r"(?<![\d.])(\d{1,19}(?:\.\d+)?)_?(s|ms|us|ns)(?![a-z])", re.ASCII)
_SECONDS = re.compile(r"\d{1,10}\.\d+(e[-+]?\d\d?)?", re.ASCII)


def _fraction_ns(digits: str | None) -> int:
    return int((digits or "").ljust(9, "0"))


def _unix_time(text: str, split_in_nanoseconds: bool) -> int | None:
    for whole, separator, rest in reversed(_UNIX.findall(text)):
        unit = next((unit for unit in UNITS.values() if int(whole) * unit // NS_PER_S in UNIX_SECONDS), None)
        if unit and separator == ".":
            return int(whole) * unit + _fraction_ns(rest) * unit // NS_PER_S
        if unit == NS_PER_S:
            return int(whole) * unit + (int(rest or 0) if split_in_nanoseconds else _fraction_ns(rest))
        if unit or len(whole) >= 18:  # So long a number is nanoseconds, whenever its clock began.
            return int(whole) * (unit or 1)
    return None


def _date_time(text: str) -> int | None:
    if not (match := _DATE.search(text)):
        return None
    try:
        moment = datetime(*map(int, match.groups()[:6]))  # type: ignore[arg-type]
    except ValueError:
        return None
    return timegm(moment.timetuple()) * NS_PER_S + _fraction_ns(match[7])


def _plain_time(text: str) -> int | None:
    if match := _WITH_UNIT.search(text):
        return int(Decimal(match[1]) * UNITS[match[2]])
    return int(Decimal(text) * NS_PER_S) if _SECONDS.fullmatch(text) else None


def _times(texts: list[str]) -> list[int] | None:
    """In nanoseconds, by the first spelling that fits them all."""
    # In sec_nsec the second part is a count of nanoseconds, which may lack its leading zeros.
    split_in_nanoseconds = any(len(rest) > 6 for text in texts for _, _, rest in _UNIX.findall(text))
    for read in (_plain_time, lambda text: _unix_time(text, split_in_nanoseconds), _date_time):
        times = [time for text in texts if (time := read(text)) is not None and time < 2**63]
        steps = [later - earlier for earlier, later in pairwise(sorted(times))]
        if len(times) == len(texts) and (not steps or median(steps) >= SHORTEST_STEP_NS):
            return times
    return None


def stamps_in_names(files: list[Path]) -> list[int] | None:
    """Each file's stamp in nanoseconds, or None unless all their names hold one."""
    return _times([file.stem for file in files])


def stamps_in_file(folder: Path, pictures: list[Path]) -> list[int] | None:
    """Each picture's stamp from a file with a time on each line, in the folder or beside it. None if there is none."""
    places = (place / name for place in (folder, folder.absolute().parent) for name in STAMP_FILES)
    if (file := next((place for place in places if place.is_file()), None)) is None:
        return None
    lines = [line.strip() for line in file.read_text("utf-8-sig", "replace").splitlines()]
    lines = [line for line in lines if re.search(r"\d", line) and not line.startswith("#")]
    if not lines or (times := _times(lines)) is None:
        example = f", such as {lines[0][:60]!r}," if lines else ""
        raise F2MFError(
            f"the lines of {file}{example} are not all dates, Unix times or seconds with a decimal point: "
            "mend them, or give the frame rate with --fps (fps:= in ROS)"
        )
    if len(times) == len(pictures):
        return times
    # KITTI's names are line numbers, so a folder may hold only some of the pictures.
    numbers = [int(picture.stem) for picture in pictures if re.fullmatch(r"[0-9]{6,10}", picture.stem)]
    if len(numbers) == len(pictures) and max(numbers) < len(times):
        return [times[number] for number in numbers]
    raise F2MFError(
        f"{file} has {len(times)} times for the {len(pictures)} pictures in {folder}: "
        "mend it, or give the frame rate with --fps (fps:= in ROS)"
    )
