"""Where the road users of a frame really are, by human boxes, human labels or the `large` segmenter."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from f2mf_ros.classes import UNLABELLED, Classes
from f2mf_ros.datasets import boxes
from f2mf_ros.datasets.boxes import Box
from f2mf_ros.scene.categories import OTHER, PERSON, VEHICLE, Categories

HUMAN_LABELS, HUMAN_BOXES, LARGE, OWN_MAP = "human labels", "human boxes", "large", "its own later map"
PEOPLE, VEHICLES = GROUPS = ("people", "vehicles")
ROLES = {PEOPLE: PERSON, VEHICLES: VEHICLE}
LEAST_HEIGHT = 24  # pixels. A lower box need not be found.
STRAY_MARGIN = 3  # pixels around a box, which was drawn no more exactly
BOX_COVERAGE = {PEOPLE: 0.2, VEHICLES: 0.4}  # the share of a box that must have the group's classes
ROWS = 360  # The least height and the stray margin are pixels of a picture this high, and grow with a larger one.
OUTLINE_COVERAGE = 0.5  # of a labelled road user's pixels. It asks about as much as the shares of a box do.

Edges = tuple[float, float, float, float]  # left, top, right and bottom in pixels


def window(edges: Edges, margin: float = 0) -> tuple[slice, slice]:
    return Box("", *edges).window(margin)


def is_large_enough(edges: Edges, size: tuple[int, ...]) -> bool:
    """Whether a box is in the picture, and high enough to count."""
    rows, columns = window(edges)
    inside = rows.start < min(rows.stop, size[0]) and columns.start < min(columns.stop, size[1])
    return inside and edges[3] - edges[1] >= LEAST_HEIGHT * min(size[:2]) / ROWS


@cache
def _group_table(classes: Classes, group: str) -> np.ndarray:
    return np.isin(Categories(classes).roles, (ROLES[group], OTHER)).astype(np.uint8)


def group_mask(labels: np.ndarray, classes: Classes, group: str) -> np.ndarray:
    """Where a map has the group. A moving class whose name says nothing may be either group."""
    return cv2.LUT(labels, _group_table(classes, group)).view(bool)


def group_of(name: str, classes: Classes) -> str | None:
    """The one group that a class belongs to."""
    groups = [group for group in GROUPS if _group_table(classes, group)[classes.names.index(name)]]
    return groups[0] if len(groups) == 1 else None


@dataclass(frozen=True, eq=False)
class RoadUser:
    group: str
    box: Edges
    required: bool = True  # False for one that is hidden, or a crowd: to miss it is no mistake, nor is to mark it
    outline: np.ndarray | None = None  # its pixels within the box, if it is from a label map
    position: tuple[float, float] | None = None  # of its nearest ground point in the vehicle's frame, if measured

    def coverage(self, labels: np.ndarray, classes: Classes) -> float:
        """The share of it that a map gives to its group."""
        marked = group_mask(labels[window(self.box)], classes, self.group)
        return float((marked if self.outline is None else marked[self.outline]).mean())

    @property
    def least_coverage(self) -> float:
        """From which it counts as found."""
        return BOX_COVERAGE[self.group] if self.outline is None else OUTLINE_COVERAGE


@dataclass(frozen=True, eq=False)
class Reference:
    """All the road users of one group in one frame."""

    kind: str
    users: list[RoadUser]
    labelled: np.ndarray | None = None  # of a label map: the group's pixels, and those that it leaves unlabelled

    def required(self, size: tuple[int, ...]) -> list[RoadUser]:
        return [user for user in self.users if user.required and is_large_enough(user.box, size)]

    def allowed(self, size: tuple[int, ...]) -> np.ndarray:
        """Where a map may have the group without straying."""
        margin = STRAY_MARGIN * min(size[:2]) / ROWS
        if self.labelled is not None:
            side = 2 * round(margin) + 1
            return cv2.dilate(self.labelled.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)
        allowed = np.zeros(size[:2], bool)
        for user in self.users:
            allowed[window(user.box, margin)] = True
        return allowed


def from_box(box: Box, required: bool = True, position: tuple[float, float] | None = None) -> RoadUser:
    """A bicycle with no rider need not be found."""
    group = VEHICLES if box.name in boxes.VEHICLES else PEOPLE
    return RoadUser(group, box[1:], required and box.name not in boxes.CYCLES, position=position)


def from_labels(kind: str, labels: np.ndarray, classes: Classes, group: str) -> Reference:
    """Each connected region is one road user, so those that overlap in the picture count as one."""
    mask = group_mask(labels, classes, group)
    _, regions, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    users = []
    for number, (left, top, width, height, _) in enumerate(statistics.tolist()):
        if number and is_large_enough(box := (left, top, left + width, top + height), labels.shape):
            users.append(RoadUser(group, box, outline=regions[window(box)] == number))
    return Reference(kind, users, mask | (labels == UNLABELLED))
