"""Sources as sequences of frames, with whatever human labels and boxes they have."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from f2mf_ros.classes import Classes
from f2mf_ros.datasets.boxes import BoxedSet, find_boxed
from f2mf_ros.datasets.labelled import LabelledSet, find_labelled
from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.drive_boxes import Boxes, boxed_groups, find_boxes
from f2mf_ros.evaluation.references import from_box
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.folder import CITYSCAPES_STEP_NS, list_pictures
from f2mf_ros.io.sources import find_drives, open_source, read_ahead

Sequence = Iterable[tuple[Frame, np.ndarray | None]]

CITYSCAPES_LABELLED, CITYSCAPES_FRAMES = 19, 30  # the labelled frame is the 20th of its clip


@dataclass(frozen=True)
class Material:
    name: str
    sequences: Iterable[Sequence]
    classes: Classes | None = None  # of the human labels, where there are any
    boxes: Boxes | None = None
    stills: tuple[str, ...] = ()  # the file names, where each sequence is one picture
    part: str = ""  # the time of day, where this is a part of a set of stills


def _cityscapes_clip(data: LabelledSet, index: int, clips: Path) -> Sequence:
    city, clip, number, ending = data.pairs[index][0].name.rsplit("_", 3)
    for i in range(CITYSCAPES_FRAMES):
        name = f"{city}_{clip}_{int(number) - CITYSCAPES_LABELLED + i:06}_{ending}"
        yield (
            Frame(read_picture(clips / city / name), i * CITYSCAPES_STEP_NS),
            data[index][1] if i == CITYSCAPES_LABELLED else None,
        )


def _frames(pictures: list[Path], options: ReadOptions) -> Iterator[Frame]:
    """These pictures of one folder, in order, as any other source gives them. Stills are stamped a second apart."""
    folder, fps = pictures[0].parent, options.fps or 1
    files = list_pictures(folder)
    stream = ((files[round(f.stamp_ns * fps / NS_PER_S)], f) for f in open_source(folder, replace(options, fps=fps)))
    for picture in pictures:
        if (frame := next((frame for file, frame in stream if file == picture), None)) is None:
            raise F2MFError(f"cannot read the picture {picture}")
        yield frame


def _labelled_frames(data: LabelledSet, options: ReadOptions) -> Sequence:
    if options.labels or options.field_of_view:
        for index, frame in enumerate(_frames([picture for picture, _ in data.pairs], options)):
            yield frame, data[index][1]
    else:
        for index in range(len(data)):
            rgb, labels = data[index]
            yield Frame(rgb, round(index * NS_PER_S / (options.fps or 1))), labels


def _open_labelled(source: str, path: Path, data: LabelledSet, options: ReadOptions) -> Material:
    if cityscapes := path.parent.name == "leftImg8bit":
        if options.labels:
            raise F2MFError(f"--labels needs the pictures in one folder, and {source} has one for each city")
        if (clips := path.parent.with_name("leftImg8bit_sequence") / path.name).is_dir():
            return Material(source, (_cityscapes_clip(data, index, clips) for index in range(len(data))), data.classes)
    if not options.fps:
        names = tuple(picture.name for picture, _ in data.pairs)
        return Material(source, ([still] for still in _labelled_frames(data, options)), data.classes, stills=names)
    if cityscapes:
        raise F2MFError(f"{source} holds stills: forecasts need leftImg8bit_sequence beside it, and no --fps")
    return Material(source, [_labelled_frames(data, options)], data.classes)


def _open_boxed(source: str, data: BoxedSet, options: ReadOptions, part: str = "") -> Material:
    users = [[from_box(box) for box in boxes] for boxes in data.boxes]
    chosen = [i for i in range(len(data)) if not (part and data.night) or data.night[i] == (part == "night")]
    groups = boxed_groups(user for own in users for user in own)
    boxes = Boxes(source, groups, {number: users[i] for number, i in enumerate(chosen)})
    pictures = [data.pictures[i] for i in chosen]
    frames = ((frame, None) for frame in _frames(pictures, options))
    if options.fps:
        return Material(source, [frames], boxes=boxes)
    return Material(source, ([still] for still in frames), None, boxes, tuple(path.name for path in pictures), part)


def _split(source: str) -> Path:
    path = Path(source).expanduser().absolute()
    return path.parent.with_name("leftImg8bit") / path.name if path.parent.name == "leftImg8bit_sequence" else path


def find_material(sources: Iterable[str], labels: str = "") -> list[str]:
    """The sources, with each folder of unlabelled drives replaced by the drives in it."""
    found = ([source] if find_labelled(_split(source)) else find_drives([source], labels) for source in sources)
    return list(dict.fromkeys(name for names in found for name in names))


def open_parts(source: str, options: ReadOptions, box_file: Path | None = None) -> list[Material]:
    """As `open_material`, but stills whose set gives the time of day come as two parts, day and night."""
    path = _split(source)
    if options.fps or find_labelled(path) or find_boxes(source, box_file) or not (data := find_boxed(path)):
        return [open_material(source, options, box_file)]
    parts = [part for part, night in (("day", False), ("night", True)) if night in (data.night or ())]
    return [_open_boxed(source, data, options, part) for part in parts or [""]]


def open_material(source: str, options: ReadOptions, box_file: Path | None = None) -> Material:
    """A folder with human labels or boxes is one sequence if it has a frame rate, and otherwise separate stills."""
    path, boxes = _split(source), find_boxes(source, box_file)
    if labelled := find_labelled(path):
        return replace(_open_labelled(source, path, labelled, options), boxes=boxes)
    if boxes is None and (boxed := find_boxed(path)):
        return _open_boxed(source, boxed, options)
    return Material(source, [((frame, None) for frame in read_ahead(open_source(source, options)))], boxes=boxes)
