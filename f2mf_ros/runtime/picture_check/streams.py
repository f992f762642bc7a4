"""Finds jumps to another scene, and the jumping back and forth that two publishers on one topic cause."""

import math
from collections import deque
from collections.abc import Hashable

import cv2
import numpy as np

from f2mf_ros.errors import Fault
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.runtime.stamps import MAX_GAP_NS

# Distances between outlines. The next frame is at 0.2 to 0.5, or near 1 when fast at 10 Hz; another road is at 1.4.
COPY, SIMILAR, UNRELATED = 0.02, 0.4, 1.05  # A wiper's sweep stays under the last.
UNRELATED_TO_COPY = 1.25  # more is asked of a copy of an earlier frame, which a clip that plays backwards gives too
LEAST_JUMP, JUMP_RATIO = 0.3, 2.5  # more than the expected distance, and times it
RETURN_RATIO, ALTERNATION_RATIO = 0.8, 0.6  # the distance to the earlier frame, over that to the last
LEAST_ALTERNATIONS = 2  # frames in a row that follow the last but one, as two cameras that see one scene give
RECENT_STEPS = 5  # the expected distance is the longest of this many
STREAM_FRAMES = 12  # how far back an earlier frame is looked for
MIXED_RETURNS, MIXED_WINDOW_NS = 3, NS_PER_S  # this many returns to another stream in this long
USUAL_INTERVAL_NS = NS_PER_S // 20


def _outline(blocks: np.ndarray) -> np.ndarray:
    """The picture's coarse shapes as a unit vector. Strong edges are clipped, so that a wiper is a small change."""
    shapes = (blocks - cv2.blur(blocks, (5, 3))).ravel()
    limit = max(np.sort(np.abs(shapes))[shapes.size // 2], 1.0)
    shapes = shapes.clip(-limit, limit)
    return shapes / (np.linalg.norm(shapes) + 1e-6)


class StreamCheck:
    def __init__(self) -> None:
        self.shot = 0
        self._recent: deque[tuple[Hashable, np.ndarray]] = deque(maxlen=STREAM_FRAMES)
        self._steps: deque[tuple[float, int]] = deque(maxlen=RECENT_STEPS)  # distance and time from frame to frame
        self._returns: deque[int] = deque(maxlen=MIXED_RETURNS)  # on `_clock_ns`
        self._newest: tuple[int, np.ndarray] | None = None  # the stamp and outline of the last frame that was not late
        self._alternations = 0
        self._stamp_ns = self._clock_ns = 0

    def cut(self) -> None:
        self.shot = (self.shot + 1) % 256

    def __call__(self, blocks: np.ndarray, frame: Frame) -> Fault | None:
        camera, outline = (frame.rgb.shape, frame.frame_id), _outline(blocks)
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
                self.cut()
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
