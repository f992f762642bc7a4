"""From pixels to rays and back, through a pinhole, a distorting lens or a fisheye."""

from typing import Any

import cv2
import numpy as np

from f2mf_ros.frame import Camera

NO_ARRAY: Any = None  # for OpenCV's optional arguments, which its type hints do not allow to be None
NOWHERE = -1e5  # the pixel coordinate of a ray that the lens cannot see
WIDEST_ANGLE = np.radians(115)  # from the optical axis, for a fisheye
WIDEST_SLOPE = 6.0  # the tangent of that angle for any other lens: 80 degrees
TABLE_SIZE = 512
UNDISTORTION = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-2)  # OpenCV's five steps miss wide lenses
_undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 4's name, and OpenCV 5's


def _rising(values: np.ndarray) -> int:
    """How many of the first values rise. Beyond them a distortion polynomial folds back into the picture."""
    falls = np.flatnonzero(np.diff(values) <= 0)
    return int(falls[0]) + 1 if len(falls) else len(values)


class Lens:
    """Rays are unit vectors in the optical frame: x right, y down, z ahead. The last axis holds the coordinates."""

    def __init__(self, camera: Camera) -> None:
        self.k, self._fisheye = camera.k, camera.fisheye
        self.focal, self._centre = camera.k.diagonal()[:2], camera.k[:2, 2]
        self._distortion = np.array(camera.distortion)
        self._widest_slope = WIDEST_SLOPE
        if self._fisheye:
            angles = np.linspace(0, WIDEST_ANGLE, TABLE_SIZE)
            radii = angles * np.polyval([*self._distortion[::-1], 1], angles**2)
            self._angles, self._radii = angles[: _rising(radii)], radii[: _rising(radii)]
        elif camera.distortion:
            slopes = np.linspace(0, WIDEST_SLOPE, TABLE_SIZE)
            self._widest_slope = slopes[_rising(slopes * self._radial_factor(slopes**2)) - 1]

    def _radial_factor(self, square: np.ndarray) -> np.ndarray:
        k1, k2, _, _, k3, k4, k5, k6 = (*self._distortion, 0, 0, 0, 0)[:8]
        return (1 + square * (k1 + square * (k2 + square * k3))) / (1 + square * (k4 + square * (k5 + square * k6)))

    def _distort(self, points: np.ndarray, square: np.ndarray) -> np.ndarray:
        """OpenCV's model. `projectPoints` would take ten times as long, as it also computes the Jacobian."""
        x, y = points[..., :1], points[..., 1:]
        _, _, p1, p2, *_, s1, s2, s3, s4 = (*self._distortion, *[0] * 8)[:12]
        tangential = 2 * points * (p2 * x + p1 * y) + square * (p2 + s1, p1 + s3) + square**2 * (s2, s4)
        return points * self._radial_factor(square) + tangential

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        points = (pixels - self._centre) / self.focal
        rays = np.ones((*points.shape[:-1], 3))
        if self._fisheye:
            radius = np.hypot(points[..., 0], points[..., 1]) + 1e-12
            angle = np.interp(radius, self._radii, self._angles)
            rays[..., :2], rays[..., 2] = points * (np.sin(angle) / radius)[..., None], np.cos(angle)
            return rays
        if len(self._distortion) and points.size:
            flat = np.asarray(pixels, np.float64).reshape(-1, 1, 2)
            points = _undistort(flat, self.k, self._distortion, R=NO_ARRAY, P=NO_ARRAY, criteria=UNDISTORTION)
        rays[..., :2] = points.reshape(pixels.shape)
        return rays / np.sqrt(np.einsum("...i,...i", rays, rays))[..., None]

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """Of rays of any length. Both coordinates are NOWHERE for a ray outside the lens's reach."""
        sideways, depth = np.hypot(rays[..., :1], rays[..., 1:2]) + 1e-12, rays[..., 2:]
        if self._fisheye:
            angle = np.arctan2(sideways, depth)
            seen = angle <= self._angles[-1]
            points = rays[..., :2] * (np.interp(angle, self._angles, self._radii) / sideways)
        else:
            seen = sideways <= self._widest_slope * depth
            depth = np.maximum(depth, sideways / self._widest_slope)
            points = rays[..., :2] / depth
            if len(self._distortion):
                points = self._distort(points, (sideways / depth) ** 2)
        return np.where(seen, points * self.focal + self._centre, NOWHERE)


class View:
    """A lens on a vehicle. Its rays are in the vehicle's axes: x forward, y left, z up."""

    def __init__(self, lens: Lens, rotation: np.ndarray, size: tuple[int, int]) -> None:
        self.lens, self.rotation, self.size = lens, rotation, size
        self.pixel_angle = 1 / float(lens.focal.mean())  # radians
        # Where the vehicle's axis that is nearest to the camera's own is seen, as the column of a pixel.
        quarter = np.round(np.arctan2(rotation[1, 2], rotation[0, 2]) / (np.pi / 2)) * np.pi / 2
        self.axis_column = round(self.pixels(np.array([np.cos(quarter), np.sin(quarter), 0]))[0])

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        return self.lens.rays(pixels) @ self.rotation.T

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        return self.lens.pixels(rays @ self.rotation)


def sample(picture: np.ndarray, places: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """The picture's values at HxWx2 float32 pixels, with its border repeated."""
    return cv2.remap(picture, places, NO_ARRAY, interpolation, borderMode=cv2.BORDER_REPLICATE)


def at_unit_range(rays: np.ndarray) -> np.ndarray:
    """Scaled to a horizontal length of one, so that x and y are the bearing and z is the slope."""
    return rays / (np.hypot(rays[..., :1], rays[..., 1:2]) + 1e-9)


def turn_matrix(angle: float) -> np.ndarray:
    """2x2: turns points on the ground to the left."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])
