"""Reading and writing video files."""

import logging
import math
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, ReadOptions
from f2mf_ros.io.decode import check_size
from f2mf_ros.io.images import Picture
from f2mf_ros.io.packets import DECODER_OPTIONS, NO_STAMP, Decoded, StampedDecoder, to_rgb

log = logging.getLogger(__name__)

CUT_OFF_S = 0.25  # A file that ends this much before its stated length is cut off. Less is a container's rounding.
NO_TIMESTAMPS = 0x80  # FFmpeg's flag for a bare stream, such as .h264, whose frame rate it can only guess


class _VideoFile:
    def __init__(self, path: Path, container: Any, options: ReadOptions) -> None:
        if not container.streams.video or container.format.name == "tty":  # FFmpeg would draw a text file.
            raise F2MFError(f"{path} is not a video or a bag: it has no video stream")
        self._path, self._container, self._fps = path, container, options.fps
        self._stream = container.streams.best("video") or container.streams.video[0]
        if (codec := self._stream.codec_context) is None:
            raise F2MFError(f"{path} has a codec that FFmpeg cannot decode")
        check_size(codec.width or 1, codec.height or 1)
        if not self._fps and container.format.flags & NO_TIMESTAMPS:
            raise self._needs_a_rate()
        codec.options, codec.thread_type, codec.thread_count = dict(DECODER_OPTIONS), "AUTO", cv2.getNumThreads()
        self._decoder = StampedDecoder(codec)
        self._first_s, self._last_s = math.inf, -math.inf  # of the packets of all streams
        self._any_pts = False
        self.damage = ""

    def _needs_a_rate(self) -> F2MFError:
        return F2MFError(f"{self._path} has no timestamps: give the frame rate with --fps (fps:= in ROS)")

    def _frame_rate(self) -> float:
        if not (rate := self._stream.guessed_rate):
            raise self._needs_a_rate()
        return float(rate)

    def _stamp(self, packet: Any) -> int:
        """AVI may give only the times of decoding, and MPEG-PS gives times of showing for only some packets."""
        self._any_pts = self._any_pts or packet.pts is not None
        ticks = packet.pts if self._any_pts else packet.dts
        return NO_STAMP if ticks is None else round(ticks * packet.time_base * NS_PER_S)

    def _packets(self) -> Iterator[Any]:
        try:
            for packet in self._container.demux():
                if packet.size and (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
                    self._first_s = min(self._first_s, float(ticks * packet.time_base))
                    self._last_s = max(self._last_s, float((ticks + (packet.duration or 0)) * packet.time_base))
                if packet.size and packet.stream.index == self._stream.index:
                    yield packet
        except (av.FFmpegError, IndexError) as error:  # PyAV raises the latter for a stream that appears midway.
            self.damage = self.damage or getattr(error, "strerror", "") or "its streams change"

    def decoded(self) -> Iterator[Decoded]:
        for packet in self._packets():
            if packet.is_corrupt:
                self.damage = self.damage or "a packet is incomplete"
            try:
                yield from self._decoder.decode(packet, self._stamp(packet), "camera")
            except av.FFmpegError as error:
                self.damage = self.damage or error.strerror or "a packet cannot be decoded"
        yield from self._decoder.drain()

    def pictures(self) -> Iterator[Picture]:
        pixel_aspect = float(self._stream.sample_aspect_ratio or 1)
        last_stamp = 0
        for number, (frame, stamp, frame_id) in enumerate(self.decoded()):
            if frame.is_corrupt:
                self.damage = self.damage or "a picture is incomplete"
            if self._fps:
                stamp = round(number * NS_PER_S / self._fps)
            elif stamp == NO_STAMP:
                stamp = last_stamp + round(NS_PER_S / self._frame_rate())
            last_stamp = stamp
            yield Picture(stamp, frame_id, partial(to_rgb, frame, pixel_aspect))

    def seconds_missing(self) -> float:
        """How much shorter the file was than it says."""
        stated = (self._container.duration or 0) / av.time_base
        if self._container.format.name == "avi" and self._stream.average_rate:  # FFmpeg shortens its duration to fit.
            stated = self._stream.frames / float(self._stream.average_rate)
        return stated - max(self._last_s, self._last_s - self._first_s)


def _open(path: Path) -> Any:
    try:
        return av.open(str(path.absolute()))
    except UnicodeDecodeError:  # Older PyAV must be told to overlook a tag that is not UTF-8, as dashcams write them.
        return av.open(str(path.absolute()), metadata_errors="ignore")  # type: ignore[call-overload]


def read_video(path: Path, options: ReadOptions) -> Iterator[Picture]:
    """Upright pictures with square pixels and the video's own timestamps. Damage costs only the frames that it hits."""
    count = 0
    try:
        with _open(path) as container:
            video = _VideoFile(path, container, options)
            for picture in video.pictures():
                count += 1
                yield picture
            missing = video.seconds_missing()
    except PermissionError as error:
        raise F2MFError(f"cannot read {path}: {error.strerror}") from error
    except av.FFmpegError as error:
        raise F2MFError(f"{path} is damaged, or not a video or a bag: {error.strerror}") from error
    if not count:
        raise F2MFError(f"{path} is damaged, or not a video or a bag: {video.damage or 'it has no frames'}")
    if missing > CUT_OFF_S:
        log.warning("%s is cut off or damaged: %d frames were read, and %.1f s are missing", path, count, missing)
    elif video.damage:
        log.warning("%s is damaged, and %d frames could be read: %s", path, count, video.damage)


class VideoWriter:
    """H.264 that keeps the frames' timing. Pictures are scaled to the size of the first."""

    TICKS_PER_S = 90_000
    LONGEST_PAUSE_S = 1

    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path.absolute()), "w", format="mp4")
        self._stream = self._container.add_stream("libx264", options={"preset": "superfast", "crf": "23", "bf": "0"})
        self._codec = self._stream.codec_context
        self._codec.pix_fmt = "yuv420p"
        self._codec.time_base = Fraction(1, self.TICKS_PER_S)
        self._last_stamp: int | None = None
        self._ticks = 0

    def write(self, rgb: np.ndarray, stamp_ns: int) -> None:
        if self._last_stamp is None:
            self._codec.height, self._codec.width = (side + side % 2 for side in rgb.shape[:2])
        else:
            pause = (stamp_ns - self._last_stamp) / NS_PER_S
            self._ticks += max(1, round(self.TICKS_PER_S * (pause if 0 < pause <= self.LONGEST_PAUSE_S else 1 / 30)))
        self._last_stamp = stamp_ns
        planes = cv2.cvtColor(cv2.resize(rgb, (self._codec.width, self._codec.height)), cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")  # type: ignore[arg-type]
        frame.pts, frame.time_base = self._ticks, Fraction(1, self.TICKS_PER_S)
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._last_stamp is not None:
            self._container.mux(self._stream.encode(None))
        self._container.close()
