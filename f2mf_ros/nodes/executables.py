"""Which nodes each executable runs, and the channels between them.

The nodes are imported late, because the player and the viewer need no torch.
"""

from collections.abc import Callable, Collection
from typing import Any

from rclpy.node import Node
from rclpy.parameter import Parameter

from f2mf_ros.errors import F2MFError
from f2mf_ros.nodes.support.channel import Channel
from f2mf_ros.nodes.support.declare import given_values, validated
from f2mf_ros.nodes.support.node import BaseNode
from f2mf_ros.nodes.support.parameter_files import CameraEntry, camera_entries, check_keys
from f2mf_ros.nodes.support.parameters import OWNERS, ProcessParameters

Nodes = list[BaseNode[Any]]


def _given_to(name: str, arguments: list[str]) -> tuple[str, dict[str, Any]]:
    """The namespace and the parameters that the command line gives a node of this name."""
    reader = Node(name, cli_args=arguments, start_parameter_services=False, enable_rosout=False)
    found = reader.get_namespace(), given_values(reader)
    reader.destroy_node()
    return found


def _node_options(camera: CameraEntry, namespace: str, arguments: list[str]) -> dict[str, Any]:
    remappings = ["-r", f"__ns:={namespace.rstrip('/')}/{camera.name}", "-r", f"image:={camera.topic}"]
    overrides = [Parameter("device", value=camera.device)] if camera.device else []
    return {"cli_args": ["--ros-args", *remappings, "--", *arguments], "parameter_overrides": overrides}


def perception(arguments: list[str]) -> Nodes:
    """Each camera's camera, forecaster and, with `flow`, FlowNet node; and a player if `source` is set."""
    from f2mf_ros.nodes.camera import CameraNode
    from f2mf_ros.nodes.flownet import FlowNode
    from f2mf_ros.nodes.forecaster import ForecasterNode
    from f2mf_ros.nodes.player import PlayerNode

    namespace, given = _given_to("perception", arguments)
    settings, playback = validated(ProcessParameters, given), _given_to("player", arguments)[1]
    cameras = [_node_options(camera, namespace, arguments) for camera in camera_entries(settings.cameras)]
    plays, waits = "source" in playback, playback.get("rate") == 0
    if plays and cameras:
        raise F2MFError("`source` plays one camera, so it cannot go with `cameras`")
    played: Channel[Any] = Channel()
    # The player is first, so that a bad source is reported before the weights load.
    nodes: Nodes = [PlayerNode(played, cli_args=arguments)] if plays else []
    for options in cameras or [{"cli_args": arguments}]:
        observations: Channel[Any] = Channel()
        frames: Channel[Any] = Channel()
        nodes.append(ForecasterNode(observations, **options))
        if settings.flow:
            nodes.append(FlowNode(frames, takes_turns=plays and waits, **options))
        nodes.append(CameraNode(played if plays else None, observations, frames, **options))
    return nodes


def camera(arguments: list[str]) -> Nodes:
    from f2mf_ros.nodes.camera import CameraNode

    return [CameraNode(cli_args=arguments)]


def forecaster(arguments: list[str]) -> Nodes:
    from f2mf_ros.nodes.forecaster import ForecasterNode

    return [ForecasterNode(cli_args=arguments)]


def flownet(arguments: list[str]) -> Nodes:
    from f2mf_ros.nodes.flownet import FlowNode

    return [FlowNode(cli_args=arguments)]


def player(arguments: list[str]) -> Nodes:
    from f2mf_ros.nodes.player import PlayerNode

    return [PlayerNode(cli_args=arguments)]


def viewer(arguments: list[str]) -> Nodes:
    from f2mf_ros.nodes.viewer import ViewerNode

    return [ViewerNode(cli_args=arguments)]


EXECUTABLES: dict[str, Callable[[list[str]], Nodes]] = {
    f"{make.__name__}_node": make for make in (perception, camera, forecaster, flownet, player, viewer)
}


def _parameters_by_node(nodes: Nodes, arguments: list[str]) -> dict[str, Collection[str]]:
    """By full name, for these nodes and for all that other processes may run beside them in the same namespaces."""
    schemas = {f"{node.get_namespace().rstrip('/')}/{name}": OWNERS[name] for node in nodes for name in OWNERS}
    schemas |= {f"{_given_to('perception', arguments)[0].rstrip('/')}/perception": ProcessParameters}
    schemas |= {node.get_fully_qualified_name(): type(node.settings) for node in nodes}
    return {name: schema.model_fields for name, schema in schemas.items()}


def create_nodes(executable: str, arguments: list[str]) -> Nodes:
    """The executable's nodes, unconfigured. `arguments` are as on its command line."""
    nodes = EXECUTABLES[executable](arguments)
    check_keys(arguments, _parameters_by_node(nodes, arguments))
    return nodes
