"""Sets of pictures with boxes around their road users: BDD100K's JSON, COCO's, YOLO's and our CSV."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import yaml
from PIL import Image

from f2mf_ros.datasets.tables import read_table
from f2mf_ros.errors import F2MFError
from f2mf_ros.io.folder import list_pictures

VEHICLES = ("car", "truck", "bus", "train")
PEOPLE = ("person", "rider")
CYCLES = ("bicycle", "motorcycle")
SYNONYMS = {
    "van": "car",
    "vehicle": "car",
    "other vehicle": "truck",
    "trailer": "truck",
    "caravan": "truck",
    "tram": "train",
    "pedestrian": "person",
    "other person": "person",
    "cyclist": "rider",
    "bicyclist": "rider",
    "bike": "bicycle",
    "motor": "motorcycle",
    "motorbike": "motorcycle",
}


class Box(NamedTuple):
    name: str  # one of VEHICLES, PEOPLE and CYCLES
    left: float  # pixels
    top: float
    right: float
    bottom: float

    def window(self, margin: float = 0) -> tuple[slice, slice]:
        """Its rows and columns, with `margin` more pixels on each side."""
        left, top = (max(0, round(edge - margin)) for edge in (self.left, self.top))
        return slice(top, max(0, round(self.bottom + margin))), slice(left, max(0, round(self.right + margin)))


@dataclass(frozen=True)
class BoxedSet:
    name: str
    pictures: tuple[Path, ...]
    boxes: tuple[tuple[Box, ...], ...]  # for each picture
    night: tuple[bool, ...] | None  # for each picture, if the set says

    @property
    def description(self) -> str:
        return f"{self.name}: {len(self)} pictures with human boxes"

    @property
    def complete(self) -> bool:
        """Whether it boxes both vehicles and people, so that what is outside the boxes is no road user."""
        names = {box.name for boxes in self.boxes for box in boxes}
        return not names.isdisjoint(VEHICLES) and not names.isdisjoint(PEOPLE)

    def __len__(self) -> int:
        return len(self.pictures)


class _Annotations(NamedTuple):
    """By picture: its file name, with or without the suffix. The boxes still have the file's own class names."""

    boxes: list[tuple[str, Box]]
    times: dict[str, str]  # of day
    listed: set[str] | None = None  # the pictures that were annotated, if not all


def _read_csv(file: Path, pictures: list[Path]) -> _Annotations:
    rows = read_table(file, "name", "class", "left", "top", "right", "bottom")
    tags = file.with_name(file.name.replace("_boxes.csv", "_tags.csv"))
    times = {row[0]: row[1] for row in read_table(tags, "name", "time")} if tags.is_file() else {}
    return _Annotations([(name, Box(kind, *map(float, edges))) for name, kind, *edges in rows], times)


def _read_bdd(file: Path, pictures: list[Path]) -> _Annotations:
    frames = json.loads(file.read_bytes())
    boxes = [
        (frame["name"], Box(label["category"], *(float(label["box2d"][edge]) for edge in ("x1", "y1", "x2", "y2"))))
        for frame in frames
        for label in frame.get("labels") or ()
        if label.get("box2d")
    ]
    times = {frame["name"]: (frame.get("attributes") or {}).get("timeofday", "") for frame in frames}
    return _Annotations(boxes, times if any(times.values()) else {}, set(times))


def _read_coco(file: Path, pictures: list[Path]) -> _Annotations:
    content = json.loads(file.read_bytes())
    kinds = {category["id"]: category["name"] for category in content["categories"]}
    names = {image["id"]: Path(image["file_name"]).name for image in content["images"]}
    boxes = []
    for entry in content["annotations"]:
        left, top, width, height = map(float, entry["bbox"])
        boxes.append(
            (names[entry["image_id"]], Box(kinds[entry["category_id"]], left, top, left + width, top + height))
        )
    return _Annotations(boxes, {}, set(names.values()))


