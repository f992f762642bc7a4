"""Sets of pictures with a human label for each pixel, as CamVid, Cityscapes, KITTI and BDD100K publish them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from f2mf_ros.classes import CAMVID, CITYSCAPES, UNLABELLED, Classes
from f2mf_ros.errors import F2MFError
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.folder import list_pictures
from f2mf_ros.io.labels import read_labels

# What each number in a label file means. Any other number is void.
CAMVID_IDS = dict(enumerate(CAMVID.names))
TRAIN_IDS = dict(enumerate(CITYSCAPES.names))
LABEL_IDS = dict(
    zip((7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33), CITYSCAPES.names, strict=True)
)
FILES_SAMPLED = 20  # to tell CamVid's ids from Cityscapes', where the layout does not say

# The class that takes in a finer one, for a model that lacks it.
COARSER = {
    "wall": "building",
    "vegetation": "tree",
    "terrain": "tree",
    "traffic light": "sign",
    "traffic sign": "sign",
    "truck": "car",
    "bus": "car",
    "train": "car",
    "person": "pedestrian",
    "rider": "bicyclist",
    "bicycle": "bicyclist",
    "motorcycle": "bicyclist",
}


def class_id(name: str, classes: Classes) -> int | None:
    """The class that `name` belongs to, if there is one."""
    known = [candidate for candidate in (name, COARSER.get(name)) if candidate in classes.names]
    return classes.names.index(known[0]) if known else None


@dataclass(frozen=True)
class LabelledSet:
    name: str
    classes: Classes
    pairs: tuple[tuple[Path, Path], ...]  # picture, labels
    stored_names: dict[int, str]

    @property
    def description(self) -> str:
        return f"{self.name}: {len(self)} frames with human labels"

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """RGB, and class ids with 255 for void."""
        picture, annotation = self.pairs[index]
        rgb, stored = read_picture(picture), read_labels(annotation)
        if stored.shape != rgb.shape[:2]:
            raise F2MFError(
                f"{annotation} must hold one class id for each of {rgb.shape[:2]} pixels, not {stored.shape}"
            )
        table = np.full(256, UNLABELLED, np.uint8)
        ids = [class_id(name, self.classes) for name in self.stored_names.values()]
        table[list(self.stored_names)] = np.array(ids, np.uint8)
        return rgb, table[stored]

    def mapped(self, classes: Classes) -> "LabelledSet":
        """The same set, labelled with `classes`. Each of its own classes must belong to one of them."""
        if missing := [name for name in self.stored_names.values() if class_id(name, classes) is None]:
            raise F2MFError(
                f"{self.name} has other classes ({', '.join(missing)}), which do not belong to any of: "
                f"{', '.join(classes.names)}"
            )
        return replace(self, classes=classes)


def _guess_ids(annotations: Sequence[Path]) -> dict[int, str]:
    """CamVid's ids end with void at 11, so a set with Cityscapes' cars (13, or 26 in label ids) is not CamVid's."""
    sampled = annotations[:: max(1, len(annotations) // FILES_SAMPLED)]
    found = {int(number) for path in sampled for number in np.unique(read_labels(path))}
    return LABEL_IDS if 26 in found else TRAIN_IDS if 13 in found else CAMVID_IDS


def _label_folder(split: Path) -> tuple[Path, dict[int, str] | None]:
    """Where the labels of `split` would be, and their ids. In SegNet's layout the ids differ from set to set."""
    if split.name == "image_2":  # KITTI
        return split.parent / "semantic", LABEL_IDS
    if split.match("images/10k/*"):  # BDD100K
        return split.parents[2] / "labels/sem_seg/masks" / split.name, TRAIN_IDS
    return split.parent / f"{split.name}annot", None


def find_labelled(split: Path) -> LabelledSet | None:
    """The set whose pictures are in `split` (camvid/train, cityscapes/leftImg8bit/train), if it has labels."""
    split = split.absolute()
    if not split.is_dir():
        return None
    if split.parent.name == "leftImg8bit":
        fine = split.parent.parent / "gtFine" / split.name
        pairs = [
            (picture, fine / picture.parent.name / picture.name.replace("leftImg8bit", "gtFine_labelIds"))
            for picture in sorted(split.glob("*/[!.]*_leftImg8bit.png"))
        ]
        ids: dict[int, str] | None = LABEL_IDS
    else:
        folder, ids = _label_folder(split)
        if not folder.is_dir():
            return None
        pairs = [(picture, folder / f"{picture.stem}.png") for picture in list_pictures(split)]
    if not pairs:
        raise F2MFError(f"{split} holds no pictures")
    for picture, annotation in pairs:
        if not annotation.is_file():
            raise F2MFError(f"{picture} has no labels: {annotation} is missing")
    ids = ids or _guess_ids([annotation for _, annotation in pairs])
    classes = CAMVID if ids == CAMVID_IDS else CITYSCAPES
    return LabelledSet(f"{split.parent.name}/{split.name}", classes, tuple(pairs), ids)
