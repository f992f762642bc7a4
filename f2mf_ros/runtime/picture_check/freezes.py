"""Tells a repeated or frozen picture from a scene that stands still, which slows down first or has noise."""

from collections import deque
from statistics import median_low
from typing import NamedTuple

import cv2
import numpy as np

from f2mf_ros.errors import Fault
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.runtime.stamps import STAMPS_KEPT

# Changes are mean differences from the last frame, in grey levels.
SAME = 0.4  # A sensor's noise changes a picture by more.
NOISE_IN_BLOCKS = 0.2  # Averaging leaves less than this share of a change that is a sensor's noise.
# The most that a video codec adds to a repeat: as a change, and as a share of the usual one for a copy and in a freeze.
CODEC_CHANGE, COPY_SHARE, FREEZE_SHARE = 1.5, 0.25, 0.1
SETTLING = 0.95  # What a codec adds to a held picture shrinks from frame to frame, to this share or less.
SETTLED_SHARE = 0.02  # of the usual change. A frozen picture gets there, and a live one that stands does not.
MOVING = 0.5  # A picture that changed by less was as good as still, and so cannot freeze.
RECENT_FRAMES = 9
MOVING_FRAMES = 3  # Copies are expected if this many recent frames changed. In a still video, a key frame changes two.
NEW_SHAPES = 3.0  # a change of the blocks that no key frame makes
FROZEN_AFTER_NS = 3 * NS_PER_S // 10
MOST_COPIES = 2  # A slow camera's frame can be sent again this often without being frozen.

# How far the vehicle may drive, in metres, while the picture is the same, and while it differs only by noise.
DRIVEN_SAME_M, DRIVEN_NOISY_M = 0.4, 1.5
METRES_PER_RADIAN = 10.0  # A turn changes the picture about as much as driving this far does.
NOISE_CHANGE = 3.0  # grey levels: the most that noise changes any block
POSES_KEPT_NS = 2 * NS_PER_S  # An odometry's drift over a longer time is no driving.


class Change(NamedTuple):
    samples: float
    blocks: float

    @property
    def is_noise(self) -> bool:
        return self.samples >= SAME and self.blocks < NOISE_IN_BLOCKS * self.samples


class RepeatCheck:
    def __init__(self) -> None:
        self._changes: deque[Change] = deque(maxlen=RECENT_FRAMES)  # of the frames that were no repeats
        self._count = 0
        self._last_repeat = 0.0  # its change
        self._since_ns = 0  # the stamp of the first frame with this picture
        self._frozen = self._key_frame = False

    def __call__(self, change: Change | None, stamp_ns: int) -> tuple[Fault | None, bool]:
        """The fault, and whether the picture is a repeat. `change` is None if there is no frame to compare with."""
        if change is not None and self._is_repeat(change):
            self._count, self._last_repeat, self._key_frame = self._count + 1, change.samples, False
        elif change is not None and self._may_be_key_frame(change):
            self._key_frame = True  # The picture counts as new only if the next frame differs too.
        else:
            self._count, self._since_ns, self._frozen = 0, stamp_ns, False
            if change is None:
                self._changes.clear()
            else:
                self._changes.append(change)
            return None, False
        if self._count >= MOST_COPIES and abs(stamp_ns - self._since_ns) >= FROZEN_AFTER_NS:
            usual = self._sustained_change()
            self._frozen |= usual > MOVING and self._last_repeat < SETTLED_SHARE * usual
        if self._frozen:
            return Fault("frozen", "the camera is frozen: its picture stopped dead while the stamps go on"), True
        return None, True

    def _sustained_change(self) -> float:
        """Low unless the picture moved for a while and up to the last frame, as it does not after a jolt or a cut."""
        changes = [change.samples for change in self._changes]
        return min(median_low(changes), changes[-1]) if len(changes) > 1 else 0.0

    def _may_be_key_frame(self, change: Change) -> bool:
        if self._key_frame or self._count < MOST_COPIES:
            return False
        return change.blocks < NEW_SHAPES if self._frozen else change.samples < COPY_SHARE * self._sustained_change()

    def _is_repeat(self, change: Change) -> bool:
        if not self._changes or change.is_noise or change.samples >= CODEC_CHANGE:
            return False
        if self._count >= MOST_COPIES:
            usual, share = self._sustained_change(), FREEZE_SHARE
            if not self._key_frame and change.samples >= max(SAME, SETTLING * self._last_repeat):
                return False
        else:
            last, share = self._changes[-1], COPY_SHARE
            often = sorted(earlier.samples for earlier in self._changes)[-MOVING_FRAMES:][0]
            usual = last.samples if last.blocks > NEW_SHAPES else min(last.samples, often)
        return usual > MOVING and change.samples < share * usual


class OdometryCheck:
    """Finds a picture that stands still while the vehicle drives."""

    def __init__(self) -> None:
        self._blocks: np.ndarray | None = None  # of the first frame with this picture
        self._places: deque[tuple[int, np.ndarray]] = deque(maxlen=STAMPS_KEPT)
        self._same = True

    def __call__(self, blocks: np.ndarray, change: Change | None, frame: Frame) -> Fault | None:
        places = self._places
        self._same &= change is not None and change.samples < SAME
        if self._blocks is None or cv2.norm(blocks, self._blocks, cv2.NORM_INF) > NOISE_CHANGE:
            self._blocks, self._same = blocks, True
            places.clear()
        if frame.pose is None:
            return None
        pose = np.asarray(frame.pose)
        places.append((frame.stamp_ns, np.concatenate([pose[:3, 3], METRES_PER_RADIAN * pose[:3, 0]])))
        while abs(frame.stamp_ns - places[0][0]) > POSES_KEPT_NS:
            places.popleft()
        path = np.array([place for _, place in places])
        # The longest step does not count, since an odometry can jump while the vehicle stands.
        driven = np.linalg.norm(path[-1] - path[0]) - np.linalg.norm(np.diff(path, axis=0), axis=1).max(initial=0)
        if driven > (DRIVEN_SAME_M if self._same else DRIVEN_NOISY_M):
            return Fault("frozen", "the camera is frozen: its picture stands still while the odometry moves")
        return None
