"""Drives as cached encoder outputs, cut into clips with no gap, loop or change of size."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from f2mf_ros.errors import F2MFError
from f2mf_ros.files import staged
from f2mf_ros.io.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.sources import open_source
from f2mf_ros.io.street import FIRST_TRAINING_SEED
from f2mf_ros.models.swiftnet import Encoded
from f2mf_ros.ops.motion import measure_motion
from f2mf_ros.runtime.engine import Encoder
from f2mf_ros.runtime.history import History, Verdict
from f2mf_ros.training.cache import digest
from f2mf_ros.training.recipes import ForecasterRecipe

LAYOUT_VERSION = "1"
MOST_FRAMES = 600  # in one clip, which bounds the memory that encoding takes


@dataclass(frozen=True)
class Clip:
    times: np.ndarray  # seconds
    arrays: dict[str, np.ndarray]  # the fields of Encoded, and `advance`: the flow from each frame to the next

    def tensor(self, name: str, frames: list[int] | int) -> torch.Tensor:
        return torch.from_numpy(np.array(self.arrays[name][frames]))

    def part(self, frames: slice) -> "Clip":
        return Clip(
            self.times[frames] - self.times[frames][0], {name: array[frames] for name, array in self.arrays.items()}
        )


def _unbroken(frames: Iterable[Frame], max_rate: float) -> Iterator[tuple[bool, Frame]]:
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


def _write(folder: Path, stamps: list[int], frames: list[Encoded]) -> None:
    folder.mkdir(parents=True)
    np.save(folder / "times.npy", (np.array(stamps) - stamps[0]) / NS_PER_S)
    arrays = {
        name: torch.cat(tensors) for name, tensors in zip(Encoded._fields, zip(*frames, strict=True), strict=True)
    }
    greys = arrays["grey"].transpose(0, 1)
    steps = [measure_motion(greys[:, i : i + 9].flip(1))[0].flip(0) for i in range(0, len(frames) - 1, 8)]
    for name, tensor in {**arrays, "advance": torch.cat(steps).half()}.items():
        np.save(folder / f"{name}.npy", tensor.cpu().contiguous().numpy())


class ClipCache:
    def __init__(self, folder: Path, encode: Encoder, fingerprint: str, max_rate: float, options: ReadOptions) -> None:
        self._folder, self._encode, self._max_rate, self._options = folder / "features", encode, max_rate, options
        self._settings = f"{LAYOUT_VERSION} {fingerprint} {encode.pixels} {max_rate} {options}"

    def _name(self, drive: str, mirror: bool) -> str:
        path = Path(drive).expanduser()
        files = sorted(path.iterdir()) if path.is_dir() else [path] * path.exists()
        state = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return digest(self._settings, json.dumps([path.name, state, mirror]))

    def _fill(self, folder: Path, drive: str, mirror: bool) -> None:
        folder.mkdir()
        stamps: list[int] = []
        frames: list[Encoded] = []

        def flush() -> None:
            if len(frames) > 1:
                _write(folder / f"{len(list(folder.iterdir())):06}", stamps, frames)
            stamps.clear()
            frames.clear()

        for starts_anew, frame in _unbroken(open_source(drive, self._options), self._max_rate):
            if starts_anew or len(frames) == MOST_FRAMES:
                flush()
            stamps.append(frame.stamp_ns)
            frames.append(self._encode(frame.rgb[:, ::-1] if mirror else frame.rgb))
        flush()

    def clips(self, drive: str, mirror: bool = False) -> list[Clip]:
        folder = self._folder / self._name(drive, mirror)
        if not folder.exists():
            with staged(folder) as draft:
                self._fill(draft, drive, mirror)
        return [
            Clip(
                np.load(clip / "times.npy"),
                {name: np.load(clip / f"{name}.npy", mmap_mode="r") for name in (*Encoded._fields, "advance")},
            )
            for clip in sorted(folder.iterdir())
        ]


def gather_clips(
    cache: ClipCache, drives: Sequence[str], val: Sequence[str], recipe: ForecasterRecipe
) -> tuple[list[Clip], list[Clip], list[str]]:
    """The clips to train on, those to validate on, and words for the checkpoint. With no `val`, ends are held out."""
    if both := {Path(drive).resolve() for drive in drives} & {Path(drive).resolve() for drive in val}:
        raise F2MFError(f"{min(both)} is given both to train and to validate on")
    jobs = [(drive, mirror) for drive in drives for mirror in (False, True)[: 1 + recipe.mirror]]
    need = 1.3 * (recipe.model.history[0] + recipe.model.horizons[-1])
    trained, held_out = [], [clip for drive in val for clip in cache.clips(drive)]
    for drive, mirror in tqdm(jobs, "features", unit="drive", disable=None):
        for clip in cache.clips(drive, mirror):
            if val or clip.times[-1] < 2 * need:
                trained.append(clip)
                continue
            cut = int(np.searchsorted(clip.times, clip.times[-1] - max(need, 0.1 * clip.times[-1])))
            trained.append(clip.part(slice(cut)))
            held_out += [] if mirror else [clip.part(slice(cut, None))]
    seconds = sum(clip.times[-1] for clip in trained) / (1 + recipe.mirror)
    for i in range(recipe.streets):
        trained += cache.clips(f"street:{FIRST_TRAINING_SEED + i}", mirror=i % 2 == 1)
    words = [f"{seconds:.0f} s of unlabelled drives: {', '.join(Path(drive).name for drive in drives)}"]
    return trained, held_out, words + [f"{recipe.streets} synthetic streets"] * bool(recipe.streets)