def _yolo_names(folder: Path) -> dict[int, str]:
    for root in (folder, folder.parent, folder.parent.parent):
        for file in sorted(root.glob("*.y*ml")):
            if isinstance(settings := yaml.safe_load(file.read_bytes()), dict) and (names := settings.get("names")):
                return names if isinstance(names, dict) else dict(enumerate(names))
        if (file := root / "classes.txt").is_file():
            return dict(enumerate(file.read_text("utf-8-sig").splitlines()))
    raise F2MFError(f"the boxes in {folder} have numbers for classes: put their data.yaml or classes.txt beside them")


def _read_yolo(folder: Path, pictures: list[Path]) -> _Annotations:
    kinds, boxes = _yolo_names(folder), []
    for picture in pictures:
        if (file := folder / f"{picture.stem}.txt").is_file():
            with Image.open(picture) as opened:
                width, height = opened.size
            for number, *shares in filter(None, map(str.split, file.read_text("utf-8-sig").splitlines())):
                x, y, across, down = map(float, shares)
                left, top = (x - across / 2) * width, (y - down / 2) * height
                boxes.append(
                    (picture.name, Box(kinds[int(number)], left, top, left + across * width, top + down * height))
                )
    return _Annotations(boxes, {})


def _candidates(split: Path) -> Iterator[tuple[Path, Callable[[Path, list[Path]], _Annotations]]]:
    """Where each format keeps the boxes of the pictures in `split`."""
    yield split.parent / f"{split.name}_boxes.csv", _read_csv
    yield split / "_annotations.coco.json", _read_coco
    yield split.parent / "annotations" / f"instances_{split.name}.json", _read_coco
    if split.match("images/100k/*"):
        yield split.parents[2] / "labels" / "det_20" / f"det_{split.name}.json", _read_bdd
        yield split.parents[2] / "labels" / f"bdd100k_labels_images_{split.name}.json", _read_bdd
    if split.name == "images" and any((split.parent / "labels").glob("*.txt")):
        yield split.parent / "labels", _read_yolo
    if split.parent.name == "images":
        yield split.parents[1] / "annotations" / f"instances_{split.name}.json", _read_coco
        yield split.parents[1] / "labels" / split.name, _read_yolo


def find_boxed(split: Path) -> BoxedSet | None:
    """The set whose pictures are in `split`, if it has boxes. Boxes of anything but road users are left out."""
    split = split.absolute()
    found = next(((path, read) for path, read in _candidates(split) if path.exists()), None)
    if found is None or not split.is_dir() or not (pictures := list_pictures(split)):
        return None
    source, read = found
    try:
        annotations = read(source, pictures)
    except F2MFError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OSError, yaml.YAMLError) as error:
        raise F2MFError(f"cannot read the boxes in {source}: {type(error).__name__}: {error}") from error

    by_name = {name: picture for picture in pictures for name in (picture.stem, picture.name)}
    boxes = defaultdict(list)
    for name, box in annotations.boxes:
        if not (-1e6 < box.left <= box.right < 1e6 and -1e6 < box.top <= box.bottom < 1e6):
            raise F2MFError(f"in {source}, {name} has a box whose edges are not left, top, right, bottom: {box[1:]}")
        kind = str(box.name).strip().lower().replace("_", " ")
        if name in by_name and (kind := SYNONYMS.get(kind, kind)) in VEHICLES + PEOPLE + CYCLES:
            boxes[by_name[name]].append(box._replace(name=kind))
    if not boxes:
        raise F2MFError(f"{source} has no box of a {', '.join(VEHICLES + PEOPLE + CYCLES)} for a picture in {split}")
    if annotations.listed is not None:
        listed = {by_name.get(name) for name in annotations.listed}
        pictures = [picture for picture in pictures if picture in listed]
    at_night = {by_name.get(name) for name, time in annotations.times.items() if time.lower() == "night"}
    return BoxedSet(
        f"{split.parent.name}/{split.name}",
        tuple(pictures),
        tuple(tuple(boxes[picture]) for picture in pictures),
        tuple(picture in at_night for picture in pictures) if annotations.times else None,
    )
