"""Image messages and files to RGB pixels: the one decoder of nodes, bags and folders."""

import io
import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from f2mf_ros.errors import F2MFError
from f2mf_ros.system.logs import Throttle

log = logging.getLogger(__name__)
log.addFilter(Throttle())

MAX_SIDE = 8192
Image.MAX_IMAGE_PIXELS = None  # Pillow only reads headers here, and MAX_SIDE is the limit.


class Layout(NamedTuple):
    channels: int
    sample_bytes: int
    to_rgb: int | None  # an OpenCV conversion


def _layouts() -> dict[str, Layout]:
    any_depth = {
        "mono": (1, cv2.COLOR_GRAY2RGB),
        "rgb": (3, None),
        "bgr": (3, cv2.COLOR_BGR2RGB),
        "rgba": (4, cv2.COLOR_RGBA2RGB),
        "bgra": (4, cv2.COLOR_BGRA2RGB),
        # OpenCV names a Bayer pattern by its second row and column.
        "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
        "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
        "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
        "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
    }
    table = {f"{name}{8 * n}": Layout(c, n, code) for name, (c, code) in any_depth.items() for n in (1, 2)}
    table["yuv422"] = table["uyvy"] = Layout(2, 1, cv2.COLOR_YUV2RGB_UYVY)
    table["yuv422_yuy2"] = table["yuyv"] = Layout(2, 1, cv2.COLOR_YUV2RGB_YUY2)
    table["nv12"] = Layout(1, 1, cv2.COLOR_YUV2RGB_NV12)
    table["nv21"] = Layout(1, 1, cv2.COLOR_YUV2RGB_NV21)
    # What cv_bridge calls an OpenCV picture that was given no encoding.
    table["8uc1"], table["8uc3"], table["8uc4"] = table["mono8"], table["bgr8"], table["bgra8"]
    table["16uc3"], table["16uc4"] = table["bgr16"], table["bgra16"]
    return table


LAYOUTS = _layouts()
_MEASUREMENTS = re.compile(r"16[us]c1|32[sf]c1|64fc1|.*compresseddepth.*")


def check_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise F2MFError(f"the picture is {width}x{height}, but each side must be 1 to {MAX_SIDE} pixels")


def _refuse_depth(encoding: str) -> None:
    if _MEASUREMENTS.fullmatch(encoding.lower()):
        raise F2MFError(f"{encoding!r} is a depth image, not a camera picture: use the colour or grey topic")


def _to_8_bits(pixels: np.ndarray, bit_depth: int) -> np.ndarray:
    if pixels.itemsize == 1:
        return pixels
    if 0 < (peak := int(pixels.max())) < 2 ** (bit_depth - 4):
        log.warning(
            "the picture is nearly black (its peak is %d of %d): for a 10 or 12-bit sensor, set bit_depth",
            peak,
            2**bit_depth - 1,
        )
    return cv2.convertScaleAbs(pixels, alpha=255 / (2**bit_depth - 1))


def _convert(pixels: np.ndarray, layout: Layout, bit_depth: int) -> np.ndarray:
    return _to_8_bits(pixels.copy() if layout.to_rgb is None else cv2.cvtColor(pixels, layout.to_rgb), bit_depth)


