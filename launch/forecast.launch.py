"""Forecasts from a live camera. replay.launch.py and cameras.launch.py include this file."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from ament_index_python import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = Path(get_package_share_directory("f2mf_ros"), "config")
DEFAULTS = yaml.safe_load((CONFIG / "params.yaml").read_text())["/**"]["ros__parameters"]
# The other launch files declare these. Each is given here with a value of its type.
INCLUDED = {"source": "", "topic": "", "fps": 0.0, "rate": 0.0, "loop": True, "keep_stamps": True, "cameras": [""]}
BAD_SETTINGS = 2
BOOLEAN = ["true", "false", "True", "False"]


def _value(text: str, like: Any) -> Any:
    if isinstance(like, str):
        return ParameterValue(text, value_type=str)  # so that a file called 2024 or no stays text
    if isinstance(like, list):
        items = [item.strip() for item in text.strip("[]").split(",")]
        return items if isinstance(like[0], str) else [float(item) for item in items]
    return yaml.safe_load(text)


def _asks_for_flow(section: Any) -> bool:
    return isinstance(section, dict) and (section.get("flow") is True or any(map(_asks_for_flow, section.values())))


def _nodes(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    for name in (argument.partition(":=")[0] for argument in context.argv):
        known = [*DEFAULTS, *INCLUDED, "image", "camera_info", "namespace", "rviz", "split", "params_file"]
        if name not in known and (close := get_close_matches(name, known, 1, cutoff=0.75)):
            get_logger("f2mf_ros").warning(f"{name}:= is not one of f2mf_ros's arguments; did you mean {close[0]}?")
    if not (file := Path(given["params_file"])).is_file():
        raise RuntimeError(f"params_file {given['params_file']} does not exist")
    overrides = {name: _value(given[name], like) for name, like in (DEFAULTS | INCLUDED).items() if given.get(name)}
    split = given["split"].lower() == "true"
    optional = {
        "player_node": "source" in overrides,
        "flownet_node": overrides.get("flow", split and _asks_for_flow(yaml.safe_load(file.read_bytes()))),
    }
    executables = ["camera_node", "forecaster_node", *filter(optional.get, optional)] if split else ["perception_node"]
    nodes = [
        Node(
            package="f2mf_ros",
            executable=executable,
            namespace=given["namespace"],
            parameters=[given["params_file"], overrides],
            remappings=[(topic, given[topic]) for topic in ("image", "camera_info") if given[topic]],
            output="screen",
            respawn=True,
            respawn_delay=0.5,
            on_exit=lambda event, _: Shutdown(reason="bad settings") if event.returncode == BAD_SETTINGS else None,
        )
        for executable in executables
    ]
    if given["rviz"].lower() == "true":
        view, namespace = CONFIG / "forecast.rviz", given["namespace"].strip("/")
        shown = [
            (f"/f2mf/{name}", f"/{namespace}/{name}".replace("//", "/"))
            for name in re.findall(r"/f2mf/(\S+)", view.read_text())
        ]
        # First, because if it is not installed, launch stops and leaves the nodes before it running.
        nodes.insert(0, Node(package="rviz2", executable="rviz2", arguments=["-d", str(view)], remappings=shown))
    return nodes


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "image", default_value="/camera/image_raw", description="The camera's topic, raw or compressed."
            ),
            DeclareLaunchArgument("camera_info", default_value="", description="By default the topic beside `image`."),
            DeclareLaunchArgument("namespace", default_value="f2mf", description="Where the topics go."),
            DeclareLaunchArgument("rviz", default_value="false", choices=BOOLEAN, description="Also start RViz2."),
            DeclareLaunchArgument("split", default_value="false", choices=BOOLEAN, description="One process a node."),
            DeclareLaunchArgument(
                "params_file", default_value=str(CONFIG / "params.yaml"), description="Your copy of config/params.yaml."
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
