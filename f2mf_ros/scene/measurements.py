"""What one picture says of each instance on the ground: its range, and from its flow, its velocity."""

from typing import NamedTuple

import numpy as np

from f2mf_ros.scene.categories import GROUND, OTHER, PERSON, UNKNOWN, Kind
from f2mf_ros.scene.egomotion import Step
from f2mf_ros.scene.ground import Ground
from f2mf_ros.scene.instances import Instances
from f2mf_ros.scene.lens import View, at_unit_range

EDGE_NOISE = 1.0  # pixels, of a region's border
LEAST_RANGE_ERROR = 0.03  # as a share of the range
FARTHEST = 150.0  # camera heights
# By the role of what is under an instance: the share by which its visible lower edge may be above its true one.
HIDDEN_FOOT = np.array([0.25, 0.0, 0.12, 0.3, 0.3, 0.3])
SMALLEST_SHARE = 0.3  # of its kind's height. Anything lower that stands on the road is a mislabelled patch of it.
TELLING_HEIGHT = 16  # pixels, from which an object tells of the ground
SIZE_PERSISTENCE = 8.0  # seconds over which an object's deviation from its kind's height counts only once

FLOW_NOISE = (0.12, 0.04)  # pixels, and a share of the flow
BOUNCE = 0.15  # pixels by which an object's flow may be off vertically, beside the camera's rotation
NARROW = 9.0  # pixels
OVERLAP = 3.0  # points whose errors are the same
ALONGSIDE_DOUBT = 15.0  # times the usual error
WIDEST_MOVEMENT = 1.0  # in one frame, as a share of the range


class Ranges(NamedTuple):
    metres: np.ndarray
    errors: np.ndarray  # as shares
    jitter: np.ndarray  # the part of those that changes from frame to frame
    plausible: np.ndarray


class Movements(NamedTuple):
    """Relative to the camera since the last picture, in units of each instance's range."""

    shifts: np.ndarray  # Nx2
    covariances: np.ndarray  # Nx2x2


def correct_ground(instances: Instances, typical: Kind, ground: Ground, height: float, seconds: float) -> None:
    """An object of known height shows its range, and so how high the ground is there."""
    drops = height * instances.rise / typical.height
    variances = (drops * typical.height_spread) ** 2 + ground.error**2
    telling = (instances.standing_on == GROUND) & ~instances.cut_at_top & ~instances.cut_at_side
    telling &= instances.boxes[:, 3] - instances.boxes[:, 1] >= TELLING_HEIGHT
    telling &= (drops - ground.drop(instances.foot)) ** 2 < 4 * variances
    if telling.any():
        feet = instances.foot[telling]
        ground.observe(feet[:, :2], feet[:, 2] + drops[telling], variances[telling] * SIZE_PERSISTENCE / seconds)


def measure_ranges(instances: Instances, typical: Kind, view: View, ground: Ground, height: float) -> Ranges:
    """Weighs where an instance meets the ground against how tall it looks. Both are linear in the inverse range."""
    edge = EDGE_NOISE * view.pixel_angle
    hidden = HIDDEN_FOOT[instances.standing_on] * instances.rise
    by_foot = (ground.drop(instances.foot) + hidden / 2) / height
    foot_variance = (ground.error**2 + edge**2 + hidden**2) / height**2
    by_size = (instances.rise + hidden / 2) / typical.height
    size_variance = (by_size * (typical.height_spread + instances.cut_at_top)) ** 2
    size_variance += (2 * edge**2 + hidden**2) / typical.height**2
    # A child, a van or a half-labelled object is far from the typical height. The ground then decides.
    size_variance *= 1 + (by_foot - by_size) ** 2 / (foot_variance + size_variance) * (by_foot > 0) / 2
    gain = foot_variance / (foot_variance + size_variance)
    inverse = np.maximum(by_foot + gain * (by_size - by_foot), 1 / (FARTHEST * height))
    errors = np.hypot(np.sqrt((1 - gain) * foot_variance) / inverse, LEAST_RANGE_ERROR)
    margin = 2 * np.sqrt(ground.error**2 + edge**2) / height
    lying = (typical.role == PERSON) * (instances.boxes[:, 2] - instances.boxes[:, 0]) * view.pixel_angle / 2
    flat = (np.maximum(instances.rise, lying) + 2 * edge) / typical.height < SMALLEST_SHARE * (by_foot - margin)
    flat &= (typical.role != OTHER) & ((instances.standing_on == GROUND) | (hidden < 3 * edge))
    floating = (by_foot + margin < -by_size) & (instances.standing_on != GROUND)
    jitter = np.hypot(np.hypot(edge, hidden) / (height * inverse), LEAST_RANGE_ERROR)
    return Ranges(1 / inverse, np.minimum(errors, 0.5), np.minimum(np.minimum(jitter, errors), 0.5), ~(flat | floating))


