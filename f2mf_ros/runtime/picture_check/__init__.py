"""Finds pictures that are of no use, repeated pictures, and changes of scene. docs/camera-faults.md lists the faults.

It looks at a fixed number of pixels, so its time does not depend on the camera's size. Grey levels run from 0 to 255.
The thresholds were set on BDD100K's stills and on real drives; benchmarks/picture_check.py measures them.
"""

from typing import NamedTuple

import cv2
import numpy as np

from f2mf_ros.errors import Fault
from f2mf_ros.frame import Frame
from f2mf_ros.runtime.picture_check.content import content_fault
from f2mf_ros.runtime.picture_check.freezes import Change, OdometryCheck, RepeatCheck
from f2mf_ros.runtime.picture_check.streams import StreamCheck
from f2mf_ros.runtime.stamps import MAX_GAP_NS

SAMPLES = (192, 108)  # columns and rows of single pixels: averaging would hide noise
BLOCKS = (32, 16)  # columns and rows of the samples' means, which show shapes and next to no noise


class Finding(NamedTuple):
    fault: Fault | None = None
    repeated: bool = False  # the picture of a moving scene came again
    shot: int = 0  # It changes, from 0 to 255 and round again, whenever the picture jumps to another scene.


class PictureCheck:
    """One camera's. Call it with every frame."""

    def __init__(self) -> None:
        self._repeats, self._odometry, self._streams = RepeatCheck(), OdometryCheck(), StreamCheck()
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._last_stamp_ns = 0

    def cut(self) -> None:
        """Starts a new shot with the next frame."""
        self._streams.cut()

    def __call__(self, frame: Frame) -> Finding:
        size = min(SAMPLES[0], frame.rgb.shape[1]), min(SAMPLES[1], frame.rgb.shape[0])
        samples = cv2.cvtColor(cv2.resize(frame.rgb, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_RGB2GRAY)
        if fault := content_fault(samples):
            # A camera often glitches just before it freezes, so a short fault does not erase that the picture moved.
            if abs(frame.stamp_ns - self._last_stamp_ns) > MAX_GAP_NS:
                self._last = None
            return Finding(fault, False, self._streams.shot)
        blocks = cv2.resize(samples.astype(np.float32), BLOCKS, interpolation=cv2.INTER_AREA)
        last, self._last, self._last_stamp_ns = self._last, (samples, blocks), frame.stamp_ns
        change = None
        if last is not None and last[0].shape == samples.shape:
            change = Change(_mean_difference(samples, last[0]), _mean_difference(blocks, last[1]))
        frozen, repeated = self._repeats(change, frame.stamp_ns)
        fault = self._odometry(blocks, change, frame) or frozen
        if not (fault or repeated):
            fault = self._streams(blocks, frame)
        return Finding(fault, repeated, self._streams.shot)


def _mean_difference(first: np.ndarray, second: np.ndarray) -> float:
    return cv2.norm(first, second, cv2.NORM_L1) / first.size
