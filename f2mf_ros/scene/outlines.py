"""The upper and lower outline of each connected region of road users, and where to cut it into single ones."""

from typing import NamedTuple

import cv2
import numpy as np

from f2mf_ros.scene.categories import (
    GROUND,
    OTHER,
    PEDESTRIAN,
    PERSON,
    ROLES,
    UNKNOWN,
    VEHICLE,
    Categories,
    Kind,
)
from f2mf_ros.scene.ground import Ground
from f2mf_ros.scene.lens import View, at_unit_range

LOWEST, SMALLEST = 6, 16  # pixels of height and of area, below which a region is noise
LOWEST_TO_CUT = 14  # pixels. The outline of a lower region says nothing.
MOST_REGIONS = 48  # of each role; the largest are kept
# Gaps that do not divide a region: a pole in front of a vehicle, and a belt or a bag that a person's label misses.
GAPS = {PERSON: np.ones((5, 1), np.uint8), VEHICLE: np.ones((1, 5), np.uint8)}
FOOT_GAP = 1  # rows to skip below a region, whose border is often mislabelled
LEAST_DROP = 0.01  # of the ground, see Ground.drop: a hundred camera heights away

# The following are shares of the height of one road user.
NOTCH = {PERSON: 0.15, VEHICLE: 0.2, OTHER: 0.25}  # in the upper outline, between two heads or roofs
NARROWEST = {PERSON: 0.2, VEHICLE: 0.45, OTHER: 0.3}  # part that a cut may leave
STEP = 0.25  # in the lower outline, where one vehicle stands behind another
PERSON_WIDTH = 0.42
VEHICLE_LENGTH = 3.2


class Outlines(NamedTuple):
    """The columns of all regions, one region after another. Each field but the first has an entry for each column."""

    starts: np.ndarray  # each region's first column
    x: np.ndarray
    top: np.ndarray  # the first row
    bottom: np.ndarray  # the row after the last
    role: np.ndarray
    label: np.ndarray  # the class in the middle of the column's lowest run of pixels
    below: np.ndarray  # the role of what the column stands on
    feet: np.ndarray  # Nx3 rays of unit range to the lower edge
    drop: np.ndarray  # of those rays
    head_slope: np.ndarray  # of the rays to the upper edge


def _columns(roles: np.ndarray, role: int) -> np.ndarray:
    """5xN: the region, x, top, bottom and a row inside, of each column of each region with this role."""
    mask = (roles == role).view(np.uint8)
    left, top, width, height = cv2.boundingRect(mask)
    if height < LOWEST:
        return np.zeros((5, 0), int)
    mask = mask[top : top + height, left : left + width]
    joined = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, GAPS[role]) if role in GAPS else mask
    count, regions = cv2.connectedComponents(joined, ltype=cv2.CV_16U)
    # Vertical runs of pixels start and stop in turn, once the columns are laid end to end.
    laid = cv2.copyMakeBorder(cv2.transpose(mask), 0, 0, 1, 1, cv2.BORDER_CONSTANT).ravel()
    x, y = np.divmod(np.flatnonzero(laid[1:] != laid[:-1]), height + 2)
    x, first, after = x[::2], y[::2], y[1::2]
    region = regions[first, x].astype(int)
    areas = np.bincount(region, after - first, count)
    areas[np.argsort(-areas)[MOST_REGIONS:]] = 0
    order = np.argsort(region, kind="stable")
    order = order[areas[region[order]] >= SMALLEST]
    if not len(order):
        return np.zeros((5, 0), int)
    region, x, first, after = region[order], x[order], first[order] + top, after[order] + top
    keys = np.concatenate([[-1], region * width + x, [-1]])
    changes = np.flatnonzero(keys[1:] != keys[:-1])
    upper, lower = changes[:-1], changes[1:] - 1
    inside = (first[lower] + after[lower]) // 2
    return np.array([region[upper] * len(ROLES) + role, x[upper] + left, first[upper], after[lower], inside])


