"""A frame's camera and pose, from the CameraInfo, TF and odometry that come beside it, live or in a bag."""

import math
import threading
from dataclasses import replace
from typing import Any

import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import LOWEST_CAMERA_M, Camera, Frame
from f2mf_ros.io.odometry import Odometry
from f2mf_ros.io.transforms import TransformTree, frame_name

VEHICLE_FRAMES = ("base_footprint", "base_link")  # by preference: the first is on the ground by definition
# Changes below these, as from a suspension in TF, leave the camera as it is.
MOUNTING_TOLERANCE_M, MOUNTING_TOLERANCE_RAD = 0.01, 0.002
# An optical frame (x right, y down, z forward) in the camera's body frame (x forward, y left, z up).
OPTICAL_IN_BODY = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], np.float64)
UPWARDS = math.cos(math.radians(45))


def is_rectified(topic: str) -> bool:
    """Whether the topic's name says, as image_proc's and most drivers' do, that the distortion has been removed."""
    words = topic.lower().replace("/", "_").split("_")
    return any(word in ("rect", "rectified", "undistorted") for word in words)


def _same_mounting(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    if one is None or other is None:
        return one is other
    change = np.abs(one - other)
    return bool(change[:3, 3].max() < MOUNTING_TOLERANCE_M and change[:3, :3].max() < MOUNTING_TOLERANCE_RAD)


class Geometry:
    """Collects one camera's side messages, of rclpy or of a bag. Any thread may call it."""

    def __init__(self, camera_height: float = 0, field_of_view: float = 0, rectified: bool = False) -> None:
        """A `camera_height` replaces the height in TF, and a `field_of_view` the CameraInfo. 0 means not given."""
        if not 0 <= camera_height < math.inf:
            raise F2MFError(f"camera_height must be a positive number of metres, not {camera_height}")
        if not 0 <= field_of_view < 180:
            raise F2MFError(f"field_of_view must be between 0 and 180 degrees, not {field_of_view}")
        self._height, self._field_of_view, self._rectified = camera_height or None, field_of_view, rectified
        self._lock = threading.RLock()
        self._tree, self._odometry = TransformTree(), Odometry()
        self._lens: Camera | None = None
        self._lens_frame = ""
        self._no_lens = "no CameraInfo has come"
        self._camera: Camera | None = None

    def add_info(self, message: Any) -> None:
        """Takes a CameraInfo. One that is of no use is not an error, but `missing` says why."""
        try:
            lens, cause = Camera.from_info(message, self._rectified), "the CameraInfo is not calibrated"
        except F2MFError as error:
            lens, cause = None, f"the CameraInfo is of no use, as {error}"
        with self._lock:
            self._lens, self._no_lens, self._lens_frame = lens, cause, frame_name(message.header.frame_id)

    def add_transforms(self, message: Any) -> None:
        """Takes a TFMessage of /tf or /tf_static."""
        with self._lock:
            self._tree.add(message)

    def add_odometry(self, message: Any) -> None:
        with self._lock:
            self._odometry.add(message)

    def _mounting(self, frame_id: str) -> tuple[np.ndarray | None, str, str]:
        """The optical frame's pose in the vehicle's frame, that frame's name, and the cause if there is no pose."""
        for frame in (frame_name(frame_id), self._lens_frame):
            vehicles = [self._tree.nearest(frame, name) for name in VEHICLE_FRAMES] + [self._odometry.child_frame]
            for vehicle in filter(None, vehicles):
                if vehicle == frame or (pose := self._tree.lookup(frame, vehicle)) is None:
                    continue
                if pose[2, 2] > UPWARDS:  # No camera looks at the sky: the driver names its body frame.
                    pose = pose @ OPTICAL_IN_BODY
                pose[2, 3] = self._height or pose[2, 3]
                if pose[2, 3] < LOWEST_CAMERA_M:
                    return None, vehicle, f"TF puts the camera {pose[2, 3]:.2f} m above {vehicle}"
                return pose, vehicle, ""
        return None, Camera.vehicle_frame, f"TF does not join {frame_id or 'the camera'} to base_link"

    def camera(self, frame_id: str, size: tuple[int, int]) -> Camera | None:
        """For a picture of this height and width. It is the same object for as long as nothing changes."""
        with self._lock:
            lens = Camera.from_field_of_view(self._field_of_view, size) if self._field_of_view else self._lens
            if lens is None:
                return None
            pose, vehicle, _ = self._mounting(frame_id)
            if self._camera and _same_mounting(pose, self._camera.pose):
                pose = self._camera.pose
            camera = replace(lens.scaled(size), pose=pose, height=self._height, vehicle_frame=vehicle)
            if camera != self._camera:
                self._camera = camera
            return self._camera

    def missing(self, frame_id: str) -> str:
        """What is lacking for results in metres, or "" if nothing is."""
        with self._lock:
            if not (self._lens or self._field_of_view):
                return f"{self._no_lens}: calibrate the camera, or set field_of_view"
            cause = self._mounting(frame_id)[2]
            return f"{cause}: publish the mounting, or set camera_height" if cause and not self._height else ""

    def has_mounting(self, frame_id: str) -> bool:
        with self._lock:
            return self._mounting(frame_id)[0] is not None

    def odometry_reaches(self, stamp_ns: int) -> bool:
        with self._lock:
            return self._odometry.reaches(stamp_ns)

    def pose(self, stamp_ns: int) -> np.ndarray | None:
        """The vehicle's frame in the odometry's, or None if the odometry is late, has stopped or has just jumped."""
        with self._lock:
            if (pose := self._odometry.pose(stamp_ns)) is None:
                return None
            vehicle = self._camera.vehicle_frame if self._camera else Camera.vehicle_frame
            offset = self._tree.lookup(vehicle, self._odometry.child_frame)
            if offset is None:  # Without TF, only a frame with the vehicle's own axes will do.
                return None if "optical" in self._odometry.child_frame else pose
            return pose @ offset

    def attach(self, frame: Frame, stamp_ns: int | None = None) -> Frame:
        """The frame with its camera and pose. Give the message's own stamp if the frame has been given another."""
        camera = self.camera(frame.frame_id, (frame.rgb.shape[0], frame.rgb.shape[1]))
        return replace(frame, camera=camera, pose=self.pose(frame.stamp_ns if stamp_ns is None else stamp_ns))
