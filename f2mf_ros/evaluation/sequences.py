"""Sources as sequences of frames, each with its human labels if it has any."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from f2mf_ros.classes import CITYSCAPES, Classes
from f2mf_ros.datasets.labelled import LabelledSet, find_labelled
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.folder import CITYSCAPES_STEP_NS
from f2mf_ros.io.sources import find_drives, open_source, read_ahead

Sequence = Iterable[tuple[Frame, np.ndarray | None]]

CITYSCAPES_LABELLED, CITYSCAPES_FRAMES = 19, 30  # the labelled frame is the 20th of its clip


@dataclass(frozen=True)
class Material:
    name: str
    sequences: Iterable[Sequence]
    classes: Classes | None = None  # of the human labels, where there are any


def _cityscapes_clip(data: LabelledSet, index: int, clips: Path) -> Sequence:
    city, clip, number, ending = data.pairs[index][0].name.rsplit("_", 3)
    for i in range(CITYSCAPES_FRAMES):
        name = f"{city}_{clip}_{int(number) - CITYSCAPES_LABELLED + i:06}_{ending}"
        yield (
            Frame(read_picture(clips / city / name), i * CITYSCAPES_STEP_NS),
            data[index][1] if i == CITYSCAPES_LABELLED else None,
        )


def _every_frame(data: LabelledSet, indices: Iterable[int], fps: float) -> Iterator[tuple[Frame, np.ndarray]]:
    for index in indices:
        rgb, labels = data[index]
        yield Frame(rgb, round(index * NS_PER_S / fps)), labels


def _labelled_split(source: str) -> Path:
    path = Path(source).expanduser().absolute()
    return path.parent.with_name("leftImg8bit") / path.name if path.parent.name == "leftImg8bit_sequence" else path


def find_material(sources: Iterable[str]) -> list[str]:
    """The sources, with each folder of unlabelled drives replaced by the drives in it."""
    found = ([source] if find_labelled(_labelled_split(source)) else find_drives([source]) for source in sources)
    return list(dict.fromkeys(name for names in found for name in names))


def open_material(source: str, options: ReadOptions) -> Material:
    """A labelled folder is one sequence if it has a frame rate, and otherwise separate stills."""
    path = _labelled_split(source)
    if (data := find_labelled(path)) is None:
        return Material(source, [((frame, None) for frame in read_ahead(open_source(source, options)))])
    indices = range(len(data))
    if data.classes == CITYSCAPES and (clips := path.parent.with_name("leftImg8bit_sequence") / path.name).is_dir():
        return Material(source, (_cityscapes_clip(data, index, clips) for index in indices), data.classes)
    if not options.fps:
        return Material(source, (_every_frame(data, [index], 1) for index in indices), data.classes)
    if data.classes == CITYSCAPES:
        raise F2MFError(f"{source} holds stills: forecasts need leftImg8bit_sequence beside it, and no --fps")
    return Material(source, [_every_frame(data, indices, options.fps)], data.classes)
