"""The vehicle's own motion between two pictures: from odometry where that is believable, otherwise from the flow."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from f2mf_ros.scene.epipolar import CameraMotion, dot, estimate_motion
from f2mf_ros.scene.ground import Ground
from f2mf_ros.scene.keypoints import median
from f2mf_ros.scene.lens import View
from f2mf_ros.scene.mounting import Mounting
from f2mf_ros.scene.road import RoadFlow, measure_distance

FASTEST = 90.0  # m/s
HARDEST_BRAKING = 12.0  # m/s²
SPEED_JITTER = (1.0, 0.2)  # m/s and a share of the speed: what uneven stamps do to the odometry's speed
TURN_JITTER = math.radians(2)  # between the odometry's turn and the flow's
SLIDING = 0.3  # sideways over forward motion, beyond which the wheels do not steer as a car's do
DIRECTION_SPREAD = math.radians(1.5)  # of the true direction of travel about the one that the mounting predicts
REFLECTION = 0.5  # Near road flows faster than this share of the scene's median.
ACCELERATION = 2.0  # m/s², typical
ROAD_SPEED_NOISE = (0.1, 0.08)  # m/s and a share of the speed, over a tenth of a second
ODOMETRY_SPEED_NOISE = (0.05, 0.02)
UNKNOWN_SPEED = 15.0  # m/s: the spread before any measurement
TRUSTED_SPEED_ERROR = 1.5  # m/s
TRIAL_SPEEDS = (0.0, 8.0, 16.0, 24.0, 32.0)  # tried in turn, one a frame, while the road's flow is lost
YAW_RATE_SECONDS = 0.15  # smoothing
STILL_FLOW = 0.08  # pixels, which nine in ten points stay under in a picture that stands still
FROZEN_SECONDS, FROZEN_METRES = 0.3, 0.5


class Step(NamedTuple):
    """The camera's movement between two pictures, in the vehicle's axes at the later one."""

    seconds: float
    rotation: np.ndarray  # 3x3: takes a direction in the earlier axes into the later ones
    shift: np.ndarray  # x, y, z in metres
    turn: float  # radians to the left
    speed_error: float  # m/s
    correction: float  # m/s by which the speed changed beyond what a vehicle can do, because it was wrong before


class Pictures(NamedTuple):
    """What the flow is measured on."""

    greys: tuple[np.ndarray, np.ndarray]  # the present and the earlier picture
    strength: np.ndarray  # of corners, at half the size
    is_ground: np.ndarray  # uint8, at half the size
    rays: np.ndarray  # 2xNx3: to points that stand still, in the present and in the earlier picture


class EgoMotion:
    def __init__(self, view: View, mounting: Mounting, ground: Ground) -> None:
        self._mounting, self._ground, self._road = mounting, ground, RoadFlow(view)
        self.speed, self.yaw_rate = 0.0, 0.0  # m/s forwards, rad/s to the left
        self.velocity = np.zeros(2)  # the camera's
        self.source = "none"
        self._variance = UNKNOWN_SPEED**2
        self._odometry_speed: float | None = None
        self._losses = 0  # frames since the road's flow was last measured
        self._still = np.zeros(2)  # the seconds and metres of odometry for which the picture has stood still

    @property
    def speed_error(self) -> float:
        return math.sqrt(self._variance)

    @property
    def frozen(self) -> bool:
        return bool(self._still[0] >= FROZEN_SECONDS and self._still[1] >= FROZEN_METRES)

    def step(self, view: View, pictures: Pictures, seconds: float, odometry: np.ndarray | None) -> Step:
        """`odometry` is 4x4: the vehicle's present frame in its earlier one."""
        mounting, ground, earlier_speed = self._mounting, self._ground, self.speed
        self._variance += (ACCELERATION**2) * seconds
        turn = self.yaw_rate * seconds
        expected = mounting.direction(turn, self.speed * seconds)
        motion = estimate_motion(*pictures.rays, turn, expected, view.pixel_angle)
        clear = motion is not None and motion.clear
        if odometry is not None and not self._believable(odometry, motion, clear, seconds):
            odometry = None
        self._watch_for_freezing(pictures, view, odometry, seconds)

        if motion is not None:
            rotation, turn = motion.rotation, motion.turn
            ground.turn(rotation)
        else:
            turn = turn if odometry is None else _turn(odometry)
            rotation = _turning(turn)
        settled = mounting.given or mounting.learnt
        ground.predict(seconds, mounting.slope, settled)
        direction = mounting.direction(turn, self.speed * seconds)
        if motion is not None and clear:
            ground.observe_travel(motion, seconds)
            share = 1 / (1 + (motion.direction_error / DIRECTION_SPREAD) ** 2) if settled else 1
            direction += share * (motion.direction * math.copysign(1, motion.direction[0]) - direction)

        guess = self._guess_speed(odometry, seconds) * seconds / mounting.height
        road = self._road.match(view, *pictures[:3], ground, rotation, direction * guess)
        road_speed = self._road_speed(view, road, rotation, direction, seconds, motion)
        if odometry is not None:
            self.speed, self.source = float(odometry[0, 3]) / seconds, "odometry"
            self._variance = _variance(ODOMETRY_SPEED_NOISE, self.speed)
            if road_speed is not None and clear and abs(self.speed) > 1 and settled:
                mounting.compare_speeds(road_speed, self.speed)
        else:
            if road_speed is not None:
                self._observe_speed(road_speed, seconds)
            self.source = "flow" if self._variance < TRUSTED_SPEED_ERROR**2 + (0.1 * self.speed) ** 2 else "none"

        # A vehicle's odometry is better at speed than at sideways motion, unless it really moves sideways.
        shift, sliding = direction * self.speed * seconds, False
        if odometry is not None and abs(odometry[1, 3]) > SLIDING * abs(odometry[0, 3]) + 2 * abs(turn):
            shift[1], sliding = odometry[1, 3], True
        if motion is not None and not sliding:
            distance = None if self.source == "none" else self.speed * seconds
            mounting.observe(motion, distance, odometry is not None, seconds)
        share = 1 - math.exp(-seconds / YAW_RATE_SECONDS)
        self.yaw_rate += share * (turn / seconds - self.yaw_rate)
        self.velocity = shift[:2] / seconds
        correction = max(abs(self.speed - earlier_speed) - ACCELERATION * seconds, 0)
        return Step(seconds, rotation, shift, turn, self.speed_error, correction)

    def _believable(self, odometry: np.ndarray, motion: CameraMotion | None, moving: bool, seconds: float) -> bool:
        """False for odometry that jumps, or that stands still while the scene flows past."""
        forwards, sideways = odometry[:2, 3] / seconds
        last, self._odometry_speed = self._odometry_speed, forwards
        slack = SPEED_JITTER[0] + SPEED_JITTER[1] * abs(self.speed) + HARDEST_BRAKING * seconds
        if math.hypot(forwards, sideways) > FASTEST or abs(sideways) > slack:
            return False
        if motion is not None and abs(_turn(odometry) - motion.turn) > TURN_JITTER + abs(motion.turn):
            return False
        if moving and abs(forwards) < 0.02 and abs(self.speed) > 0.5:
            return False
        # Odometry that agrees with itself is right, even where the speed that we had was wrong.
        steady = last is not None and abs(forwards - last) < slack
        return steady or abs(forwards - self.speed) < slack + 3 * math.sqrt(self._variance)

    def _watch_for_freezing(self, pictures: Pictures, view: View, odometry: np.ndarray | None, seconds: float) -> None:
        flow = pictures.rays[0] - pictures.rays[1]
        if odometry is not None and len(flow) and median(dot(flow, flow), 0.9) < (STILL_FLOW * view.pixel_angle) ** 2:
            distance = abs(odometry[0, 3])
            self._still += (seconds, distance if distance > seconds else 0)  # from 1 m/s
        else:
            self._still = np.zeros(2)

    def _guess_speed(self, odometry: np.ndarray | None, seconds: float) -> float:
        if self.source != "none":
            return self.speed
        return TRIAL_SPEEDS[self._losses % len(TRIAL_SPEEDS)] if odometry is None else odometry[0, 3] / seconds

    def _road_speed(
        self,
        view: View,
        road: np.ndarray,
        rotation: np.ndarray,
        direction: np.ndarray,
        seconds: float,
        motion: CameraMotion | None,
    ) -> float | None:
        if motion is not None and motion.clear:
            # What stays in place, or goes the wrong way, is dirt, a reflection, or the vehicle's own shadow.
            flow, outwards = road[0] - road[1], (road[1] @ rotation.T - road[0]) @ motion.direction
            road = road[:, (dot(flow, flow) > (REFLECTION * motion.parallax * view.pixel_angle) ** 2) & (outwards > 0)]
        distance = measure_distance(road[0], road[1] @ rotation.T, direction, self._ground, view.pixel_angle, seconds)
        self._losses = self._losses + 1 if distance is None else 0
        return None if distance is None else distance * self._mounting.height / seconds

    def _observe_speed(self, speed: float, seconds: float) -> None:
        noise, error = _variance(ROAD_SPEED_NOISE, speed) * 0.1 / seconds, speed - self.speed
        noise *= 1 + error**2 / (self._variance + noise) / 4  # Outliers count for less.
        gain = self._variance / (self._variance + noise)
        self.speed += gain * error
        self._variance *= 1 - gain


def _turning(turn: float) -> np.ndarray:
    return cv2.Rodrigues(np.array([0.0, 0.0, -turn]))[0]


def _turn(odometry: np.ndarray) -> float:
    return math.atan2(odometry[1, 0], odometry[0, 0])


def _variance(noise: tuple[float, float], speed: float) -> float:
    return noise[0] ** 2 + (noise[1] * speed) ** 2