def decode_raw(
    data: Any, height: int, width: int, step: int, encoding: str, big_endian: bool = False, bit_depth: int = 16
) -> np.ndarray:
    """The fields of a sensor_msgs/Image to HxWx3 uint8 RGB. `bit_depth` is how many of 16 bits are in use."""
    name = encoding.strip().lower()
    _refuse_depth(encoding.strip())
    if name not in LAYOUTS:
        raise F2MFError(f"unknown encoding {encoding!r}; if the driver mislabels its bytes, set `encoding`")
    check_size(width, height)
    layout = LAYOUTS[name]
    two_planes = name.startswith("nv")
    if ((two_planes or layout.channels == 2) and width % 2) or (two_planes and height % 2):
        raise F2MFError(f"{encoding} needs even sizes, but the picture is {width}x{height}")
    rows = height * 3 // 2 if two_planes else height
    row_bytes = width * layout.channels * layout.sample_bytes
    if step < row_bytes:
        raise F2MFError(f"step is {step}, but a row of {width} {encoding} pixels takes {row_bytes} bytes")
    buffer = np.frombuffer(data, np.uint8)
    if buffer.size < rows * step:
        raise F2MFError(
            f"data has {buffer.size} bytes, but {width}x{height} {encoding} at step {step} takes {rows * step}"
        )
    pixels: np.ndarray = buffer[: rows * step].reshape(rows, step)[:, :row_bytes]
    if layout.sample_bytes == 2:
        pixels = np.ascontiguousarray(pixels).view(">u2" if big_endian else "<u2").astype(np.uint16)
    return _convert(pixels.reshape(rows, width, layout.channels), layout, bit_depth)


def _decode_file(data: Any, flags: int) -> np.ndarray:
    buffer = np.frombuffer(data, np.uint8)
    try:
        with Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP")) as header:
            size = header.size
            is_jpeg = header.format in ("JPEG", "MPO")
    except (OSError, ValueError, SyntaxError) as error:
        raise F2MFError(f"the {buffer.size} bytes are not a JPEG, PNG, TIFF, BMP, PPM or WebP picture") from error
    check_size(*size)
    # OpenCV paints the missing part of a JPEG grey. A whole one has its end marker after its last scan starts.
    if is_jpeg and (content := buffer.tobytes()).rfind(b"\xff\xd9") < content.rfind(b"\xff\xda"):
        raise F2MFError(f"the JPEG is cut off after {buffer.size} bytes")
    pixels = cv2.imdecode(buffer, flags)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise F2MFError(f"the picture of {buffer.size} bytes is damaged, cut off, or not of 8 or 16 bits")
    return pixels


def decode_compressed(data: Any, format: str = "", bit_depth: int = 16) -> np.ndarray:
    """The fields of a sensor_msgs/CompressedImage, or a file's bytes, to HxWx3 uint8 RGB."""
    original, _, payload = (part.strip().lower() for part in format.partition(";"))
    _refuse_depth(format if "compresseddepth" in format.lower() else original)
    pixels = _decode_file(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if pixels.ndim == 2:  # image_transport compresses a Bayer mosaic as a grey picture
        name = original if original.startswith("bayer_") and original in LAYOUTS else "mono8"
    else:
        name = "rgb8" if payload.endswith(("compressed rgb8", "compressed rgb16")) else "bgr8"
    return _convert(pixels, LAYOUTS[name], bit_depth)


def decode_message(message: Any, encoding: str = "", bit_depth: int = 16) -> np.ndarray:
    """An Image or CompressedImage, of rclpy or rosbags. `encoding` overrides what the message says."""
    if hasattr(message, "format"):
        return decode_compressed(message.data, encoding or message.format, bit_depth)
    return decode_raw(
        message.data,
        message.height,
        message.width,
        message.step,
        encoding or message.encoding,
        bool(message.is_bigendian),
        bit_depth,
    )


def check_picture(rgb: np.ndarray) -> tuple[int, int]:
    """The height and width of a picture that a caller hands in."""
    if not (isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.ndim == 3 and rgb.shape[2] == 3):
        got = f"{rgb.dtype} of shape {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise F2MFError(f"a frame must be an HxWx3 uint8 array of RGB, not {got}")
    check_size(rgb.shape[1], rgb.shape[0])
    return rgb.shape[0], rgb.shape[1]


def read_picture(path: Path, bit_depth: int = 16) -> np.ndarray:
    try:
        return decode_compressed(path.read_bytes(), bit_depth=bit_depth)
    except (F2MFError, OSError) as error:
        raise F2MFError(f"{path}: {error}") from error
