"""Decoding the packets of a video, from a topic or a file, so that each picture gets its own stamp."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import av
import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.decode import MAX_SIDE, check_size
from f2mf_ros.io.h264 import LossDetector, nal_units

# FFmpeg's name for each codec, and what messages call it: libx264, h264_nvenc, "hevc;nv12;bgr8;bgr8" and so on.
CODECS = {"h264": r"264|avc", "hevc": r"265|hevc", "av1": r"av1", "vp9": r"vp9", "vp8": r"vp8|libvpx$"}
DECODER_OPTIONS = {"max_pixels": str(MAX_SIDE * (MAX_SIDE + 64))}  # with room for FFmpeg's padding
Decoded = tuple[av.VideoFrame, int, str]  # with its stamp and frame id
NO_STAMP = -(2**63)  # stands for the stamp of a packet that has none
MOST_PENDING = 64  # A decoder holds back at most 16 pictures for reordering, and as many for its threads.
PARAMETER_SET_BYTES = 4096  # the most that is kept of earlier packets with no picture, to go before the next picture


def codec_named(format: str) -> str:
    """FFmpeg's name for the video codec in a message's `format` or `encoding`, or "" if it names none."""
    return next((codec for codec, pattern in CODECS.items() if re.search(pattern, format.lower())), "")


def has_start_code(data: Any) -> bool:
    """Whether the bytes begin as a packet of H.264 or H.265 does."""
    return bytes(data[:4]).startswith((b"\0\0\1", b"\0\0\0\1"))


def _codec_announced(packet: bytes) -> str:
    """The codec whose parameter set the packet holds, as each key frame's does."""
    for unit in nal_units(packet):
        if unit[:2] == b"\x40\x01":
            return "hevc"
        if unit[0] in (0x27, 0x47, 0x67):
            return "h264"
    return ""


def _holds_no_picture(codec: str, packet: bytes) -> bool:
    """Some encoders send the parameter sets in a message of their own."""
    if codec == "h264":
        return not any(1 <= unit[0] & 0x1F <= 5 for unit in nal_units(packet))
    return codec == "hevc" and not any(unit[0] >> 1 < 32 for unit in nal_units(packet))


def to_rgb(frame: av.VideoFrame, pixel_aspect: float = 1) -> np.ndarray:
    """Upright, and with square pixels. `pixel_aspect` is a stored pixel's width over its height."""
    width = round(frame.width * pixel_aspect)
    check_size(width, frame.height)
    try:
        rgb: np.ndarray = frame.to_ndarray(format="rgb24", width=width)
    except av.FFmpegError as error:
        raise F2MFError(f"the video's {frame.format.name} pixels cannot be converted to RGB") from error
    with suppress(ValueError):  # A damaged tag is no angle.
        rgb = np.rot90(rgb, round(frame.rotation / 90))
    return np.ascontiguousarray(rgb)


class StampedDecoder:
    """Gives each decoded picture the stamp and frame id that belong to it.

    With B-frames, pictures are shown in another order than their packets come. If the packets' stamps jump about
    accordingly, each picture has its own packet's. If they only rise, as in an AVI file or from a driver that stamps
    what leaves its encoder, they are handed out in their order.
    """

    def __init__(self, codec: Any) -> None:
        self._codec = codec
        self._pending: dict[int, tuple[int, str]] = {}  # by the packet's number
        self._count = 0
        self._last_stamp = NO_STAMP
        self._stamps_only_rise = True

    def decode(self, packet: av.Packet, stamp_ns: int, frame_id: str) -> list[Decoded]:
        """Raises `av.FFmpegError` for a damaged packet, after which it can go on."""
        if stamp_ns == NO_STAMP or 0 < self._last_stamp - stamp_ns < NS_PER_S:  # Further back is a loop.
            self._stamps_only_rise = False
        self._last_stamp = stamp_ns
        self._count += 1
        packet.pts = packet.dts = self._count
        self._pending[self._count] = stamp_ns, frame_id
        self._pending.pop(self._count - MOST_PENDING, None)
        return self._stamped(self._codec.decode(packet))

    def drain(self) -> list[Decoded]:
        """The pictures that are still held back. The next picture after these is a key frame."""
        frames = []
        with suppress(av.FFmpegError):
            frames = self._stamped(self._codec.decode(None))
        self._codec.flush_buffers()
        self._pending.clear()
        return frames

    def _stamped(self, frames: Sequence[Any]) -> list[Decoded]:
        stamped = []
        for frame in frames:
            if frame.pts not in self._pending:
                continue
            if frame.key_frame:  # Earlier packets that gave no picture by now never will.
                self._pending = {number: entry for number, entry in self._pending.items() if number >= frame.pts}
            if self._stamps_only_rise and self._codec.has_b_frames:
                entry, *later = self._pending.values()
                del self._pending[frame.pts]
                self._pending = dict(zip(self._pending, later, strict=True))
            else:
                entry = self._pending.pop(frame.pts)
            stamped.append((frame, *entry))
        return stamped


class TopicDecoder:
    """Decodes a topic whose messages each hold one packet. It starts at a key frame, and again after a loss."""

    def __init__(self) -> None:
        self._codec = ""
        self._decoder: StampedDecoder | None = None
        self._losses = LossDetector()
        self._parameter_sets = b""
        self._silent_packets = 0
        self.undecoded_packets = 0

    @property
    def waiting(self) -> str:
        """Why the latest packets gave no picture, or "" if they did."""
        if not self._silent_packets:
            return ""
        return (
            f"{self._silent_packets} video packets have come, but no key frame to start from: "
            "the encoder must send key frames, each with its parameter sets, about once a second"
        )

    def feed(self, data: Any, format: str, stamp_ns: int, frame_id: str) -> list[Decoded]:
        packet, frames = bytes(data), []
        self._silent_packets += 1
        codec = (has_start_code(packet) and (_codec_announced(packet) or self._codec)) or codec_named(format)
        if not (packet and codec):
            self.undecoded_packets += 1
            return []
        if codec in ("h264", "hevc") and not has_start_code(packet):
            raise F2MFError(f"the {codec} packets have no start codes: have the encoder send Annex B (byte-stream)")
        if self._decoder is None or codec != self._codec:
            frames, self._decoder = self.drain(), self._start(codec)
        if _holds_no_picture(codec, packet):
            self._parameter_sets = self._parameter_sets[-PARAMETER_SET_BYTES:] + packet
            return frames
        packet, self._parameter_sets = self._parameter_sets + packet, b""
        if codec == "h264" and self._losses.follows_a_loss(packet):
            frames += self.drain()
        self.undecoded_packets += 1
        with suppress(av.FFmpegError):  # as for every packet before the first key frame
            frames += self._sound(self._decoder.decode(av.Packet(packet), stamp_ns, frame_id))
        return frames

    def drain(self) -> list[Decoded]:
        return self._sound(self._decoder.drain()) if self._decoder else []

    def _sound(self, decoded: list[Decoded]) -> list[Decoded]:
        frames = [entry for entry in decoded if not entry[0].is_corrupt]
        self.undecoded_packets -= len(frames)
        if frames:
            self._silent_packets = 0
        return frames

    def _start(self, codec: str) -> StampedDecoder:
        # FFmpeg's own decoder of AV1 needs hardware. Threads work on slices only: on frames, each adds one of delay.
        context = av.CodecContext.create("libdav1d" if codec == "av1" else codec, "r")
        context.options = {**DECODER_OPTIONS, **({"max_frame_delay": "1"} if codec == "av1" else {})}
        context.thread_type = "SLICE"
        self._codec, self._losses = codec, LossDetector()
        return StampedDecoder(context)
