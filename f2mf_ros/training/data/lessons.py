"""What the segmenter learns from: human labels, the teacher's labels of drives, and the synthetic street."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from f2mf_ros.classes import CAMVID, UNLABELLED, Classes
from f2mf_ros.datasets.labelled import LabelledSet
from f2mf_ros.datasets.synthetic.street import FIRST_TRAINING_SEED, SECONDS, Street
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import ReadOptions
from f2mf_ros.io.sources import open_source
from f2mf_ros.system.processes import share_out
from f2mf_ros.training.labels import Example, hold_out
from f2mf_ros.training.recipes.segmenter import SegmenterRecipe
from f2mf_ros.training.tasks.teacher import Teacher

STREETS = 60


class Pool:
    """Examples of one origin, with an index of where each class is."""

    def __init__(self, examples: LabelledSet | list[Example], indices: Sequence[int], classes: int) -> None:
        self.examples, self.indices = examples, indices
        counts = np.array([np.bincount(examples[i][1].ravel(), minlength=UNLABELLED + 1)[:classes] for i in indices])
        self.frame_odds = np.sqrt(counts) / np.sqrt(counts).sum(0).clip(1)
        rarity = np.where(counts.any(0), 1 / np.sqrt(counts.sum(0).clip(1)), 0)
        self.class_odds = rarity / rarity.sum() if rarity.any() else None

    def draw(self, rng: np.random.Generator, rare: bool) -> tuple[Example, tuple[int, int] | None]:
        """An example and, if `rare`, a point of a class that is drawn with odds that favour the rare."""
        if not rare or self.class_odds is None:
            return self.examples[self.indices[rng.integers(len(self.indices))]], None
        label = rng.choice(len(self.class_odds), p=self.class_odds)
        example = self.examples[self.indices[rng.choice(len(self.indices), p=self.frame_odds[:, label])]]
        y, x = divmod(int(rng.choice(np.flatnonzero(example[1] == label))), example[1].shape[1])
        return example, (x, y)


@dataclass
class Lessons:
    classes: Classes
    held_out: list[Example]
    pools: list[Pool]
    odds: list[float]
    words: list[str]  # for the checkpoint

    def add(self, examples: list[Example], share: float, words: str) -> None:
        """The share of the crops comes out of the first pool's."""
        self.pools.append(Pool(examples, range(len(examples)), len(self.classes)))
        self.odds = [self.odds[0] - share, *self.odds[1:], share]
        self.words.append(words)
        if self.odds[0] <= 0:
            raise F2MFError("`street` and `distillation.share` must add up to less than 1")

    def add_streets(self, recipe: SegmenterRecipe) -> None:
        if recipe.street and self.classes == CAMVID:
            streets = (Street(FIRST_TRAINING_SEED + i) for i in range(min(STREETS, recipe.steps)))
            views = [street.render(time) for street in streets for time in (0, SECONDS / 2, SECONDS)]
            self.add([view[:2] for view in views], recipe.street, f"{len(views)} frames of the synthetic street")


def gather_lessons(
    recipe: SegmenterRecipe, data: LabelledSet, drives: Sequence[str], teacher: Teacher | None, options: ReadOptions
) -> Lessons:
    trained, held = hold_out(len(data), recipe.hold_out)
    pool = Pool(data, trained, len(data.classes))
    lessons = Lessons(data.classes, [data[i] for i in held], [pool], [1.0], [data.description])
    if teacher:
        if teacher.classes != data.classes:
            raise F2MFError("the teacher has other classes than the labelled set: make one with `f2mf train teacher`")

        def label(drive: str) -> list[Example]:
            return teacher.label_drive(Path(drive).name, open_source(drive, options), recipe.distillation)

        examples = [example for labelled in share_out(label, drives, "teacher") for example in labelled]
        words = f"{len(examples)} frames of {len(drives)} drives, model-labelled by teacher {teacher.fingerprint}"
        lessons.add(examples, recipe.distillation.share, words)
    lessons.add_streets(recipe)
    return lessons
