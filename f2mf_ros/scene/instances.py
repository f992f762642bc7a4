"""Road users in a label map, each with what the tracker needs to know of it."""

from typing import NamedTuple

import numpy as np

from f2mf_ros.scene.categories import GROUND, PERSON, ROLES, VEHICLE, Categories
from f2mf_ros.scene.ground import Ground
from f2mf_ros.scene.lens import View, at_unit_range
from f2mf_ros.scene.outlines import LEAST_DROP, LOWEST, find_outlines, split_outlines

MOST_INSTANCES = 24  # The tallest are kept.
PATCH_INSIDE, PATCH_HEIGHT = 0.9, 0.4  # shares of its own area, and of the other's height
NEAREST_TOLERANCE = 0.06  # Columns that end within this share of an instance's height of its lowest are its nearest.
SETBACK = 0.4  # of its length, by which the roof of a vehicle is behind its bumper
FARTHEST_FLANK = 2.0  # times the range of the nearest point

# Where the flow is measured, as shares of an instance's width and height. Legs and wheels move by themselves.
ACROSS = np.array([0.3, 0.7, 0.5, 0.2, 0.8, 0.5, 0.35, 0.65])
DOWN = np.array([0.2, 0.2, 0.1, 0.45, 0.45, 0.38, 0.65, 0.65])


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


def find_instances(
    labels: np.ndarray, roles: np.ndarray, categories: Categories, view: View, ground: Ground
) -> Instances | None:
    """None if there are none. All instances are worked on at once, as NumPy's time goes by the call."""
    outlines = find_outlines(labels, roles, view, ground)
    if outlines is None:
        return None
    starts = split_outlines(outlines, categories)
    x, top, bottom, drop = outlines.x, outlines.top, outlines.bottom, outlines.drop
    widths = np.diff(starts, append=len(x))
    ends, owner = starts + widths - 1, np.repeat(np.arange(len(starts)), widths)

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts)

    boxes = np.stack([x[starts], np.minimum.reduceat(top, starts), x[ends] + 1, np.maximum.reduceat(bottom, starts)], 1)
    heights = boxes[:, 3] - boxes[:, 1]
    greatest = np.maximum.reduceat(drop, starts)
    nearest = drop >= (greatest - NEAREST_TOLERANCE * heights * view.pixel_angle)[owner]
    role, index = outlines.role[starts], np.arange(len(x))
    # What is tracked is the middle of a vehicle's near side, and of a person's body, whose feet swing.
    weights = np.where(outlines.role == VEHICLE, nearest, (bottom - top) ** 2).astype(float)
    foot = at_unit_range(total(outlines.feet * weights[:, None]))
    foot[:, 2] = foot[:, :2] @ ground.slope - greatest
    head = np.maximum.reduceat(at_unit_range(view.rays(np.stack([x, top - 0.5], 1)))[:, 2], starts)
    # Its foot counts as seen if a third of the nearest columns stand on the ground.
    beneath = total(((outlines.below[:, None] == np.arange(len(ROLES))) & nearest[:, None]).astype(int))
    beneath[:, GROUND] *= 2

    # A vehicle's side recedes, which the lower outline shows. A person is all at one range.
    depth = np.maximum(greatest, LEAST_DROP)[owner] / np.maximum(drop, LEAST_DROP)
    reach = np.where(role == VEHICLE, 1 + 2.2 * (head - foot[:, 2]), 1)  # about its length behind its front
    depth = np.minimum(depth, np.minimum(reach, FARTHEST_FLANK)[owner])
    inset = widths // 8  # The outermost columns show rounded corners, not the ground.
    flanks = outlines.feet[np.stack([starts, ends], 1), :2] * depth[np.stack([starts + inset, ends - inset], 1), None]

    # The near side runs across the vehicle's axis, so its nearest point is the one nearest to that axis.
    first, last = (
        np.minimum.reduceat(np.where(nearest, index, len(x)), starts),
        np.maximum.reduceat(nearest * index, starts),
    )
    corner = outlines.feet[np.minimum(first + np.maximum(view.axis_column - x[first], 0), last), :2]
    corner = np.where(role[:, None] == VEHICLE, corner, foot[:, :2])

    sampled = starts[:, None] + (ACROSS * widths[:, None]).astype(int)
    rows = (top[sampled] + DOWN * (bottom - top)[sampled]).astype(int)
    on_it = roles[rows, x[sampled]] == role[:, None]
    classes = len(categories.names)
    votes = np.bincount(owner * classes + outlines.label, bottom - top, len(starts) * classes).reshape(-1, classes)
    instances = Instances(
        votes / votes.sum(1, keepdims=True),
        boxes.astype(float),
        foot,
        np.stack([flanks[:, 0], corner, flanks[:, 1]], 1),
        np.maximum(head - foot[:, 2], view.pixel_angle),
        beneath.argmax(1),
        (boxes[:, 0] == 0) | (boxes[:, 2] == labels.shape[1]),
        boxes[:, 1] == 0,
        np.stack([x[sampled], rows], 2).astype(np.float32),
        (depth[sampled] + (reach[:, None] - 1) * SETBACK * (1 - DOWN)) * on_it,
    )
    heights[_patches(instances, role)] = 0
    kept = np.argsort(-heights, kind="stable")[: min(MOST_INSTANCES, int((heights >= LOWEST).sum()))]
    return instances.take(kept) if len(kept) else None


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
