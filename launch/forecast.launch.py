"""Forecasts from a live camera. The other launch files include this one."""

import os
from difflib import get_close_matches
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import yaml
from ament_index_python import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from f2mf_ros.nodes.support.parameter_files import camera_entries, split_list, values_for
from f2mf_ros.nodes.support.rviz import Layout, configuration

PARAMETERS = Path(get_package_share_directory("f2mf_ros"), "config", "params.yaml")
DEFAULTS = values_for(PARAMETERS, "/any")
# The other launch files declare these. Each is given here with a value of its type.
INCLUDED = {"source": "", "topic": "", "fps": 0.0, "rate": 0.0, "loop": True, "keep_stamps": True, "cameras": [""]}
OWN = ["image", "camera_info", "namespace", "rviz", "split", "params_file"]
BAD_SETTINGS = 2
BOOLEAN = ["true", "false", "True", "False"]


def _value(name: str, text: str) -> Any:
    like = (DEFAULTS | INCLUDED)[name]
    if not isinstance(like, list):
        return text if isinstance(like, str) else yaml.safe_load(text)
    try:
        return text if isinstance(like[0], str) else [float(item) for item in split_list(text)]  # A node splits text.
    except ValueError:
        raise RuntimeError(f"{name} must be a list of numbers such as {like}, not {text}") from None


def _node(executable: str, namespace: str, files: list[str], values: dict[str, Any], **options: Any) -> Node:
    # As a ParameterValue, a file called 2024 or no stays text.
    typed = {name: ParameterValue(v, value_type=str) if isinstance(v, str) else v for name, v in values.items()}
    return Node(
        package="f2mf_ros",
        executable=executable,
        namespace=namespace,
        parameters=[*files, typed],
        output="screen",
        respawn=True,
        respawn_delay=0.5,
        on_exit=lambda event, _: Shutdown(reason="bad settings") if event.returncode == BAD_SETTINGS else None,
        **options,
    )


def _rviz(namespace: str, settings: dict[str, Any], ends_launch: bool) -> list[Node]:
    cameras = camera_entries(split_list(settings.get("cameras", "")))
    layout = Layout(settings["horizons"], [camera.name for camera in cameras], settings["flow"])
    with NamedTemporaryFile("w", prefix="f2mf-", suffix=".rviz", delete=False) as file:
        yaml.safe_dump(configuration(layout, namespace), file, sort_keys=False)

    def on_exit(event: Any, context: LaunchContext) -> Shutdown | None:
        os.remove(file.name)
        return Shutdown(reason="RViz2 was closed") if ends_launch and not context.is_shutdown else None

    clock = {"use_sim_time": settings["use_sim_time"]}
    shown = {"horizons": list(map(float, settings["horizons"])), "flow": settings["flow"]}
    shown |= {"cameras": ",".join(f"{camera.name}={camera.topic}" for camera in cameras)} if cameras else {}
    return [
        Node(package="rviz2", executable="rviz2", arguments=["-d", file.name], parameters=[clock], on_exit=on_exit),
        _node("viewer_node", namespace, [], shown),
    ]


def _nodes(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    for name in (argument.partition(":=")[0] for argument in context.argv):
        known = [*DEFAULTS, *INCLUDED, *OWN]
        if name not in known and (close := get_close_matches(name, known, 1, cutoff=0.75)):
            get_logger("f2mf_ros").warning(f"{name}:= is not one of f2mf_ros's arguments; did you mean {close[0]}?")
    namespace, file = given["namespace"], os.path.expanduser(given["params_file"])
    if not os.path.isfile(file):
        raise RuntimeError(f"params_file {file} does not exist")
    overrides = {name: _value(name, given[name]) for name in DEFAULTS | INCLUDED if given.get(name)}
    settings = dict(DEFAULTS)  # as far as they decide what is started and shown
    for node in ("player", "forecaster", "perception"):
        settings |= values_for(file, f"/{namespace.strip('/')}/{node}".replace("//", "/"))
    settings |= overrides
    executables = ["perception_node"]
    if given["split"].lower() == "true":
        optional = {"player_node": "source" in settings, "flownet_node": settings["flow"]}
        executables = ["camera_node", "forecaster_node", *filter(optional.get, optional)]
    remappings = [(topic, given[topic]) for topic in ("image", "camera_info") if given[topic]]
    nodes = [_node(executable, namespace, [file], overrides, remappings=remappings) for executable in executables]
    if given.get("rviz_only"):
        return _rviz(namespace, settings, ends_launch=True)
    # RViz2 is first, because if it is not installed, launch stops and leaves the nodes before it running.
    # Closing it ends a replay, but never the forecasts of a live camera.
    return _rviz(namespace, settings, "source" in settings) + nodes if given["rviz"].lower() == "true" else nodes


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "image", default_value="/camera/image_raw", description="The camera's topic: raw, compressed or video."
            ),
            DeclareLaunchArgument("camera_info", default_value="", description="By default the topic beside `image`."),
            DeclareLaunchArgument("namespace", default_value="f2mf", description="Where the topics go."),
            DeclareLaunchArgument("rviz", default_value="false", choices=BOOLEAN, description="Also start RViz2."),
            DeclareLaunchArgument("split", default_value="false", choices=BOOLEAN, description="One process a node."),
            DeclareLaunchArgument(
                "params_file", default_value=str(PARAMETERS), description="Your copy of config/params.yaml."
            ),
            *(
                DeclareLaunchArgument(
                    name, default_value="", description=f"Wins over params_file, whose default is {value!r}."
                )
                for name, value in DEFAULTS.items()
            ),
            OpaqueFunction(function=_nodes),
        ]
    )
