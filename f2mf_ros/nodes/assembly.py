"""Which nodes each executable runs."""

import re
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.parameter import Parameter

from f2mf_ros.errors import F2MFError
from f2mf_ros.nodes.base import BaseNode
from f2mf_ros.nodes.declare import declare, given_values
from f2mf_ros.nodes.parameters import ProcessParameters
from f2mf_ros.nodes.player import PlayerNode

Nodes = list[BaseNode[Any]]

CAMERA = re.compile(r"(?P<name>[A-Za-z]\w*)=(?P<topic>(/[A-Za-z_]\w*)+)(@(?P<device>.+))?", re.ASCII)


def _camera_options(entries: list[str], namespace: str) -> list[dict[str, Any]]:
    options = {}
    for entry in entries:
        if not (match := CAMERA.fullmatch(entry.strip())) or match["name"] in options:
            raise F2MFError(
                "cameras must look like front=/camera/image_raw or rear=/rear/image@cuda:1, "
                f"each with its own name, not {entry!r}"
            )
        options[match["name"]] = {
            "cli_args": [
                "--ros-args",
                "-r",
                f"__ns:={namespace.rstrip('/')}/{match['name']}",
                "-r",
                f"image:={match['topic']}",
            ],
            "parameter_overrides": [Parameter("device", value=match["device"])] if match["device"] else [],
        }
    return list(options.values())


def perception() -> Nodes:
    """Each camera's camera, forecaster and, with `flow`, FlowNet node; and a player if `source` is set."""
    from f2mf_ros.nodes.camera import CameraNode
    from f2mf_ros.nodes.flownet import FlowNode
    from f2mf_ros.nodes.forecaster import ForecasterNode
    from f2mf_ros.nodes.worker import Devices

    reader = Node("perception", start_parameter_services=False, enable_rosout=False)
    settings = declare(reader, ProcessParameters)
    cameras = _camera_options(list(filter(None, settings.cameras)), reader.get_namespace())
    plays = "source" in given_values(reader)
    waits = given_values(reader).get("rate") == 0
    reader.destroy_node()
    if plays and cameras:
        raise F2MFError("`source` plays one camera, so it cannot go with `cameras`")
    devices = Devices()
    nodes: Nodes = []
    for options in cameras or [{}]:
        forecaster = ForecasterNode(devices, split=False, **options)
        flow = FlowNode(devices, listens=False, takes_turns=waits, **options) if settings.flow else None
        camera = CameraNode(devices, forecaster.take_over, not plays, flow.on_frame if flow else None, **options)
        nodes += filter(None, [forecaster, flow, camera])
    if plays:  # first, so that a bad source is reported before the weights load
        nodes.insert(0, PlayerNode(camera.on_frame, lambda: camera.active))
    return nodes


def camera() -> Nodes:
    from f2mf_ros.nodes.camera import CameraNode
    from f2mf_ros.nodes.worker import Devices

    return [CameraNode(Devices())]


def forecaster() -> Nodes:
    from f2mf_ros.nodes.forecaster import ForecasterNode
    from f2mf_ros.nodes.worker import Devices

    return [ForecasterNode(Devices(), split=True)]


def flownet() -> Nodes:
    from f2mf_ros.nodes.flownet import FlowNode
    from f2mf_ros.nodes.worker import Devices

    return [FlowNode(Devices())]


# The player alone needs no torch, which is why the others import their nodes late.
EXECUTABLES: dict[str, Callable[[], Nodes]] = {
    "perception_node": perception,
    "camera_node": camera,
    "forecaster_node": forecaster,
    "flownet_node": flownet,
    "player_node": lambda: [PlayerNode()],
}
