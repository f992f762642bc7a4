"""CameraInfo, TF and odometry as a bag's reader gives them."""

import math

import numpy as np
from rosbags.typesys import Stores

from f2mf_ros.io.bags.message_types import known_types
from f2mf_ros.io.messages import Filler

TYPES = known_types(Stores.ROS2_HUMBLE)
K = np.array([[100.0, 0, 80], [0, 100, 45], [0, 0, 1]])
OPTICAL = (-0.5, 0.5, -0.5, 0.5)  # the rotation of an optical frame that looks ahead


def make(kind, *values, **fields):
    return TYPES.types[kind if "/" in kind else f"geometry_msgs/msg/{kind}"](*values, **fields)


FILL = Filler(make)


def camera_info(stamp=0, k=K, model="plumb_bob", distortion=(), roi=(0, 0, 0, 0), binning=0, frame="camera"):
    left, top, width, height = roi
    return make(
        "sensor_msgs/msg/CameraInfo",
        *(FILL.header(stamp, frame), 90, 160, model, np.array(distortion, float)),
        *(k.flatten(), np.eye(3).ravel(), np.c_[k, np.zeros(3)].ravel(), binning, binning),
        make("sensor_msgs/msg/RegionOfInterest", left, top, height, width, False),
    )


def link(parent, child, place=(0, 0, 0), rotation=(0, 0, 0, 1)):
    transform = make("Transform", make("Vector3", *place), make("Quaternion", *rotation))
    return make("TransformStamped", FILL.header(0, parent), child, transform)


def transforms(*links):
    return make("tf2_msgs/msg/TFMessage", list(links))


def odometry(stamp, x, yaw, child="base_link"):
    pose = make("Pose", make("Point", x, 0, 0), make("Quaternion", 0, 0, math.sin(yaw / 2), math.cos(yaw / 2)))
    still = make("Twist", make("Vector3", 0, 0, 0), make("Vector3", 0, 0, 0))
    return make(
        "nav_msgs/msg/Odometry",
        *(FILL.header(stamp, "odom"), child),
        *(make("PoseWithCovariance", pose, np.zeros(36)), make("TwistWithCovariance", still, np.zeros(36))),
    )
