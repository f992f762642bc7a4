"""Turning a bag's bytes into messages, with no ROS installed."""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from f2mf_ros.errors import F2MFError
from f2mf_ros.io.bags.storage import Topic, unpack_message

_FFMPEG_PACKET = (
    "std_msgs/Header header; int32 width; int32 height; string encoding; uint64 pts; uint8 flags; bool is_bigendian; "
    "uint8[] data"
)
_FOXGLOVE_HEADER = "builtin_interfaces/Time timestamp; string frame_id"
# The fields of the types that rosbags does not know, for bags that do not describe them, as Humble's do not.
FIELDS = {
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": _FFMPEG_PACKET,
    "depthai_ros_msgs/msg/FFMPEGPacket": _FFMPEG_PACKET,
    "foxglove_msgs/msg/CompressedVideo": f"{_FOXGLOVE_HEADER}; uint8[] data; string format",
    "foxglove_msgs/msg/CompressedImage": f"{_FOXGLOVE_HEADER}; uint8[] data; string format",
    "foxglove_msgs/msg/RawImage": (
        f"{_FOXGLOVE_HEADER}; uint32 width; uint32 height; string encoding; uint32 step; uint8[] data"
    ),
    "h264_msgs/msg/Packet": "std_msgs/Header header; int64 seq; uint8[] data",
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "vision_msgs/msg/VisionClass": "uint16 class_id; string class_name",
    "vision_msgs/msg/LabelInfo": "std_msgs/Header header; vision_msgs/VisionClass[] class_map; float32 threshold",
}


def known_types(store: Stores, described: dict[str, Any] | None = None) -> Typestore:
    """ROS's own types, then those that a bag has `described`, then FIELDS."""
    types = get_typestore(store)
    ours: dict[str, Any] = {}
    for kind, fields in FIELDS.items():
        ours |= get_types_from_msg(fields.replace("; ", "\n"), kind)
    types.register({kind: fields for kind, fields in (ours | (described or {})).items() if kind not in types.types})
    return types


@cache
def _standard_types(store: Stores) -> Typestore:
    """Shared, since a store compiles its own reader for each type."""
    return get_typestore(store)


def _protobuf_reader(topic: Topic) -> Callable[[bytes], Any]:
    """For Foxglove's picture types, whose fields are those of their ROS twins but for the stamp's."""
    from google.protobuf import descriptor_pb2, message_factory

    classes = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(topic.definition).file)
    message_class = classes[topic.kind.replace("_msgs/msg/", ".")]

    def read(data: bytes) -> Any:
        message = message_class.FromString(data)
        fields = {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}
        stamp = fields.pop("timestamp")
        return SimpleNamespace(**fields, timestamp=SimpleNamespace(sec=stamp.seconds, nanosec=stamp.nanos))

    return read


class MessageReader:
    """Reads the messages of one topic."""

    def __init__(self, name: str, topic: Topic) -> None:
        self._topic = topic
        self._read: Callable[[bytes], Any] = self._read_ros
        if topic.encoding not in ("cdr", "ros1", "protobuf"):
            raise F2MFError(f"{name} is stored as {topic.encoding!r}, but only cdr, ros1 and protobuf can be read")
        try:
            if topic.encoding == "protobuf":
                self._read = _protobuf_reader(topic)
                return
            store = Stores.ROS1_NOETIC if topic.encoding == "ros1" else Stores.ROS2_HUMBLE
            self._types = _standard_types(store)
            if topic.kind not in self._types.types:
                described = get_types_from_msg(topic.definition.decode(), topic.kind) if topic.definition else None
                self._types = known_types(store, described)
            self._types.get_msgdef(topic.kind)
        except Exception as error:  # The parsers of definitions raise errors of many kinds.
            raise F2MFError(f"the bag's definition of {topic.kind}, for {name}, is missing or damaged") from error

    def _read_ros(self, data: bytes) -> Any:
        if self._topic.encoding == "ros1":
            return self._types.deserialize_ros1(data, self._topic.kind)
        return self._types.deserialize_cdr(unpack_message(data), self._topic.kind)

    def read(self, data: bytes) -> Any:
        try:
            return self._read(data)
        except Exception as error:  # as do the deserialisers
            raise F2MFError(f"a {self._topic.kind} is damaged: {error}") from error

    def as_cdr(self, data: bytes, kind: str) -> bytes:
        """A sound message as ROS 2 serialises it under its standard type `kind`."""
        if self._topic.encoding == "ros1":
            return bytes(_standard_types(Stores.ROS2_HUMBLE).ros1_to_cdr(data, kind))
        return unpack_message(data)
