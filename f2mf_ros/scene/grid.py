"""The occupancy grid: ground that is seen to be free, the feet of fixed obstacles, and the road users' footprints."""

from dataclasses import dataclass

import cv2
import numpy as np

from f2mf_ros.scene.categories import FIXED, GROUND, UNKNOWN
from f2mf_ros.scene.lens import NO_ARRAY, View, at_unit_range

RESOLUTION = 0.25  # metres
SIDE = 192  # cells, so 48 m
AHEAD = 20.0  # metres from the camera to the grid's middle, in the direction that it looks
LATTICE = 6  # cells between the points whose pixels are computed exactly
UNSEEN, TAKEN = -1, 100  # as in nav_msgs/OccupancyGrid
OCCUPIED = 50  # the value from which a cell is an obstacle
LEAST_DROP = 0.04  # Beyond 25 camera heights, one row of pixels spans metres of ground.
FIXED_ROWS = 4  # A fixed obstacle rises at least this many pixels from the ground.
FIXED_HEIGHT = 0.25  # and this many camera heights, which a mislabelled stain on the road does not
# A footprint is drawn widened by each of these many standard deviations, with the Gaussian's value there.
CONTOURS = tuple((sigmas, float(np.exp(-(sigmas**2) / 2))) for sigmas in (2.0, 1.1))
SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Grid:
    cells: np.ndarray  # int8, in rows of y: -1 for ground that was not seen, else 0 (free) to 100 (taken)
    resolution: float  # metres
    origin: tuple[float, float]  # x and y of the outer corner of cell 0, 0

    def at(self, x: float, y: float) -> int:
        """The value of the cell that holds this point; -1 outside the grid."""
        column, row = (int(np.floor((v - o) / self.resolution)) for v, o in zip((x, y), self.origin, strict=True))
        inside = 0 <= row < self.cells.shape[0] and 0 <= column < self.cells.shape[1]
        return int(self.cells[row, column]) if inside else UNSEEN


def grid_origin(view: View) -> np.ndarray:
    """From the camera. It moves in steps of 4 m, so that it stays put while a mounting is learnt."""
    return np.round(AHEAD * view.rotation[:2, 2] / 4) * 4 - SIDE * RESOLUTION / 2


_LATTICE_POINTS = (np.indices((SIDE // LATTICE,) * 2)[::-1].transpose(1, 2, 0) + 0.5) * LATTICE * RESOLUTION
_CELLS_BY_ROLE = np.where(np.arange(256) == GROUND, 0, UNSEEN).astype(np.int8)


def fixed_cells(roles: np.ndarray, view: View, slope: np.ndarray, height: float, origin: np.ndarray) -> np.ndarray:
    """The grid with no road users. Only a cell whose own pixel shows ground is free."""
    points = _LATTICE_POINTS + origin
    pixels = view.pixels(np.concatenate([points, (points @ slope - height)[..., None]], 2))
    places = cv2.resize(pixels.astype(np.float32), (SIDE, SIDE))
    cells = cv2.LUT(cv2.remap(roles, places, NO_ARRAY, cv2.INTER_NEAREST, borderValue=(UNKNOWN,)), _CELLS_BY_ROLE)

    # A fixed obstacle's foot is a pixel with ground below it, and more of the obstacle above.
    feet = np.flatnonzero((roles[FIXED_ROWS:-1] == FIXED) & (roles[FIXED_ROWS + 1 :] == GROUND))
    y, x = np.divmod(feet, roles.shape[1])
    y += FIXED_ROWS
    rays = at_unit_range(view.rays(np.stack([x, y + 0.5], 1)))
    drop = rays[:, :2] @ slope - rays[:, 2]
    rise = np.maximum(drop * (FIXED_HEIGHT / view.pixel_angle), FIXED_ROWS).astype(int)
    solid = drop > LEAST_DROP
    for rows in (rise // 2, rise):
        solid &= roles[np.maximum(y - rows, 0), x] != GROUND
    places = (rays[solid, :2] * (height / drop[solid, None]) - origin) / RESOLUTION
    columns, rows = places[((places >= 0) & (places < SIDE)).all(1)].astype(int).T
    cells[rows, columns] = TAKEN
    return cells


def with_footprints(
    fixed: np.ndarray, origin: np.ndarray, footprints: np.ndarray, covariances: np.ndarray, peaks: np.ndarray
) -> np.ndarray:
    """`fixed` with NxCx2 convex footprints, each at its peak value and fading outwards by its 2x2 covariance."""
    inside = np.abs(footprints[:, 0] - origin - SIDE * RESOLUTION / 2).max(1, initial=0) < SIDE * RESOLUTION / 2 + 4
    if not inside.any():
        return fixed.copy()
    footprints, covariances, peaks = footprints[inside], covariances[inside], peaks[inside]
    # The widened outline touches, in each of a dozen directions, the footprint's corner plus the error ellipse.
    directions = _DIRECTIONS
    corners = footprints[np.arange(len(peaks))[:, None], (directions @ footprints.swapaxes(1, 2)).argmax(2)]
    stretched = directions @ covariances
    outwards = stretched / np.sqrt((stretched * directions).sum(2, keepdims=True) + 1e-9)
    sigmas, values = np.array([*CONTOURS, (0, 1)]).T
    outlines = corners + sigmas[:, None, None, None] * outwards
    outlines, levels = (
        _in_cells(outlines, origin).reshape(-1, len(directions), 2),
        (values[:, None] * peaks).round().ravel(),
    )
    drawn = np.full_like(fixed, UNSEEN)
    order = np.argsort(levels)
    for outline, level in zip(outlines[order], levels[order].tolist(), strict=True):
        cv2.fillConvexPoly(drawn, outline, level, cv2.LINE_8, SUBPIXEL_BITS)
    # A small chance must not make unseen ground look nearly free.
    shown = (drawn >= OCCUPIED) | (fixed != UNSEEN)
    return cv2.copyTo(cv2.max(drawn, fixed), shown.view(np.uint8), fixed.copy())


def with_outlines(fixed: np.ndarray, origin: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`fixed`, with the convex hull of each of NxCx2 sets of points taken."""
    cells = fixed.copy()
    for corners in _in_cells(points, origin):
        cv2.fillConvexPoly(cells, cv2.convexHull(corners), (TAKEN,), cv2.LINE_8, SUBPIXEL_BITS)
    return cells


def free_space(roles: np.ndarray, view: View, slope: np.ndarray, height: float) -> np.ndarray:
    """Nx2 from the camera: in each column of the picture, the far end of the nearest stretch of ground."""
    upwards = cv2.transpose(cv2.flip((roles == GROUND).view(np.uint8), 0))
    ends = upwards[:, :-1] > upwards[:, 1:]
    x, steps = np.arange(len(ends)), ends.argmax(1)
    found = ends[x, steps]
    rays = at_unit_range(view.rays(np.stack([x[found], len(roles) - 1 - steps[found]], 1)))
    return rays[:, :2] * (height / np.maximum(rays[:, :2] @ slope - rays[:, 2], LEAST_DROP))[:, None]


def _in_cells(points: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return (((points - origin) / RESOLUTION - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)


_ANGLES = (np.arange(12) + 0.5) * np.pi / 6
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)
