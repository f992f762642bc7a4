"""How the camera sits on the vehicle: as TF gives it and the flow confirms, or as learnt from the flow.

A vehicle travels along its x axis, so the point that the scene flows away from shows the camera's pitch and yaw. In a
bend, a camera ahead of the rear axle also moves sideways in proportion to the curvature, which is fitted as well.
"""

import math
from collections import deque

import cv2
import numpy as np

from f2mf_ros.frame import Camera
from f2mf_ros.scene.epipolar import CameraMotion
from f2mf_ros.scene.keypoints import median

LOOKING_AHEAD = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # the optical frame of a level, forward camera
ASSUMED_HEIGHT = 1.4  # metres. It sets only the tracker's own scale while nothing is published in metres.

# A sample of the direction of travel is the mean over as many frames as it takes to last this long and be this exact.
SAMPLE_SECONDS, SAMPLE_ERROR = 0.09, math.radians(1.2)
SLOWEST = 0.3  # m/s
SAMPLES = 300  # half a minute of driving
SAMPLES_TO_LEARN, SAMPLES_TO_CONTRADICT, SAMPLES_PER_FIT = 10, 15, 5
SAMPLE_SPREAD = math.radians(0.7)  # of good samples about the fit
LARGEST_SCATTER = math.radians(2)  # the median distance of samples from a fit that is believed
LEVER, LEVER_SPREAD = 1.5, 1.0  # metres from the rear axle to a typical camera
LARGEST_PITCH_ERROR, LARGEST_YAW_ERROR = math.radians(3), math.radians(5)  # Load and braking explain less.
WIDEST_LEARNT_YAW = math.radians(50)  # A camera that looks further sideways cannot tell its pitch from its roll.
REVERSING_SAMPLES = 200  # Nobody reverses for 20 s, so such a camera looks backwards.
HEIGHT_SAMPLES = 15
HEIGHT_RATIOS = (0.7, 1.4)  # of the road's speed to the odometry's, beyond which the height or the odometry is wrong


