"""Scores of a label map's confidence, and of flow."""

import numpy as np

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.ops.confusion import joint_counts


def sample_pixels(picture: np.ndarray, stride: int) -> np.ndarray:
    """The middle pixel of each whole square of `stride` pixels."""
    height, width = (side // stride * stride for side in picture.shape[:2])
    return np.ascontiguousarray(picture[stride // 2 : height : stride, stride // 2 : width : stride])


def correctness(truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For `Calibration`: 1 where a label is right, 0 where it is wrong, and 2 where the truth is not known."""
    return np.maximum((truth == labels).view(np.uint8), 2 * (truth == UNLABELLED).view(np.uint8))


class Calibration:
    """How often labels are right, by their uint8 confidence."""

    BINS = 16

    def __init__(self) -> None:
        self.counts = np.zeros((256, 2), np.int64)  # wrong, right

    def add(self, confidence: np.ndarray, right: np.ndarray) -> None:
        """Pixels where `right` is neither 0 nor 1 are left out."""
        self.counts += joint_counts(confidence, right, 2)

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
