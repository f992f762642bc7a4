"""Sets of pictures with human labels, in the layouts of CamVid (SegNet's) and Cityscapes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from f2mf_ros.classes import CAMVID, CITYSCAPES, UNLABELLED, Classes
from f2mf_ros.errors import F2MFError
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.folder import list_pictures

# The ids in gtFine's labelIds files of the 19 classes that are scored.
CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)


@dataclass(frozen=True)
class LabelledSet:
    name: str
    classes: Classes
    pairs: tuple[tuple[Path, Path], ...]  # picture, labels

    @property
    def description(self) -> str:
        return f"{self.name}: {len(self)} frames with human labels"

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """RGB, and class ids with 255 for void."""
        picture, annotation = self.pairs[index]
        rgb = read_picture(picture)
        try:
            with Image.open(annotation) as file:  # Pillow keeps a palette's indices, where OpenCV gives colours.
                stored = np.asarray(file)
        except OSError as error:
            raise F2MFError(f"cannot read the labels {annotation}: {error}") from error
        if stored.ndim == 3 and (stored[..., :3] == stored[..., :1]).all():
            stored = stored[..., 0]
        if stored.shape != rgb.shape[:2]:
            raise F2MFError(
                f"{annotation} must hold one class id for each of {rgb.shape[:2]} pixels, not {stored.shape}"
            )
        table = np.full(256, UNLABELLED, np.uint8)
        table[list(CITYSCAPES_IDS if self.classes == CITYSCAPES else range(len(CAMVID)))] = range(len(self.classes))
        return rgb, table[np.clip(stored, 0, 255)]


def find_labelled(split: Path) -> LabelledSet | None:
    """The set whose pictures are in `split` (camvid/train, cityscapes/leftImg8bit/train), if it has labels."""
    split = split.absolute()
    if (annotations := split.with_name(split.name + "annot")).is_dir() and split.is_dir():
        classes = CAMVID
        pairs = [(picture, annotations / f"{picture.stem}.png") for picture in list_pictures(split)]
    elif split.parent.name == "leftImg8bit":
        classes = CITYSCAPES
        annotations = split.parent.parent / "gtFine" / split.name
        pairs = [
            (picture, annotations / picture.parent.name / picture.name.replace("leftImg8bit", "gtFine_labelIds"))
            for picture in sorted(split.glob("*/[!.]*_leftImg8bit.png"))
        ]
    else:
        return None
    if not pairs:
        raise F2MFError(f"{split} holds no pictures")
    for picture, annotation in pairs:
        if not annotation.is_file():
            raise F2MFError(f"{picture} has no labels: {annotation} is missing")
    return LabelledSet(f"{split.parent.name}/{split.name}", classes, tuple(pairs))


def open_training_set(path: Path) -> LabelledSet:
    """The training split of the set at `path`, which may also be that split's own folder."""
    for split in (path / "train", path / "leftImg8bit" / "train", path):
        if split.is_dir() and (found := find_labelled(split)):
            return found
    raise F2MFError(
        f"{path} is not a labelled set: expected train/ and trainannot/ (CamVid) or leftImg8bit/ and gtFine/ "
        "(Cityscapes)"
    )
