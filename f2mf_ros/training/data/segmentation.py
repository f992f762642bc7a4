"""Gathering what a segmenter learns from: human labels, boxes, rough regions, unlabelled pictures and the street."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from f2mf_ros.classes import CAMVID, CITYSCAPES, UNLABELLED
from f2mf_ros.datasets.boxes import Box, BoxedSet, find_boxed
from f2mf_ros.datasets.labelled import LabelledSet, find_labelled
from f2mf_ros.datasets.regions import Region
from f2mf_ros.datasets.synthetic.street import FIRST_TRAINING_SEED, SECONDS, Street
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import ReadOptions
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.folder import list_pictures
from f2mf_ros.io.sources import open_source
from f2mf_ros.io.subsampling import sample_evenly
from f2mf_ros.system import processes
from f2mf_ros.system.cache import digest
from f2mf_ros.training.data.label_cache import cached_labels
from f2mf_ros.training.data.outlines import Outliner
from f2mf_ros.training.data.partial import label_boxes, label_regions
from f2mf_ros.training.data.pools import Example, Loader, Pool, SegmenterData
from f2mf_ros.training.labels import hold_out
from f2mf_ros.training.recipes.segmenter import SegmentationRecipe
from f2mf_ros.training.teacher import Teacher

STREETS = 60  # each seen at its start, middle and end
# Where the published sets keep their training pictures. BDD100K has labels for 10k of them, and boxes for 100k.
TRAINING_SPLITS = (
    *("train", "leftImg8bit/train", "training/image_2", "images/10k/train", "images/100k/train"),
    *("train2017", "images/train", "train/images", "images", "."),
)


def open_training_set(path: Path) -> LabelledSet | BoxedSet:
    """The training split of the set at `path`, which may also be that split's own folder."""
    for split in TRAINING_SPLITS:
        if found := find_labelled(path / split) or find_boxed(path / split):
            return found
    raise F2MFError(
        f"{path} is not a labelled set: expected labels as in CamVid (train/ and trainannot/), Cityscapes, KITTI or "
        "BDD100K, or boxes as in BDD100K, COCO, YOLO or train_boxes.csv"
    )


@dataclass(frozen=True)
class Sources:
    sets: Sequence[LabelledSet | BoxedSet]
    drives: Sequence[str] = ()
    stills: Sequence[Path] = ()  # folders of unlabelled pictures
    regions: dict[str, list[Region]] = field(default_factory=dict)
    options: ReadOptions = field(default_factory=ReadOptions)


class Origin(NamedTuple):
    """A pool before it is loaded."""

    loaders: Sequence[Loader]
    share: float
    description: str


