"""Real executables, and a real node that talks to them over DDS."""

import signal
import subprocess
import threading
import time
from collections import defaultdict
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
from ament_index_python import get_package_prefix
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image

from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.nodes.outputs import FILL

PATIENCE_S = 40


def until(condition, seconds=PATIENCE_S):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def pixels(image):
    dtype, shape = {"mono8": (np.uint8, ()), "rgb8": (np.uint8, (3,)), "32FC2": (np.float32, (2,))}[image.encoding]
    return np.frombuffer(image.data, dtype).reshape(image.height, image.width, *shape)


class Process:
    def __init__(self, command):
        self._output = NamedTemporaryFile("a")  # noqa: SIM115
        self.popen = subprocess.Popen(list(map(str, command)), stdout=self._output, stderr=subprocess.STDOUT, cwd="/")

    @property
    def log(self):
        return Path(self._output.name).read_text()

    def says(self, words):
        until(lambda: words in self.log or self.popen.poll() is not None)
        assert words in self.log, self.log

    def stop(self, number=signal.SIGINT):
        self.popen.send_signal(number)
        return self.popen.wait(PATIENCE_S)


class Probe(Node):
    """Everything that it starts shares its namespace, and ends with it."""

    def __init__(self, namespace):
        super().__init__("probe", namespace=namespace)
        self.heard, self.statuses, self.processes = defaultdict(list), defaultdict(list), []
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        self._spinner, self._closed = SingleThreadedExecutor(), False
        self._spinner.add_node(self)
        self._thread = threading.Thread(target=self._spin)
        self._thread.start()

    def _spin(self):
        while not self._closed:
            self._spinner.spin_once(0.05)

    def _on_diagnostics(self, array):
        for status in array.status:
            values = {pair.key: pair.value for pair in status.values} | {
                "message": status.message,
                "level": status.level,
            }
            self.statuses[status.name.removeprefix(f"f2mf: {self.get_namespace()}/")].append(values)

    def run(self, *command):
        self.processes.append(Process(command))
        return self.processes[-1]

    def start(self, executable, *arguments, **parameters):
        settings = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        path = Path(get_package_prefix("f2mf_ros"), "lib", "f2mf_ros", executable)
        return self.run(path, "--ros-args", "-r", f"__ns:={self.get_namespace()}", *arguments, *settings)

    def listen(self, topic, kind=Image, qos=100):
        self.create_subscription(kind, topic, lambda message: self.heard[topic].append(message), qos)
        return self.heard[topic]

    def status(self, node, words="", **values):
        """Waits for a new status of `node` whose message has `words`, and that has `values`."""
        seen = len(self.statuses[node])
        matches = lambda status: words in status["message"] and values.items() <= status.items()  # noqa: E731
        return until(lambda: next(filter(matches, self.statuses[node][seen:]), None))

    def call(self, kind, service, **fields):
        client = self.create_client(kind, service)
        assert client.wait_for_service(PATIENCE_S)
        time.sleep(0.2)  # A reply that is sent before the server has found this client is lost.
        future = client.call_async(kind.Request(**fields))
        until(future.done)
        return future.result()

    def close(self):
        for process in self.processes:
            process.stop()
            print(process.log)
        self._closed = True
        self._thread.join()
        self._spinner.shutdown()
        self.destroy_node()
        assert not any("Traceback" in process.log for process in self.processes)


def image_of(frame, stamp=None):
    return FILL.image(FILL.header(frame.stamp_ns if stamp is None else stamp, frame.frame_id), frame.rgb)


class Camera:
    def __init__(self, probe, topic="image", kind=Image, qos=10, prefix=""):
        self.probe, self.publisher = probe, probe.create_publisher(kind, topic, qos)
        self._receipts = probe.listen(f"{prefix}present/camera_info", CameraInfo)
        until(self.publisher.get_subscription_count)
        time.sleep(0.5)  # for the other side to match too

    def send(self, message):
        """Publishes a frame, and waits until the camera node is done with it."""
        seen = len(self._receipts)
        self.publisher.publish(message)
        return until(lambda: self._receipts[seen:])[-1]

    def stream(self, frames, condition, stamp=time.time_ns):
        """Sends frames with fresh stamps at up to 20 Hz, until `condition`."""
        deadline, sent = time.monotonic() + PATIENCE_S, 0
        while not (result := condition()):
            assert time.monotonic() < deadline, "timed out"
            self.publisher.publish(image_of(frames[sent % len(frames)], stamp()))
            sent += 1
            time.sleep(0.05)
        return result

    def stream_until_status(self, frames, node, words, **options):
        statuses = self.probe.statuses[node]
        seen = len(statuses)
        return self.stream(frames, lambda: next((s for s in statuses[seen:] if words in s["message"]), None), **options)


def stamps(messages):
    return [stamp_ns(message.header.stamp) for message in messages]
