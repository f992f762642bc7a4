"""Video as cameras and recorders encode it."""

from fractions import Fraction
from functools import cache

import av
import numpy as np

SIZE = (96, 160)
KEY_INTERVAL = 10
ENCODERS = {"h264": "libx264", "h265": "libx265", "vp8": "libvpx", "vp9": "libvpx-vp9", "av1": "libsvtav1"}


@cache
def numbered(index, size=SIZE):
    """A panning texture, with its number in the brightness of a band on top."""
    texture = np.random.default_rng(0).integers(0, 256, (size[0] // 4, size[1] // 4, 3), np.uint8)
    rgb = np.roll(texture.repeat(4, 0).repeat(4, 1), 2 * index, 1)
    rgb[:16] = 20 + 7 * (index % 30)
    return rgb


def number_of(rgb):
    return round((rgb[2:12].mean() - 20) / 7)


def encoder_options(codec, b_frames=0, more=""):
    settings = f"keyint={KEY_INTERVAL}:bframes={b_frames}:b-adapt=0:scenecut=0{more}"
    return {
        "h264": {"x264-params": settings, "crf": "15"},
        "h265": {"x265-params": f"{settings}:repeat-headers=1:log-level=none:pools=none", "preset": "ultrafast"},
        "vp8": {"g": str(KEY_INTERVAL), "deadline": "realtime", "lag-in-frames": "0"},
        "vp9": {"g": str(KEY_INTERVAL), "deadline": "realtime", "lag-in-frames": "0", "crf": "15"},
        "av1": {"g": str(KEY_INTERVAL), "preset": "11", "crf": "15", "svtav1-params": "lp=1"},
    }[codec]


@cache
def packets(codec, b_frames=0, count=24, more=""):
    """The number of the picture and the bytes of each packet, in the order in which they are sent."""
    encoder = av.CodecContext.create(ENCODERS[codec], "w")
    (encoder.height, encoder.width), encoder.pix_fmt, encoder.time_base = SIZE, "yuv420p", Fraction(1, 10)
    encoder.options, encoder.thread_count = encoder_options(codec, b_frames, more), 1
    encoded = []
    for index in range(count):
        frame = av.VideoFrame.from_ndarray(numbered(index), format="rgb24").reformat(format="yuv420p")
        frame.pts = index
        encoded += encoder.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in [*encoded, *encoder.encode(None)]]


def write_encoded(path, count=24, rate=25, b_frames=0, size=SIZE, pixel_aspect=1):
    """H.264 in the container that the suffix names."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=rate, options=encoder_options("h264", b_frames))
        encoder = stream.codec_context
        (encoder.height, encoder.width), encoder.pix_fmt, encoder.thread_count = size, "yuv420p", 1
        encoder.sample_aspect_ratio = Fraction(pixel_aspect)
        for index in range(count):
            frame = av.VideoFrame.from_ndarray(numbered(index, size), format="rgb24")
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
