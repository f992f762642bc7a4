"""Label maps that a model made, kept on disk so that it makes each one once."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from f2mf_ros.system.files import write_whole


def cached_labels(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The map in the PNG file `path`. It is computed and stored if the file is missing or damaged."""
    labels = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) if path.exists() else None
    if labels is None:
        labels = compute()
        write_whole(path, cv2.imencode(".png", labels, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes())
    return labels
