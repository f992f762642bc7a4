"""The player node: a bag, video, folder or the synthetic street as a camera."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image

from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.io.sources import open_source
from f2mf_ros.nodes.base import BaseNode
from f2mf_ros.nodes.health import State
from f2mf_ros.nodes.outputs import FILL, Output
from f2mf_ros.nodes.parameters import PlayerParameters

PAUSE_NS = 600_000_000  # stands for a loop or a long jump: enough for the history to start again
ANSWER_TIMEOUT_S = 10.0


class PlayerNode(BaseNode[PlayerParameters]):
    def __init__(
        self, hand_over: Callable[[Frame], None] | None = None, ready: Callable[[], bool] | None = None, **options: Any
    ) -> None:
        """Playing starts once `ready`, or by default once somebody subscribes, so that no frame is lost."""
        super().__init__("player", PlayerParameters, **options)
        self._hand_over, self._ready = hand_over, ready or self.has_subscriber
        self._state = State.WARMING_UP, "waiting for a subscriber"
        self.finished = threading.Event()

    def _open_source(self) -> Iterator[Frame]:
        settings = self.settings
        return open_source(
            settings.source, ReadOptions(settings.topic, settings.fps, settings.encoding, settings.bit_depth)
        )

    def open(self) -> None:
        frames = self._open_source()
        self.hardware = self.settings.source
        self._image = Output(self, Image, "image")
        self._lockstep = self.settings.rate == 0
        self._time = Output(self, Clock, "/clock") if self._lockstep or self.settings.keep_stamps else None
        self._answers: queue.Queue[int] = queue.Queue()
        # The camera node publishes this last of all that it does for a frame.
        self._receipts = self.create_subscription(CameraInfo, "present/camera_info", self._on_answer, 10)
        self._closed = threading.Event()
        threading.Thread(target=self._run, args=(frames, self._closed), name="player", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.destroy_subscription(self._receipts)
        for output in filter(None, (self._image, self._time)):
            output.destroy()

    def has_subscriber(self) -> bool:
        return self._image.wanted

    def state(self) -> tuple[State, str]:
        return self._state

    def _on_answer(self, message: CameraInfo) -> None:
        if self._lockstep:
            self._answers.put(stamp_ns(message.header.stamp))

    def _run(self, frames: Iterator[Frame], closed: threading.Event) -> None:
        try:
            while not closed.wait(0.05) and not (
                self.active
                and self._ready()
                and (not self._lockstep or self.count_publishers(self._receipts.topic_name))
            ):
                pass
            self._state = State.FINE, ""
            self._play(frames, closed)
            while self.settings.loop and not closed.wait(PAUSE_NS / NS_PER_S):
                self._play(self._open_source(), closed)
            self._state = State.INACTIVE, "the source has ended"
        except Exception as error:
            self._state = State.FAILED, str(error)
        self.finished.set()

    def _play(self, frames: Iterator[Frame], closed: threading.Event) -> None:
        due, previous = time.time_ns(), None
        for frame in frames:
            step = 0 if previous is None else frame.stamp_ns - previous
            previous = frame.stamp_ns
            if not self._lockstep:
                due += round(step / self.settings.rate) if abs(step) < PAUSE_NS else PAUSE_NS
                closed.wait(min(max(due - time.time_ns(), 0) / NS_PER_S, 60))
            while not self.active and not closed.wait(0.05):
                pass
            if (now := time.time_ns()) - due > PAUSE_NS:  # after a pause, or on a machine that cannot keep up
                due = now
            with self.outputs_lock:
                if closed.is_set():
                    return
                self._send(frame if self._time else Frame(frame.rgb, due, frame.frame_id))
            if self._lockstep:
                self._await_answer(frame.stamp_ns)

    def _send(self, frame: Frame) -> None:
        started = time.monotonic()
        self.health.received()
        if self._time:
            self._time.publish(lambda: Clock(clock=FILL.time(frame.stamp_ns)))
        if self._hand_over:
            self._hand_over(frame)
        self._image.publish(FILL.image, FILL.header(frame.stamp_ns, frame.frame_id), frame.rgb)
        self.health.processed(time.monotonic() - started)

    def _await_answer(self, stamp: int) -> None:
        try:
            while self._answers.get(timeout=ANSWER_TIMEOUT_S) != stamp:
                pass
        except queue.Empty:
            self.report(f"the camera node gave no result for a frame within {ANSWER_TIMEOUT_S:g} s")
