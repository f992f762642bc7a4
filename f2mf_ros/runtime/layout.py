"""Where one frame's maps go in the camera's picture, and which of their pixels get a label."""

from dataclasses import dataclass

import cv2
import numpy as np

from f2mf_ros.classes import UNLABELLED, Classes
from f2mf_ros.runtime.maps import CoarseMap, ScoreMap, Size, resized, resized_labels, size_within
from f2mf_ros.runtime.region import Mask, cropped, window
from f2mf_ros.system.lazy import lazy

THUMBNAIL_CELLS = 84 * 48  # the area of the maps that the self-check compares
MARGIN_STEPS = 16  # for each logit by which the ego vehicle leads


def _fill(values: np.ndarray, where: np.ndarray, fill: int) -> None:
    """A bonnet takes few rows, and the others are not visited."""
    if (rows := np.flatnonzero(where.any(1))).size:
        band = slice(rows[0], rows[-1] + 1)
        np.copyto(
            values[band], values.dtype.type(fill), where=where[band] if values.ndim == 2 else where[band, :, None]
        )


@dataclass(frozen=True)
class Layout:
    size: tuple[int, int]  # the camera's
    crop: tuple[float, ...]
    mask: Mask
    threshold: float  # pixels of a lower confidence are unlabelled
    classes: Classes
    present: CoarseMap  # It says where the ego vehicle is, which is there in every forecast too.

    @property
    def crop_size(self) -> Size:
        rows, columns = window(self.crop, self.size)
        return rows.stop - rows.start, columns.stop - columns.start

    @property
    def thumbnail_size(self) -> Size:
        return size_within(self.crop_size, THUMBNAIL_CELLS)

    def ego_vehicle(self, size: Size) -> np.ndarray | None:
        """True where the crop, at this size, shows the vehicle that carries the camera; None if it shows none."""
        margin = self.present.ego_margin if isinstance(self.present, ScoreMap) else None
        if margin is None:
            return None
        # As bytes, which are resized several times as fast as floats.
        return resized((128 + MARGIN_STEPS * margin).clip(0, 255).astype(np.uint8), size) >= 128

    @lazy
    def _ego_vehicle(self) -> np.ndarray | None:
        return self.ego_vehicle(self.crop_size)

    def small_labels(self, size: Size) -> np.ndarray:
        """The present's labels of the crop alone, at this size."""
        labels = self.present.labels(size)
        if (ego_vehicle := self.ego_vehicle(size)) is not None:
            labels[ego_vehicle] = UNLABELLED
        if (hidden := self.mask.hidden(self.size)) is not None:
            labels[resized_labels(cropped(hidden, self.crop).view(np.uint8), size) > 0] = UNLABELLED
        if self.threshold:
            labels[resized(self.present.confidence(), size) < self.threshold] = UNLABELLED
        return labels

    def place(self, inner: np.ndarray, fill: int = 0) -> np.ndarray:
        """The crop's map in the whole picture, with `fill` outside the crop, on the ego vehicle and under the mask."""
        whole = inner
        if self._ego_vehicle is not None:
            _fill(inner, self._ego_vehicle, fill)
        if inner.shape[:2] != self.size:
            whole = np.full((*self.size, *inner.shape[2:]), fill, inner.dtype)
            whole[window(self.crop, self.size)] = inner
        if (hidden := self.mask.hidden(self.size)) is not None:
            _fill(whole, hidden, fill)
        return whole

    def enlarge(self, coarse: np.ndarray) -> np.ndarray:
        return self.place(resized(coarse, self.crop_size))

    def enlarge_shares(self, shares: np.ndarray) -> np.ndarray:
        """Values from 0 to 1 as a uint8 map."""
        return self.enlarge(cv2.convertScaleAbs(shares, alpha=255))
