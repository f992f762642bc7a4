"""The direction in which the camera usually travels.

A vehicle travels along its x axis, so this direction shows the camera's pitch and yaw. In a bend, a camera ahead of the
rear axle also moves sideways, by its lever times the curvature. That lever is fitted as well.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from f2mf_ros.scene.epipolar import CameraMotion
from f2mf_ros.scene.keypoints import median

# A sample is the mean over as many frames as it takes to last this long and to be this exact.
SAMPLE_SECONDS, SAMPLE_ERROR = 0.09, math.radians(1.2)
SAMPLES, SAMPLES_PER_FIT = 300, 5
CORRELATED_SAMPLES = 2  # This many in a row share their error.
SLOWEST = 0.3  # m/s
LARGEST_SCATTER = math.radians(2)  # the median distance of samples from a fit that is believed
FAR_OFF = math.radians(30)  # Samples beyond this scatter widely, and say enough all the same.
LEVER, LEVER_SPREAD = 1.5, 1.0  # metres from the rear axle to a typical camera
WIDEST_SIDESLIP = 0.5  # radians
# Nobody reverses for 20 s, so if the vehicle seems to, its camera looks backwards. Odometry tells that at once.
REVERSING_SAMPLES, ODOMETRY_VOTES = 200, 40


class Fit(NamedTuple):
    pitch: float  # radians upwards, of the direction of travel or its opposite
    yaw: float  # radians to the left
    backwards: bool  # whether it is the opposite
    samples: int


class TravelDirection:
    def __init__(self) -> None:
        self.fit, self._lever = Fit(0.0, 0.0, False, 0), LEVER
        self._samples: deque[np.ndarray] = deque(maxlen=SAMPLES)  # pitch, yaw, curvature, votes for forwards, variance
        self._sums = np.zeros(5)  # of the next sample's weighted values, and of the weights
        self._seconds, self._count = 0.0, 0

    def sideslip(self, turn: float, distance: float) -> float:
        """Radians to the left of its final heading that the camera moves over a step with this turn and length."""
        curvature = turn / distance if abs(distance) > 0.02 else 0.0
        return min(max(self._lever * curvature, -WIDEST_SIDESLIP), WIDEST_SIDESLIP) - turn / 2

    def observe(
        self, direction: np.ndarray, motion: CameraMotion, distance: float, by_odometry: bool, seconds: float
    ) -> bool:
        """Whether there is a new `fit`. `direction` is that of `motion`, in axes that never change."""
        if not motion.clear or (by_odometry and abs(distance) < SLOWEST * seconds):
            return False
        x, y, z = direction
        sign = math.copysign(1, x)
        curvature = motion.turn / math.copysign(max(abs(distance), seconds), x)  # as if at 1 m/s or more
        votes = sign * math.copysign(ODOMETRY_VOTES, distance) if by_odometry else sign
        pitch, yaw = math.atan2(sign * z, math.hypot(x, y)), math.atan2(sign * y, sign * x) + motion.turn / 2
        self._sums += np.array([pitch, yaw, curvature, votes, 1]) / motion.direction_error**2
        self._seconds += seconds
        if self._seconds < SAMPLE_SECONDS or self._sums[-1] < SAMPLE_ERROR**-2:
            return False
        self._samples.append(np.append(self._sums[:-1] / self._sums[-1], 1 / self._sums[-1]))
        self._sums, self._seconds, self._count = np.zeros(5), 0.0, self._count + 1
        return self._count % SAMPLES_PER_FIT == 0 and self._refit()

    def _refit(self) -> bool:
        pitches, yaws, curvatures, votes, variances = np.array(self._samples).T
        pitch, backwards = median(pitches), bool(votes.sum() <= -REVERSING_SAMPLES)
        if median(np.abs(yaws), 0.25) > FAR_OFF + LEVER * median(np.abs(curvatures)):
            self.fit = Fit(pitch, math.copysign(median(np.abs(yaws)), median(yaws)), backwards, len(yaws))
            return True
        yaw, lever = _fit_line(yaws, curvatures, variances)
        if median(np.hypot(pitches - pitch, yaws - yaw - lever * curvatures)) > LARGEST_SCATTER:
            return False
        self.fit, self._lever = Fit(pitch, yaw, backwards, len(yaws)), lever
        return True


def _fit_line(yaws: np.ndarray, curvatures: np.ndarray, variances: np.ndarray) -> tuple[float, float]:
    """The yaw on a straight road and the lever, with Cauchy weights."""
    terms, prior = np.stack([np.ones_like(curvatures), curvatures], 1), np.diag([0, LEVER_SPREAD**-2])
    line = np.array([median(yaws - LEVER * curvatures), LEVER])
    for _ in range(4):
        weighted = terms.T / (CORRELATED_SAMPLES * (variances + (yaws - terms @ line) ** 2 / 2))
        line = np.linalg.solve(weighted @ terms + prior, weighted @ yaws + prior @ (0, LEVER))
    return float(line[0]), float(line[1])
