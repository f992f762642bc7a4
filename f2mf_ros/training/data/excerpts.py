"""Short stretches from all through a user's drives, as folders of pictures. They bound the work of adapting."""

import json
import math
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.sources import open_source
from f2mf_ros.io.subsampling import EvenSample
from f2mf_ros.runtime.picture_check import PictureCheck
from f2mf_ros.runtime.region import cropped
from f2mf_ros.system import processes
from f2mf_ros.system.files import staged
from f2mf_ros.training.data.footage import evenly, unbroken

SECONDS = 1.5  # a history and the longest horizon
HELD_OUT = 5  # one in so many drives, or of the one drive's excerpts
RATE = 15.0  # frames a second, at most
LEAST_RATE = 4.5  # A slower camera has no frame near the shortest horizon.
FIRST_STAMP = 10**18  # so that the names read as nanoseconds
NOTE = "note.json"  # beside a drive's excerpts, so that a resumed run has it too
TOO_MANY = "not used, as the budget has no room for more drives: raise --minutes"

Cuts = dict[str, list[str]]  # the excerpts of each drive that has any
Notes = dict[str, str]  # for each drive that is not used in full, why


class Split(NamedTuple):
    trained: list[str]
    held: list[str]
    words: str  # for what is held out
    notes: Notes


class _Stretches:
    """The stretches of SECONDS that a drive has, with no gap and no picture that is of no use."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        self._frames = frames
        self._count, self._faults, self._fault = 0, 0, ""
        self._first_stamp = self._last_stamp = 0

    def _usable(self) -> Iterator[Frame]:
        check = PictureCheck()
        for frame in self._frames:
            self._first_stamp, self._last_stamp = self._first_stamp if self._count else frame.stamp_ns, frame.stamp_ns
            self._count += 1
            if fault := check(frame).fault:
                self._faults, self._fault = self._faults + 1, str(fault)
            else:
                yield frame

    def __iter__(self) -> Iterator[list[Frame]]:
        stretch: list[Frame] = []
        for starts_anew, frame in unbroken(self._usable(), RATE):
            stretch = [frame] if starts_anew else [*stretch, frame]
            if (seconds := (frame.stamp_ns - stretch[0].stamp_ns) / NS_PER_S) >= SECONDS:
                if len(stretch) - 1 >= LEAST_RATE * seconds:
                    yield stretch
                stretch = []

    def faults(self) -> str:
        return f"{self._faults} of {self._count} pictures are left out, as {self._fault}" if self._faults else ""

    def why_none(self) -> str:
        seconds = abs(self._last_stamp - self._first_stamp) / NS_PER_S
        if seconds < SECONDS:
            return f"it is {seconds:.1f} s long, and an excerpt takes {SECONDS:g} s"
        if (rate := (self._count - 1) / seconds) < LEAST_RATE:
            return f"it has {rate:.1f} frames a second, and adapting takes {LEAST_RATE:g}"
        return self.faults() or f"it has no {SECONDS:g} s without a gap"


@dataclass(frozen=True)
class Cutter:
    options: ReadOptions
    crop: tuple[float, ...]
    pixels: int  # A larger picture is shrunk to this.

    def _write(self, folder: Path, stretch: list[Frame]) -> Path:
        folder.mkdir()
        for frame in stretch:
            rgb = cropped(frame.rgb, self.crop)
            if (scale := math.sqrt(self.pixels / rgb[..., 0].size)) < 1:
                rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            packed = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 98])[1]
            (folder / f"{FIRST_STAMP + frame.stamp_ns - stretch[0].stamp_ns}.jpg").write_bytes(packed.tobytes())
        return folder

    def _cut(self, folder: Path, drive: str, most: int, seconds: float) -> None:
        chosen: EvenSample[Path] = EvenSample(SECONDS, most)
        deadline, stretches = time.monotonic() + seconds, _Stretches(open_source(drive, self.options))
        with staged(folder) as draft:
            draft.mkdir()
            note = ""
            for number, stretch in enumerate(stretches):
                if number >= HELD_OUT and time.monotonic() > deadline:
                    note = f"the budget allows reading only the first {number * SECONDS:.0f} s: raise --minutes"
                    break
                chosen.offer(stretch[0].stamp_ns, self._write, draft / f"{folder.name}-{number:07}", stretch)
                for dropped in set(draft.iterdir()).difference(chosen.items):
                    shutil.rmtree(dropped)
            if not chosen.items:
                raise F2MFError(stretches.why_none())
            (draft / NOTE).write_text(json.dumps("; ".join(filter(None, [note, stretches.faults()]))))

    def cut_drives(self, folder: Path, drives: Sequence[str], most: int, seconds: float) -> tuple[Cuts, Notes]:
        """If the drives are long enough, there are `most` to twice as many excerpts. It reads for about `seconds`."""
        opened = evenly(drives, most)
        share = min(1, processes.size() / len(opened))

        def cut(index: int) -> tuple[list[str], str]:
            own = folder / f"{index:05}"
            try:
                if not own.exists():
                    self._cut(own, opened[index], 2 * math.ceil(most / len(opened)), share * seconds)
            except F2MFError as error:
                return [], f"not used: {error}"
            return sorted(str(path) for path in own.iterdir() if path.is_dir()), json.loads((own / NOTE).read_text())

        results = dict(zip(opened, processes.share_out(cut, range(len(opened)), "excerpts"), strict=True))
        notes = {drive: results[drive][1] if drive in results else TOO_MANY for drive in drives}
        cuts = {drive: excerpts for drive, (excerpts, _) in results.items() if excerpts}
        return cuts, {drive: note for drive, note in notes.items() if note}


def _thinned(drives: Sequence[list[str]], most: int) -> list[str]:
    """About `most` of the drives' excerpts, and at least one of each."""
    share = min(1, most / sum(map(len, drives)))
    return [excerpt for excerpts in drives for excerpt in evenly(excerpts, max(1, round(share * len(excerpts))))]


def split(cuts: Cuts, notes: Notes, most: int) -> Split:
    """Holds out whole drives, or the end of the only one. About `most` excerpts are trained on."""
    if sum(map(len, cuts.values())) < 2:
        causes = "".join(f"; {drive}: {note}" for drive, note in notes.items())
        raise F2MFError(f"adapting takes at least two stretches of {SECONDS:g} s without a gap{causes}")
    if len(cuts) == 1:
        [(drive, excerpts)] = cuts.items()
        start = -max(1, len(excerpts) // HELD_OUT)
        trained, held, words = [excerpts[:start]], [excerpts[start:]], f"the end of {drive}"
    else:
        apart = list(cuts)[HELD_OUT // 2 :: HELD_OUT] or list(cuts)[-1:]
        trained = [excerpts for drive, excerpts in cuts.items() if drive not in apart]
        held, words = [cuts[drive] for drive in apart], ", ".join(apart)
    return Split(_thinned(trained, most), _thinned(held, most // HELD_OUT), words, notes)
