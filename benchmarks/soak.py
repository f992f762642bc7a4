"""Feed the real nodes a looping drive at 30 Hz, with a fault every few seconds, and see that they hold up.

python benchmarks/soak.py DRIVE [--minutes 20]    # exits with 1 if a check fails
python benchmarks/soak.py DRIVE --kill            # split, through `ros2 launch`; each node is killed in turn

DRIVE needs a calibration, a mounting and odometry: `street`, or a bag that has them.
"""

import os
import re
import signal
import threading
import time
from collections import Counter
from itertools import count, cycle, islice

import numpy as np
import rclpy
import typer
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import OccupancyGrid, Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.io.sources import open_source
from f2mf_ros.msg import Forecast, Objects
from f2mf_ros.nodes.support.map_info import camera_info
from f2mf_ros.nodes.support.outputs import FILL
from f2mf_ros.nodes.support.side_outputs import odometry
from f2mf_ros.system.dds import isolate
from live import MOST_FRAMES, Process, perception, resized, spin

RATE = 30
FAULT_EVERY = 4 * RATE  # frames
FAULT_LASTS = 40  # frames, for those that last
NOTICED_WITHIN = RATE // 2  # frames
TOPIC = "/camera/image_raw"
# Those that last, with a word of the error that each must bring.
CAMERA_FAULTS = {"white": "blind", "noise": "noise", "frozen": "frozen", "second publisher": "publishers"}
LASTING = (*CAMERA_FAULTS, "odometry stops")
BRIEF = ("malformed frame", "stamp ahead", "change of size", "stamps back", "restart", "late frame", "odometry jumps")
SIZES = ((640, 360), (640, 480))


