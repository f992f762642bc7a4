"""RViz2 alone, for nodes that already run here or on another machine. Give it their namespace, horizons and cameras."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("cameras", default_value="", description="As it was given to cameras.launch.py."),
            IncludeLaunchDescription(
                str(Path(__file__).with_name("forecast.launch.py")), launch_arguments=[("rviz_only", "true")]
            ),
        ]
    )
