"""A bag as a source: its camera's pictures, each with the geometry, pose and labels that were recorded beside it."""

import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.bags.files import open_bag
from f2mf_ros.io.bags.message_types import MessageReader
from f2mf_ros.io.bags.storage import Record, Topic
from f2mf_ros.io.bags.topics import choose_topics
from f2mf_ros.io.geometry import Geometry, is_rectified
from f2mf_ros.io.images import ImageDecoder, Picture, is_video
from f2mf_ros.io.label_matching import LATEST_LABELS_NS, LabelTopic
from f2mf_ros.io.labels import decode_labels, label_names
from f2mf_ros.io.messages import header_of
from f2mf_ros.io.pending import Losses, PendingFrame, SideMessage
from f2mf_ros.io.transforms import frame_name

log = logging.getLogger(__name__)

# How long after a frame, by the recorder's clock, what belongs to it may still come.
LATEST_ODOMETRY_NS = NS_PER_S
LATEST_START_NS = 3 * NS_PER_S  # for the messages that come once or seldom: tf_static, CameraInfo and LabelInfo
MOST_HELD_BYTES = 2**29
VIDEO_PICTURE_BYTES = 2**22  # what a decoded picture of a video is taken to weigh: a little more than one of 1080p
SIDE_TYPES = {
    "camera_info": "sensor_msgs/msg/CameraInfo",
    "odom": "nav_msgs/msg/Odometry",
    "tf": "tf2_msgs/msg/TFMessage",
    "tf_static": "tf2_msgs/msg/TFMessage",
}


class _Held(NamedTuple):
    item: Picture | SideMessage
    recorded_ns: int
    size: int
    number: int = 0  # of a picture, among the camera's


