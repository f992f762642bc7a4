"""The vehicle's pose at any recent moment, from odometry that has its own rate and stamps."""

import math
from bisect import bisect_left
from typing import Any, NamedTuple

import cv2
import numpy as np

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.io.transforms import frame_name, pose_matrix

KEPT_NS = 10 * NS_PER_S  # longer than any frame waits for its turn
RESTART_NS = NS_PER_S  # A stamp this far before the newest is a loop or a reset, and not a message that is late.
LONGEST_GAP_NS = 600_000_000  # Over a longer gap, a straight line is too far from a turning vehicle's path.
LONGEST_EXTRAPOLATION_NS = 150_000_000  # Hard braking moves a car about 0.1 m from the prediction in this time.
SHORTEST_BASE_NS = 40_000_000  # Extrapolating from samples closer than this would magnify the jitter of their stamps.
# Between two samples, more than this is a jump of the odometry's origin: a limit on the rate, and room for noise.
FASTEST_M_PER_S, NOISE_M = 90.0, 0.1
FASTEST_RAD_PER_S, NOISE_RAD = 4.0, 0.02
MOVING_M_PER_S = 0.5


class _Sample(NamedTuple):
    stamp_ns: int
    pose: np.ndarray


def _along(first: _Sample, second: _Sample, stamp: int) -> np.ndarray | None:
    """The pose at `stamp` if the motion between two samples is steady, or None if it is no vehicle's motion."""
    span = second.stamp_ns - first.stamp_ns
    shift = second.pose[:3, 3] - first.pose[:3, 3]
    turn = cv2.Rodrigues(first.pose[:3, :3].T @ second.pose[:3, :3])[0]
    if (
        span > LONGEST_GAP_NS
        or math.hypot(*shift) > FASTEST_M_PER_S * span / NS_PER_S + NOISE_M
        or math.hypot(*turn.ravel()) > FASTEST_RAD_PER_S * span / NS_PER_S + NOISE_RAD
    ):
        return None
    share, pose = (stamp - first.stamp_ns) / span, np.eye(4)
    pose[:3, :3] = first.pose[:3, :3] @ cv2.Rodrigues(share * turn)[0]
    pose[:3, 3] = first.pose[:3, 3] + share * shift
    return pose


class Odometry:
    def __init__(self) -> None:
        self.child_frame = ""  # the frame whose pose the messages give
        self._origin = ""
        self._samples: list[_Sample] = []

    def add(self, message: Any) -> None:
        """Takes a nav_msgs/Odometry."""
        stamp, samples = stamp_ns(message.header.stamp), self._samples
        if (pose := pose_matrix(message.pose.pose.position, message.pose.pose.orientation)) is None:
            return
        frames = frame_name(message.header.frame_id), frame_name(message.child_frame_id)
        if frames != (self._origin, self.child_frame) or (samples and stamp < samples[-1].stamp_ns - RESTART_NS):
            samples.clear()
        self._origin, self.child_frame = frames
        speed = math.hypot(message.twist.twist.linear.x, message.twist.twist.linear.y)
        if samples and speed > MOVING_M_PER_S and np.array_equal(pose, samples[-1].pose):
            return  # The driver fills in only the twist, or repeats its last pose.
        place = self._place_of(stamp)
        if place == len(samples) or samples[place].stamp_ns != stamp:
            samples.insert(place, _Sample(stamp, pose))
        del samples[: self._place_of(samples[-1].stamp_ns - KEPT_NS)]

    def _place_of(self, stamp: int) -> int:
        return bisect_left(self._samples, stamp, key=lambda sample: sample.stamp_ns)

    def reaches(self, stamp: int) -> bool:
        """Whether further messages would tell no more about this moment."""
        return len(self._samples) > 1 and self._samples[-1].stamp_ns >= stamp

    def pose(self, stamp: int) -> np.ndarray | None:
        """4x4, or None if the odometry is late, has stopped, or jumped at this moment."""
        samples, place = self._samples, self._place_of(stamp)
        if len(samples) < 2:
            return None
        if place < len(samples) and samples[place].stamp_ns == stamp:
            return samples[place].pose.copy()
        if 0 < place < len(samples):
            return _along(samples[place - 1], samples[place], stamp)
        if place == 0:
            nearest = samples[0]
            pair = nearest, samples[min(self._place_of(nearest.stamp_ns + SHORTEST_BASE_NS), len(samples) - 1)]
        else:
            nearest = samples[-1]
            pair = samples[max(self._place_of(nearest.stamp_ns - SHORTEST_BASE_NS) - 1, 0)], nearest
        return _along(*pair, stamp) if abs(stamp - nearest.stamp_ns) <= LONGEST_EXTRAPOLATION_NS else None
