"""The distance driven and the road's slope, from the flow of the road's surface."""

import math

import cv2
import numpy as np

from f2mf_ros.scene.epipolar import cross, dot
from f2mf_ros.scene.ground import Ground
from f2mf_ros.scene.keypoints import best_corners, follow_back, median
from f2mf_ros.scene.lens import View, at_unit_range

LATTICE = 8  # pixels between the points at which the road's motion is computed exactly
CELL, POINTS, FEWEST_POINTS = 6, 48, 6
LEAST_DROP = 1 / 16  # The road is used up to 16 camera heights away.
FLOW_NOISE = 0.25  # pixels
UNEVENNESS = 0.04  # of a point's range: kerbs and camber
AGREEMENT = 0.15  # the share by which a point's distance may differ from the median's and still support it
INDEPENDENT_POINTS = 40.0  # a second: the points share most of their error, so they count as no more than this


class RoadFlow:
    """Near road stretches too much between two pictures to be followed as it is.

    So the earlier picture is first warped by the motion that is expected, and only the remainder is measured.
    """

    def __init__(self, view: View) -> None:
        self._size = view.size
        self._identity = np.indices(view.size, np.float32)[::-1].transpose(1, 2, 0).copy()
        rows, columns = (math.ceil(side / LATTICE) for side in view.size)
        self._pixels = np.indices((rows, columns))[::-1].transpose(1, 2, 0) * LATTICE + (LATTICE - 1) / 2
        self._rays = view.lens.rays(self._pixels)

    def match(
        self,
        view: View,
        greys: tuple[np.ndarray, np.ndarray],
        strength: np.ndarray,
        is_ground: np.ndarray,
        ground: Ground,
        rotation: np.ndarray,
        shift: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rays of unit range to points on the road, and unit rays to them from the earlier place, in the same axes.

        `greys` are the present and the earlier picture. `shift` is the camera's expected movement, in camera heights.
        """
        rays = at_unit_range(self._rays @ view.rotation.T)
        drop = ground.drop(rays)
        near = np.flatnonzero(drop.max(1) > LEAST_DROP)
        if not len(near):
            return np.zeros((0, 3)), np.zeros((0, 3))
        rows = slice(max(near[0] - 1, 0), near[-1] + 1)
        top, bottom = rows.start * LATTICE, min(rows.stop * LATTICE, self._size[0])

        coarse = view.pixels((rays[rows] + drop[rows, :, None] * shift) @ rotation) - self._pixels[rows]
        warp = cv2.resize(coarse.astype(np.float32), None, fx=LATTICE, fy=LATTICE)[: bottom - top, : self._size[1]]
        warp = warp + self._identity[top:bottom]
        warped = cv2.remap(greys[1], warp, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

        half = slice(top // 2, (bottom + 1) // 2)
        points = best_corners(strength[half], is_ground[half], CELL, POINTS)
        places, found = follow_back(greys[0][top:bottom], warped, points, levels=2)
        if not found.any():
            return np.zeros((0, 3)), np.zeros((0, 3))
        places = cv2.remap(warp, places[None, found], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
        now, before = view.rays(np.stack([points[found] + (0, top), places]))
        now = at_unit_range(now)
        usable = ground.drop(now) > LEAST_DROP
        return now[usable], before[usable] @ rotation.T


def measure_distance(
    rays: np.ndarray, earlier: np.ndarray, direction: np.ndarray, ground: Ground, pixel_angle: float, seconds: float
) -> float | None:
    """How many camera heights the camera moved along `direction`, or None if the points do not agree on it.

    Each point's parallax is that distance times its drop. What is left over corrects the slope of `ground`.
    """
    if len(rays) < FEWEST_POINTS:
        return None
    normals, flow = cross(earlier, direction), cross(rays, earlier)
    leverage = dot(normals, normals) + 1e-6
    parallax, drop = dot(flow, normals) / leverage, ground.drop(rays)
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
