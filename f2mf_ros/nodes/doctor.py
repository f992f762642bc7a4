"""The checks of `f2mf doctor` that need ROS."""

import os
import time
from importlib import import_module

import rclpy
from rclpy.utilities import get_rmw_implementation_identifier

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.io.images import Picture
from f2mf_ros.nodes.support.frame_input import CLOCK_TOLERANCE_S
from f2mf_ros.nodes.support.image_topic import CameraSubscription
from f2mf_ros.nodes.support.parameters import DecodingParameters
from f2mf_ros.runtime.picture_check import PictureCheck
from f2mf_ros.system.dds import prepare_ros

import_module("f2mf_ros.msg")  # Without our messages, ROS is of no use to us.

LISTEN_S = 8.0  # leaves time for a video's next key frame
ENOUGH_FRAMES = 20
SLOWEST_HZ = 4  # a camera at 5 Hz that loses a frame


def describe_ros() -> str:
    release = os.environ.get("ROS_DISTRO", "an unknown release")
    return f"{release} with {get_rmw_implementation_identifier()}, and our messages"


def _listen(topic: str) -> tuple[list[Picture], str, float]:
    """Some pictures, a description of their topic, and how many seconds the last stamp is behind the clock."""
    prepare_ros()
    rclpy.init(args=[])
    try:
        node = rclpy.create_node("f2mf_doctor")
        pictures: list[Picture] = []
        errors: list[F2MFError] = []
        defaults = DecodingParameters.model_validate({})
        camera = CameraSubscription(node, topic, defaults, pictures.append, errors.append, lambda: True)
        deadline = time.monotonic() + LISTEN_S
        while len(pictures) < ENOUGH_FRAMES and time.monotonic() < deadline and not camera.conflict:
            rclpy.spin_once(node, timeout_sec=0.1)
        if camera.conflict or not pictures or not camera.offer:
            raise F2MFError(camera.conflict or (str(errors[-1]) if errors else camera.explain_silence()))
        offer, behind = camera.offer, (node.get_clock().now().nanoseconds - pictures[-1].stamp_ns) / NS_PER_S
        return pictures, f"{offer.topic} ({offer.kind}, {'reliable' if offer.reliable else 'best effort'})", behind
    finally:
        rclpy.shutdown()


def describe_camera(topic: str) -> str:
    pictures, source, behind = _listen(topic)
    stamps = sorted({picture.stamp_ns for picture in pictures})
    if len(stamps) == 1:
        raise F2MFError(
            "only one frame came" if len(pictures) == 1 else "the stamps are zero or frozen: set stamps:=arrival"
        )
    rate = (len(stamps) - 1) * NS_PER_S / (stamps[-1] - stamps[0])
    if rate < SLOWEST_HZ:
        raise F2MFError(f"frames come at {rate:.1f} Hz: run the camera at 5 Hz or more, with our DDS profile")
    check = PictureCheck()
    for picture in pictures:
        frame = Frame(picture.rgb(), picture.stamp_ns, picture.frame_id)
        fault = check(frame).fault
    if fault:
        raise F2MFError(fault)
    text = f"{source}: {frame.rgb.shape[1]}x{frame.rgb.shape[0]} at {rate:.1f} Hz"
    if abs(behind) > CLOCK_TOLERANCE_S:
        text += f"; its stamps are {behind:.0f} s off: synchronise the clocks, or set stamps or use_sim_time"
    return text
