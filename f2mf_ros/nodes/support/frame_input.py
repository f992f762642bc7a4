"""How a node gets its frames: from a camera's topic, or by reference from a node in the same process."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.io.images import Picture
from f2mf_ros.nodes.support.channel import Channel
from f2mf_ros.nodes.support.health import State, Status
from f2mf_ros.nodes.support.image_topic import CameraSubscription
from f2mf_ros.nodes.support.node import DISCOVERY_S, BaseNode
from f2mf_ros.nodes.support.stopwatch import Stopwatch
from f2mf_ros.nodes.support.worker import worker_named
from f2mf_ros.runtime.stamps import StampJudge

CLOCK_TOLERANCE_S = 1.0
CLOCK_FRAMES = 5  # in a row that are off the clock. When a bag loops, a frame can come just before its /clock.
STAMPS_KEPT = 128  # two seconds at 60 Hz


@dataclass(frozen=True)
class Arrival:
    frame: Frame
    camera_stamp_ns: int  # on the camera's own message. The frame's differs if it was stamped on arrival.
    watch: Stopwatch
    breaks: int  # Two frames that differ in this count do not follow one another, whatever their stamps say.


class FrameInput:
    """Pictures are decoded on a thread of their own, while inference works on the frame before."""

    def __init__(
        self,
        node: BaseNode[Any],
        on_frame: Callable[[Arrival], None],
        wanted: Callable[[], bool],
        channel: Channel[Frame] | None,
    ) -> None:
        """`on_frame` must only queue its work. With a `channel`, the topic is not listened to."""
        self._node, self._on_frame, self._wanted, self._channel = node, on_frame, wanted, channel
        self._decoder = worker_named(f"decoding for {node.get_fully_qualified_name()}")
        self.on_stamp: Callable[[int], None] = lambda stamp: None  # called also for a frame that is then skipped
        self._stamps: deque[tuple[int, int]] = deque(maxlen=STAMPS_KEPT)  # the camera's and ours
        self._stamp_judge, self._stamp_jumps = StampJudge(), 0
        self._frames_off_the_clock = 0
        self._wanted_since = time.monotonic()
        self._camera = CameraSubscription(
            node, "image", node.settings, self._on_picture, node.reject, lambda: channel is None and wanted()
        )
        if channel:
            channel.subscribe(self._on_shared_frame, wanted)

    def _on_picture(self, picture: Picture) -> None:
        if not self._wanted():
            return
        watch, stamp = Stopwatch(), self._note_arrival(picture.stamp_ns)
        breaks = self._count_breaks(stamp)

        def decode() -> None:
            watch.lap("queue")
            try:
                frame = Frame(picture.rgb(), stamp, picture.frame_id)
            except Exception as error:
                self._node.reject(error)
            else:
                watch.lap("decode")
                self._on_frame(Arrival(frame, picture.stamp_ns, watch, breaks))

        self._node.health.counts["frames_skipped"] += self._decoder.submit(self, decode)

    def _on_shared_frame(self, frame: Frame) -> None:
        stamp = self._note_arrival(frame.stamp_ns)
        self._on_frame(Arrival(replace(frame, stamp_ns=stamp), frame.stamp_ns, Stopwatch(), self._count_breaks(stamp)))

    def _count_breaks(self, stamp: int) -> int:
        """Call it with every frame, skipped or not. The count grows with a new publisher, and when the stamps jump.

        If they step back while inference is busy, the next frame that is processed can seem to follow the last.
        """
        self._stamp_jumps += self._stamp_judge.judge(stamp).reset
        return (self._channel or self._camera).breaks + self._stamp_jumps

    def _note_arrival(self, camera_stamp: int) -> int:
        """Returns the stamp that the frame is to have."""
        node = self._node
        now = node.get_clock().now().nanoseconds
        stamp = now if node.settings.stamps == "arrival" else camera_stamp
        node.health.received()
        node.health.count_lost(stamp)
        self._stamps.append((camera_stamp, stamp))
        self.on_stamp(stamp)
        behind = (now - stamp) / NS_PER_S if now and stamp else 0.0
        self._frames_off_the_clock = self._frames_off_the_clock + 1 if abs(behind) > CLOCK_TOLERANCE_S else 0
        if self._frames_off_the_clock >= CLOCK_FRAMES:
            remedy = "check /clock" if node.get_parameter("use_sim_time").value else "for a bag use_sim_time:=true"
            node.health.note(
                "clock",
                f"the camera's stamps are {abs(behind):.1f} s {'behind' if behind > 0 else 'ahead of'} this node's "
                f"clock: synchronise the clocks, or set stamps:=arrival, or {remedy}",
            )
        return stamp

    def stamp_for(self, camera_stamp: int) -> int:
        """The stamp that the latest frame with this stamp of the camera's was given."""
        return dict(self._stamps.copy()).get(camera_stamp, camera_stamp)

    def problem(self) -> Status | None:
        """Call about once a second."""
        if not self._wanted():
            self._wanted_since = time.monotonic()
            return None
        if conflict := self._camera.conflict:
            return Status(State.FAILED, conflict)
        if self._node.health.has_input:
            return None
        explained = self._channel is None and time.monotonic() - self._wanted_since > DISCOVERY_S
        return Status(State.NO_INPUT, self._camera.explain_silence() if explained else "")

    def close(self) -> None:
        self._camera.close()
        self._decoder.finish(self)
