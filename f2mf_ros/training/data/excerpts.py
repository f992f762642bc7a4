"""Short stretches from all through a user's drives, as folders of pictures. They bound the work of adapting."""

import logging
import math
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.sources import open_source
from f2mf_ros.io.spread import Spread
from f2mf_ros.runtime.region import window
from f2mf_ros.system import processes
from f2mf_ros.system.files import staged
from f2mf_ros.training.data.clips import unbroken

log = logging.getLogger(__name__)

T = TypeVar("T")

SECONDS = 1.5  # a history and the longest horizon
HELD_OUT = 5  # one in so many drives, or of the one drive's excerpts
RATE = 15.0  # frames a second, at most
FIRST_STAMP = 10**18  # so that the names read as nanoseconds


class Split(NamedTuple):
    trained: list[str]
    held: list[str]
    words: str  # for what is held out


def evenly(items: Sequence[T], most: int) -> list[T]:
    """The middles of equal parts."""
    count = min(most, len(items))
    return [items[i] for i in ((np.arange(count) + 0.5) * len(items) / count).astype(int)]


def _stretches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    stretch: list[Frame] = []
    for starts_anew, frame in unbroken(frames, RATE):
        stretch = [frame] if starts_anew else [*stretch, frame]
        if frame.stamp_ns - stretch[0].stamp_ns >= SECONDS * NS_PER_S:
            yield stretch
            stretch = []


@dataclass(frozen=True)
class Cutter:
    options: ReadOptions
    crop: tuple[float, ...]
    pixels: int  # A larger picture is shrunk to this.

    def _write(self, folder: Path, stretch: list[Frame]) -> Path:
        folder.mkdir()
        for frame in stretch:
            rgb = frame.rgb[window(self.crop, (frame.rgb.shape[0], frame.rgb.shape[1]))]
            if (scale := math.sqrt(self.pixels / rgb[..., 0].size)) < 1:
                rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            packed = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 98])[1]
            (folder / f"{FIRST_STAMP + frame.stamp_ns - stretch[0].stamp_ns}.jpg").write_bytes(packed.tobytes())
        return folder

    def _cut(self, folder: Path, drive: str, most: int, seconds: float) -> None:
        chosen: Spread[Path] = Spread(SECONDS, most)
        deadline = time.monotonic() + seconds
        with staged(folder) as draft:
            draft.mkdir()
            for number, stretch in enumerate(_stretches(open_source(drive, self.options))):
                if number >= HELD_OUT and time.monotonic() > deadline:
                    log.warning("the budget allows reading only the first %.0f s of %s", number * SECONDS, drive)
                    break
                chosen.offer(stretch[0].stamp_ns, self._write, draft / f"{folder.name}-{number:07}", stretch)
                for dropped in set(draft.iterdir()).difference(chosen.items):
                    shutil.rmtree(dropped)

    def cut_drives(self, folder: Path, drives: Sequence[str], most: int, seconds: float) -> dict[str, list[str]]:
        """The excerpts of each drive that has any, as paths within `folder`.

        If the drives are long enough, there are `most` to twice as many. Reading ends after about `seconds`.
        """
        drives = evenly(drives, most)
        share = min(1, processes.size() / len(drives))

        def cut(index: int) -> list[str]:
            own = folder / f"{index:05}"
            try:
                if not own.exists():
                    self._cut(own, drives[index], 2 * math.ceil(most / len(drives)), share * seconds)
            except F2MFError as error:
                if len(drives) == 1:
                    raise
                log.warning("left out %s: %s", drives[index], error)
                return []
            return sorted(str(path.relative_to(folder)) for path in own.iterdir())

        cuts = zip(drives, processes.share_out(cut, range(len(drives)), "excerpts"), strict=True)
        return {drive: excerpts for drive, excerpts in cuts if excerpts}


def split(cuts: dict[str, list[str]]) -> Split:
    """Holds out whole drives, or the end of the only one."""
    if sum(map(len, cuts.values())) < 2:
        raise F2MFError(f"adapting takes at least two stretches of {SECONDS:g} s without a gap")
    if len(cuts) == 1:
        [(drive, excerpts)] = cuts.items()
        start = -max(1, len(excerpts) // HELD_OUT)
        return Split(excerpts[:start], excerpts[start:], f"the end of {drive}")
    apart = list(cuts)[HELD_OUT // 2 :: HELD_OUT] or list(cuts)[-1:]
    trained = [excerpt for drive, excerpts in cuts.items() if drive not in apart for excerpt in excerpts]
    return Split(trained, [excerpt for drive in apart for excerpt in cuts[drive]], ", ".join(apart))
