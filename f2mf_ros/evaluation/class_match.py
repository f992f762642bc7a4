"""The classes in which a model's maps can be compared with a reference that names other ones."""

from dataclasses import dataclass

import cv2
import numpy as np

from f2mf_ros.classes import CAMVID, UNLABELLED, Classes, named_classes
from f2mf_ros.datasets.boxes import SYNONYMS
from f2mf_ros.datasets.labelled import class_id

OTHER = "(other)"  # takes in the classes that one side lacks, so that they count as mistakes; it is in no mean
_SPELLINGS = SYNONYMS | {"pavement": "sidewalk"}


@dataclass(frozen=True)
class ClassMatch:
    classes: Classes
    truth_table: np.ndarray | None = None  # from each side's ids to those of `classes`; None if they are the same
    model_table: np.ndarray | None = None

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return labels if self.truth_table is None else cv2.LUT(labels, self.truth_table)

    def model(self, labels: np.ndarray) -> np.ndarray:
        return labels if self.model_table is None else cv2.LUT(labels, self.model_table)


def _ids(source: Classes, target: Classes) -> list[int | None]:
    """For each class of `source`, the class of `target` that it belongs to."""

    def find(name: str) -> int | None:
        plain = name.strip().lower().replace("_", " ")
        found = (class_id(spelling, target) for spelling in (name, plain, _SPELLINGS.get(plain, plain)))
        return next((number for number in found if number is not None), None)

    return [find(name) for name in source.names]


def _table(ids: list[int] | list[int | None]) -> np.ndarray:
    table = np.full(256, UNLABELLED, np.uint8)
    table[: len(ids)] = np.array(ids, np.uint8)
    return table


def match_classes(truth: Classes, model: Classes) -> ClassMatch | None:
    """The model's classes if the truth's divide exactly among them, and otherwise those of CamVid that both have."""
    if truth.names == model.names:
        return ClassMatch(model)
    if set(ids := _ids(truth, model)) == set(range(len(model))):
        return ClassMatch(model, _table(ids))
    sides = _ids(truth, CAMVID), _ids(model, CAMVID)
    shared = [number for number in range(len(CAMVID)) if all(number in side for side in sides)]
    if not shared:
        return None
    names = [CAMVID.names[number] for number in shared]
    classes = named_classes(names if all(set(side) <= set(shared) for side in sides) else [*names, OTHER])
    tables = (_table([shared.index(n) if n in shared else len(shared) for n in side]) for side in sides)
    return ClassMatch(classes, *tables)
