"""Sparse optical flow: which points to follow, and where they were in the picture before."""

import cv2
import numpy as np

WINDOW = (9, 9)
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
FAINTEST_CORNER = 4e-6  # `cornerMinEigenVal` of a patch that varies by about one grey level
LARGEST_MISMATCH = 24.0  # mean difference in grey levels between a point's two windows


def corner_strength(grey: np.ndarray) -> np.ndarray:
    """At half the picture's size, which is a quarter of the work."""
    return cv2.cornerMinEigenVal(cv2.pyrDown(grey), 3)


def best_corners(strength: np.ndarray, allowed: np.ndarray, cell: int, count: int) -> np.ndarray:
    """Nx2 pixels: the strongest allowed corner in each square of `cell` half-size pixels, and of those the best.

    `allowed` is a uint8 mask of the size of `strength`. It is eroded, since a point on an outline follows neither side.
    """
    scores = strength * cv2.erode(allowed, None, borderValue=0)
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
    places, found, mismatch = cv2.calcOpticalFlowPyrLK(
        grey, earlier, points, None, winSize=WINDOW, maxLevel=levels, criteria=STOP, minEigThreshold=1e-5
    )
    found = (found[:, 0] > 0) & (mismatch[:, 0] < LARGEST_MISMATCH)
    return np.where(found[:, None], places, points), found


def median(values: np.ndarray, share: float = 0.5) -> float:
    """Or another quantile, by nearest rank. On a hundred values `np.median` spends ten times as long on its checks."""
    return float(np.sort(values)[int(share * (len(values) - 1) + 0.5)])
