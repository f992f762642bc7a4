"""Finds pictures that are of no use, repeated pictures, and changes of scene. docs/offline.md lists the faults.

It looks at a fixed number of pixels, so its time does not depend on the camera's size. Grey levels run from 0 to 255.
The thresholds were set on BDD100K's stills and on real drives; `benchmarks/picture_check.py` measures them.
"""

import math
from collections import deque
from collections.abc import Hashable
from typing import NamedTuple

import cv2
import numpy as np

from f2mf_ros.errors import Fault
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.runtime.stamps import MAX_GAP_NS

SAMPLES = (192, 108)  # columns and rows of single pixels: averaging would hide noise
SMALLEST_SIDE = 32  # A smaller picture is only checked for being flat.
MARGIN = 1 / 9  # of the height, left out above and below: dashcams print the time there, even on a black picture

LEAST_CONTRAST = 5.0  # grey levels. Thick fog leaves 7, and the darkest real night 40.
LEAST_STRUCTURE = 0.25  # the share of the variance that 4x4 averaging leaves: 1/16 of noise, over 0.4 of a scene
LOUD_NOISE = 12.0  # grey levels of standard deviation. Less is a blind sensor's own noise.
NOISE_PEAK = 8.5  # In pure noise, the 99th percentile of the edges' strength is about this many times the 25th.
WEAKEST_EDGES = 1.8  # grey levels above the noise
LEAST_SHARPNESS = 0.45  # fine edges over coarse ones: near 1 in any real scene, however faint; under 0.4 behind frost
DARK, BRIGHT = 60, 195  # mean grey levels, which only choose the words of a fault

# A picture is the same as the last if it changed by under this many grey levels and this share of the usual change.
# That admits what a video codec adds to a repeated frame, but not a sensor's noise.
SAME_CHANGE, SAME_SHARE = 0.4, 0.1
MOVING_CHANGE = 0.5  # grey levels. A picture that changed by less was as good as still, and so cannot freeze.
RECENT_CHANGES = 5  # the usual change is the median of this many
FROZEN_AFTER_NS = 3 * NS_PER_S // 10
FROZEN_FRAMES = 2  # repeats; so that a slow camera whose frames are sent twice is not frozen
DRIVEN_M, TURNED_RAD = 0.5, 0.05  # No picture stays the same over this much odometry.

OUTLINE = (32, 16)  # columns and rows
# Distances between outlines. The next frame is at 0.2 to 0.5, or near 1 when fast at 10 Hz; another road is at 1.4.
COPY, SIMILAR, UNRELATED = 0.02, 0.4, 1.05  # A wiper's sweep stays under the last.
UNRELATED_TO_COPY = 1.25  # more is asked of a copy of an earlier frame, which a clip that plays backwards gives too
LEAST_JUMP, JUMP_RATIO = 0.3, 2.5  # more than the expected distance, and times it
RETURN_RATIO, ALTERNATION_RATIO = 0.8, 0.6  # the distance to the earlier frame, over that to the last
LEAST_ALTERNATIONS = 2  # frames in a row that follow the last but one, as two cameras that see one scene give
STREAM_FRAMES = 12  # how far back an earlier frame is looked for
MIXED_RETURNS, MIXED_WINDOW_NS = 3, NS_PER_S  # this many returns to another stream in this long
USUAL_INTERVAL_NS = NS_PER_S // 20


class Finding(NamedTuple):
    fault: Fault | None = None
    repeated: bool = False  # the picture of a moving scene came again
    shot: int = 0  # It changes, from 0 to 255 and round again, whenever the picture jumps to another scene.


