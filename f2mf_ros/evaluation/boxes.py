"""Scoring a label map against boxes: how many road users it finds, and how many of its pixels stray from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from f2mf_ros.classes import Classes
from f2mf_ros.datasets.boxes import CYCLES, PEOPLE, SYNONYMS, VEHICLES, Box
from f2mf_ros.datasets.labelled import class_id

LEAST_HEIGHT = 24  # pixels. A lower box need not be found.
STRAY_MARGIN = 3  # pixels around a box, which was drawn no more exactly


class Group(NamedTuple):
    wanted: tuple[str, ...]  # the boxes that must be found
    allowed: tuple[str, ...]  # the boxes in which the group's pixels do not stray
    coverage: float  # the share of a box that must have the group's classes. A person fills less of one than a car.

    def ids(self, classes: Classes) -> list[int]:
        names = (*self.allowed, *(synonym for synonym, name in SYNONYMS.items() if name in self.allowed))
        return sorted({number for name in names if (number := class_id(name, classes)) is not None})


GROUPS = {"vehicles": Group(VEHICLES, VEHICLES, 0.4), "people": Group(PEOPLE, PEOPLE + CYCLES, 0.2)}


@dataclass
class BoxScore:
    """Counts for one group, over any number of pictures."""

    group: Group
    boxes: int = 0
    found: int = 0
    pixels: int = 0
    stray_pixels: int = 0

    def add(self, labels: np.ndarray, classes: Classes, boxes: Sequence[Box]) -> list[Box]:
        """Counts one picture, and gives the boxes that it misses."""
        marked = np.isin(labels, self.group.ids(classes))
        counted = [box for box in boxes if box.name in self.group.wanted and box.bottom - box.top >= LEAST_HEIGHT]
        counted = [box for box in counted if marked[box.window()].size]
        missed = [box for box in counted if marked[box.window()].mean() < self.group.coverage]
        self.boxes += len(counted)
        self.found += len(counted) - len(missed)
        self.pixels += int(marked.sum())
        for box in boxes:
            if box.name in self.group.allowed:
                marked[box.window(STRAY_MARGIN)] = False
        self.stray_pixels += int(marked.sum())
        return missed

    @property
    def found_percent(self) -> float:
        return 100 * self.found / self.boxes if self.boxes else float("nan")

    @property
    def stray_percent(self) -> float:
        return 100 * self.stray_pixels / self.pixels if self.pixels else float("nan")
