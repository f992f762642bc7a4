"""Flow as Middlebury's .flo and as KITTI's 16-bit PNG. In memory it is HxWx2 float32 pixels, NaN where unknown."""

from pathlib import Path

import cv2
import numpy as np

from f2mf_ros.errors import F2MFError

FLO_TAG = b"PIEH"
FLO_UNKNOWN = 1e9  # larger values mark unknown flow
KITTI_ZERO, KITTI_STEPS = 2**15, 64


def _read_flo(data: bytes) -> np.ndarray:
    if len(data) < 12 or data[:4] != FLO_TAG:
        raise F2MFError("it does not start like a .flo file")
    width, height = np.frombuffer(data, "<i4", 2, 4).tolist()
    if min(width, height) < 1 or len(data) != 12 + 8 * width * height:
        raise F2MFError(f"its header says {width}x{height}, which does not fit its {len(data)} bytes")
    flow = np.frombuffer(data, "<f4", offset=12).reshape(height, width, 2)
    return np.where((np.abs(flow) < FLO_UNKNOWN).all(2, keepdims=True), flow, np.float32("nan"))


def _read_kitti(data: bytes) -> np.ndarray:
    # OpenCV would print its own complaint about a PNG that is cut off.
    stored = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) if b"IEND" in data[-64:] else None
    if stored is None or stored.dtype != np.uint16 or stored.shape[2:] != (3,):
        raise F2MFError("it is not a whole PNG with three 16-bit channels, as KITTI's are")
    flow = (stored[..., :0:-1].astype(np.float32) - KITTI_ZERO) / KITTI_STEPS
    return np.where(stored[..., :1] > 0, flow, np.float32("nan"))


def read_flow(path: Path) -> np.ndarray:
    try:
        return (_read_kitti if path.suffix.lower() == ".png" else _read_flo)(path.read_bytes())
    except (F2MFError, OSError) as error:
        raise F2MFError(f"cannot read the flow {path}: {error}") from error


def flo_bytes(flow: np.ndarray) -> bytes:
    size = np.array(flow.shape[1::-1], "<i4")
    return FLO_TAG + size.tobytes() + np.where(np.isnan(flow), 10 * FLO_UNKNOWN, flow).astype("<f4").tobytes()


def kitti_bytes(flow: np.ndarray) -> bytes:
    """The format holds up to 512 pixels. A longer flow is marked as unknown."""
    steps = np.rint(flow * KITTI_STEPS + KITTI_ZERO)
    fits = (steps >= 0) & (steps < 2**16)
    known = fits[..., 0] & fits[..., 1]
    steps[~known] = 0
    return cv2.imencode(".png", np.dstack([known, steps[..., 1], steps[..., 0]]).astype(np.uint16))[1].tobytes()