def _halved(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, (picture.shape[1] // 2, picture.shape[0] // 2), interpolation=cv2.INTER_AREA)


def _ranked(values: np.ndarray, *shares: float) -> list[float]:
    ranks = [int(share * values.size) for share in shares]
    return np.partition(values.ravel(), ranks)[ranks].tolist()


def _edges(picture: np.ndarray) -> list[float]:
    """The strength of weak edges, which is the noise, and of the strongest."""
    return _ranked(cv2.absdiff(picture, cv2.blur(picture, (3, 3)))[1:-1, 1:-1], 0.25, 0.99)


def _variance(picture: np.ndarray) -> float:
    return float(cv2.meanStdDev(picture)[1][0, 0]) ** 2


def _blind(level: float) -> Fault:
    shade = "black" if level < DARK else "white" if level > BRIGHT else "one flat shade"
    return Fault(
        "blind", f"the camera is blind: its picture is {shade}; check the lens cap, the exposure and the cable"
    )


def _unusable(grey: np.ndarray) -> Fault | None:
    """What is wrong with one picture by itself."""
    level = cv2.mean(grey)[0]
    if min(grey.shape) < SMALLEST_SIDE:
        return _blind(level) if np.ptp(grey) < LEAST_CONTRAST else None
    margin = round(MARGIN * len(grey))
    samples = grey[margin:-margin].astype(np.float32)
    fine = _halved(samples)
    coarse = _halved(fine)
    variance = _variance(samples)
    structured = _variance(coarse) > LEAST_STRUCTURE * variance
    if not structured and variance > LOUD_NOISE**2:
        return Fault("noise", "the picture is only noise: check the camera's cable, its gain and the encoding")
    darkest, brightest = _ranked(coarse, 0.005, 0.995)
    if not structured or brightest - darkest < LEAST_CONTRAST:
        return _blind(level)
    noise, strongest = _edges(fine)
    edges = math.sqrt(max(strongest**2 - (NOISE_PEAK * noise) ** 2, 0))
    if edges >= max(WEAKEST_EDGES, LEAST_SHARPNESS * _edges(coarse)[1]):
        return None
    if level < DARK:
        return Fault("covered", "the camera is covered: its picture is dark and has no sharp edges; clear the lens")
    return Fault("frosted", "the lens is frosted, covered or out of focus: the picture has no sharp edges; clear it")


def _moved(before: np.ndarray | None, after: np.ndarray | None) -> bool:
    if before is None or after is None:
        return False
    turned = np.linalg.norm(after[:3, :3] - before[:3, :3]) / math.sqrt(2)
    return bool(np.linalg.norm(after[:3, 3] - before[:3, 3]) > DRIVEN_M or turned > TURNED_RAD)


class _Stillness:
    """Tells a repeated or frozen picture from a scene that stands still: that slows down first, or has noise."""

    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._changes: deque[float] = deque(maxlen=RECENT_CHANGES)
        self._repeats = 0
        self._since_ns = 0  # of the first frame with this picture
        self._pose: np.ndarray | None = None
        self._driven = 0  # frames with this picture, in which the vehicle moved on

    def __call__(self, grey: np.ndarray, frame: Frame) -> tuple[Fault | None, bool]:
        """The fault, and whether the picture is a repeat."""
        last, self._last = self._last, grey
        change = math.inf if last is None else cv2.norm(grey, last, cv2.NORM_L1) / grey.size
        usual = min(self._changes[-1], sorted(self._changes)[len(self._changes) // 2]) if self._changes else 0.0
        repeated = usual > MOVING_CHANGE and change < min(SAME_CHANGE, SAME_SHARE * usual)
        if not repeated and last is not None:
            self._changes.append(change)
        self._repeats = self._repeats + 1 if repeated else 0
        if not repeated:
            self._since_ns = frame.stamp_ns
        if change >= SAME_CHANGE or self._pose is None:
            self._pose, self._driven = frame.pose, 0
        self._driven += _moved(self._pose, frame.pose)
        if self._driven >= FROZEN_FRAMES:
            return Fault("frozen", "the camera is frozen: its picture stands still while the odometry moves"), repeated
        if self._repeats >= FROZEN_FRAMES and abs(frame.stamp_ns - self._since_ns) >= FROZEN_AFTER_NS:
            return Fault("frozen", "the camera is frozen: its picture stopped dead while the stamps go on"), repeated
        return None, repeated


def _outline(grey: np.ndarray) -> np.ndarray:
    """The picture's coarse shapes as a unit vector. Strong edges are clipped, so that a wiper is a small change."""
    blocks = cv2.resize(grey, OUTLINE, interpolation=cv2.INTER_AREA).astype(np.float32)
    shapes = (blocks - cv2.blur(blocks, (5, 3))).ravel()
    limit = max(_ranked(np.abs(shapes), 0.5)[0], 1.0)
    shapes = shapes.clip(-limit, limit)
    return shapes / (np.linalg.norm(shapes) + 1e-6)


class _Streams:
    """Finds jumps to another scene, and the jumping back and forth that two publishers on one topic cause."""

    def __init__(self) -> None:
        self.shot = 0
        self._recent: deque[tuple[Hashable, np.ndarray]] = deque(maxlen=STREAM_FRAMES)
        self._steps: deque[tuple[float, int]] = deque(maxlen=RECENT_CHANGES)  # distance and time from frame to frame
        self._returns: deque[int] = deque(maxlen=MIXED_RETURNS)  # on `_clock_ns`
        self._newest: tuple[int, np.ndarray] | None = None  # the stamp and outline of the last frame that was not late
        self._alternations = 0
        self._stamp_ns = self._clock_ns = 0

    def __call__(self, grey: np.ndarray, frame: Frame) -> Fault | None:
        camera, outline = (frame.rgb.shape, frame.frame_id), _outline(grey)
        # Two publishers can have two clocks, so only what could be a frame's interval counts as time.
        interval, self._stamp_ns = abs(frame.stamp_ns - self._stamp_ns), frame.stamp_ns
        interval = interval if 0 < interval <= MAX_GAP_NS else USUAL_INTERVAL_NS
        self._clock_ns += interval
        # The history keeps a late frame out by its stamp, so neither it nor the frame after it starts a new shot.
        late = self._newest is not None and 0 <= self._newest[0] - frame.stamp_ns <= MAX_GAP_NS
        if self._newest is not None:
            cameras, outlines = zip(*self._recent, strict=True)
            distances = np.linalg.norm(np.array(outlines) - outline, axis=1).tolist()
            returned = self._returned(distances)
            if returned or (camera != cameras[-1] and camera in cameras):
                self._returns.append(self._clock_ns)
            step = min(distances[-1], float(np.linalg.norm(self._newest[1] - outline)))
            if not late and ((returned and self._newest[1] is outlines[-1]) or self._jumped(step, interval)):
                self.shot = (self.shot + 1) % 256
            self._steps.append((min(distances) if returned else step, interval))
        self._recent.append((camera, outline))
        if not late:
            self._newest = frame.stamp_ns, outline
        if len(self._returns) == MIXED_RETURNS and self._clock_ns - self._returns[0] < MIXED_WINDOW_NS:
            return Fault("mixed", "the pictures of two cameras are mixed: see that the topic has only one publisher")
        return None

    def _returned(self, distances: list[float]) -> bool:
        """Whether the frame follows an earlier frame rather than the last."""
        step, nearest = distances[-1], min(distances)
        alternates = len(distances) > 1 and step > SIMILAR and distances[-2] < ALTERNATION_RATIO * step
        self._alternations = self._alternations + 1 if alternates else 0
        least = UNRELATED_TO_COPY if nearest < COPY else UNRELATED
        return (step > least and nearest < RETURN_RATIO * step) or self._alternations >= LEAST_ALTERNATIONS

    def _jumped(self, step: float, interval: int) -> bool:
        """Whether the frame is further from the last than the recent speed of change explains."""
        expected = max((distance * max(1, interval / time) for distance, time in self._steps), default=math.inf)
        return step > max(UNRELATED, expected + LEAST_JUMP) or step > max(SIMILAR + LEAST_JUMP, JUMP_RATIO * expected)


class PictureCheck:
    """One camera's. Call it with every frame."""

    def __init__(self) -> None:
        self._stillness, self._streams = _Stillness(), _Streams()
        self._shape: tuple[int, ...] = ()

    def __call__(self, frame: Frame) -> Finding:
        size = min(SAMPLES[0], frame.rgb.shape[1]), min(SAMPLES[1], frame.rgb.shape[0])
        grey = cv2.cvtColor(cv2.resize(frame.rgb, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_RGB2GRAY)
        fault, repeated = _unusable(grey), False
        if fault or grey.shape != self._shape:
            self._stillness, self._shape = _Stillness(), grey.shape
        if not fault:
            fault, repeated = self._stillness(grey, frame)
        if not fault and not repeated:
            fault = self._streams(grey, frame)
        return Finding(fault, repeated, self._streams.shot)
