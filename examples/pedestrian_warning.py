"""Will a pedestrian, a cyclist or a car be in the vehicle's path within a second, where, and how sure is that?

python3 pedestrian_warning.py --ros-args -r objects:=/f2mf/objects
"""

import math
from contextlib import suppress

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node

from f2mf_ros.msg import Objects

WITHIN_S = 1.0
SILENT_S = 0.5


class PathWarning(Node):
    def __init__(self) -> None:
        super().__init__("pedestrian_warning")
        self.create_subscription(Objects, "objects", self.on_objects, 1)
        self.watchdog = self.create_timer(SILENT_S, self.on_silence)

    def on_objects(self, message: Objects) -> None:
        if not message.metric:
            return
        self.watchdog.reset()
        for track in message.objects:
            if track.time_to_contact <= WITHIN_S:
                now = track.states[0]
                self.get_logger().warning(
                    f"{track.class_name} {track.id} is in the path in {track.time_to_contact:.1f} s: now "
                    f"{now.x:.1f} m ahead (+-{math.sqrt(now.var_x):.1f}) and {now.y:.1f} m to the left "
                    f"(+-{math.sqrt(now.var_y):.1f})"
                )

    def on_silence(self) -> None:
        """A camera fault or missing geometry gives no answer, which is not the same as a free path."""
        self.get_logger().error("the path is not being watched: see /diagnostics", throttle_duration_sec=5)


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(PathWarning())
