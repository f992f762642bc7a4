"""Counting where two label maps agree."""

from collections.abc import Sequence

import cv2
import numpy as np


def joint_counts(first: np.ndarray, second: np.ndarray, columns: int) -> np.ndarray:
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
        counts = joint_counts(truth, predicted, 256)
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
