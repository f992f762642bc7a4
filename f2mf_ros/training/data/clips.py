"""Drives as cached encoder outputs, cut into clips with no gap, loop or change of size."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import torch

from f2mf_ros.datasets.synthetic.street import FIRST_TRAINING_SEED
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.sources import open_source
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.ops.motion import measure_motion
from f2mf_ros.runtime.engine import Encoder
from f2mf_ros.runtime.history import History, Verdict
from f2mf_ros.system.cache import digest
from f2mf_ros.system.files import staged
from f2mf_ros.system.processes import share_out
from f2mf_ros.training.recipes.forecaster import ForecasterRecipe

LAYOUT_VERSION = "1"
MOST_FRAMES = 600  # in one clip, which bounds the memory that encoding takes


@dataclass(frozen=True)
class Clip:
    """Its folder has an array for each field of Encoded that is kept, and `advance`: the flow to each next frame."""

    folder: Path
    times: np.ndarray  # seconds
    first: int = 0  # where it starts in the arrays

    def tensor(self, name: str, frames: list[int]) -> torch.Tensor:
        # Mapped for each read, because a data set has more arrays than a process may have open files.
        return torch.from_numpy(np.load(self.folder / f"{name}.npy", mmap_mode="r")[np.add(frames, self.first)])

    @cached_property
    def shape(self) -> torch.Size:
        return self.tensor("features", [0]).shape

    def split(self, frame: int) -> tuple["Clip", "Clip"]:
        later = Clip(self.folder, self.times[frame:] - self.times[frame], self.first + frame)
        return Clip(self.folder, self.times[:frame], self.first), later


def kept_fields(recipe: ForecasterRecipe) -> tuple[str, ...]:
    """Only the detail path reads the logits and the grey picture, which are ten times the features' size."""
    return Encoded._fields if hasattr(recipe.model, "detail_width") else ("features",)


def unbroken(frames: Iterable[Frame], max_rate: float) -> Iterator[tuple[bool, Frame]]:
    """The frames to keep, each with whether it starts a new clip."""
    history: History[None] = History((0.0,))
    last = None
    for frame in frames:
        verdict = history.push(frame.stamp_ns, None, frame.rgb.shape)
        if verdict is Verdict.LATE:
            continue
        if verdict.reset or last is None or frame.stamp_ns - last >= 0.95 * NS_PER_S / max_rate:
            last = frame.stamp_ns
            yield verdict.reset, frame


def _write(folder: Path, stamps: list[int], frames: list[dict[str, torch.Tensor]]) -> None:
    folder.mkdir(parents=True)
    np.save(folder / "times.npy", (np.array(stamps) - stamps[0]) / NS_PER_S)
    arrays = {name: torch.cat([frame[name] for frame in frames]) for name in frames[0]}
    if "grey" in arrays:
        greys = arrays["grey"].transpose(0, 1)
        steps = [measure_motion(greys[:, i : i + 9].flip(1))[0].flip(0) for i in range(0, len(frames) - 1, 8)]
        arrays["advance"] = torch.cat(steps).half()
    for name, tensor in arrays.items():
        np.save(folder / f"{name}.npy", tensor.cpu().contiguous().numpy())


class ClipCache:
    def __init__(
        self, folder: Path, encode: Encoder, fingerprint: str, recipe: ForecasterRecipe, options: ReadOptions
    ) -> None:
        self._folder, self._encode, self._options = folder / "features", encode, options
        self._max_rate = recipe.max_rate
        self._kept = kept_fields(recipe)
        self._settings = f"{LAYOUT_VERSION} {fingerprint} {self._kept} {self._max_rate} {options}"

    def _name(self, drive: str, mirror: bool) -> str:
        path = Path(drive).expanduser()
        files = sorted(path.iterdir()) if path.is_dir() else [path] * path.exists()
        state = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return digest(self._settings, json.dumps([path.name, state, mirror]))

    def _fill(self, folder: Path, drive: str, mirror: bool) -> None:
        folder.mkdir()
        stamps: list[int] = []
        frames: list[dict[str, torch.Tensor]] = []

        def flush() -> None:
            if len(frames) > 1:
                _write(folder / f"{len(list(folder.iterdir())):06}", stamps, frames)
            stamps.clear()
            frames.clear()

        for starts_anew, frame in unbroken(open_source(drive, self._options), self._max_rate):
            if starts_anew or len(frames) == MOST_FRAMES:
                flush()
            stamps.append(frame.stamp_ns)
            encoded = self._encode(cv2.flip(frame.rgb, 1) if mirror else frame.rgb)
            frames.append({name: getattr(encoded, name) for name in self._kept})
        flush()

    def clips(self, drive: str, mirror: bool = False) -> list[Clip]:
        folder = self._folder / self._name(drive, mirror)
        if not folder.exists():
            with staged(folder) as draft:
                self._fill(draft, drive, mirror)
        return [Clip(clip, np.load(clip / "times.npy")) for clip in sorted(folder.iterdir())]


def gather_clips(
    cache: ClipCache, drives: Sequence[str], val: Sequence[str], recipe: ForecasterRecipe
) -> tuple[list[Clip], list[Clip], list[str]]:
    """The clips to train on, those to validate on, and words for the checkpoint. With no `val`, ends are held out."""
    if both := {Path(drive).resolve() for drive in drives} & {Path(drive).resolve() for drive in val}:
        raise F2MFError(f"{min(both)} is given both to train and to validate on")
    need = 1.3 * (recipe.model.history[0] + recipe.model.horizons[-1])
    trained: list[Clip] = []
    held_out = [clip for clips in share_out(cache.clips, val) for clip in clips]
    short = count()
    mirrors = (False, True)[: 1 + recipe.mirror]
    for versions in share_out(lambda drive: [cache.clips(drive, mirror) for mirror in mirrors], drives, "features"):
        for twins in zip(*versions, strict=True):
            times = twins[0].times
            if not val and times[-1] >= 2 * need:
                cut = int(np.searchsorted(times, times[-1] - max(need, 0.1 * times[-1])))
                trained += [twin.split(cut)[0] for twin in twins]
                held_out.append(twins[0].split(cut)[1])
            elif not val and next(short) % 20 == 1:  # too short to cut, so some are held out whole
                held_out.append(twins[0])
            else:
                trained += twins
    seconds = sum(clip.times[-1] for clip in trained) / (1 + recipe.mirror)
    for clips in share_out(
        lambda i: cache.clips(f"street:{FIRST_TRAINING_SEED + i}", i % 2 == 1), range(recipe.streets)
    ):
        trained += clips
    words = [f"{seconds:.0f} s of unlabelled drives: {', '.join(Path(drive).name for drive in drives)}"]
    return trained, held_out, words + [f"{recipe.streets} synthetic streets"] * bool(recipe.streets)
