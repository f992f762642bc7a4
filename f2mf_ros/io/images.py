"""Taking in a camera's messages of any type, from rclpy or from a bag."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from f2mf_ros.io.decode import JPEG_SIGNATURE, PNG_SIGNATURE, BitDepth, decode_compressed, decode_raw, has_8_bits
from f2mf_ros.io.messages import header_of
from f2mf_ros.io.packets import TopicDecoder, codec_named, has_start_code, to_rgb

CAMERA_TYPES = (
    "sensor_msgs/msg/Image",
    "sensor_msgs/msg/CompressedImage",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
    "depthai_ros_msgs/msg/FFMPEGPacket",
    "foxglove_msgs/msg/CompressedVideo",
    "foxglove_msgs/msg/CompressedImage",
    "foxglove_msgs/msg/RawImage",
    "h264_msgs/msg/Packet",
    "h264_image_transport/msg/H264Packet",
)
# What image_transport's plugins add to the name of a camera's topic.
TRANSPORTS = ("/compressed", "/ffmpeg", "/foxglove", "/h264")


@dataclass(frozen=True)
class Picture:
    """A frame whose pixels are made only if somebody asks, so that a frame that is skipped costs little."""

    stamp_ns: int
    frame_id: str
    rgb: Callable[[], np.ndarray]  # gives HxWx3 uint8, or raises F2MFError
    any_order: bool = True  # False if `rgb` may learn the bit depth, which later pictures then depend on


def _format(message: Any) -> str:
    return str(getattr(message, "format", "") or getattr(message, "encoding", ""))


def is_video(message: Any, encoding: str = "") -> bool:
    """Whether the message is a packet of a video, of which none may be lost."""
    if hasattr(message, "step") or bytes(message.data[:4]).startswith((JPEG_SIGNATURE, PNG_SIGNATURE)):
        return False
    return has_start_code(message.data) or bool(codec_named(encoding or _format(message)))


class ImageDecoder:
    """The pictures of one topic. Feed it every message in order, since a video's packets depend on each other."""

    def __init__(self, encoding: str = "", bit_depth: int = 0) -> None:
        """`encoding` overrides what the messages say."""
        self._encoding, self._depth = encoding, BitDepth(bit_depth)
        self._video = TopicDecoder()

    @property
    def waiting(self) -> str:
        """Why a video's latest packets gave no picture, or "" if they did."""
        return self._video.waiting

    @property
    def undecoded_packets(self) -> int:
        """How many of a video's packets have given no picture so far."""
        return self._video.undecoded_packets

    def feed(self, message: Any, stamp_ns: int | None = None) -> list[Picture]:
        """One picture for a still image. A video's packet is decoded at once, and gives any number.

        `stamp_ns` replaces the message's own stamp.
        """
        (stamp, frame_id), format = header_of(message), self._encoding or _format(message)
        stamp = stamp if stamp_ns is None else stamp_ns
        if is_video(message, self._encoding):
            return _pictures(self._video.feed(message.data, format, stamp, frame_id))
        if hasattr(message, "step"):
            layout = message.height, message.width, message.step, format, bool(getattr(message, "is_bigendian", 0))
            return [
                Picture(stamp, frame_id, partial(decode_raw, message.data, *layout, self._depth), "16" not in format)
            ]
        decode = partial(decode_compressed, message.data, format, self._depth)
        return [Picture(stamp, frame_id, decode, has_8_bits(message.data))]

    def drain(self) -> list[Picture]:
        """At the end of a recording, the pictures that a video's decoder still holds back."""
        return _pictures(self._video.drain())


def _pictures(decoded: Iterable[tuple[Any, int, str]]) -> list[Picture]:
    return [Picture(stamp, frame_id, partial(to_rgb, frame)) for frame, stamp, frame_id in decoded]
