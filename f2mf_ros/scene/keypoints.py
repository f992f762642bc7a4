"""Sparse optical flow: which points to follow, and where they were in the picture before."""

from typing import NamedTuple

import cv2
import numpy as np

from f2mf_ros.scene.lens import NO_ARRAY, sample

WINDOW = (9, 9)
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
FAINTEST_CORNER = 4e-6  # `cornerMinEigenVal` of a patch that varies by about one grey level
LARGEST_MISMATCH = 24.0  # mean difference in grey levels between a point's two windows
PATCH = (np.indices((7, 7)).reshape(2, -1).T - 3).astype(np.float32)
RIVAL_DISTANCE, DISTINCT = 2.0, 0.6  # pixels, and the share of a rival's squared error that a match must stay under


class Picture(NamedTuple):
    grey: np.ndarray
    strength: np.ndarray  # of corners, at half the size, which is a quarter of the work
    roles: np.ndarray  # at half the size

    @classmethod
    def of(cls, grey: np.ndarray, roles: np.ndarray) -> "Picture":
        return cls(grey, cv2.cornerMinEigenVal(cv2.pyrDown(grey), 3), np.ascontiguousarray(roles[::2, ::2]))


def best_corners(strength: np.ndarray, allowed: np.ndarray, cell: int, count: int) -> np.ndarray:
    """Nx2 pixels: the strongest allowed corner in each square of `cell` half-size pixels, and of those the best.

    `allowed` is a mask of the size of `strength`. It is eroded, since a point on an outline follows neither side.
    """
    scores = strength * cv2.erode(allowed.view(np.uint8), NO_ARRAY, borderValue=(0,))
    rows, columns = scores.shape[0] // cell, scores.shape[1] // cell
    top = scores.shape[0] - rows * cell  # The rows that are left over are the sky's.
    cells = scores[top:, : columns * cell].reshape(rows, cell, columns, cell).swapaxes(1, 2).reshape(-1, cell * cell)
    inner = cells.argmax(1)
    best = cells[np.arange(len(cells)), inner]
    chosen = np.argsort(-best)[:count]
    chosen = chosen[best[chosen] > FAINTEST_CORNER]
    points = np.empty((len(chosen), 2), np.float32)
    points[:, 0] = chosen % max(columns, 1) * cell + inner[chosen] % cell
    points[:, 1] = chosen // max(columns, 1) * cell + inner[chosen] // cell + top
    return 2 * points


def follow_back(
    grey: np.ndarray, earlier: np.ndarray, points: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where the Nx2 float32 `points` of `grey` are in `earlier`, and which of them were found."""
    if not len(points):
        return points, np.zeros(0, bool)
    places, status, mismatch = cv2.calcOpticalFlowPyrLK(
        grey, earlier, points, NO_ARRAY, winSize=WINDOW, maxLevel=levels, criteria=STOP, minEigThreshold=1e-5
    )
    found = (status[:, 0] > 0) & (mismatch[:, 0] < LARGEST_MISMATCH)
    return np.where(found[:, None], places, points), found


def distinct(
    grey: np.ndarray, earlier: np.ndarray, points: np.ndarray, places: np.ndarray, along: np.ndarray
) -> np.ndarray:
    """Which points match their places clearly better than places a little further `along` or back.

    On noise, or along a painted line, Lucas-Kanade stays at its first guess, and so would confirm any speed.
    """
    step = along * (RIVAL_DISTANCE / (np.hypot(along[:, :1], along[:, 1:]) + 1e-9))
    rivals = (np.concatenate([places, places + step, places - step])[:, None] + PATCH).astype(np.float32)
    patches = sample(earlier, rivals)
    own = sample(grey, points[:, None] + PATCH, cv2.INTER_NEAREST)
    errors = (patches.reshape(3, *own.shape).astype(np.float32) - own).var(2)
    return errors[0] < DISTINCT * np.minimum(errors[1], errors[2])


def median(values: np.ndarray, share: float = 0.5) -> float:
    """Or another quantile, by nearest rank. On a hundred values `np.median` spends ten times as long on its checks."""
    return float(np.sort(values)[int(share * (len(values) - 1) + 0.5)])
