"""The plane of the road as the camera sees it, followed through slopes and the vehicle's pitching."""

import math

import cv2
import numpy as np

from f2mf_ros.scene.epipolar import CameraMotion

SPREAD = np.radians([0.8, 1.2])  # of the road's slope along x and y about the mounting's
UNKNOWN_SPREAD = np.radians([8.0, 3.0])  # the same while the mounting is not known
SETTLING_SECONDS = 1.5  # Suspension recovers, and the vehicle reaches the slope that it saw ahead.
UNKNOWN_SLOWNESS = 20  # Settling takes this many times as long while the mounting is not known.
TRAVEL_NOISE = math.radians(1.5)  # between the direction of travel and the road ahead, over a tenth of a second
ROUGHNESS = math.radians(0.25)  # how far the ground under an object is off the plane, as seen from the camera


class Ground:
    """A Kalman filter of the slope (a, b), where the ground is z = a x + b y - height from the camera."""

    def __init__(self) -> None:
        self.slope = np.zeros(2)
        self.covariance = np.diag(UNKNOWN_SPREAD**2)

    @property
    def error(self) -> float:
        """Radians by which the ground under an object may be higher or lower than the plane."""
        return math.sqrt(self.covariance[0, 0] + ROUGHNESS**2)

    def drop(self, rays: np.ndarray) -> np.ndarray:
        """The camera's height over the range at which each ray, of unit range, meets the ground. Negative above it."""
        return rays[..., :2] @ self.slope - rays[..., 2]

    def turn(self, rotation: np.ndarray) -> None:
        """Takes the plane into axes that have turned."""
        normal = rotation @ (*-self.slope, 1)
        self.slope = -normal[:2] / max(normal[2], 0.5)

    def predict(self, seconds: float, usual: np.ndarray, mounting_known: bool) -> None:
        kept = math.exp(-seconds / SETTLING_SECONDS / (1 if mounting_known else UNKNOWN_SLOWNESS))
        spread = SPREAD if mounting_known else UNKNOWN_SPREAD
        self.slope = usual + kept * (self.slope - usual)
        self.covariance = kept**2 * self.covariance + np.diag((1 - kept**2) * spread**2)

    def observe(self, bearings: np.ndarray, slopes: np.ndarray, variances: np.ndarray) -> None:
        """Measurements of the ground's slope along Nx2 unit `bearings`. Those that surprise count for less."""
        errors = slopes - bearings @ self.slope
        surprise = errors**2 / (variances + self.covariance[0, 0])
        weighted = bearings.T / (variances * (1 + surprise / 2))
        self.inform(weighted @ bearings, weighted @ errors)

    def observe_travel(self, motion: CameraMotion, seconds: float) -> None:
        """The camera moves parallel to the road."""
        direction = motion.direction / math.hypot(*motion.direction[:2])
        variance = motion.direction_error**2 + TRAVEL_NOISE**2 * 0.1 / seconds
        self.observe(direction[None, :2], direction[2:], np.array([variance]))

    def inform(self, information: np.ndarray, gradient: np.ndarray) -> None:
        """The update in information form."""
        self.covariance = cv2.invert(cv2.invert(self.covariance)[1] + information)[1]
        self.slope = self.slope + self.covariance @ gradient
