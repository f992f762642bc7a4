"""Warns when a pedestrian is forecast inside a corridor ahead of the car.

python3 pedestrian_warning.py --ros-args -r forecast:=/f2mf/forecast/t540
"""

from contextlib import suppress

import cv2
import numpy as np
import rclpy
from cv_bridge import CvBridge
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node

from f2mf_ros.msg import Forecast

CORRIDOR = np.array([[0.2, 1.0], [0.44, 0.58], [0.56, 0.58], [0.8, 1.0]])  # x and y, as shares of the picture
LEAST_CONFIDENCE = 100  # of 255
LEAST_AREA = 0.0003  # of the picture


class PedestrianWarning(Node):
    def __init__(self) -> None:
        super().__init__("pedestrian_warning")
        self.bridge = CvBridge()
        self.create_subscription(Forecast, "forecast", self.on_forecast, 1)

    def on_forecast(self, forecast: Forecast) -> None:
        if forecast.expired:
            self.get_logger().warning(
                "the forecast is expired: the corridor is not being watched", throttle_duration_sec=5
            )
            return
        labels = self.bridge.imgmsg_to_cv2(forecast.labels)
        confidence = self.bridge.imgmsg_to_cv2(forecast.confidence)
        corridor = cv2.fillPoly(np.zeros_like(labels), [(CORRIDOR * labels.shape[::-1]).astype(np.int32)], 1) > 0
        pedestrian = (labels == forecast.class_names.index("pedestrian")) & (confidence >= LEAST_CONFIDENCE)
        if (pedestrian & corridor).mean() > LEAST_AREA:
            self.get_logger().warning("a pedestrian is forecast in the corridor", throttle_duration_sec=1)


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(PedestrianWarning())
