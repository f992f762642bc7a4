"""Which part of the camera's picture is looked at, and which pixels get a label."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.io.decode import read_picture

WHOLE = (0.0, 0.0, 1.0, 1.0)


def check_crop(crop: Sequence[float]) -> tuple[float, ...]:
    if len(crop) != 4 or not (0 <= crop[0] < crop[2] <= 1 and 0 <= crop[1] < crop[3] <= 1):
        raise F2MFError(f"crop must be left, top, right and bottom as shares from 0 to 1, not {list(crop)}")
    return tuple(map(float, crop))


def window(crop: Sequence[float], size: tuple[int, int]) -> tuple[slice, slice]:
    """The rows and columns of the crop; at least one of each."""

    def span(start: float, end: float, length: int) -> slice:
        first = min(round(start * length), length - 1)
        return slice(first, max(round(end * length), first + 1))

    left, top, right, bottom = crop
    return span(top, bottom, size[0]), span(left, right, size[1])


def cropped(picture: np.ndarray, crop: Sequence[float]) -> np.ndarray:
    return picture[window(crop, (picture.shape[0], picture.shape[1]))]


class Mask:
    """A picture of any size that is dark where the camera sees the car itself. With no path, nothing is hidden."""

    def __init__(self, path: str | Path | None = None) -> None:
        self._dark = None
        self._resized = np.zeros((0, 0), bool)
        if path:
            grey = read_picture(Path(path).expanduser()).max(2)
            if not grey.any():
                raise F2MFError(f"the mask {path} is black all over: make it white where the scene is")
            self._dark = (grey <= grey.max() // 2).astype(np.uint8)

    def hidden(self, size: tuple[int, int]) -> np.ndarray | None:
        if self._dark is None:
            return None
        if (resized := self._resized).shape != size:  # Another thread may replace it meanwhile.
            resized = cv2.resize(self._dark, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT).astype(bool)
            self._resized = resized
        return resized
