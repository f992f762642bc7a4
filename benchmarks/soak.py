"""Feed the real nodes a looping drive at 30 Hz, with a fault every few seconds, and see that they hold up.

python benchmarks/soak.py DRIVE [--minutes 20]    # exits with 1 if a check fails
python benchmarks/soak.py DRIVE --no-faults       # the undisturbed rate and latency
python benchmarks/soak.py DRIVE --kill            # split, through `ros2 launch`; each node is killed in turn
"""

import os
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import rclpy
import typer
from ament_index_python import get_package_prefix
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.io.sources import open_source
from f2mf_ros.msg import Forecast
from f2mf_ros.nodes.support.outputs import FILL
from f2mf_ros.system.dds import isolate

RATE = 30
FAULT_EVERY = 4 * RATE  # frames
FAULTS = ("malformed frame", "stamp ahead", "change of size", "stamps back", "restart", "late frame")
SIZES = ((640, 360), (640, 480))


class Bench(Node):
    """The camera, and the judge of what comes back. Frames of one `stretch` may share a history."""

    def __init__(self, source: str) -> None:
        super().__init__("soak", namespace="f2mf")
        pictures = [frame.rgb for frame in islice(open_source(source), 300)]
        self.drives = [[cv2.resize(rgb, size, interpolation=cv2.INTER_AREA) for rgb in pictures] for size in SIZES]
        self.publisher = self.create_publisher(Image, "/camera/image_raw", 5)
        self.sent: dict[int, tuple[int, float]] = {}  # by stamp: its stretch, and when it was sent
        self.forecasts: list[tuple[float, float]] = []  # when it came, and its age
        self.statuses: list[tuple[float, str]] = []
        self.faults: Counter[str] = Counter()
        self.mixed = 0
        for name in ("t180", "t540"):
            self.create_subscription(Forecast, f"forecast/{name}", self.on_forecast, 10)
        self.create_subscription(DiagnosticArray, "/diagnostics", self.on_diagnostics, 10)

    def on_forecast(self, message: Forecast) -> None:
        history = [self.sent[stamp_ns(stamp)] for stamp in message.history_stamps]
        self.mixed += len({stretch for stretch, _ in history}) > 1
        self.forecasts.append((time.monotonic(), time.monotonic() - history[-1][1]))

    def on_diagnostics(self, message: DiagnosticArray) -> None:
        self.statuses.append((time.monotonic(), message.status[0].message))

    def send(self, rgb: np.ndarray, stamp: int, stretch: int, malformed: bool = False) -> None:
        while stamp in self.sent:
            stamp += 1
        self.sent[stamp] = stretch, time.monotonic()
        message = FILL.image(FILL.header(stamp, "camera"), rgb)
        message.height += malformed
        self.publisher.publish(message)

    def play(self, faults: bool, stop: threading.Event) -> None:
        stretch, offset, drive, kinds, count = 0, 0, 0, cycle(FAULTS), 0
        while not stop.wait(1 / RATE - time.monotonic() % (1 / RATE)):
            count += 1
            fault = next(kinds) if faults and count % FAULT_EVERY == 0 else ""
            self.faults[fault] += 1
            index = count % len(self.drives[0])
            if fault == "restart":
                self.destroy_publisher(self.publisher)
                time.sleep(0.7)
                self.publisher = self.create_publisher(
                    Image, "/camera/image_raw", qos_profile_sensor_data if self.faults[fault] % 2 else 5
                )
            if faults and (fault == "stamps back" or index == 0):  # The loop sends the stamps back, as a bag's does.
                offset -= 2 * NS_PER_S
            drive ^= fault == "change of size"
            stretch += fault in ("restart", "stamps back", "change of size") or (faults and index == 0)
            rgb, stamp = self.drives[drive][index], time.time_ns() + offset
            if fault == "stamp ahead":
                self.send(rgb, stamp + 4 * NS_PER_S, -count)
            elif fault == "late frame":
                self.send(self.drives[drive][index - 9], stamp - 9 * NS_PER_S // RATE, stretch)
            else:
                self.send(rgb, stamp, stretch, fault == "malformed frame")


class Process:
    def __init__(self, *command: str) -> None:
        self.popen = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.lines: list[tuple[float, str]] = []
        threading.Thread(
            target=lambda: self.lines.extend((time.monotonic(), line) for line in self.popen.stdout or ()), daemon=True
        ).start()

    @property
    def megabytes(self) -> float:
        return int(Path(f"/proc/{self.popen.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def spin(bench: Bench, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        rclpy.spin_once(bench, timeout_sec=0.1)


def soak(bench: Bench, nodes: Process, minutes: float) -> bool:
    """After a tenth of the time as warm-up, the last of nine windows is compared with the first."""
    rows = []
    for _ in range(10):
        bench.forecasts.clear()
        spin(bench, 6 * minutes)
        if nodes.popen.poll() is not None or not bench.forecasts:
            print("the nodes stopped, or gave no forecast")
            return False
        p50, p99 = 1000 * np.percentile([age for _, age in bench.forecasts], (50, 99))
        rows.append((nodes.megabytes, p50))
        rate = len(bench.forecasts) / (12 * minutes)
        print(
            f"{rows[-1][0]:.0f} MB, {rate:.1f} Hz, publish to forecast received p50 {p50:.0f} ms, p99 {p99:.0f} ms",
            flush=True,
        )
    growth, slowing = max(memory for memory, _ in rows[1:]) / rows[1][0] - 1, rows[-1][1] / rows[1][1] - 1
    print(
        f"{len(bench.sent)} frames, {bench.faults.total() - bench.faults['']} faults, "
        f"{bench.mixed} forecasts from mixed history"
    )
    print(f"after warm-up: memory {growth:+.1%}, median latency {slowing:+.1%}")
    return not bench.mixed and growth < 0.05 and slowing < 0.15


def kill_each(bench: Bench, nodes: Process) -> bool:
    good = True
    for victim, report in (("camera_node", "no input"), ("forecaster_node", "no forecaster node")):
        spin(bench, 3)
        pid = re.findall(rf"{victim}-\d\]: process started with pid \[(\d+)", "".join(line for _, line in nodes.lines))[
            -1
        ]
        os.kill(int(pid), signal.SIGKILL)
        killed = time.monotonic()
        spin(bench, 15)
        ready = next(when for when, line in nodes.lines if when > killed and f"{victim}]: ready" in line)
        reported = next((when for when, text in bench.statuses if when > killed and report in text), np.inf) - killed
        back = next((when for when, _ in bench.forecasts if when > ready), np.inf) - ready
        print(
            f"{victim}: reported after {reported:.1f} s, ready after {ready - killed:.1f} s, "
            f"forecasts {back:.1f} s later"
        )
        good &= reported < 15 and back < 2
    return good


def main(source: str, minutes: float = 20, faults: bool = True, kill: bool = False) -> None:
    isolate()
    rclpy.init(args=[])
    bench, stop = Bench(source), threading.Event()
    if kill:
        nodes = Process("ros2", "launch", "--noninteractive", "f2mf_ros", "forecast.launch.py", "split:=true")
    else:
        executable = f"{get_package_prefix('f2mf_ros')}/lib/f2mf_ros/perception_node"
        nodes = Process(executable, "--ros-args", "-r", "__ns:=/f2mf", "-r", "image:=/camera/image_raw")
    camera = threading.Thread(target=bench.play, args=(faults and not kill, stop))
    started = time.monotonic()
    camera.start()
    try:
        while not bench.forecasts and nodes.popen.poll() is None:
            spin(bench, 0.1)
        print(f"start to first forecast: {time.monotonic() - started:.1f} s")
        good = kill_each(bench, nodes) if kill else soak(bench, nodes, minutes)
    finally:
        stop.set()
        camera.join()
        nodes.popen.send_signal(signal.SIGINT)
        nodes.popen.wait()
    raise typer.Exit(0 if good and not any("Traceback" in line for _, line in nodes.lines) else 1)


if __name__ == "__main__":
    typer.run(main)
