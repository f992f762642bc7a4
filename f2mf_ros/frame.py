"""One camera picture with its time, and the options for reading a source of them."""

from dataclasses import dataclass

import numpy as np

NS_PER_S = 1_000_000_000


@dataclass(frozen=True)
class Frame:
    rgb: np.ndarray  # HxWx3 uint8
    stamp_ns: int
    frame_id: str = "camera"


@dataclass(frozen=True)
class ReadOptions:
    topic: str = ""  # of a bag; needed only if it has several cameras
    fps: float = 0.0  # replaces the source's own stamps; 0 keeps them
    encoding: str = ""  # replaces the encoding that a bag's messages declare
    bit_depth: int = 16  # how many bits of a 16-bit picture are in use
