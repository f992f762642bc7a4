"""Rough polygons on a few pictures or drives: where the ego vehicle is, and any class that needs a hint."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from f2mf_ros.datasets.tables import read_table
from f2mf_ros.errors import F2MFError

EGO_VEHICLE = "ego vehicle"


class Region(NamedTuple):
    name: str  # a class, or EGO_VEHICLE
    polygon: np.ndarray  # Nx2: x and y as shares of the picture. With none, the picture does not show the class.

    def corners(self, size: tuple[int, ...]) -> np.ndarray:
        """The polygon in the pixels of a picture of this height and width."""
        return (self.polygon * size[::-1]).round().astype(np.int32)


def read_regions(path: Path) -> dict[str, list[Region]]:
    """By the name of the picture or drive, without its suffix."""
    regions = defaultdict(list)
    for picture, name, numbers in read_table(path, "name", "class", "polygon"):
        try:
            polygon = np.array(numbers.split(), float).reshape(-1, 2)
            if len(polygon) in (1, 2) or not ((polygon >= 0) & (polygon <= 1)).all():
                raise ValueError(numbers)
        except ValueError as error:
            raise F2MFError(
                f"in {path}, {picture} needs three or more corners like `x y x y x y`, from 0 to 1, not: {numbers}"
            ) from error
        regions[picture].append(Region(name, polygon))
    return dict(regions)
