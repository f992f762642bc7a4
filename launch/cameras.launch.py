"""Forecasts from several cameras in one process, with one copy of the weights on each device."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "cameras", description="NAME=TOPIC or NAME=TOPIC@DEVICE for each camera, with commas between."
            ),
            IncludeLaunchDescription(
                str(Path(__file__).with_name("forecast.launch.py")),
                launch_arguments=[("image", ""), ("split", "false")],
            ),
        ]
    )
