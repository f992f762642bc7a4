"""Runs the tracker only if something reads objects or grids, though it needs the frames before that one too."""

import threading
import weakref
from collections import deque
from dataclasses import dataclass, replace

import cv2
import numpy as np
from torch import Tensor

from f2mf_ros.classes import Classes
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.inference.fast import download
from f2mf_ros.runtime.layout import Layout
from f2mf_ros.runtime.region import window
from f2mf_ros.scene import Scene, SceneTracker
from f2mf_ros.system.lazy import lazy

CATCH_UP_NS, CATCH_UP_FRAMES = NS_PER_S, 30  # The first reader gets tracks this old, whose velocities have settled.
KEEP_TRACKING_NS = 10 * NS_PER_S  # after the last read, so that an occasional reader sees lasting ids
NO_PICTURE = np.zeros((0, 0, 3), np.uint8)


@dataclass(eq=False)
class PendingScene:
    """What the tracker needs of one frame, and the scene once it has been made."""

    tracking: "Tracking"
    frame: Frame  # without its picture
    layout: Layout
    grey: Tensor
    starts_anew: bool
    clock_ns: int  # Unlike the stamps, it never jumps.
    scene: Scene | None = None

    @lazy
    def maps(self) -> tuple[np.ndarray, np.ndarray]:
        """The labels and the grey picture, at the latter's size."""
        grey = cv2.convertScaleAbs(download(self.grey[0, 0].float()), alpha=255)
        return self.layout.small_labels((grey.shape[0], grey.shape[1])), grey

    def read(self) -> Scene:
        return self.tracking.read(self)


class Tracking:
    """One camera's. A frame waits for a second, or for as long as the caller keeps its result."""

    def __init__(self, classes: Classes, always: bool) -> None:
        """With `always`, no frame is left out even if nothing has been read."""
        self._tracker, self._always = SceneTracker(classes), always
        self._waiting: deque[weakref.ref[PendingScene]] = deque()
        self._recent: deque[PendingScene] = deque()
        self._clock_ns, self._stamp_ns, self._read_at_ns = 0, 0, -KEEP_TRACKING_NS
        self._lock = threading.Lock()  # Any thread can read, but the tracker takes one frame at a time.

    def add(self, frame: Frame, layout: Layout, grey: Tensor, starts_anew: bool) -> PendingScene:
        self._clock_ns += CATCH_UP_NS if starts_anew else min(abs(frame.stamp_ns - self._stamp_ns), CATCH_UP_NS)
        self._stamp_ns = frame.stamp_ns
        # A copy of the layout, which leaves its full-size masks behind.
        pending = PendingScene(self, frame, replace(layout), grey, starts_anew, self._clock_ns)
        self._waiting.append(weakref.ref(pending))
        self._recent.append(pending)
        while len(self._recent) > CATCH_UP_FRAMES or self._clock_ns - self._recent[0].clock_ns > CATCH_UP_NS:
            oldest = self._recent.popleft()
            if self._always or oldest.clock_ns - self._read_at_ns < KEEP_TRACKING_NS:
                self._track_up_to(oldest)
        if len(self._waiting) % CATCH_UP_FRAMES == 0:
            with self._lock:
                self._waiting = deque(waiting for waiting in self._waiting if waiting())
        return pending

    def read(self, pending: PendingScene) -> Scene:
        self._read_at_ns = max(self._read_at_ns, pending.clock_ns)
        self._track_up_to(pending)
        assert pending.scene is not None
        return pending.scene

    def _track_up_to(self, last: PendingScene) -> None:
        for waiting in self._waiting.copy():
            if last.scene is not None:
                break
            if (pending := waiting()) is not None and pending.scene is None:
                self._track(pending, *pending.maps)
        with self._lock:
            while self._waiting and ((first := self._waiting[0]()) is None or first.scene is not None):
                self._waiting.popleft()

    def _track(self, pending: PendingScene, labels: np.ndarray, grey: np.ndarray) -> None:
        size, crop = pending.layout.size, pending.layout.crop
        with self._lock:
            if pending.scene is None:
                if pending.starts_anew:
                    self._tracker.reset()
                pending.scene = self._tracker.step(pending.frame, labels, window(crop, size), grey=grey, size=size)
