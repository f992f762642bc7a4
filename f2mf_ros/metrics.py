"""Scores of label maps, of their confidence, and of flow."""

from collections.abc import Sequence

import cv2
import numpy as np


def _joint_counts(first: np.ndarray, second: np.ndarray, columns: int) -> np.ndarray:
    """256 x `columns`: how often each pair of byte values occurs."""
    counts = np.zeros((256, columns), np.int64)
    flat = [np.asarray(values, np.uint8).reshape(1, -1) for values in (first, second)]
    for start in range(0, first.size, 2**24):  # OpenCV answers in float32, which is exact up to there.
        parts = [values[:, start : start + 2**24] for values in flat]
        counts += cv2.calcHist(parts, [0, 1], None, [256, columns], [0, 256, 0, columns]).astype(np.int64)
    return counts


class Confusion:
    """Pixel counts by true and predicted class. Truth outside the classes is ignored."""

    def __init__(self, classes: int, counts: np.ndarray | None = None) -> None:
        self.classes = classes
        # The last row and column stand for no class.
        self.counts = np.zeros((classes + 1, classes + 1), np.int64) if counts is None else counts

    def add(self, truth: np.ndarray, predicted: np.ndarray) -> "Confusion":
        counts = _joint_counts(truth, predicted, 256)
        edges = np.arange(self.classes + 1)
        self.counts += np.add.reduceat(np.add.reduceat(counts, edges, 0), edges, 1)
        return self

    def iou(self) -> np.ndarray:
        """Each class's intersection over union in percent; NaN where neither side has the class."""
        counts = self.counts[:-1]
        hits = counts.diagonal()
        union = counts.sum(1) + counts.sum(0)[:-1] - hits
        return np.where(union > 0, 100 * hits / np.maximum(union, 1), np.nan)

    def miou(self, ids: Sequence[int] | None = None) -> float:
        """The mean over the classes `ids` (all by default) that occur; NaN if none does."""
        iou = self.iou() if ids is None else self.iou()[list(ids)]
        present = iou[~np.isnan(iou)]
        return float(present.mean()) if present.size else float("nan")


class Calibration:
    """How often labels are right, by their uint8 confidence."""

    BINS = 16

    def __init__(self) -> None:
        self.counts = np.zeros((256, 2), np.int64)  # wrong, right

    def add(self, confidence: np.ndarray, right: np.ndarray) -> None:
        self.counts += _joint_counts(confidence, right, 2)

    def curve(self, bins: int) -> list[dict[str, float]]:
        """For each bin that has pixels: their mean value from 0 to 1, their share of all, and how many are right."""
        total, where = self.counts.sum(1), np.arange(256) * bins // 256
        pixels, value, right = (
            np.bincount(where, sums) for sums in (total, total * np.arange(256) / 255, self.counts[:, 1])
        )
        return [
            {"value": round(v / n, 4), "share": round(n / int(total.sum()), 6), "right": round(r / n, 4)}
            for n, v, r in zip(pixels.tolist(), value.tolist(), right.tolist(), strict=True)
            if n
        ]

    def error(self) -> float:
        """Expected calibration error over bins of equal width."""
        total = self.counts.sum(1)
        surplus = total * np.arange(256) / 255 - self.counts[:, 1]
        return float(np.abs(surplus.reshape(self.BINS, -1).sum(1)).sum() / max(total.sum(), 1))


class FlowError:
    """The errors of flows, averaged over each pair's known pixels and then over the pairs."""

    def __init__(self) -> None:
        self.pairs: list[tuple[float, float, float]] = []

    def add(self, truth: np.ndarray, estimate: np.ndarray) -> "FlowError":
        known = ~np.isnan(truth[..., 0])
        if known.any():
            (u, v), (x, y) = truth[known].T.astype(np.float64), estimate[known].T
            endpoint = np.hypot(u - x, v - y)
            # Between (u, v, 1) and (x, y, 1), from the lengths of their cross and dot products.
            angle = np.degrees(np.arctan2(np.hypot(endpoint, u * y - v * x), 1 + u * x + v * y))
            outlier = (endpoint > 3) & (endpoint > 0.05 * np.hypot(u, v))
            self.pairs.append((endpoint.mean(), angle.mean(), 100 * outlier.mean()))
        return self

    def means(self) -> dict[str, float]:
        """Endpoint error in pixels, angular error in degrees, and KITTI's outliers in percent."""
        return dict(zip(("endpoint", "angular", "outliers"), np.mean(self.pairs, 0).tolist(), strict=True))
