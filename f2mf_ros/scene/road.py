"""The distance driven and the road's slope, from the flow of the road's surface."""

import math

import cv2
import numpy as np

from f2mf_ros.scene.epipolar import cross, dot
from f2mf_ros.scene.ground import Ground
from f2mf_ros.scene.keypoints import best_corners, follow_back, median
from f2mf_ros.scene.lens import View, at_unit_range

LATTICE = 8  # pixels between the points at which the road's motion is computed exactly
CELL, POINTS, FEWEST_POINTS, LEVELS = 6, 36, 6, 1
LANE = 1.6  # camera heights to either side of where the camera looks
OFF_LANE = 0.002  # The corners beside the lane are stronger, but are often kerbs and posts. They count this much.
LEAST_DROP = 1 / 16  # The road is used up to 16 camera heights away.
FLOW_NOISE = 0.25  # pixels
UNEVENNESS = 0.04  # of a point's range: kerbs and camber
AGREEMENT = 0.15  # the share by which a point's distance may differ from the median's and still support it
INDEPENDENT_POINTS = 100.0  # a second: the points share most of their error, so they count as no more than this


class RoadFlow:
    """Near road stretches too much between two pictures to be followed as it is.

    So the earlier picture is first warped by the motion that is expected, and only the remainder is measured.
    """

    def __init__(self, view: View) -> None:
        self._view: View | None = None
        self._identity = np.indices(view.size, np.float32)[::-1].transpose(1, 2, 0).copy()
        rows, columns = (math.ceil(side / LATTICE) for side in view.size)
        self._pixels = np.indices((rows, columns))[::-1].transpose(1, 2, 0) * LATTICE + (LATTICE - 1) / 2

    def match(
        self,
        view: View,
        greys: tuple[np.ndarray, np.ndarray],
        strength: np.ndarray,
        is_ground: np.ndarray,
        ground: Ground,
        rotation: np.ndarray,
        shift: np.ndarray,
    ) -> np.ndarray:
        """2xNx3: unit rays to points on the road, in the present and in the earlier picture.

        `greys` are those two pictures. `rotation` and `shift`, in camera heights, are the camera's expected motion.
        """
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
        weights = cv2.resize(in_lane, strength[half].shape[::-1], interpolation=cv2.INTER_NEAREST)
        points = best_corners(strength[half] * weights, is_ground[half], CELL, POINTS)
        if len(points) < FEWEST_POINTS:
            return np.zeros((2, 0, 3))
        coarse = view.pixels((self._rays[rows] + drop[..., None] * shift) @ rotation) - self._pixels[rows]
        warp = cv2.resize(coarse.astype(np.float32), None, fx=LATTICE, fy=LATTICE)[: bottom - top, :width]
        warp = cv2.add(warp, self._identity[top:bottom])
        warped = cv2.remap(greys[1], warp, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        places, found = follow_back(greys[0][top:bottom], warped, points, LEVELS)
        places = cv2.remap(warp, places[None], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
        points[:, 1] += top
        return view.rays(np.stack([points, places])[:, found])


def measure_distance(
    rays: np.ndarray, earlier: np.ndarray, direction: np.ndarray, ground: Ground, pixel_angle: float, seconds: float
) -> float | None:
    """How many camera heights the camera moved along `direction`, or None if the points do not agree on it.

    Each point's parallax is that distance times its drop. What is left over corrects the slope of `ground`.
    """
    if len(rays) < FEWEST_POINTS:
        return None
    rays = at_unit_range(rays)
    normals, flow = cross(earlier, direction), cross(rays, earlier)
    leverage = dot(normals, normals) + 1e-6
    parallax, drop = dot(flow, normals) / leverage, np.maximum(ground.drop(rays), LEAST_DROP / 2)
    noise = (FLOW_NOISE * pixel_angle) ** 2 / leverage
    # A point that left its epipolar line was mismatched.
    stray = (flow @ direction) ** 2 / leverage**2
    distances, spreads = parallax / drop, np.sqrt(noise) / drop
    usable = stray < 9 * noise + (AGREEMENT * parallax) ** 2
    if usable.sum() < FEWEST_POINTS:
        return None
    distance = median(distances[usable])
    agreeing = usable & (np.abs(distances - distance) < AGREEMENT * abs(distance) + spreads)
    if agreeing.sum() < max(FEWEST_POINTS, 0.4 * usable.sum()):
        return None

    errors = (parallax - distance * drop)[agreeing]
    terms = np.column_stack([drop, distance * rays[:, :2]])[agreeing]
    variances = (noise + (UNEVENNESS * parallax) ** 2)[agreeing] + errors**2
    weighted = terms.T / variances * min(1, INDEPENDENT_POINTS * seconds / len(errors))
    information, gradient = weighted @ terms, weighted @ errors
    coupling = information[0, 1:] / information[0, 0]
    before = ground.slope
    ground.inform(information[1:, 1:] - np.outer(coupling, information[0, 1:]), gradient[1:] - coupling * gradient[0])
    return float(distance + gradient[0] / information[0, 0] - coupling @ (ground.slope - before))
