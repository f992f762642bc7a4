"""The vehicle's own motion between two pictures. Rotation comes from the flow, and speed from the best source."""

import math
from typing import NamedTuple

import numpy as np

from f2mf_ros.scene.epipolar import CameraMotion, dot, estimate_motion, turning
from f2mf_ros.scene.ground import Ground
from f2mf_ros.scene.keypoints import Picture, median
from f2mf_ros.scene.lens import View
from f2mf_ros.scene.mounting import Mounting
from f2mf_ros.scene.odometry import DRIVING, STANDING, Odometry, Twist
from f2mf_ros.scene.road import RoadFlow

DIRECTION_SPREAD = math.radians(1.5)  # of the true direction of travel about the one that the mounting predicts
ACCELERATION = 2.0  # m/s², typical
UNKNOWN_SPEED = 15.0  # m/s: the spread before any measurement
# The error of each source of speed, in m/s and as a share of the speed.
ODOMETRY_NOISE, ROAD_NOISE, SCENE_NOISE = (0.05, 0.02), (0.1, 0.08), (0.1, 0.4)
ROAD_SECONDS = 0.09  # between the two pictures on which the road is measured
ROAD_PAUSE = 0.2  # seconds between measurements while odometry gives the speed, and the road only its slope
ROAD_LOST = 0.35  # seconds after which the speed follows the flow of the whole scene
ROAD_TRUSTED = 1.5  # seconds after which that no longer counts as known
TRIALS = (1.0, 1.7, 0.6, 2.6)  # multiples of that speed, tried in turn to find the road again
SCENE_RANGE = 14.0  # camera heights: the median range of what stands beside a road, until it has been measured
SCENE_SECONDS, YAW_RATE_SECONDS = 0.25, 0.15  # smoothing
ACCELERATION_SECONDS = 0.35
LARGEST_CHANGE = 1.2  # m/s from one frame to the next
STILL_FLOW = 0.08  # pixels, which nine in ten points stay under in a picture that stands still


class Step(NamedTuple):
    """The camera's movement between two pictures, in the vehicle's axes at the later one."""

    seconds: float
    rotation: np.ndarray  # 3x3: takes a direction in the earlier axes into the later ones
    shift: np.ndarray  # x, y, z in metres
    turn: float  # radians to the left
    correction: float  # m/s by which the speed changed beyond what a vehicle does, because it was wrong before


