"""Odometry, checked against itself and against the picture."""

import math
from typing import NamedTuple

import numpy as np

from f2mf_ros.scene.epipolar import CameraMotion

FASTEST = 90.0  # m/s
HARDEST_BRAKING = 12.0  # m/s²
SPEED_JITTER = (1.0, 0.2)  # m/s and a share of the speed: what uneven stamps do to the odometry's speed
TURN_JITTER = math.radians(2)  # between the odometry's turn and the flow's
STANDING, DRIVING = 0.02, 0.7  # m/s
SLIDING = 0.3  # sideways over forward speed, beyond which the vehicle does not move as a car does
LENGTHWISE = 0.9  # the least cosine between the camera's travel and the vehicle's x axis that counts as driving
STUCK_SECONDS = 0.25  # for which the scene must flow past a vehicle whose odometry stands
FROZEN_SECONDS, FROZEN_METRES = 0.3, 0.4  # for which a picture must stand still while the vehicle drives


class Twist(NamedTuple):
    forwards: float  # m/s
    sideways: float
    yaw_rate: float  # rad/s to the left

    @property
    def sliding(self) -> bool:
        """A point two metres from the rear axle moves sideways in a bend, which is no sliding."""
        return abs(self.sideways) > SLIDING * abs(self.forwards) + 2 * abs(self.yaw_rate) + STANDING


class Odometry:
    def __init__(self) -> None:
        self._pose: np.ndarray | None = None
        self._forwards: float | None = None
        self._still_seconds = self._still_metres = self._stuck_seconds = 0.0

    @property
    def stuck(self) -> bool:
        return self._stuck_seconds >= STUCK_SECONDS

    @property
    def frozen(self) -> bool:
        return self._still_seconds >= FROZEN_SECONDS and self._still_metres >= FROZEN_METRES

    def advance(self, pose: np.ndarray | None, seconds: float) -> Twist | None:
        """The motion since the last pose, if there are both."""
        earlier, self._pose = self._pose, None if pose is None else np.array(pose, float)
        if earlier is None or self._pose is None:
            self._forwards = None
            return None
        forwards, sideways, _ = (self._pose[:3, 3] - earlier[:3, 3]) @ earlier[:3, :3]
        cos, sin, _ = self._pose[:3, 0] @ earlier[:3, :3]
        return Twist(float(forwards) / seconds, float(sideways) / seconds, math.atan2(sin, cos) / seconds)

    def believable(
        self, twist: Twist, motion: CameraMotion | None, seconds: float, speed: float, speed_error: float
    ) -> bool:
        """False for odometry that jumps, or that stands while the scene flows past. `speed` is the latest estimate."""
        last, self._forwards = self._forwards, twist.forwards
        slack = SPEED_JITTER[0] + SPEED_JITTER[1] * abs(speed) + HARDEST_BRAKING * seconds
        if abs(twist.forwards) > FASTEST or abs(twist.sideways) > slack:
            return False
        drives = motion is not None and motion.clear and abs(motion.direction[0]) > LENGTHWISE
        self._stuck_seconds = self._stuck_seconds + seconds if drives and abs(twist.forwards) < STANDING else 0.0
        if self.stuck:
            return False
        if motion is not None:
            if abs(twist.yaw_rate * seconds - motion.turn) > TURN_JITTER + abs(motion.turn):
                return False
            if motion.moving and abs(twist.forwards) < STANDING and abs(speed) > DRIVING:
                return False
        # Odometry that agrees with itself is right, even where the estimate was wrong.
        steady = last is not None and abs(twist.forwards - last) < slack
        return steady or abs(twist.forwards - speed) < slack + 3 * speed_error

    def watch(self, twist: Twist | None, picture_is_still: bool, seconds: float) -> None:
        if twist is not None and picture_is_still and abs(twist.forwards) > DRIVING:
            self._still_seconds += seconds
            self._still_metres += abs(twist.forwards) * seconds
        else:
            self._still_seconds = self._still_metres = 0.0
