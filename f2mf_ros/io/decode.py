"""The bytes of one raw or compressed picture to RGB pixels, for nodes, bags and folders alike."""

import io
import logging
import re
from contextlib import suppress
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
SENSOR_DEPTHS = (8, 10, 12, 14, 16)
JPEG_SIGNATURE, PNG_SIGNATURE = b"\xff\xd8\xff", b"\x89PNG"
FILE_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP")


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


class BitDepth:
    """How many bits of one camera's 16-bit samples are in use.

    With no depth given, it is the smallest of SENSOR_DEPTHS that holds every value so far. So it can only rise, and a
    camera that has once shown its range keeps its brightness in the dark.
    """

    def __init__(self, bits: int = 0) -> None:
        if bits and not 8 <= bits <= 16:
            raise F2MFError(f"bit_depth must be 8 to 16, or 0 to learn it from the pictures, not {bits}")
        self._given, self._peak = bits, 0

    def to_8_bits(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.itemsize == 1:
            return pixels
        margin = len(pixels) // 24  # Some cameras write counters and settings into the first and last rows.
        peak = int(pixels[margin : len(pixels) - margin].max())
        self._peak = max(self._peak, peak)
        bits = self._given or next(depth for depth in SENSOR_DEPTHS if self._peak < 2**depth)
        if peak >= 2**bits:
            raise F2MFError(f"bit_depth is {bits}, but the picture has values up to {peak}: raise it, or set it to 0")
        if self._given and 0 < self._peak < 2 ** (bits - 4):
            log.warning("the pictures are nearly black, with a peak of %d: is bit_depth really %d?", self._peak, bits)
        return cv2.convertScaleAbs(pixels, alpha=255 / (2**bits - 1))


def _to_rgb(pixels: np.ndarray, layout: Layout, depth: BitDepth | None) -> np.ndarray:
    depth = depth or BitDepth()
    if layout.to_rgb is None:
        return np.require(depth.to_8_bits(pixels), requirements=("C", "W"))  # A live message's buffer needs no copy.
    if layout.to_rgb == cv2.COLOR_GRAY2RGB:  # a third of the work, for the same result
        pixels = depth.to_8_bits(pixels)
    return depth.to_8_bits(cv2.cvtColor(pixels, layout.to_rgb))


def unpack_rows(data: Any, height: int, width: int, step: int, encoding: str, big_endian: bool = False) -> np.ndarray:
    """The fields of a sensor_msgs/Image as rows x width x channels samples, without the padding."""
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
        samples = np.ascontiguousarray(pixels).view(">u2" if big_endian else "<u2")
        pixels = np.require(samples, np.uint16, "A")
    return pixels.reshape(rows, width, layout.channels)


def decode_raw(
    data: Any,
    height: int,
    width: int,
    step: int,
    encoding: str,
    big_endian: bool = False,
    depth: BitDepth | None = None,
) -> np.ndarray:
    """The fields of a sensor_msgs/Image to HxWx3 uint8 RGB."""
    pixels = unpack_rows(data, height, width, step, encoding, big_endian)
    return _to_rgb(pixels, LAYOUTS[encoding.strip().lower()], depth)


def open_header(content: bytes) -> Image.Image:
    """A picture file whose size is within our limit, with its pixels not yet decoded."""
    try:
        header = Image.open(io.BytesIO(content), formats=FILE_FORMATS)
    except Image.DecompressionBombError as error:
        raise F2MFError(f"the picture is too large: each side must be 1 to {MAX_SIDE} pixels ({error})") from error
    except Exception as error:  # Pillow's readers raise errors of many kinds on a damaged file.
        raise F2MFError(f"the {len(content)} bytes are not a JPEG, PNG, TIFF, BMP, PPM or WebP picture") from error
    check_size(*header.size)
    return header


def _decode_file(content: bytes) -> np.ndarray:
    is_jpeg = open_header(content).format in ("JPEG", "MPO")
    # OpenCV paints the missing part of a JPEG grey. A whole one has its end marker after its last scan starts.
    if is_jpeg and content.find(b"\xff\xda", max(content.rfind(b"\xff\xd9"), 0)) >= 0:
        raise F2MFError(f"the JPEG is cut off after {len(content)} bytes")
    pixels = None
    with suppress(cv2.error):
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise F2MFError(f"the picture of {len(content)} bytes is damaged, cut off, or not of 8 or 16 bits")
    return pixels


def decode_compressed(data: Any, format: str = "", depth: BitDepth | None = None) -> np.ndarray:
    """The fields of a sensor_msgs/CompressedImage, or a file's bytes, to HxWx3 uint8 RGB."""
    original, _, payload = (part.strip().lower() for part in format.partition(";"))
    _refuse_depth(format if "compresseddepth" in format.lower() else original)
    pixels = _decode_file(bytes(data))
    if pixels.ndim == 2:  # image_transport compresses a Bayer mosaic as a grey picture
        name = original if original.startswith("bayer_") and original in LAYOUTS else "mono8"
        return _to_rgb(pixels, LAYOUTS[name], depth)
    if not payload.endswith(("compressed rgb8", "compressed rgb16")):
        cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)
    return _to_rgb(pixels, LAYOUTS["rgb8"], depth)


def has_8_bits(data: Any) -> bool:
    """Whether the bytes are those of a JPEG, or of a PNG with at most 8 bits a sample."""
    start = bytes(data[:25])
    return start.startswith(JPEG_SIGNATURE) or (start.startswith(PNG_SIGNATURE) and start[24:] <= b"\x08")


def check_picture(rgb: np.ndarray) -> tuple[int, int]:
    """The height and width of a picture that a caller hands in."""
    if not (isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.ndim == 3 and rgb.shape[2] == 3):
        got = f"{rgb.dtype} of shape {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise F2MFError(f"a frame must be an HxWx3 uint8 array of RGB, not {got}")
    check_size(rgb.shape[1], rgb.shape[0])
    return rgb.shape[0], rgb.shape[1]


def read_picture(path: Path, bit_depth: int | BitDepth = 0) -> np.ndarray:
    """The pictures of one camera share a `BitDepth`."""
    depth = bit_depth if isinstance(bit_depth, BitDepth) else BitDepth(bit_depth)
    try:
        return decode_compressed(path.read_bytes(), depth=depth)
    except (F2MFError, OSError) as error:
        raise F2MFError(f"{path}: {error}") from error
