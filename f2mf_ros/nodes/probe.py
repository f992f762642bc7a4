"""The checks of `f2mf doctor` that need ROS."""

import os
import time
from importlib import import_module
from typing import Any

import rclpy
from rclpy.utilities import get_rmw_implementation_identifier

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.decode import decode_message
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.nodes.image_input import ImageInput
from f2mf_ros.system.dds import use_our_profile

import_module("f2mf_ros.msg")  # Without our messages, ROS is of no use to us.

LISTEN_S = 5.0
ENOUGH_FRAMES = 20


def describe_ros() -> str:
    release = os.environ.get("ROS_DISTRO", "an unknown release")
    return f"{release} with {get_rmw_implementation_identifier()}, and our messages"


def describe_camera(topic: str) -> str:
    use_our_profile()
    rclpy.init(args=[])
    try:
        node = rclpy.create_node("f2mf_doctor")
        frames: list[Any] = []
        camera = ImageInput(node, topic, lambda image: frames.append(image), lambda: True)
        deadline = time.monotonic() + LISTEN_S
        while len(frames) < ENOUGH_FRAMES and time.monotonic() < deadline:
            rclpy.spin_once(node, timeout_sec=0.1)
        if not frames or not camera.offer:
            raise F2MFError(camera.explain_silence())
        behind = (node.get_clock().now().nanoseconds - stamp_ns(frames[-1].header.stamp)) / NS_PER_S
    finally:
        rclpy.shutdown()
    height, width = decode_message(frames[-1]).shape[:2]
    stamps = sorted({stamp_ns(frame.header.stamp) for frame in frames})
    if len(stamps) == 1:
        raise F2MFError(
            "only one frame came" if len(frames) == 1 else "the stamps are zero or frozen: set stamps:=arrival"
        )
    rate = (len(stamps) - 1) * NS_PER_S / (stamps[-1] - stamps[0])
    if rate < 4:
        raise F2MFError(f"frames come at {rate:.1f} Hz: run the camera at 5 Hz or more, with our DDS profile")
    reliability = "reliable" if camera.offer.reliable else "best effort"
    text = f"{camera.offer.topic}: {width}x{height} at {rate:.1f} Hz, {reliability}"
    if abs(behind) > 1:
        text += f"; its stamps are {behind:.0f} s off: synchronise the clocks, or set stamps or use_sim_time"
    return text
