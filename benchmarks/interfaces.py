"""Time the nodes and the commands, on small and large cameras.

python benchmarks/interfaces.py DRIVE [--only nodes --only commands]
"""

import signal
import subprocess
import sys
import time
from contextlib import closing, redirect_stdout
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import cv2
import numpy as np
import rclpy
import typer
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tabulate import tabulate

from f2mf_ros.cli.main import app
from f2mf_ros.io.messages import horizon_name, stamp_ns
from f2mf_ros.io.sources import open_source
from f2mf_ros.io.video import VideoWriter, read_video
from f2mf_ros.msg import Forecast
from f2mf_ros.nodes.support.outputs import FILL
from f2mf_ros.nodes.support.rviz import Layout
from f2mf_ros.system.dds import isolate
from f2mf_ros.system.memory import keep_freed_memory

STEP_NS = 100_000_000
WARM_UP, FRAMES = 4, 16


class Case(NamedTuple):
    size: tuple[int, int]
    encoding: str = "rgb8"
    horizons: tuple[float, ...] = (0.18, 0.54)
    split: bool = False
    rviz: bool = False
    cameras: int = 1

    def __str__(self) -> str:
        notes = (
            ["split"] * self.split + ["RViz's topics"] * self.rviz + [f"{self.cameras} cameras"] * (self.cameras > 1)
        )
        notes += [f"{len(self.horizons)} horizons".replace("1 horizons", "1 horizon")] * (len(self.horizons) != 2)
        return ", ".join([f"{self.size[0]}x{self.size[1]} {self.encoding}", *notes])


CASES = (
    Case((1024, 512)),
    Case((640, 360), horizons=(0.18,)),
    Case((640, 360), horizons=(0.1, 0.18, 0.36, 0.54, 1.0)),
    Case((640, 360), cameras=4),
    Case((1242, 375), "bayer_rggb8"),
    Case((1920, 1080), "jpeg"),
    Case((1920, 1080), rviz=True),
    Case((1920, 1080), rviz=True, split=True),
    Case((3840, 2160), "jpeg"),
    Case((3840, 2160), "bayer_rggb8"),
)


