"""Road users in a label map, each with what the tracker needs to know of it."""

from typing import NamedTuple

import numpy as np

from f2mf_ros.scene.categories import GROUND, PERSON, ROLES, VEHICLE, Categories
from f2mf_ros.scene.ground import Ground
from f2mf_ros.scene.lens import View, at_unit_range
from f2mf_ros.scene.outlines import LEAST_DROP, LOWEST, Outlines, find_outlines, split_outlines

MOST_INSTANCES = 24  # The tallest are kept.
PATCH_INSIDE, PATCH_HEIGHT = 0.9, 0.4  # shares of its own area, and of the other's height
NEAREST_TOLERANCE = 0.06  # Columns that end within this share of an instance's height of its lowest are its nearest.
SETBACK = 0.4  # of its length, by which the roof of a vehicle is behind its bumper
VISIBLE_LENGTH = 2.2  # times its height: how far behind its nearest point a vehicle can be seen

# Where the flow is measured, as shares of an instance's width and height. Legs and wheels move by themselves.
# On an instance under the least height in pixels, a point's window would add little to its neighbours'.
ACROSS, DOWN, LEAST_HEIGHT = np.array(
    [
        (0.3, 0.7, 0.5, 0.5, 0.2, 0.8, 0.35, 0.65),
        (0.22, 0.22, 0.6, 0.38, 0.45, 0.45, 0.68, 0.1),
        (0, 0, 0, 14, 20, 20, 28, 28),
    ]
)


class Instances(NamedTuple):
    """The first axis of each field runs over the instances."""

    votes: np.ndarray  # NxK: the share of each class in it
    boxes: np.ndarray  # Nx4: left, top, right and bottom, on the borders between pixels
    foot: np.ndarray  # Nx3: the ray of unit range to the ground in the middle of its near side
    base: np.ndarray  # Nx3x2: its left end, nearest point and right end on the ground, where the nearest is 1 away
    rise: np.ndarray  # its height over its range
    standing_on: np.ndarray  # the role of what is seen under its nearest point
    cut_at_side: np.ndarray  # whether it reaches the left or right edge of the view
    cut_at_top: np.ndarray
    points: np.ndarray  # NxPx2 pixels at which to measure its flow
    depths: np.ndarray  # NxP: their ranges, as multiples of the nearest; 0 for a point that is not on the instance

    def take(self, which: np.ndarray) -> "Instances":
        return Instances(*(field[which] for field in self))


