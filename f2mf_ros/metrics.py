"""Scores of label maps and of their confidence."""

from collections.abc import Sequence

import numpy as np


class Confusion:
    """Pixel counts by true and predicted class. Truth outside the classes is ignored."""

    def __init__(self, classes: int, counts: np.ndarray | None = None) -> None:
        self.classes = classes
        # The last row and column stand for no class.
        self.counts = np.zeros((classes + 1, classes + 1), np.int64) if counts is None else counts

    def add(self, truth: np.ndarray, predicted: np.ndarray) -> "Confusion":
        size = self.classes + 1
        pairs = np.minimum(truth, self.classes).astype(np.uint16) * size + np.minimum(predicted, self.classes)
        self.counts += np.bincount(pairs.ravel(), minlength=size * size).reshape(size, size)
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
        self.counts += np.bincount((confidence.astype(np.uint16) * 2 + right).ravel(), minlength=512).reshape(256, 2)

    def error(self) -> float:
        """Expected calibration error over bins of equal width."""
        total = self.counts.sum(1)
        surplus = total * np.arange(256) / 255 - self.counts[:, 1]
        return float(np.abs(surplus.reshape(self.BINS, -1).sum(1)).sum() / max(total.sum(), 1))