def measure_movements(instances: Instances, rays: np.ndarray, found: np.ndarray, view: View, step: Step) -> Movements:
    """`rays` are to those of the instances' points that have a depth, in this picture and in the one before.

    A point that is now at P was at P - D, which lay on the ray that the flow gives. That makes two linear equations
    for the movement D: one from the point's bearing and one from its elevation.
    """
    usable, both = instances.depths > 0, np.zeros((*instances.depths.shape, 2, 3))
    both[usable] = at_unit_range(np.array([rays[0], rays[1] @ step.rotation.T])).swapaxes(0, 1)
    usable[usable] = found
    now, before = both[:, :, 0], both[:, :, 1]
    x, y, z = before[..., 0], before[..., 1], before[..., 2]
    count, points = x.shape
    terms: np.ndarray = np.zeros((count, 2, points, 3))
    terms[:, 0, :, 0], terms[:, 0, :, 1] = -y, x
    terms[:, 1, :, 0], terms[:, 1, :, 1], terms[:, 1, :, 2] = z * x, z * y, -1
    flow = np.stack([now[..., 1] * x - now[..., 0] * y, z * (now[..., 0] * x + now[..., 1] * y) - now[..., 2]], 1)
    terms = (terms / np.where(usable, instances.depths, 1)[:, None, :, None]).reshape(count, -1, 3)

    # The fit starts from the median flow, so that points on the background do not lead it astray.
    ranked = np.sort(np.where(usable[:, None], flow, np.inf), 2)
    middle = ranked[np.arange(count), :, usable.sum(1) // 2, None]
    middle = np.where(np.isfinite(middle), middle, 0)
    noise = (FLOW_NOISE[0] * view.pixel_angle) ** 2 + FLOW_NOISE[1] ** 2 * (middle**2).sum(1)
    errors, flow = flow - middle, flow.reshape(count, -1, 1)
    prior = np.diag([WIDEST_MOVEMENT**-2, WIDEST_MOVEMENT**-2, (BOUNCE * view.pixel_angle) ** -2])
    for _ in range(2):
        weights = usable / (noise + (errors**2).sum(1))
        weighted = terms.swapaxes(1, 2) * np.concatenate([weights, weights], 1)[:, None]
        covariance = np.linalg.inv(weighted @ terms + prior)
        movement = covariance @ (weighted @ flow)
        errors = (flow - terms @ movement).reshape(count, 2, points)
    # The points' windows overlap, so their errors are not independent.
    # A window on a narrow instance also follows the background.
    narrowness = NARROW / (instances.boxes[:, 2] - instances.boxes[:, 0])
    # A vehicle alongside shows little but reflections, and neither its feet nor its end give their range.
    alongside = instances.cut_at_side & (instances.standing_on == UNKNOWN)
    doubt = OVERLAP * (1 + narrowness**4) * np.where(alongside, ALONGSIDE_DOUBT**2, 1)
    return Movements(movement[:, :2, 0], covariance[:, :2, :2] * doubt[:, None, None])