class Mounting:
    def __init__(self, camera: Camera | None) -> None:
        pose, height = (camera.pose, camera.height) if camera else (None, None)
        self.given = pose is not None
        self.rotation = LOOKING_AHEAD if pose is None else _orthonormal(pose[:3, :3])  # optical frame to vehicle's
        self.offset = np.zeros(2) if pose is None else pose[:2, 3]  # x and y of the camera
        # A height that the user gives also serves a vehicle frame whose origin is not on the ground.
        self._stated_height = height or (None if pose is None else float(pose[2, 3]))
        self.height = max(self._stated_height or ASSUMED_HEIGHT, 0.05)
        self.learnt = self.sideways = False
        self.slope = 0.0  # of the direction of travel in the vehicle's axes; only a given mounting leaves one
        self._lever, self._drift = LEVER, 0.0
        self._base = self.rotation
        self._samples: deque[np.ndarray] = deque(maxlen=SAMPLES)  # pitch, yaw, curvature, forwards
        self._sums = np.zeros(5)  # of the next sample's weighted values, and of the weights
        self._since_sample, self._count = 0.0, 0
        self._speed_ratios: deque[float] = deque(maxlen=HEIGHT_SAMPLES)
        self._direction_error = self._height_error = ""

    @property
    def error(self) -> str:
        if self._stated_height is not None and self._stated_height < 0.05:
            return (
                f"the mounting puts the camera {self._stated_height:.2f} m above the ground: "
                "the vehicle's frame must have its origin on the ground, or set camera_height"
            )
        return self._direction_error or self._height_error

    @property
    def settled(self) -> bool:
        return self.given or self.learnt

    @property
    def known(self) -> bool:
        return self._stated_height is not None and self.settled and not self.error

    @property
    def angles(self) -> tuple[float, float]:
        """Degrees by which the camera looks down and to the left."""
        x, y, z = self.rotation[:, 2]
        return math.degrees(math.atan2(-z, math.hypot(x, y))), math.degrees(math.atan2(y, x))

    @property
    def pose(self) -> np.ndarray:
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = self.rotation, (*self.offset, self.height)
        return pose

    def direction(self, turn: float, distance: float) -> np.ndarray:
        """Which way the camera is expected to move while the vehicle drives forwards and turns by this angle."""
        curvature = turn / distance if abs(distance) > 0.02 else 0.0
        sideways = self._drift + min(max(self._lever * curvature, -0.5), 0.5) - turn / 2
        return np.array([math.cos(sideways), math.sin(sideways), self.slope]) / math.hypot(1, self.slope)

    def observe(self, motion: CameraMotion, distance: float, by_odometry: bool, seconds: float) -> None:
        """`distance` is how far the vehicle drove forwards."""
        if not motion.clear or (by_odometry and abs(distance) < SLOWEST * seconds):
            return
        x, y, z = self._base @ self.rotation.T @ motion.direction
        sign = math.copysign(1, x)
        curvature = motion.turn / math.copysign(max(abs(distance), seconds), motion.direction[0])
        # Odometry tells reversing from looking backwards at once. Without it only time can tell.
        forwards = sign * math.copysign(REVERSING_SAMPLES / 5, distance) if by_odometry else sign
        pitch, yaw = math.atan2(sign * z, math.hypot(x, y)), math.atan2(sign * y, sign * x) + motion.turn / 2
        self._sums += np.array([pitch, yaw, curvature, forwards, 1]) / motion.direction_error**2
        self._since_sample += seconds
        if self._since_sample >= SAMPLE_SECONDS and self._sums[-1] >= SAMPLE_ERROR**-2:
            self._samples.append(self._sums[:-1] / self._sums[-1])
            self._sums, self._since_sample, self._count = np.zeros(5), 0.0, self._count + 1
            if self._count % SAMPLES_PER_FIT == 0:
                self._fit()

    def compare_speeds(self, of_road: float, of_odometry: float) -> None:
        """The road's flow gives the speed in camera heights, so the odometry checks the height."""
        self._speed_ratios.append(of_road / of_odometry)
        if len(self._speed_ratios) == HEIGHT_SAMPLES and self._stated_height:
            ratios = np.array(self._speed_ratios)
            wrong = median(ratios, 0.8) < HEIGHT_RATIOS[0] or median(ratios, 0.2) > HEIGHT_RATIOS[1]
            if wrong:
                self._height_error = (
                    f"the flow of the road puts the camera {self.height / median(ratios):.1f} m above the ground, "
                    f"not {self.height:.2f} m: check the camera's height and the odometry's scale"
                )
            elif HEIGHT_RATIOS[0] < median(ratios) < HEIGHT_RATIOS[1]:
                self._height_error = ""

    def _fit(self) -> None:
        pitches, yaws, curvatures, forwards = np.array(self._samples).T
        pitch = median(pitches)
        yaw, lever = _fit_yaw(yaws, curvatures)
        if median(np.hypot(pitches - pitch, yaws - yaw - lever * curvatures)) > LARGEST_SCATTER:
            return
        self._lever, backwards = lever, forwards.sum() <= -REVERSING_SAMPLES
        if self.given:
            self.slope, self._drift = math.tan(pitch), yaw
            wrong = backwards or abs(pitch) > LARGEST_PITCH_ERROR or abs(yaw) > LARGEST_YAW_ERROR
            self._direction_error = ""
            if wrong and len(pitches) >= SAMPLES_TO_CONTRADICT:
                self._direction_error = (
                    f"the flow contradicts the camera's mounting by {abs(math.degrees(pitch)):.1f} degrees in pitch "
                    f"and {abs(math.degrees(yaw) - 180 * backwards):.1f} in yaw: check its transform in TF"
                )
            return
        # Pitch comes first and about the camera's own x axis, which so stays level.
        tilt = math.atan(math.tan(pitch) / math.cos(yaw))
        heading = math.asin(math.cos(pitch) * math.sin(yaw))
        self.rotation = _about(2, math.pi * backwards - heading) @ _about(1, tilt) @ self._base
        self.sideways = abs(heading) > WIDEST_LEARNT_YAW
        self.learnt = len(pitches) >= SAMPLES_TO_LEARN and not self.sideways


def _about(axis: int, angle: float) -> np.ndarray:
    return cv2.Rodrigues(np.eye(3)[axis] * angle)[0]


def _orthonormal(rotation: np.ndarray) -> np.ndarray:
    u, _, vt = np.linalg.svd(rotation)
    return u @ vt


def _fit_yaw(yaws: np.ndarray, curvatures: np.ndarray) -> tuple[float, float]:
    """The yaw on a straight road and the lever, by a robust line through the samples."""
    terms = np.stack([np.ones_like(curvatures), curvatures], 1)
    prior = np.diag([0, LEVER_SPREAD**-2])
    line = np.array([median(yaws - LEVER * curvatures), LEVER])
    for _ in range(4):
        # Samples within a second of each other share their error, so ten count as one.
        weighted = terms.T / (10 * (SAMPLE_SPREAD**2 + (yaws - terms @ line) ** 2))
        line = np.linalg.solve(weighted @ terms + prior, weighted @ yaws + prior @ (0, LEVER))
    return float(line[0]), float(line[1])
