"""Reading and writing video files."""

import logging
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.decode import check_size

log = logging.getLogger(__name__)


def read_video(path: Path, options: ReadOptions) -> Iterator[Frame]:
    """Upright frames with the video's own timestamps."""
    count = 0
    try:
        with av.open(str(path.absolute())) as container:
            if not container.streams.video:
                raise F2MFError(f"{path} has no video stream")
            stream = container.streams.video[0]
            check_size(stream.codec_context.width or 1, stream.codec_context.height or 1)
            for frame in container.decode(stream):
                if options.fps:
                    stamp = round(count * NS_PER_S / options.fps)
                elif frame.pts is None or frame.time_base is None:
                    raise F2MFError(f"{path} has no timestamps: give the frame rate with --fps (fps:= in ROS)")
                else:
                    stamp = round(frame.pts * frame.time_base * NS_PER_S)
                upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                count += 1
                yield Frame(np.ascontiguousarray(upright), stamp)
    except av.FFmpegError as error:
        if not count:
            raise F2MFError(f"{path} is damaged, or not a video or a bag: {error.strerror}") from error
        log.warning("%s is damaged after %d frames, and is read up to there: %s", path, count, error.strerror)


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
