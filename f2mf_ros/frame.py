"""One camera picture with its time and what is known beside it, and the options for reading a source of them."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from f2mf_ros.errors import F2MFError

NS_PER_S = 1_000_000_000

# By CameraInfo's name for the model: how many coefficients it has in OpenCV.
DISTORTION_MODELS = {"plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}
_OTHER_MODEL_NAMES = {"": "plumb_bob", "radtan": "plumb_bob", "fisheye": "equidistant", "kannala_brandt": "equidistant"}
LOWEST_CAMERA_M = 0.03  # A lower one comes from a placeholder, or from a vehicle's frame that is not on the ground.
ROTATION_TOLERANCE = 0.02  # admits a rotation that was typed with two decimals


def _matrix(name: str, values: Any, side: int) -> np.ndarray:
    """A read-only copy. A flat list of the right length will do, as messages hold matrices that way."""
    try:
        matrix = np.array(values, np.float64).reshape(side, side)
    except (TypeError, ValueError) as error:
        raise F2MFError(f"{name} must be a {side}x{side} matrix of numbers") from error
    if not np.isfinite(matrix).all():
        raise F2MFError(f"{name} holds a number that is not finite")
    matrix.flags.writeable = False
    return matrix


def check_pose(pose: Any, name: str = "the pose") -> np.ndarray:
    """`pose` as a 4x4 float64 array, if it is a rotation and a translation."""
    matrix = _matrix(name, pose, 4)
    rotation = matrix[:3, :3]
    if np.abs(matrix[3] - (0, 0, 0, 1)).max() > 1e-6:
        raise F2MFError(f"the last row of {name} must be 0, 0, 0, 1: is it transposed?")
    if np.abs(rotation.T @ rotation - np.eye(3)).max() > ROTATION_TOLERANCE or np.linalg.det(rotation) < 0:
        raise F2MFError(f"the first three rows and columns of {name} are not a rotation")
    return matrix


@dataclass(frozen=True, eq=False)
class Camera:
    """A camera's lens, and as much as is known of its mounting. Two cameras with the same values are equal."""

    k: np.ndarray  # 3x3, with the centre of the top left pixel at 0, 0
    pose: np.ndarray | None = None  # 4x4: the optical frame in the vehicle's (x forward, y left, z up from the ground)
    height: float | None = None  # metres above the ground, for a camera whose `pose` is not known
    distortion: tuple[float, ...] = ()  # OpenCV's coefficients; empty for none
    model: str = "plumb_bob"  # one of DISTORTION_MODELS; equidistant is OpenCV's fisheye
    size: tuple[int, int] | None = None  # the height and width that `k` describes; None for the picture's own
    vehicle_frame: str = "base_link"  # the name of the vehicle's frame in TF

    def __post_init__(self) -> None:
        k = _matrix("the camera's k", self.k, 3)
        if min(k[0, 0], k[1, 1]) <= 0 or k[1, 0] or tuple(k[2]) != (0, 0, 1):
            raise F2MFError("the camera's k must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], with fx and fy above 0")
        if self.height is not None and not 0 < self.height < math.inf:
            raise F2MFError(f"the camera's height must be a positive number of metres, not {self.height}")
        if self.size is not None and (len(self.size) != 2 or min(self.size) < 1):
            raise F2MFError(f"the camera's size must be a height and a width in pixels, not {self.size}")
        model, distortion = _checked_distortion(self.model, self.distortion)
        pose = None if self.pose is None else check_pose(self.pose, "the camera's pose")
        size = None if self.size is None else tuple(map(int, self.size))
        for name, value in {"k": k, "pose": pose, "model": model, "distortion": distortion, "size": size}.items():
            object.__setattr__(self, name, value)

    def _values(self) -> tuple[Any, ...]:
        values = (getattr(self, field.name) for field in fields(self))
        return tuple(tuple(value.flat) if isinstance(value, np.ndarray) else value for value in values)

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Camera) and self._values() == other._values())

    def __hash__(self) -> int:
        return hash(self._values())

    @property
    def fisheye(self) -> bool:
        return self.model == "equidistant"

    def scaled(self, size: tuple[int, int]) -> "Camera":
        """The same camera for a picture that shows the same view with this height and width."""
        if self.size == tuple(size):
            return self
        old_height, old_width = self.size or size
        return replace(self, k=_resizing(size[1] / old_width, size[0] / old_height) @ self.k, size=size)

    @classmethod
    def from_field_of_view(cls, degrees: float, size: tuple[int, int], height: float | None = None) -> "Camera":
        """A camera with no distortion that sees `degrees` from the left edge of its picture to the right."""
        if not 0 < degrees < 180:
            raise F2MFError(f"the field of view must be between 0 and 180 degrees, not {degrees}")
        focal = size[1] / 2 / math.tan(math.radians(degrees) / 2)
        k = np.array([[focal, 0, (size[1] - 1) / 2], [0, focal, (size[0] - 1) / 2], [0, 0, 1]])
        return cls(k, height=height, size=size)

    @classmethod
    def from_info(cls, info: Any, rectified: bool = False) -> "Camera | None":
        """From a CameraInfo of rclpy or of a bag, or None if it says that the camera is not calibrated.

        The result describes the region of interest after binning. For a `rectified` picture it comes from P.
        """
        k, p, d = (getattr(info, name if hasattr(info, "k") else name.upper()) for name in "kpd")  # capitals in ROS 1
        rectified = rectified and bool(p[0])
        k = np.array(p, np.float64).reshape(3, 4)[:, :3] if rectified else np.array(k, np.float64).reshape(3, 3)
        if not k[0, 0]:
            return None
        k[2, 2] = k[2, 2] or 1  # Some drivers fill in only the focal lengths and the centre.
        roi, across, down = info.roi, max(int(info.binning_x), 1), max(int(info.binning_y), 1)
        k[:2, 2] -= (roi.x_offset, roi.y_offset)
        size = (roi.height or info.height) // down, (roi.width or info.width) // across
        return cls(
            _resizing(1 / across, 1 / down) @ k,
            distortion=() if rectified else tuple(d),
            model="plumb_bob" if rectified else info.distortion_model,
            size=size if all(size) else None,
        )


