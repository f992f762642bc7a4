"""Forecasts from a bag, a video, a folder of pictures or the built-in street."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction


def _follow_the_players_clock(context: LaunchContext) -> None:
    given = context.launch_configurations
    waits = float(given["rate"] or 1) == 0
    if waits and given.get("split", "").lower() == "true":
        raise RuntimeError("rate:=0 cannot wait for a forecaster in another process: leave out split:=true")
    if waits or given["keep_stamps"].lower() == "true":
        given.setdefault("use_sim_time", "true")


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "source", default_value="street", description="A bag, a video, a folder, or `street`."
            ),
            DeclareLaunchArgument(
                "topic", default_value="", description="The camera's topic, in a bag that has several."
            ),
            DeclareLaunchArgument(
                "fps", default_value="", description="The frame rate, in place of the source's stamps."
            ),
            DeclareLaunchArgument(
                "rate", default_value="", description="Playback speed. 0 waits for each frame's result."
            ),
            DeclareLaunchArgument("loop", default_value="", description="false stops at the end."),
            DeclareLaunchArgument(
                "keep_stamps", default_value="", description="true keeps the source's stamps, and publishes /clock."
            ),
            DeclareLaunchArgument(
                "image", default_value="", description="Where the frames are published; by default `image`."
            ),
            OpaqueFunction(function=_follow_the_players_clock),
            IncludeLaunchDescription(str(Path(__file__).with_name("forecast.launch.py"))),
        ]
    )
