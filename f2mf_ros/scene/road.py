"""The distance driven and the road's slope, from the flow of the road's surface."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from f2mf_ros.scene.categories import GROUND
from f2mf_ros.scene.epipolar import CameraMotion, cross, dot
from f2mf_ros.scene.ground import Ground
from f2mf_ros.scene.keypoints import Picture, best_corners, distinct, follow_back, median
from f2mf_ros.scene.lens import View, at_unit_range, sample

LATTICE = 8  # pixels between the points at which the road's motion is computed exactly
CELL, POINTS, FEWEST_POINTS, LEVELS = 6, 32, 4, 2
LANE = 1.6  # camera heights to either side of where the camera looks
OFF_LANE = 0.002  # The corners beside the lane are stronger, but are often kerbs and posts. They count this much.
LEAST_DROP = 1 / 16  # The road is used up to 16 camera heights away.
FLOW_NOISE = 0.25  # pixels
UNEVENNESS = 0.04  # of a point's range: kerbs and camber
AGREEMENT = 0.15  # the share by which a point's distance may differ from the median's and still support it
LARGEST_ROLL_ERROR = math.radians(2.5)
REFLECTION = 0.5  # Near road flows faster than this share of the scene's median.
INDEPENDENT_POINTS = 10  # The points share most of their error, so they count as no more than this.


class RoadPoints(NamedTuple):
    rays: np.ndarray  # of unit range
    parallax: np.ndarray  # the distance moved over each one's range, which is that distance times its drop
    variance: np.ndarray


class RoadFlow:
    """Near road stretches too much between two pictures to be followed as it is.

    So the earlier picture is first warped by the motion that is expected, and only the remainder is measured.
    """

    def __init__(self, view: View, grey: np.ndarray) -> None:
        self._view: View | None = None
        self._identity = np.indices(view.size, np.float32)[::-1].transpose(1, 2, 0).copy()
        rows, columns = (math.ceil(side / LATTICE) for side in view.size)
        self._pixels = np.indices((rows, columns))[::-1].transpose(1, 2, 0) * LATTICE + (LATTICE - 1) / 2
        self.restart(grey)

    def restart(self, grey: np.ndarray) -> None:
        """Makes this the earlier picture."""
        self._earlier, self._rotation, self._path, self.seconds = grey, np.eye(3), np.zeros(3), 0.0

    def advance(self, rotation: np.ndarray, direction: np.ndarray, seconds: float) -> None:
        """Adds one frame's rotation and direction to the motion since the earlier picture."""
        self._rotation, self._path = rotation @ self._rotation, rotation @ self._path + direction * seconds
        self.seconds += seconds

    def measure(
        self, view: View, picture: Picture, ground: Ground, guess: float, motion: CameraMotion | None
    ) -> tuple[float | None, float | None]:
        """Camera heights driven since the earlier picture, and the road's slope to the left; None if not measured.

        Corrects `ground`, and restarts.
        """
        direction = self._path / math.sqrt(self._path @ self._path)
        rays, earlier = self._match(view, picture, ground, direction, guess)
        turned = earlier @ self._rotation.T
        if motion is not None and motion.clear:
            # What stays in place, or goes the wrong way, is dirt, a reflection, or the vehicle's own shadow.
            flow = rays - earlier
            kept = dot(flow, flow) > (REFLECTION * motion.parallax * view.pixel_angle) ** 2
            kept &= (turned - rays) @ motion.direction > 0
            rays, turned = rays[kept], turned[kept]
        self.restart(picture.grey)
        points = _triangulate(at_unit_range(rays), turned, direction, view.pixel_angle)
        if len(points.rays) < FEWEST_POINTS:
            return None, None
        roll = _fit_roll(points, ground) if motion is not None and motion.clear else None
        return _fit_distance(points, ground), roll

    def _match(self, view: View, picture: Picture, ground: Ground, direction: np.ndarray, guess: float) -> np.ndarray:
        """2xNx3: unit rays to points on the road, in this picture and in the earlier one."""
        if view is not self._view:
            self._view, self._rays = view, at_unit_range(view.rays(self._pixels))
            self._aside = np.abs(self._rays[..., :2] @ (view.rotation[1, 2], -view.rotation[0, 2]))
        drop = ground.drop(self._rays)
        near = np.flatnonzero(drop.max(1) > LEAST_DROP)
        if not len(near):
            return np.zeros((2, 0, 3))
        rows = slice(near[0], near[-1] + 1)
        top, bottom, width = rows.start * LATTICE, min(rows.stop * LATTICE, view.size[0]), view.size[1]
        half, drop = slice(top // 2, (bottom + 1) // 2), drop[rows]

        in_lane = np.where(self._aside[rows] < LANE * drop, np.float32(1), np.float32(OFF_LANE)) * (drop > LEAST_DROP)
        strength = picture.strength[half]
        strength = strength * cv2.resize(in_lane, strength.shape[::-1], interpolation=cv2.INTER_NEAREST)
        points = best_corners(strength, picture.roles[half] == GROUND, CELL, POINTS)
        if len(points) < FEWEST_POINTS:
            return np.zeros((2, 0, 3))
        coarse = (
            view.pixels((self._rays[rows] + drop[..., None] * (guess * direction)) @ self._rotation)
            - self._pixels[rows]
        )
        warp = cv2.resize(coarse.astype(np.float32), None, fx=LATTICE, fy=LATTICE)[: bottom - top, :width]
        warp = cv2.add(warp, self._identity[top:bottom])
        warped = sample(self._earlier, warp)
        places, found = follow_back(picture.grey[top:bottom], warped, points, LEVELS)
        earlier = sample(warp, places[None])[0]
        pixels = points + np.array([0, top])
        rays = view.rays(np.array([pixels, earlier]))
        along = view.pixels(rays[0] + 0.01 * direction) - pixels
        return rays[:, found & distinct(picture.grey[top:bottom], warped, points, places, along)]


def _triangulate(rays: np.ndarray, earlier: np.ndarray, direction: np.ndarray, pixel_angle: float) -> RoadPoints:
    """Leaves out the points that left their epipolar line, as they were mismatched."""
    normals, flow = cross(earlier, direction), cross(rays, earlier)
    leverage = dot(normals, normals) + 1e-6
    parallax, variance = dot(flow, normals) / leverage, (FLOW_NOISE * pixel_angle) ** 2 / leverage
    kept = (flow @ direction / leverage) ** 2 < 9 * variance + (AGREEMENT * parallax) ** 2
    return RoadPoints(rays[kept], parallax[kept], variance[kept])


def _fit_roll(points: RoadPoints, ground: Ground) -> float | None:
    """With no regard to what is expected, so that it shows a camera that is rolled."""
    rays, parallax, variance = points
    terms, variance = rays[:, 1:] - np.outer(rays[:, 0], (0, ground.slope[0])), variance + (UNEVENNESS * parallax) ** 2
    errors = np.zeros_like(parallax)
    for _ in range(3):
        weighted = terms.T / (variance + errors**2)
        covariance = cv2.invert(weighted @ terms + 1e-6 * np.eye(2))[1]
        sideways, upwards = line = covariance @ weighted @ parallax
        errors = parallax - terms @ line
    return float(-sideways / upwards) if covariance[0, 0] < (LARGEST_ROLL_ERROR * upwards) ** 2 else None


def _fit_distance(points: RoadPoints, ground: Ground) -> float | None:
    """In camera heights, or None if the points do not agree on it. What is left over corrects `ground`."""
    rays, parallax, noise = points
    drop = np.maximum(ground.drop(rays), LEAST_DROP / 2)
    distances = parallax / drop
    distance = median(distances)
    agreeing = np.abs(distances - distance) < AGREEMENT * abs(distance) + np.sqrt(noise) / drop
    if agreeing.sum() < max(FEWEST_POINTS, 0.4 * len(rays)):
        return None
    errors = (parallax - distance * drop)[agreeing]
    terms = np.column_stack([drop, distance * rays[:, :2]])[agreeing]
    variances = (noise + (UNEVENNESS * parallax) ** 2)[agreeing] + errors**2
    weighted = terms.T / variances * min(1, INDEPENDENT_POINTS / len(errors))
    information, gradient = weighted @ terms, weighted @ errors
    coupling = information[0, 1:] / information[0, 0]
    before = ground.slope
    ground.inform(information[1:, 1:] - np.outer(coupling, information[0, 1:]), gradient[1:] - coupling * gradient[0])
    return float(distance + gradient[0] / information[0, 0] - coupling @ (ground.slope - before))