def _resizing(across: float, down: float) -> np.ndarray:
    """Maps a pixel's coordinates to those in a picture that is larger by these factors."""
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def _checked_distortion(model: str, coefficients: Any) -> tuple[str, tuple[float, ...]]:
    """The model under its ROS name, and as many coefficients as OpenCV wants for it, or none for a pinhole."""
    name = _OTHER_MODEL_NAMES.get(model.lower(), model.lower())
    values = [float(value) for value in np.ravel(coefficients)]
    if not all(map(math.isfinite, values)):
        raise F2MFError("the camera's distortion holds a number that is not finite")
    while values and not values[-1]:
        values.pop()
    if not values and name != "equidistant":  # A fisheye with no coefficients is still no pinhole.
        return "plumb_bob", ()
    if name not in DISTORTION_MODELS:
        raise F2MFError(f"unknown distortion model {model!r}: use one of {', '.join(DISTORTION_MODELS)}")
    if name == "plumb_bob" and len(values) > max(DISTORTION_MODELS[name]):
        name = "rational_polynomial"  # the same model with further terms
    count = next((count for count in DISTORTION_MODELS[name] if count >= len(values)), None)
    if count is None:
        raise F2MFError(f"the distortion model {model} does not have {len(values)} coefficients")
    return name, (*values, *[0.0] * (count - len(values)))


@dataclass(frozen=True)
class Frame:
    rgb: np.ndarray  # HxWx3 uint8
    stamp_ns: int
    frame_id: str = "camera"
    camera: Camera | None = None
    pose: np.ndarray | None = None  # 4x4: the vehicle's frame in the odometry's, at the stamp
    labels: np.ndarray | None = None  # the user's own label map: HxW uint8 at any size, with 255 for unlabelled
    label_names: tuple[str, ...] = ()  # by id, if the source names the classes of `labels`


@dataclass(frozen=True)
class ReadOptions:
    topic: str = ""  # of a bag; needed only if it has several cameras
    fps: float = 0.0  # replaces the source's own stamps; 0 keeps them
    encoding: str = ""  # replaces the encoding that a bag's messages declare
    bit_depth: int = 0  # how many bits of a 16-bit picture are in use; 0 learns it from the pictures
    labels: str = ""  # the user's own label maps: a topic of the bag, or a folder of pictures
    odom: str = ""  # the bag's odometry topic; needed only if it has several
    camera_height: float = 0.0  # metres above the ground, for a source that has no mounting in TF; 0 if not known
    field_of_view: float = 0.0  # degrees across the picture, for a source that has no CameraInfo; 0 if not known
