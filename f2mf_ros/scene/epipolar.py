"""The camera's rotation and direction of travel between two pictures, from the flow of what stands still."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from f2mf_ros.scene.keypoints import median

FEWEST_POINTS = 12
ITERATIONS = 4
FLOW_NOISE = 0.08  # pixels: the least error that is assumed of a point's flow
SPREAD_PER_MEDIAN = 1.5  # the standard deviation of normal errors, over their median size
ROTATION_SPREAD = 0.03  # radians that a rotation may differ from the guess
DIRECTION_SPREAD = 0.15  # the same for the direction. It decides only while the camera stands still.
LEAST_PARALLAX = 0.12  # pixels, in a picture that moves
LARGEST_DIRECTION_ERROR = math.radians(3)  # Noise alone gives about 8 degrees.
AMPLE_PARALLAX, LARGEST_MISFIT = 1.0, 0.2  # pixels
PRIOR = np.diag([ROTATION_SPREAD**-2] * 3 + [DIRECTION_SPREAD**-2] * 2)


class CameraMotion(NamedTuple):
    """All in the axes of the later picture."""

    rotation: np.ndarray  # 3x3: takes a direction in the earlier picture's axes into the later one's
    direction: np.ndarray  # the unit vector along which the camera moved. It points backwards in reverse.
    direction_error: float  # radians
    parallax: float  # pixels: the median flow that the rotation does not explain
    misfit: float  # pixels: the median distance of a point from its epipolar line
    approach: float  # the distance moved, as a share of the median range of the points

    @property
    def moving(self) -> bool:
        return self.parallax > LEAST_PARALLAX

    @property
    def clear(self) -> bool:
        """Whether the direction was measured."""
        return self.moving and self.direction_error < LARGEST_DIRECTION_ERROR

    @property
    def poor(self) -> bool:
        """Whether the fit explains little of the flow, as when it started from a guess that was far off."""
        return self.parallax > AMPLE_PARALLAX and (self.misfit > LARGEST_MISFIT or not self.clear)

    @property
    def turn(self) -> float:
        """Radians to the left."""
        return math.atan2(self.rotation[0, 1], self.rotation[0, 0])


def turning(turn: float) -> np.ndarray:
    """The rotation of a camera that only turns to the left."""
    return cv2.Rodrigues(np.array([0.0, 0.0, -turn]))[0]


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of Nx3 arrays, or with one vector; `np.cross` takes five times as long."""
    after, before = [1, 2, 0], [2, 0, 1]
    return a.take(after, -1) * b.take(before, -1) - a.take(before, -1) * b.take(after, -1)


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", a, b)


def estimate_motion(
    rays: np.ndarray, earlier: np.ndarray, turn: float, direction: np.ndarray, pixel_angle: float
) -> CameraMotion | None:
    """Gauss-Newton on each point's distance from its epipolar line, with Cauchy weights, from a guess of the motion.

    `rays` and `earlier` are Nx3 unit rays to the same points. None if they are too few.
    """
    if len(rays) < FEWEST_POINTS:
        return None
    rotation = turning(turn)
    x, y, _ = direction
    left = np.array([-y, x, 0.0]) / math.hypot(x, y)
    tangents = np.array([left, cross(direction, left)])
    change, travel = np.zeros(5), direction
    jacobian = np.empty((len(rays), 5))
    for _ in range(ITERATIONS):
        turned = earlier @ rotation.T
        normals, along = cross(turned, rays), turned @ travel
        # Dividing by the sine of the angle to the direction of travel makes each error an angle.
        scale = (1.002 - along**2) ** -0.5
        errors = normals @ travel * scale
        jacobian[:, :3] = along[:, None] * rays - travel  # as turned · rays is 1, to first order
        # Without the second term, noise would pull the direction towards the middle of the points.
        jacobian[:, 3:] = (normals + turned * (errors * along * scale)[:, None]) @ tangents.T
        jacobian *= scale[:, None]
        noise = max(SPREAD_PER_MEDIAN * median(np.abs(errors)), FLOW_NOISE * pixel_angle)
        weighted = jacobian.T / (noise**2 + errors**2 / 2)
        covariance = cv2.invert(weighted @ jacobian + PRIOR)[1]
        step = -covariance @ (weighted @ errors + PRIOR @ change)
        change += step
        rotation = cv2.Rodrigues(step[:3])[0] @ rotation
        travel = direction + change[3:] @ tangents
        travel /= math.sqrt(travel @ travel)
    flow = rays - earlier @ rotation.T
    if median(flow @ travel) > 0:  # Points close in on the direction that the camera moves away from.
        travel = -travel
    lengths, error = np.sqrt(dot(flow, flow)), math.sqrt(covariance[3, 3] + covariance[4, 4])
    parallax, misfit = median(lengths) / pixel_angle, noise / SPREAD_PER_MEDIAN / pixel_angle
    return CameraMotion(rotation, travel, error, parallax, misfit, median(lengths * scale))