class Bench(Node):
    """The vehicle, and the judge of what comes back. Frames of one `stretch` may share a history."""

    def __init__(self, frames: list[Frame]) -> None:
        super().__init__("soak", namespace="f2mf")
        self.drives = [resized(frames, size) for size in SIZES]
        self.publisher = self.create_publisher(Image, TOPIC, 5)
        self.info = self.create_publisher(CameraInfo, "/camera/camera_info", 5)
        self.odom = self.create_publisher(Odometry, "/odom", 5)
        self.sent: dict[int, tuple[int, float]] = {}  # by stamp: its stretch, and when it was sent
        self.useless: set[int] = set()  # the stamps of pictures that must give no result
        self.forecasts: list[tuple[float, float]] = []  # when it came, and its age
        self.statuses: list[tuple[float, str]] = []  # those that are not OK
        self.faults: list[tuple[float, str]] = []
        self.counts: Counter[str] = Counter()
        for name in ("t180", "t540"):
            self.create_subscription(Forecast, f"forecast/{name}", self.on_forecast, 10)
        for topic, kind in {"objects": Objects, "forecast/t540/grid": OccupancyGrid, "obstacles": PointCloud2}.items():
            self.create_subscription(kind, topic, lambda message, topic=topic: self.on_result(topic, message), 10)
        self.create_subscription(DiagnosticArray, "/diagnostics", self.on_diagnostics, 10)

    def on_result(self, topic: str, message: Forecast) -> None:
        self.counts[topic] += 1
        self.counts["results from useless pictures"] += stamp_ns(message.header.stamp) in self.useless

    def on_forecast(self, message: Forecast) -> None:
        self.on_result("forecasts", message)
        history = [self.sent[stamp_ns(stamp)] for stamp in message.history_stamps]
        self.counts["forecasts from mixed history"] += (mixed := len({stretch for stretch, _ in history}) > 1)
        if mixed:
            ages = [round(time.monotonic() - sent, 2) for _, sent in history]
            print(f"mixed history after the fault {self.faults[-1][1]!r}, of frames sent {ages} s ago", flush=True)
        self.forecasts.append((time.monotonic(), time.monotonic() - history[-1][1]))

    def on_diagnostics(self, message: DiagnosticArray) -> None:
        if message.status[0].level != DiagnosticStatus.OK:
            self.statuses.append((time.monotonic(), message.status[0].message))

    def unreported(self) -> list[str]:
        """The camera faults that brought no diagnostics with their cause."""
        return [
            fault
            for began, fault in self.faults[:-1]
            if fault in CAMERA_FAULTS
            and not any(0 < when - began < 3 and CAMERA_FAULTS[fault] in text for when, text in self.statuses)
        ]

    def send(self, rgb: np.ndarray, stamp: int, stretch: int, malformed: bool = False) -> None:
        while stamp in self.sent:
            stamp += 1
        self.sent[stamp] = stretch, time.monotonic()
        message = FILL.image(FILL.header(stamp, "camera"), rgb)
        message.height += malformed
        self.publisher.publish(message)

    def restart_camera(self) -> None:
        reliable = self.publisher.qos_profile.reliability != qos_profile_sensor_data.reliability
        self.destroy_publisher(self.publisher)
        time.sleep(0.7)
        self.publisher = self.create_publisher(Image, TOPIC, qos_profile_sensor_data if reliable else 5)

    def play(self, faults: bool, stop: threading.Event) -> None:
        stretch, offset, drive, jump, kinds = 0, 0, 0, 0.0, cycle(LASTING + BRIEF)
        fault, rival, random = "", None, np.random.default_rng(0)
        for number in count(1):
            if stop.wait(1 / RATE - time.monotonic() % (1 / RATE)):
                return
            index, since = number % len(self.drives[0]), number % FAULT_EVERY
            if faults and self.counts["forecasts"] and since == 0:
                self.faults.append((time.monotonic(), fault := next(kinds)))
            elif fault not in LASTING or since >= FAULT_LASTS:
                fault = ""
            if fault == "restart":
                self.restart_camera()
            if fault == "second publisher" and not rival:
                rival = self.create_publisher(Image, TOPIC, 5)
            elif rival and not fault:
                self.destroy_publisher(rival)
                rival = None
            if faults and (fault == "stamps back" or index == 0):  # The loop sends the stamps back, as a bag's does.
                offset -= 2 * NS_PER_S
            drive ^= fault == "change of size"
            jump += 50 * (fault == "odometry jumps")
            stretch += fault in ("restart", "stamps back", "change of size") or (faults and index == 0)
            frame, stamp = self.drives[drive][index], time.time_ns() + offset
            self.info.publish(camera_info(FILL.header(stamp, "camera"), frame.rgb.shape[:2], frame.camera))
            if fault != "odometry stops":
                pose = frame.pose.copy()
                pose[0, 3] += jump
                self.odom.publish(odometry(stamp, "base_link", pose))
            if fault in CAMERA_FAULTS and since > NOTICED_WITHIN:
                self.useless.add(stamp)
            if fault == "stamp ahead":
                self.send(frame.rgb, stamp + 4 * NS_PER_S, -number)
            elif fault == "late frame":
                self.send(self.drives[drive][index - 9].rgb, stamp - 9 * NS_PER_S // RATE, stretch)
            elif fault == "white":
                self.send(np.full_like(frame.rgb, 255), stamp, stretch)
            elif fault == "noise":
                self.send(random.integers(0, 256, frame.rgb.shape, np.uint8), stamp, stretch)
            elif fault == "frozen":
                self.send(self.drives[drive][(number - since) % len(self.drives[0])].rgb, stamp, stretch)
            else:
                self.send(frame.rgb, stamp, stretch, fault == "malformed frame")


def soak(executor: SingleThreadedExecutor, bench: Bench, nodes: Process, minutes: float) -> bool:
    """After a tenth of the time as warm-up, the last of nine windows is compared with the first."""
    rows = []
    for _ in range(10):
        bench.forecasts.clear()
        spin(executor, 6 * minutes)
        if nodes.popen.poll() is not None or not bench.forecasts:
            print("the nodes stopped, or gave no forecast")
            return False
        p50, p99 = 1000 * np.percentile([age for _, age in bench.forecasts], (50, 99))
        rows.append((nodes.megabytes(), p50))
        rate = len(bench.forecasts) / (12 * minutes)
        print(
            f"{rows[-1][0]:.0f} MB, {rate:.1f} Hz, publish to forecast received p50 {p50:.0f} ms, p99 {p99:.0f} ms",
            flush=True,
        )
    growth, slowing = max(memory for memory, _ in rows[1:]) / rows[1][0] - 1, rows[-1][1] / rows[1][1] - 1
    print(f"{len(bench.sent)} frames, {len(bench.faults)} faults; camera faults not reported: {bench.unreported()}")
    print(", ".join(f"{number} {what}" for what, number in bench.counts.items()))
    print(f"after warm-up: memory {growth:+.1%}, median latency {slowing:+.1%}")
    wrong = bench.counts["forecasts from mixed history"] + bench.counts["results from useless pictures"]
    return not wrong and not bench.unreported() and bench.counts["obstacles"] > 0 and growth < 0.05 and slowing < 0.15


def kill_each(executor: SingleThreadedExecutor, bench: Bench, nodes: Process) -> bool:
    good = True
    for victim, report in (("camera_node", "no input"), ("forecaster_node", "no forecaster node")):
        spin(executor, 3)
        pid = re.findall(rf"{victim}-\d\]: process started with pid \[(\d+)", "".join(line for _, line in nodes.lines))[
            -1
        ]
        os.kill(int(pid), signal.SIGKILL)
        killed = time.monotonic()
        spin(executor, 15)
        ready = next(when for when, line in nodes.lines if when > killed and f"{victim}]: ready" in line)
        reported = next((when for when, text in bench.statuses if when > killed and report in text), np.inf) - killed
        back = next((when for when, _ in bench.forecasts if when > ready), np.inf) - ready
        print(
            f"{victim}: reported after {reported:.1f} s, ready after {ready - killed:.1f} s, "
            f"forecasts {back:.1f} s later"
        )
        good &= reported < 15 and back < 2
    return good


def main(source: str, minutes: float = 20, kill: bool = False) -> None:
    frames = [frame for frame in islice(open_source(source), MOST_FRAMES) if frame.camera and frame.pose is not None]
    if not frames or frames[0].camera.pose is None:
        raise typer.BadParameter(f"{source} lacks a calibration, a mounting or odometry")
    isolate()
    rclpy.init(args=[])
    bench, executor, stop = Bench(frames), SingleThreadedExecutor(), threading.Event()
    executor.add_node(bench)
    height = f"camera_height:={frames[0].camera.pose[2, 3]:.3f}"  # The ROS wheels have no TF, so the rest is learnt.
    if kill:
        nodes = Process("ros2", "launch", "--noninteractive", "f2mf_ros", "forecast.launch.py", "split:=true", height)
    else:
        nodes = perception(height)
    camera = threading.Thread(target=bench.play, args=(not kill, stop))
    started = time.monotonic()
    camera.start()
    try:
        while not bench.forecasts and nodes.popen.poll() is None:
            spin(executor, 0.1)
        print(f"start to first forecast: {time.monotonic() - started:.1f} s")
        good = kill_each(executor, bench, nodes) if kill else soak(executor, bench, nodes, minutes)
    finally:
        stop.set()
        camera.join()
        nodes.stop()
    raise typer.Exit(0 if good and not any("Traceback" in line for _, line in nodes.lines) else 1)


if __name__ == "__main__":
    typer.run(main)
