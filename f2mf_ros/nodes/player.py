"""The player node: a bag, video, folder or the synthetic street as a camera."""

import queue
import threading
import time
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import chain
from typing import Any

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image

from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.io.sources import SideMessage, open_recording
from f2mf_ros.nodes.support.channel import Channel
from f2mf_ros.nodes.support.health import State, Status
from f2mf_ros.nodes.support.node import BaseNode, describe_error
from f2mf_ros.nodes.support.outputs import FILL, Output
from f2mf_ros.nodes.support.parameters import PlayerParameters
from f2mf_ros.nodes.support.side_outputs import SideOutputs

PAUSE_NS = 600_000_000  # stands for a loop or a long jump: enough for the history to start again
ANSWER_TIMEOUT_S = 10.0
LOOK_AHEAD = 3  # frames, among which a bag shows that it has more than pictures

Recording = Iterator[Frame | SideMessage]


class Timeline:
    """When each stamp of a recording is due by the system clock."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._anchor = 0, 0  # a stamp, and when it is due
        self._last: int | None = None

    def due(self, stamp: int) -> int:
        return self._anchor[1] + round((stamp - self._anchor[0]) / self._rate)

    def advance(self, stamp: int) -> None:
        """To the next frame."""
        if self._last is not None and abs(stamp - self._last) >= PAUSE_NS:
            self._anchor = stamp, self.due(self._last) + PAUSE_NS
        # At the start, after a pause, or on a machine that cannot keep up.
        if self._last is None or time.time_ns() - self.due(stamp) > PAUSE_NS:
            self._anchor = stamp, time.time_ns()
        self._last = stamp


class PlayerNode(BaseNode[PlayerParameters]):
    """It starts once somebody takes its frames, so that none is lost."""

    def __init__(self, frames_out: Channel[Frame] | None = None, **options: Any) -> None:
        super().__init__("player", PlayerParameters, **options)
        self._frames_out = frames_out
        self.finished = threading.Event()

    def _open_recording(self) -> Recording:
        options = self.settings.model_dump(include={field.name for field in fields(ReadOptions)})
        return open_recording(self.settings.source, ReadOptions(**options))

    def open(self) -> None:
        settings, recording = self.settings, self._open_recording()
        self.hardware, self._lockstep = settings.source, settings.rate == 0
        self._has_side_messages = False
        self._status = Status(State.WARMING_UP, "waiting for a subscriber")
        self._image = self.own(Output(self, Image, "image"))
        self._time = self.own(Output(self, Clock, "/clock")) if self._lockstep or settings.keep_stamps else None
        self._side = self.own(SideOutputs(self))
        self._answers: queue.Queue[int | None] = queue.Queue()
        if self._lockstep:  # The camera node publishes this last of all that it does for a frame.
            self._receipts = self.create_subscription(CameraInfo, "present/camera_info", self._on_answer, 10)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(recording,), name="player", daemon=True)
        self._thread.start()
        self.own(self)

    def close(self) -> None:
        self._closed.set()
        self._answers.put(None)
        self._thread.join()
        if self._lockstep:
            self.destroy_subscription(self._receipts)

    def status(self) -> Status:
        return self._status

    def _on_answer(self, message: CameraInfo) -> None:
        self._answers.put(stamp_ns(message.header.stamp))

    def _has_audience(self) -> bool:
        listening = self.active and (self._frames_out or self._image).wanted
        return listening and (not self._lockstep or bool(self.count_publishers(self._receipts.topic_name)))

    def _run(self, recording: Recording) -> None:
        try:
            start = self._look_ahead(recording)
            while not self._closed.wait(0.05) and not self._has_audience():
                pass
            self._status = Status(State.FINE)
            self._play(chain(start, recording))
            while self.settings.loop and not self._closed.wait(PAUSE_NS / NS_PER_S):
                self._play(self._open_recording())
            self._status = Status(State.INACTIVE, "the source has ended")
        except Exception as error:
            self._status = Status(State.FAILED, describe_error(error))
        self.finished.set()

    def _look_ahead(self, recording: Recording) -> list[Frame | SideMessage]:
        """Reads the start of the recording. A camera node takes no frame before it knows the classes of the labels."""
        start, frames = [], 0
        for item in recording:
            start.append(item)
            if isinstance(item, SideMessage):
                self._has_side_messages = not self.settings.fps
                continue
            self._side.publish_label_names(item)
            if (frames := frames + 1) == LOOK_AHEAD:
                break
        return start

    def _play(self, recording: Recording) -> None:
        timeline, side_messages = Timeline(self.settings.rate or 1), []
        for item in recording:
            if isinstance(item, SideMessage):
                if not self.settings.fps:  # With it, their stamps no longer fit those of the frames.
                    self._has_side_messages = True
                    side_messages.append(item)
                continue
            while not self.active and not self._closed.wait(0.05):
                pass
            if not self._lockstep:
                timeline.advance(item.stamp_ns)
                self._closed.wait(min(max(timeline.due(item.stamp_ns) - time.time_ns(), 0) / NS_PER_S, 60))
            if self._closed.is_set():
                return
            restamp = (lambda stamp: stamp) if self._time else timeline.due
            if self._time:
                self._time.send(Clock(clock=FILL.time(item.stamp_ns)))
            while side_messages:
                self._side.replay(side_messages.pop(0), restamp)
            self._send(replace(item, stamp_ns=restamp(item.stamp_ns)))
            if self._lockstep:
                self._await_answer(item.stamp_ns)

    def _send(self, frame: Frame) -> None:
        started = time.monotonic()
        self.health.received()
        if not self._has_side_messages:
            self._side.publish_geometry(frame)
        self._side.publish_labels(frame)
        if self._frames_out:
            self._frames_out.send(frame)
        self._image.publish(FILL.image, FILL.header(frame.stamp_ns, frame.frame_id), frame.rgb)
        self.health.processed(time.monotonic() - started)

    def _await_answer(self, stamp: int) -> None:
        try:
            while self._answers.get(timeout=ANSWER_TIMEOUT_S) not in (stamp, None):
                pass
        except queue.Empty:
            self.report(f"the camera node gave no result for a frame within {ANSWER_TIMEOUT_S:g} s")