class EgoMotion:
    def __init__(self, view: View, mounting: Mounting, ground: Ground, first: Picture, pose: np.ndarray | None) -> None:
        self._mounting, self._ground, self._road = mounting, ground, RoadFlow(view, first.grey)
        self.odometry = Odometry()
        self.odometry.advance(pose, 0.0)
        self.speed, self.yaw_rate = 0.0, 0.0  # m/s forwards, rad/s to the left
        self.acceleration = self._trend = 0.0
        self.velocity = np.zeros(2)  # the camera's
        self.source = "none"
        self._variance = UNKNOWN_SPEED**2
        self._scene_range = SCENE_RANGE * mounting.height
        self._since_road, self._since_known, self._losses = math.inf, math.inf, 0

    @property
    def speed_error(self) -> float:
        return math.sqrt(self._variance)

    def step(self, view: View, picture: Picture, rays: np.ndarray, pose: np.ndarray | None, seconds: float) -> Step:
        """`rays` are 2xNx3: to points that stand still, in this picture and in the one before."""
        mounting, ground, earlier_speed = self._mounting, self._ground, self.speed
        turn = self.yaw_rate * seconds
        motion = self._camera_motion(view, rays, turn, seconds)
        flow = rays[0] - rays[1]
        still = motion is not None and median(dot(flow, flow), 0.9) < (STILL_FLOW * view.pixel_angle) ** 2
        twist = self.odometry.advance(pose, seconds)
        if twist and not self.odometry.believable(twist, motion, seconds, self.speed, self.speed_error):
            twist = None
        self.odometry.watch(twist, still, seconds)

        if motion is None:
            turn = twist.yaw_rate * seconds if twist else turn
            rotation = turning(turn)
        else:
            rotation, turn = motion.rotation, motion.turn
            ground.turn(rotation)
        ground.predict(seconds, mounting.usual_slope, mounting.settled)
        direction = mounting.direction(turn, self.speed * seconds)
        if motion is not None and motion.clear:
            ground.observe_travel(motion, seconds)
            share = 1 / (1 + (motion.direction_error / DIRECTION_SPREAD) ** 2) if mounting.settled else 1
            direction += share * (motion.direction * math.copysign(1, motion.direction[0]) - direction)

        self._road.advance(rotation, direction, seconds)
        self._follow_speed(view, picture, motion, twist, seconds)
        shift = direction * self.speed * seconds
        if twist and twist.sliding:  # Otherwise the flow knows the sideways motion better than odometry does.
            shift[1] = twist.sideways * seconds
        elif motion is not None:
            mounting.observe_travel(motion, self.speed * seconds, twist is not None, seconds)
        self.yaw_rate += -math.expm1(-seconds / YAW_RATE_SECONDS) * (turn / seconds - self.yaw_rate)
        self.velocity = shift[:2] / seconds
        self._follow_acceleration(earlier_speed, seconds)
        return Step(seconds, rotation, shift, turn, max(abs(self.speed - earlier_speed) - ACCELERATION * seconds, 0))

    def _follow_acceleration(self, earlier_speed: float, seconds: float) -> None:
        """Smoothed twice. A change that no vehicle makes is a correction of the estimate, and counts for nothing."""
        change, share = self.speed - earlier_speed, -math.expm1(-seconds / ACCELERATION_SECONDS)
        self._trend += share * ((change / seconds if abs(change) < LARGEST_CHANGE else 0.0) - self._trend)
        self.acceleration += share * (self._trend - self.acceleration)

    def _camera_motion(self, view: View, rays: np.ndarray, turn: float, seconds: float) -> CameraMotion | None:
        expected = self._mounting.direction(turn, self.speed * seconds)
        motion = estimate_motion(rays[0], rays[1], turn, expected, view.pixel_angle)
        if motion and motion.poor and not self._mounting.confirmed:  # The camera may look another way altogether.
            other = estimate_motion(rays[0], rays[1], 0.0, np.array([0.0, 1.0, 0.0]), view.pixel_angle)
            return other if other and other.misfit < 0.7 * motion.misfit else motion
        return motion

    def _follow_speed(
        self, view: View, picture: Picture, motion: CameraMotion | None, twist: Twist | None, seconds: float
    ) -> None:
        self._variance += ACCELERATION**2 * seconds
        self._since_road += seconds
        self._since_known += seconds
        # The share of its range by which the scene comes nearer in a second.
        approach = math.copysign(motion.approach / seconds, motion.direction[0]) if motion and motion.clear else 0.0
        if self.odometry.stuck and abs(self.speed) < STANDING:
            self._variance, self._since_known = UNKNOWN_SPEED**2, math.inf
        if twist:
            self.speed, self._variance = twist.forwards, _variance(ODOMETRY_NOISE, twist.forwards)
            self._since_known = 0.0
        elif motion and self._since_known > ROAD_LOST and (motion.clear or not motion.moving):
            share = 1 if self._variance >= UNKNOWN_SPEED**2 else -math.expm1(-seconds / SCENE_SECONDS)
            self.speed += share * (approach * self._scene_range - self.speed)
            self._variance += share * (_variance(SCENE_NOISE, self.speed) - self._variance)

        if twist and self._since_road < ROAD_PAUSE:
            self._road.restart(picture.grey)
        elif self._road.seconds >= ROAD_SECONDS:
            self._measure_road(view, picture, motion, twist)
        if abs(self.speed) > DRIVING and approach * self.speed > 0 and self._since_known == 0:
            self._scene_range += 0.25 * (self.speed / approach - self._scene_range)
        known = self._since_known < ROAD_TRUSTED or (motion is not None and not motion.moving)
        self.source = "odometry" if twist else "flow" if known else "none"

    def _measure_road(self, view: View, picture: Picture, motion: CameraMotion | None, twist: Twist | None) -> None:
        mounting, lost = self._mounting, self._since_known > ROAD_LOST
        scale = mounting.height / self._road.seconds  # from camera heights to m/s
        guess = self.speed * (TRIALS[self._losses % len(TRIALS)] if lost else 1)
        distance, roll = self._road.measure(view, picture, self._ground, guess / scale, motion)
        if roll is not None:
            mounting.observe_roll(roll)
        if distance is None:
            self._losses += 1
            return
        speed = distance * scale
        self._since_road, self._since_known, self._losses = 0.0, 0.0, 0
        if twist is None:
            noise, error = _variance(ROAD_NOISE, speed), speed - self.speed
            noise *= 1 + error**2 / (self._variance + noise) / 4  # Outliers count for less.
            gain = self._variance / (self._variance + noise)
            self.speed += gain * error
            self._variance *= 1 - gain
        elif motion and motion.clear and abs(twist.forwards) > DRIVING and mounting.settled:
            mounting.compare_speeds(speed, twist.forwards)


def _variance(noise: tuple[float, float], speed: float) -> float:
    return noise[0] ** 2 + (noise[1] * speed) ** 2
