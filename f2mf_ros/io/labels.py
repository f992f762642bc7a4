"""The label maps of a user's own segmenter, from messages and from files."""

from pathlib import Path
from typing import Any

import numpy as np

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.errors import F2MFError
from f2mf_ros.io.decode import open_header, unpack_rows

# The encodings of one id a pixel, each with the camera encoding that has its layout.
_ID_ENCODINGS = {"mono8": "mono8", "8uc1": "mono8", "mono16": "mono16", "16uc1": "mono16"}


def _as_ids(stored: np.ndarray) -> np.ndarray:
    if stored.ndim == 3:
        colors = stored[..., :3] if stored.shape[2] > 2 else stored[..., :1]  # without alpha
        if (colors != stored[..., :1]).any():
            raise F2MFError("the labels are colours, but each pixel must be a class id: use mono8, grey or a palette")
        stored = stored[..., 0]
    if stored.dtype.kind == "f":
        raise F2MFError("the labels are floating-point numbers, but each pixel must be a class id")
    if stored.itemsize > 1 and (stored.min() < 0 or stored.max() > UNLABELLED):
        raise F2MFError(f"the labels run from {stored.min()} to {stored.max()}, but ids must be 0 to {UNLABELLED}")
    return np.array(stored, np.uint8, order="C")


def _decode_label_file(content: bytes) -> np.ndarray:
    file = open_header(content)  # Pillow keeps a palette's indices, where OpenCV gives its colours.
    if file.format == "JPEG":
        raise F2MFError("the labels are a JPEG, which invents classes at every edge: use PNG or raw mono8")
    try:
        file.load()
    except Exception as error:  # Pillow's readers raise errors of many kinds.
        raise F2MFError(f"the labels are damaged or cut off: {error}") from error
    return _as_ids(np.asarray(file))


def decode_labels(message: Any) -> np.ndarray:
    """HxW uint8 class ids from an Image, or from a CompressedImage that holds a PNG."""
    if not hasattr(message, "step"):
        return _decode_label_file(bytes(message.data))
    if (encoding := _ID_ENCODINGS.get(message.encoding.strip().lower())) is None:
        raise F2MFError(f"the labels are {message.encoding}, but they must be mono8, with a class id in each pixel")
    big_endian = bool(getattr(message, "is_bigendian", 0))
    return _as_ids(unpack_rows(message.data, message.height, message.width, message.step, encoding, big_endian)[..., 0])


def read_labels(path: Path) -> np.ndarray:
    """HxW uint8 class ids from a grey picture or one with a palette."""
    try:
        return _decode_label_file(path.read_bytes())
    except (F2MFError, OSError) as error:
        raise F2MFError(f"{path}: {error}") from error


def label_names(info: Any) -> tuple[str, ...]:
    """The names in a vision_msgs/LabelInfo, by id. An id that it leaves out is called class_N."""
    names = {int(entry.class_id): entry.class_name for entry in info.class_map if entry.class_id != UNLABELLED}
    if max(names, default=0) > UNLABELLED:
        raise F2MFError(f"the LabelInfo has the class id {max(names)}, but ids must be below {UNLABELLED}")
    return tuple(names.get(i) or f"class_{i}" for i in range(max(names, default=-1) + 1))
