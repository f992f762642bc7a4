"""Play a drive as a live 640x360 camera to a real `perception_node`, and measure what a subscriber gets.

python benchmarks/live.py DRIVE               # rate, latency and memory, at the drive's own frame rate
python benchmarks/live.py DRIVE --objects     # the same with objects and grids subscribed too
python benchmarks/live.py DRIVE --now         # forecast/now against present/labels, on the scene at their arrival
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rclpy
import typer
from nav_msgs.msg import OccupancyGrid
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import Image

from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.io.labels import decode_labels
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.io.sources import open_source
from f2mf_ros.msg import Forecast, Objects
from f2mf_ros.nodes.support.outputs import FILL
from f2mf_ros.system.dds import isolate

SIZE = (640, 360)
MOST_FRAMES = 300
WARM_UP_S = 3.0
HISTORY_S = 0.4  # after the drive turns round, forecasts are from frames of both directions


class Process:
    def __init__(self, *command: str) -> None:
        self.popen = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.lines: list[tuple[float, str]] = []
        threading.Thread(
            target=lambda: self.lines.extend((time.monotonic(), line) for line in self.popen.stdout or ()), daemon=True
        ).start()

    def megabytes(self, measure: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return int(status.partition(f"{measure}:")[2].split()[0]) * 1024 / 1e6

    @property
    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.popen.pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def stop(self) -> None:
        self.popen.send_signal(signal.SIGINT)
        self.popen.wait()


def perception(*parameters: str) -> Process:
    arguments = ["-r", "__ns:=/f2mf", "-r", "image:=/camera/image_raw", *(w for p in parameters for w in ("-p", p))]
    return Process(sys.executable, "-m", "f2mf_ros.nodes.main", "perception_node", "--ros-args", *arguments)


def resized(frames: list[Frame], size: tuple[int, int]) -> list[Frame]:
    return [replace(frame, rgb=cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA)) for frame in frames]


def spin(executor: SingleThreadedExecutor, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        executor.spin_once(0.1)


class LiveCamera(Node):
    """Plays the frames to and fro. Step number n has the stamp `start + n * period`."""

    def __init__(self, frames: list[Frame], topics: dict[str, Any]) -> None:
        super().__init__("live", namespace="f2mf")
        self.frames, self.start = frames, time.time_ns()
        self.period = round(np.median(np.diff([frame.stamp_ns for frame in frames])))
        self.heard: dict[str, list[tuple[int, Any]]] = defaultdict(list)  # each message with when it came
        self._camera = self.create_publisher(Image, "/camera/image_raw", 5)
        for topic, kind in topics.items():
            self.create_subscription(kind, topic, lambda m, t=topic: self.heard[t].append((time.time_ns(), m)), 10)

    def position(self, stamp: int) -> int:
        """In a whole round. From 0 to len(frames) - 1 the drive runs forwards."""
        return round((stamp - self.start) / self.period) % (2 * len(self.frames) - 2)

    def play(self, stop: threading.Event) -> None:
        for stamp in count(self.start, self.period):
            if stop.wait((stamp - time.time_ns()) / NS_PER_S):
                return
            index = min(position := self.position(stamp), 2 * len(self.frames) - 2 - position)
            self._camera.publish(FILL.image(FILL.header(stamp, "camera"), self.frames[index].rgb))


def compare_at_arrival(camera: LiveCamera) -> None:
    """The reference is the segmentation of the frame that the camera shows as the message arrives."""
    from f2mf_ros.ops.confusion import Confusion
    from f2mf_ros.runtime import Pipeline

    pipeline = Pipeline()
    truths = [pipeline.present(pipeline.observe(frame)).labels for frame in camera.frames]
    for topic in ("present/labels", "forecast/now"):
        score, ages = Confusion(len(pipeline.classes)), []
        for arrived, message in camera.heard[topic]:
            stamp = stamp_ns(message.header.stamp)
            if HISTORY_S * NS_PER_S / camera.period <= camera.position(stamp) <= camera.position(arrived) < len(truths):
                score.add(truths[camera.position(arrived)], decode_labels(getattr(message, "labels", message)))
                ages.append((arrived - stamp) / 1e6)
        moving = score.miou(pipeline.engine.classes.moving)
        print(f"{topic}: {score.miou():.1f} mIoU, {moving:.1f} on road users, {np.median(ages):.0f} ms after its frame")


def main(source: str, seconds: float = 15, objects: bool = False, now: bool = False) -> None:
    isolate()
    rclpy.init(args=[])
    topics: dict[str, Any] = {"forecast/t180": Forecast, "forecast/t540": Forecast}
    topics |= {"forecast/now": Forecast, "present/labels": Image} if now else {}
    topics |= {"objects": Objects, "forecast/t540/grid": OccupancyGrid} if objects else {}
    camera = LiveCamera(resized(list(islice(open_source(source), MOST_FRAMES)), SIZE), topics)
    nodes = perception("field_of_view:=60", "camera_height:=1.4") if objects else perception()
    executor, stop = SingleThreadedExecutor(), threading.Event()
    executor.add_node(camera)
    threading.Thread(target=camera.play, args=(stop,), daemon=True).start()
    try:
        while not camera.heard["forecast/t180"]:
            if nodes.popen.poll() is not None:
                sys.exit("".join(line for _, line in nodes.lines))
            spin(executor, 0.1)
        spin(executor, WARM_UP_S)
        camera.heard.clear()
        cpu_before = nodes.cpu_seconds
        spin(executor, seconds)
        cpu, peak = nodes.cpu_seconds - cpu_before, nodes.megabytes("VmHWM")
    finally:
        stop.set()
        nodes.stop()
    ages = [(arrived - stamp_ns(message.header.stamp)) / 1e6 for arrived, message in camera.heard["forecast/t180"]]
    p50, p99 = np.percentile(ages, (50, 99))
    print(f"a {NS_PER_S / camera.period:.0f} Hz camera: forecasts at {len(ages) / seconds:.1f} Hz")
    print(f"from a frame's stamp to its forecast received: p50 {p50:.0f} ms, p99 {p99:.0f} ms")
    print(f"{1000 * cpu / len(ages):.0f} ms of CPU a forecast; peak memory {peak:.0f} MB")
    if now:
        compare_at_arrival(camera)


if __name__ == "__main__":
    typer.run(main)