def message_of(rgb: np.ndarray, case: Case, stamp: int) -> Any:
    header, rgb = FILL.header(stamp, "camera"), cv2.resize(rgb, case.size)
    if case.encoding == "jpeg":
        return CompressedImage(
            header=header, format="jpeg", data=FILL.bytes_of(cv2.imencode(".jpg", rgb[..., ::-1])[1])
        )
    if case.encoding == "rgb8":
        return FILL.image(header, rgb)
    mosaic = rgb[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = rgb[::2, ::2, 0], rgb[1::2, 1::2, 2]
    image = FILL.image(header, mosaic)
    image.encoding = case.encoding
    return image


def time_nodes(case: Case, pictures: list[np.ndarray], namespace: str) -> list[object]:
    """Each frame is sent when the nodes are done with the one before."""
    node, heard = Node("bench", namespace=namespace), {}
    prefixes = [f"c{i}/" for i in range(case.cameras)] if case.cameras > 1 else [""]
    forecasts = [f"{prefix}forecast/{horizon_name(horizon)}" for prefix in prefixes for horizon in case.horizons]
    topics = dict.fromkeys(forecasts, Forecast) | {f"{prefix}present/camera_info": CameraInfo for prefix in prefixes}
    if case.rviz:
        topics |= {panel.source: Image for panel in Layout(case.horizons, [], flow=False).pictures}
    for topic, kind in topics.items():
        node.create_subscription(kind, topic, lambda m, topic=topic: heard.update({topic: (time.perf_counter(), m)}), 3)
    camera = node.create_publisher(CompressedImage if case.encoding == "jpeg" else Image, "image", 3)
    options = [
        "--ros-args",
        "-r",
        f"__ns:={namespace}",
        "-p",
        f"horizons:={list(case.horizons)}",
        "--log-level",
        "error",
    ]
    if case.cameras > 1:
        options += ["-p", f"cameras:={[f'{prefix[:-1]}={namespace}/image' for prefix in prefixes]}"]
    processes = [
        subprocess.Popen([sys.executable, "-m", "f2mf_ros.nodes.main", executable, *options])
        for executable in (["camera_node", "forecaster_node"] if case.split else ["perception_node"])
    ]
    rows, number = [], 0
    try:
        while camera.get_subscription_count() < len(processes) * case.cameras:
            rclpy.spin_once(node, timeout_sec=0.1)
        while len(rows) < WARM_UP + FRAMES:
            number += 1
            message = message_of(pictures[number % len(pictures)], case, number * STEP_NS)
            heard.clear()
            sent = time.perf_counter()
            camera.publish(message)
            while len(heard) < len(topics) and time.perf_counter() - sent < (5 if rows else 0.4 * case.cameras):
                rclpy.spin_once(node, timeout_sec=0.1)
            if len(heard) == len(topics) and all(
                stamp_ns(m.header.stamp) == number * STEP_NS for _, m in heard.values()
            ):
                first, forecast = min((heard[topic] for topic in forecasts), key=lambda entry: entry[0])
                stages = dict(zip(forecast.stage_names, forecast.stage_seconds, strict=True))
                last = max(when for when, _ in heard.values())
                beyond = first - sent - stages["encode"] - stages["forecast"]
                rows.append([first - sent, beyond, stages["decode"], stages["maps"], last - sent])
    finally:
        for process in processes:
            process.send_signal(signal.SIGINT)
            process.wait()
        node.destroy_node()
    return [str(case), *(1000 * np.median(rows[WARM_UP:], 0))]


def time_commands(pictures: list[np.ndarray], size: tuple[int, int]) -> list[object]:
    """The median milliseconds from one frame's reading to the next, once forecasts are made and scored."""
    row: list[object] = [f"{size[0]}x{size[1]}"]
    started = []

    def watched(*arguments: Any) -> Any:
        for frame in read_video(*arguments):
            started.append(time.perf_counter())
            yield frame

    with TemporaryDirectory() as folder, patch("f2mf_ros.io.sources.read_video", watched), redirect_stdout(None):
        with closing(VideoWriter(video := Path(folder, "drive.mp4"))) as writer:
            for number, rgb in enumerate(pictures):
                writer.write(cv2.resize(rgb, size), number * STEP_NS)
        for command, *options in (
            ("forecast", "--out", f"{folder}/a.mp4"),
            ("forecast", "--out", f"{folder}/bag"),
            ("flow", "--out", f"{folder}/b.mp4"),
            ("evaluate",),
        ):
            started.clear()
            app([command, str(video), *options], standalone_mode=False)
            row.append(1000 * np.median(np.diff(started[13:])))
    return row


def main(source: str, only: list[str] | None = None, case: list[int] | None = None) -> None:
    """`--case` numbers the rows of the nodes' table from 0."""
    pictures = [frame.rgb for frame in islice(open_source(source), 0, 180, 3)]
    if "nodes" in (only or ["nodes"]):
        isolate()
        rclpy.init(args=[])
        rows = [time_nodes(CASES[i], pictures, f"/case{i}") for i in case or range(len(CASES))]
        columns = ["ms", "first forecast", "beyond the step", "of it decoding", "of it maps", "all outputs"]
        print(tabulate(rows, columns, "github", floatfmt=".0f"))
    if "commands" in (only or ["commands"]):
        keep_freed_memory()
        rows = [time_commands(pictures[:22], size) for size in ((640, 360), (1242, 375), (1920, 1080), (3840, 2160))]
        columns = ["ms a frame", "forecast, .mp4", "forecast, bag", "flow, .mp4", "evaluate"]
        print(tabulate(rows, columns, "github", floatfmt=".0f"))


if __name__ == "__main__":
    typer.run(main)
