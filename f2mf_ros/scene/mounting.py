"""How the camera sits on the vehicle: as TF gives it and the flow confirms, or as learnt from the flow."""

import math
from collections import deque

import cv2
import numpy as np

from f2mf_ros.frame import LOWEST_CAMERA_M, Camera
from f2mf_ros.scene.categories import GROUND
from f2mf_ros.scene.epipolar import CameraMotion
from f2mf_ros.scene.keypoints import median
from f2mf_ros.scene.lens import View
from f2mf_ros.scene.travel import TravelDirection

LOOKING_AHEAD = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # the optical frame of a level, forward camera
ASSUMED_HEIGHT = 1.4  # metres. It sets only the tracker's own scale while nothing is published in metres.
SAMPLES_TO_LEARN, SAMPLES_TO_CONTRADICT = 10, 15
# Load, braking and camber explain less than these.
LARGEST_PITCH_ERROR, LARGEST_YAW_ERROR, LARGEST_ROLL_ERROR = map(math.radians, (3, 5, 8))
WIDEST_LEARNT_YAW = math.radians(50)  # A camera that looks further sideways cannot tell its pitch from its roll.
ROLL_SAMPLES = (5, 150)  # the fewest that count, and the most that are kept
HEIGHT_SAMPLES = 12
HEIGHT_RATIOS = (0.7, 1.4)  # of the road's speed to the odometry's, beyond which the height or the odometry is wrong
STEEPEST_ROAD = 0.1  # the slope above the horizon at which most of a road cannot be
CHECK_TF = "check its transform in TF, which must be that of the optical frame"


class Mounting:
    def __init__(self, camera: Camera | None) -> None:
        pose, height = (camera.pose, camera.height) if camera else (None, None)
        self.given = pose is not None
        self.rotation = LOOKING_AHEAD if pose is None else _orthonormal(pose[:3, :3])  # optical frame to vehicle's
        self.offset = np.zeros(2) if pose is None else pose[:2, 3]  # x and y of the camera
        # A height that the user gives also serves a vehicle frame whose origin is not on the ground.
        self._stated_height = height or (None if pose is None else float(pose[2, 3]))
        self.height = max(self._stated_height or ASSUMED_HEIGHT, LOWEST_CAMERA_M)
        self.learnt = self.sideways = self.confirmed = False
        self.usual_slope = np.zeros(2)  # of the road in the vehicle's axes, which is not 0 if the mounting is a bit off
        self._drift = 0.0  # radians to the left of its x axis that the vehicle seems to travel, for the same reason
        self._travel, self._first_rotation = TravelDirection(), self.rotation
        self._rolls: deque[float] = deque(maxlen=ROLL_SAMPLES[1])
        self._speed_ratios: deque[float] = deque(maxlen=HEIGHT_SAMPLES)
        self._errors = dict.fromkeys(("origin", "horizon", "direction", "roll", "height"), "")  # the plainest first
        if self._stated_height is not None and self._stated_height < LOWEST_CAMERA_M:
            self._errors["origin"] = (
                f"the mounting puts the camera {self._stated_height:.2f} m above the ground: "
                "give the vehicle's frame its origin on the ground, or set camera_height"
            )

    @property
    def error(self) -> str:
        return next(filter(None, self._errors.values()), "")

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
        sideways, slope = self._drift + self._travel.sideslip(turn, distance), self.usual_slope[0]
        return np.array([math.cos(sideways), math.sin(sideways), slope]) / math.hypot(1, slope)

    def observe_horizon(self, roles: np.ndarray, view: View) -> None:
        """Finds a grossly wrong mounting at once, before the vehicle has moved."""
        if self.given and not self.confirmed:
            pixels = np.argwhere(roles[8::16, 8::16] == GROUND)[:, ::-1] * 16.0 + 8
            if len(pixels) >= 10:
                wrong = bool(median(view.rays(pixels)[:, 2]) > STEEPEST_ROAD)
                self._errors["horizon"] = wrong * f"the camera's mounting puts the road above the horizon: {CHECK_TF}"

    def observe_travel(self, motion: CameraMotion, distance: float, by_odometry: bool, seconds: float) -> None:
        """`distance` is how far the vehicle drove forwards."""
        direction = self._first_rotation @ self.rotation.T @ motion.direction
        if not self._travel.observe(direction, motion, distance, by_odometry, seconds):
            return
        pitch, yaw, backwards, samples = self._travel.fit
        if self.given:
            wrong = bool(backwards or abs(pitch) > LARGEST_PITCH_ERROR or abs(yaw) > LARGEST_YAW_ERROR)
            self.usual_slope[0], self._drift = (0.0, 0.0) if wrong else (math.tan(pitch), yaw)
            self.confirmed = samples >= SAMPLES_TO_LEARN and not wrong
            self._errors["direction"] = (wrong and samples >= SAMPLES_TO_CONTRADICT) * (
                f"the flow contradicts the camera's mounting by {abs(math.degrees(pitch)):.1f} degrees in pitch "
                f"and {abs(abs(math.degrees(yaw)) - 180 * backwards):.1f} in yaw: {CHECK_TF}"
            )
            return
        self.sideways = abs(yaw) > WIDEST_LEARNT_YAW
        self.learnt = self.confirmed = samples >= SAMPLES_TO_LEARN and not self.sideways
        if not self.sideways:
            # Pitch comes first and about the camera's own x axis, which so stays level.
            tilt, heading = math.atan(math.tan(pitch) / math.cos(yaw)), math.asin(math.cos(pitch) * math.sin(yaw))
            if backwards and self.rotation[0, 2] > 0:
                self._rolls.clear()
            self.rotation = _about(2, math.pi * backwards - heading) @ _about(1, tilt) @ self._first_rotation

    def observe_roll(self, slope: float) -> None:
        """Of the road, to the left."""
        self._rolls.append(slope)
        if len(self._rolls) >= ROLL_SAMPLES[0]:
            rolls = np.array(self._rolls)
            low, high = median(rolls, 0.25), median(rolls, 0.75)
            self.usual_slope[1] = roll = min(max(0.0, low), high)  # only as much as most samples agree on
            self._errors["roll"] = (self.given and abs(roll) > LARGEST_ROLL_ERROR) * (
                f"the flow contradicts the camera's mounting by {abs(math.degrees(math.atan(median(rolls)))):.0f} "
                f"degrees in roll: {CHECK_TF}"
            )

    def compare_speeds(self, of_road: float, of_odometry: float) -> None:
        """The road's flow gives the speed in camera heights, so the odometry checks the height."""
        self._speed_ratios.append(of_road / of_odometry)
        if len(self._speed_ratios) == HEIGHT_SAMPLES and self._stated_height:
            ratios = np.array(self._speed_ratios)
            if (
                median(ratios, 0.1) > HEIGHT_RATIOS[1]
                or 0 < median(ratios, 0.1) <= median(ratios, 0.9) < HEIGHT_RATIOS[0]
            ):
                self._errors["height"] = (
                    f"the flow of the road puts the camera {self.height / median(ratios):.1f} m above the ground, "
                    f"not {self.height:.2f} m: check the camera's height and the odometry's scale"
                )
            elif HEIGHT_RATIOS[0] < median(ratios) < HEIGHT_RATIOS[1]:
                self._errors["height"] = ""


def _about(axis: int, angle: float) -> np.ndarray:
    return cv2.Rodrigues(np.eye(3)[axis] * angle)[0]


def _orthonormal(rotation: np.ndarray) -> np.ndarray:
    u, _, vt = np.linalg.svd(rotation)
    return u @ vt