class Spans:
    """The columns of each instance. All instances are worked on at once, as NumPy's time goes by the call."""

    def __init__(self, starts: np.ndarray, columns: int) -> None:
        self.starts, self.stops = starts, np.append(starts[1:], columns)
        self.widths = self.stops - starts
        self.owner = np.repeat(np.arange(len(starts)), self.widths)  # by column

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, dtype=float)

    def least(self, values: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(values, self.starts)

    def greatest(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self.starts)


def find_instances(
    labels: np.ndarray, roles: np.ndarray, categories: Categories, view: View, ground: Ground
) -> Instances | None:
    """None if there are none."""
    outlines = find_outlines(labels, roles, view, ground)
    if outlines is None:
        return None
    x, top, bottom, drop = outlines.x, outlines.top, outlines.bottom, outlines.drop
    spans = Spans(split_outlines(outlines, categories), len(x))
    boxes = np.array([x[spans.starts], spans.least(top), x[spans.stops - 1] + 1, spans.greatest(bottom)], float).T
    role, heights, greatest_drop = outlines.role[spans.starts], boxes[:, 3] - boxes[:, 1], spans.greatest(drop)
    nearest = drop >= (greatest_drop - NEAREST_TOLERANCE * heights * view.pixel_angle)[spans.owner]

    # What is tracked is the middle of a vehicle's near side, and of a person's body, whose feet swing.
    weights = np.where(outlines.role == VEHICLE, nearest, (bottom - top) ** 2)
    foot = at_unit_range(spans.sum(outlines.feet * weights[:, None]))
    foot[:, 2] = foot[:, :2] @ ground.slope - greatest_drop
    rise = np.maximum(spans.greatest(outlines.head_slope) - foot[:, 2], view.pixel_angle)
    beneath = _shares(spans, outlines.below, nearest, len(ROLES))
    beneath[:, GROUND] *= 2  # The foot counts as seen if a third of the nearest columns stand on the ground.

    # A vehicle's side recedes, which the lower outline shows. A person is all at one range.
    length = (role == VEHICLE) * np.minimum(VISIBLE_LENGTH * rise, 1)  # as a share of the range
    depth = np.maximum(greatest_drop, LEAST_DROP)[spans.owner] / np.maximum(drop, LEAST_DROP)
    depth = np.minimum(depth, 1 + length[spans.owner])
    base = _base(outlines, spans, nearest, depth, view)
    base[role != VEHICLE, 1] = foot[role != VEHICLE, :2]

    columns = spans.starts[:, None] + (ACROSS * spans.widths[:, None]).astype(int)
    rows = (top[columns] + DOWN * (bottom - top)[columns]).astype(int)
    usable = (roles[rows, x[columns]] == role[:, None]) & (heights[:, None] >= LEAST_HEIGHT)
    instances = Instances(
        votes=_shares(spans, outlines.label, bottom - top, len(categories.names)),
        boxes=boxes,
        foot=foot,
        base=base,
        rise=rise,
        standing_on=beneath.argmax(1),
        cut_at_side=(boxes[:, 0] == 0) | (boxes[:, 2] == labels.shape[1]),
        cut_at_top=boxes[:, 1] == 0,
        points=np.dstack([x[columns], rows]).astype(np.float32),
        depths=(depth[columns] + length[:, None] * SETBACK * (1 - DOWN)) * usable,
    )
    heights[_patches(instances, role)] = 0
    kept = np.argsort(-heights, kind="stable")[: min(MOST_INSTANCES, np.count_nonzero(heights >= LOWEST))]
    return instances.take(kept) if len(kept) else None


def _shares(spans: Spans, values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """For each instance, the weighted share of its columns that has each of `count` values."""
    sums = np.bincount(spans.owner * count + values, weights, len(spans.starts) * count).reshape(-1, count)
    return sums / sums.sum(1, keepdims=True)


def _base(outlines: Outlines, spans: Spans, nearest: np.ndarray, depth: np.ndarray, view: View) -> np.ndarray:
    """A near side runs across our own vehicle's axis, so its nearest point is the one nearest to that axis."""
    index = np.arange(len(nearest))
    first, last = spans.least(np.where(nearest, index, len(index))), spans.greatest(nearest * index)
    corner = np.minimum(first + np.maximum(view.axis_column - outlines.x[first], 0), last)
    base = outlines.feet[np.array([spans.starts, corner, spans.stops - 1]).T, :2]
    inset = spans.widths // 8  # The outermost columns show rounded corners, not the ground.
    base[:, ::2] *= depth[np.array([spans.starts + inset, spans.stops - 1 - inset]).T, None]
    return base


def _patches(instances: Instances, roles: np.ndarray) -> np.ndarray:
    """Which are mislabelled or detached parts of a larger one. Someone on the ground in front of a bus is not."""
    boxes = instances.boxes
    sizes = boxes[:, 2:] - boxes[:, :2]
    within = shared_areas(boxes, boxes) > PATCH_INSIDE * sizes.prod(1)[:, None]
    within &= sizes[:, None, 1] < PATCH_HEIGHT * sizes[:, 1]
    on_ground = instances.standing_on == GROUND
    return (within & (~on_ground[:, None] | (roles[:, None] == roles) & (roles == PERSON))).any(1)


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each of the first boxes with each of the second."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    np.maximum(sides, 0, out=sides)
    return sides[..., 0] * sides[..., 1]