class Gatherer:
    """With a teacher, it completes partial labels, and labels the pictures that have none."""

    def __init__(
        self, recipe: SegmentationRecipe, sources: Sources, teacher: Teacher | None, device: torch.device, cache: Path
    ) -> None:
        self._recipe, self._sources, self._teacher, self._cache = recipe, sources, teacher, cache
        self._outliner = Outliner(recipe.outlines, device) if recipe.outlines else None
        labelled = [found for found in sources.sets if isinstance(found, LabelledSet)]
        if not labelled:
            raise F2MFError("at least one set needs a label for each pixel: boxes cannot teach what road or sky is")
        # Cityscapes' classes can be merged into CamVid's, but not the other way round.
        coarse = recipe.classes == "camvid" or any(found.classes == CAMVID for found in labelled)
        self.classes = CAMVID if coarse else CITYSCAPES
        self._labelled = [found.mapped(self.classes) for found in labelled]
        if teacher and teacher.classes != self.classes:
            raise F2MFError("the teacher has other classes than the labelled sets: make one with `f2mf train teacher`")

    def _completed(
        self, name: str, rgb: np.ndarray, known: np.ndarray | None = None, boxes: Sequence[Box] = ()
    ) -> Example:
        labels = np.full(rgb.shape[:2], UNLABELLED, np.uint8) if known is None else known
        if name in self._sources.regions:
            labels = label_regions(labels, self.classes, self._sources.regions[name])
        settings = self._recipe.distillation
        if self._teacher:
            labels = self._teacher.targets(rgb, labels, settings.threshold, settings.mirror, boxes)
        return rgb, labels

    def _boxed(self, found: BoxedSet, complete: bool, index: int) -> Example:
        rgb, boxes = read_picture(found.pictures[index]), found.boxes[index]

        def draw() -> np.ndarray:
            outlines = self._outliner(rgb, boxes) if self._outliner else [None] * len(boxes)
            return label_boxes((rgb.shape[0], rgb.shape[1]), self.classes, boxes, outlines, complete)

        name = digest(f"{self._recipe.outlines} {self.classes.names} {boxes} {complete}", rgb.tobytes())
        known = cached_labels(self._cache / f"boxes/{name}.png", draw)
        return self._completed(found.pictures[index].stem, rgb, known, boxes)

    def _still(self, picture: Path) -> Example:
        return self._completed(picture.stem, read_picture(picture))

    def _drive(self, drive: str) -> list[tuple[str, Loader]]:
        name, settings = Path(drive).stem, self._recipe.distillation
        if not self._teacher and name not in self._sources.regions:
            return []
        frames = ((frame.stamp_ns, frame.rgb) for frame in open_source(drive, self._sources.options))
        chosen = sample_evenly(frames, settings.interval, settings.frames_per_drive)
        return [(name, partial(self._completed, name, rgb)) for rgb in chosen]

    def _unlabelled(self) -> list[tuple[str, Loader]]:
        with ThreadPoolExecutor() as threads:
            named = [entry for entries in threads.map(self._drive, self._sources.drives) for entry in entries]
        for folder in self._sources.stills:
            if not folder.is_dir() or not (pictures := list_pictures(folder)):
                raise F2MFError(f"{folder} is not a folder of pictures")
            named += [(picture.stem, partial(self._still, picture)) for picture in pictures]
        return named

    def origins(self) -> Iterator[Origin]:
        recipe, sources = self._recipe, self._sources
        taught = f", model-labelled by teacher {self._teacher.fingerprint}" if self._teacher else ""
        # A large set gets more crops than a small one, but not in proportion, since each is another camera and town.
        sizes = np.sqrt([len(found) for found in self._labelled])
        for found, share in zip(self._labelled, recipe.labels * sizes / sizes.sum(), strict=True):
            trained = hold_out(len(found), recipe.hold_out)[0]
            yield Origin([partial(found.__getitem__, index) for index in trained], float(share), found.description)

        boxed, with_regions = [found for found in sources.sets if isinstance(found, BoxedSet)], []
        for each in boxed:
            complete = each.complete
            loaders: list[Loader] = [partial(self._boxed, each, complete, index) for index in range(len(each))]
            with_regions += [
                load for load, at in zip(loaders, each.pictures, strict=True) if at.stem in sources.regions
            ]
            outlined = f", outlined by {recipe.outlines}" if recipe.outlines else ""
            yield Origin(loaders, recipe.boxes / len(boxed), each.description + outlined + taught)

        unlabelled = self._unlabelled()
        if self._teacher:
            described = f"{len(unlabelled)} pictures of {len(sources.drives)} drives and {len(sources.stills)} folders"
            yield Origin([load for _, load in unlabelled], recipe.distillation.share, described + taught)
        with_regions += [load for name, load in unlabelled if name in sources.regions]
        if sources.regions and not with_regions:
            raise F2MFError("the regions name none of the drives, stills or pictures with boxes")
        yield Origin(with_regions, recipe.regions, f"{len(with_regions)} pictures with rough regions")

        if self.classes == CAMVID:
            seeds = range(FIRST_TRAINING_SEED, FIRST_TRAINING_SEED + min(STREETS, recipe.steps))
            views = [partial(_street, seed, time) for seed in seeds for time in (0, SECONDS / 2, SECONDS)]
            yield Origin(views, recipe.street, f"{len(views)} frames of the synthetic street")

    def gather(self) -> SegmenterData:
        pools = []
        for loaders, share, description in self.origins():
            if loaders and share:
                if processes.size() > 1:  # Each process fills a part of the cache, and then all read the whole.
                    processes.share_out(lambda load: load()[1].shape, loaders, "labels")
                pools.append(Pool(loaders, len(self.classes), share, description))
        held_out = [found[i] for found in self._labelled for i in hold_out(len(found), self._recipe.hold_out)[1]]
        return SegmenterData(self.classes, pools, held_out)


def _street(seed: int, time: float) -> Example:
    view = Street(seed).render(time)
    return view.rgb, view.labels