class _BagReader:
    """Holds each frame back until what belongs to it has been read, which is usually within a frame or two."""

    def __init__(self, name: str, topics: dict[str, Topic], options: ReadOptions) -> None:
        self.roles = choose_topics(name, topics, options)
        self._name, self._options = name, options
        self._topic_of = {role.removeprefix("any_"): topic for topic, role in self.roles.items()}
        self._readers = {topic: MessageReader(topic, topics[topic]) for topic in self.roles}
        self._losses = {topic: Losses(f"messages on {topic} in {name}") for topic in self.roles}
        self._decoder = ImageDecoder(options.encoding, options.bit_depth)
        self._geometry = Geometry(options.camera_height, options.field_of_view, is_rectified(self._topic_of["camera"]))
        self._labels = LabelTopic(f"on {self._topic_of.get('labels')} in {name}")
        self._label_names: tuple[str, ...] = ()
        self._roles_seen: set[str] = set()
        self._frame_id: str | None = None
        self._held: deque[_Held] = deque()
        self._held_bytes = self._pictures = self._next_number = 0
        self._start_ns = self._now_ns = 0
        self._any_zero_stamp = self._any_pose = False

    def take(self, record: Record) -> None:
        self._now_ns, role = record.time_ns, self.roles[record.topic]
        try:
            message = self._readers[record.topic].read(record.data)
            if role == "any_camera_info" and frame_name(message.header.frame_id) != self._frame_id:
                return
            role = role.removeprefix("any_")
            if role == "camera":
                self._take_picture(message)
            elif role == "labels":
                self._labels.add(header_of(message)[0], record.time_ns, decode_labels(message))
            elif role == "label_info":
                self._label_names = label_names(message)
            else:
                self._take_geometry(role, message, record)
            self._roles_seen.add(role)
        except (F2MFError, AttributeError) as error:  # A type of the right name may have other fields.
            if role in ("labels", "label_info") and role not in self._roles_seen:
                raise F2MFError(f"{record.topic} in {self._name}: {error}") from error
            self._losses[record.topic].add(error)
            self._next_number += role == "camera"

    def _hold(self, item: Picture | SideMessage, size: int) -> None:
        self._held.append(_Held(item, self._now_ns, size, self._next_number))
        self._held_bytes += size
        self._next_number += isinstance(item, Picture)
        self._pictures += isinstance(item, Picture)

    def _take_picture(self, message: Any) -> None:
        stamp, frame_id = header_of(message)
        self._frame_id = frame_name(frame_id)
        if "camera" not in self._roles_seen:
            self._start_ns = self._now_ns
        if not (stamp or self._now_ns == 0 or self._options.fps or self._any_zero_stamp):
            log.warning("%s has header stamps of zero, so its record times are used", self._name)
            self._any_zero_stamp = True
        for picture in self._decoder.feed(message, stamp or self._now_ns):
            self._hold(picture, VIDEO_PICTURE_BYTES if is_video(message) else len(message.data))

    def _take_geometry(self, role: str, message: Any, record: Record) -> None:
        if role == "camera_info":
            self._geometry.add_info(message)
        elif role == "odom":
            self._geometry.add_odometry(message)
        else:
            self._geometry.add_transforms(message)
        if self._options.fps and role in ("odom", "tf"):
            return  # Their stamps no longer fit the frames'.
        stamp = max((header_of(part)[0] for part in getattr(message, "transforms", [message])), default=0)
        data = self._readers[record.topic].as_cdr(record.data, SIDE_TYPES[role])
        self._hold(SideMessage(role, SIDE_TYPES[role], data, stamp or record.time_ns), len(data))

    def _must_wait(self, picture: Picture, recorded_ns: int) -> bool:
        expected, waited = self._topic_of.keys(), abs(self._now_ns - recorded_ns)
        if abs(self._now_ns - self._start_ns) < LATEST_START_NS:
            if expected & {"camera_info", "label_info"} - self._roles_seen:
                return True
            if expected & {"tf", "tf_static"} and not self._geometry.has_mounting(picture.frame_id):
                return True
        if "odom" in expected and waited < LATEST_ODOMETRY_NS and not self._geometry.odometry_reaches(picture.stamp_ns):
            return True
        return "labels" in expected and waited < LATEST_LABELS_NS and self._labels.may_still_come(picture.stamp_ns)

    def release(self, finished: bool = False) -> Iterator[PendingFrame | SideMessage]:
        """What has no more reason to wait, in the order in which it was recorded."""
        if finished:
            for picture in self._decoder.drain():
                self._hold(picture, 0)
        while self._held:
            item, recorded_ns, size, number = self._held[0]
            may_wait = self._held_bytes < MOST_HELD_BYTES and not finished
            if may_wait and isinstance(item, Picture) and self._must_wait(item, recorded_ns):
                return
            self._held.popleft()
            self._held_bytes -= size
            yield self._pending(item, recorded_ns, number) if isinstance(item, Picture) else item

    def _pending(self, picture: Picture, recorded_ns: int, number: int) -> PendingFrame:
        labels, names = self._labels.claim(picture.stamp_ns, recorded_ns), self._label_names
        self._any_pose = self._any_pose or self._geometry.pose(picture.stamp_ns) is not None

        def complete(frame: Frame) -> Frame:
            frame = self._geometry.attach(frame, picture.stamp_ns)
            if self._options.camera_height and frame.camera is None:
                raise F2MFError(
                    f"camera_height is not enough for {self._name}: {self._geometry.missing(frame.frame_id)}"
                )
            return replace(frame, labels=labels, label_names=names)

        fps = self._options.fps
        return PendingFrame(replace(picture, stamp_ns=round(number * NS_PER_S / fps)) if fps else picture, complete)

    def report(self) -> None:
        """At the end, says what was lost."""
        camera = self._topic_of["camera"]
        if not self._pictures:
            cause = self._losses[camera].first_cause or self._decoder.waiting or f"{camera} has no messages"
            raise F2MFError(f"{self._name} holds no readable frame: {cause}")
        for losses in self._losses.values():
            losses.report()
        if lost := self._decoder.undecoded_packets:
            log.warning(
                "%d video packets in %s gave no frame: a key frame or another that they need is missing",
                lost,
                self._name,
            )
        if "odom" in self._roles_seen and not self._any_pose:
            log.warning(
                "%s in %s is not used: it has no poses near the frames' stamps", self._topic_of["odom"], self._name
            )
        if "labels" in self._topic_of:
            self._labels.report()


def read_bag(name: str, files: list[Path], options: ReadOptions) -> Iterator[PendingFrame | SideMessage]:
    with open_bag(files) as bag:
        reader = _BagReader(name, bag.topics, options)
        for record in bag.records(reader.roles):
            reader.take(record)
            yield from reader.release()
    yield from reader.release(finished=True)
    reader.report()