def find_outlines(labels: np.ndarray, roles: np.ndarray, view: View, ground: Ground) -> Outlines | None:
    present = [role for role in NOTCH if role <= roles.max()]
    if not present:
        return None
    region, x, top, bottom, inside = np.concatenate([_columns(roles, role) for role in present], 1)
    if not len(x):
        return None
    rows = len(roles)
    below = np.where(bottom < rows, roles[np.minimum(bottom + FOOT_GAP, rows - 1), x], UNKNOWN)
    feet, heads = at_unit_range(view.rays(np.array([[x, bottom - 0.5], [x, top - 0.5]]).swapaxes(1, 2)))
    starts = np.flatnonzero(np.diff(region, prepend=-1))
    return Outlines(
        starts, x, top, bottom, region % len(ROLES), labels[inside, x], below, feet, ground.drop(feet), heads[:, 2]
    )


def split_outlines(outlines: Outlines, categories: Categories) -> np.ndarray:
    """The first column of each single road user."""
    starts = outlines.starts
    stops = np.append(starts[1:], len(outlines.x))
    heights = np.maximum.reduceat(outlines.bottom - outlines.top, starts)
    wide = (heights >= LOWEST_TO_CUT) & (stops - starts > 2 * min(NARROWEST.values()) * heights)
    pending, cuts = list(zip(starts[wide].tolist(), stops[wide].tolist(), strict=True)), []
    while pending:
        start, stop = pending.pop()
        if stop - start < 2 * NARROWEST[outlines.role[start]] * LOWEST_TO_CUT:
            continue
        kind = categories.kinds[np.bincount(outlines.label[start:stop]).argmax()]
        if cut := _cut(outlines, slice(start, stop), kind):
            cuts.append(start + cut)
            pending += [(start, start + cut), (start + cut, stop)]
    return np.sort(np.append(starts, np.array(cuts, int)))


def _cut(outlines: Outlines, span: slice, kind: Kind) -> int:
    """How many columns lie to the left of the best cut; 0 if they all belong to one road user."""
    top, bottom = outlines.top[span], outlines.bottom[span]
    width, heights = len(top), bottom - top
    to_left, to_right = np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1]
    height, narrowest = int(to_left[-1]), NARROWEST[kind.role]
    if height < LOWEST_TO_CUT or width < 1.7 * narrowest * height:
        return 0
    lesser, columns = np.minimum(to_left, to_right), np.arange(width)
    allowed = (columns >= narrowest * to_left) & (width - columns >= narrowest * to_right) & (lesser >= 2 * LOWEST)
    if not allowed.any():
        return 0

    # A notch is as deep as water would stand in the upper outline.
    rim = np.maximum(np.minimum.accumulate(top), np.minimum.accumulate(top[::-1])[::-1])
    evidence = (top - rim - 0.5) / (NOTCH[kind.role] * lesser) * allowed
    if kind.role == VEHICLE:
        reach = max(height // 12, 1)
        grounded = outlines.below[span] == GROUND
        step = np.abs(bottom[2 * reach :] - bottom[: -2 * reach]) * (grounded[2 * reach :] & grounded[: -2 * reach])
        evidence[reach:-reach] += step / (STEP * height) * allowed[reach:-reach] * (step > STEP * height / 2)
    best = int(evidence.argmax())
    if evidence[best] >= 1:
        return best
    if width > kind.widest * height:
        share = PERSON_WIDTH if kind is PEDESTRIAN else kind.widest / 2
        return best if evidence[best] > 0.3 else width // max(round(width / (share * height)), 2)
    return _end_of_nearest(outlines, span, allowed, evidence) if kind.role == VEHICLE else 0


def _end_of_nearest(outlines: Outlines, span: slice, allowed: np.ndarray, evidence: np.ndarray) -> int:
    """In a row of vehicles that recedes, the cut where the nearest must end. Lengths are in camera heights."""
    drop, top, bottom = outlines.drop[span], outlines.top[span], outlines.bottom[span]
    near = int(drop.argmax())
    if drop[near] < 3 * LEAST_DROP or drop[allowed].min() > 0.9 * drop[near]:  # too far to tell, or not receding
        return 0
    points = outlines.feet[span, :2] / np.maximum(drop, LEAST_DROP)[:, None]
    angle = np.hypot(*(outlines.feet[span][0, :2] - outlines.feet[span][-1, :2])) / len(drop)  # of a column
    height = max((bottom[near] - top.min()) * angle / drop[near], 0.8)
    beyond = np.hypot(*(points - points[near]).T) > VEHICLE_LENGTH * height
    beyond &= allowed & (outlines.below[span] == GROUND)
    if not beyond.any():
        return 0
    candidates = np.flatnonzero(beyond)
    return int(candidates[np.abs(candidates - near).argmin()])
