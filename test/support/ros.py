"""Our real nodes, and a real node that talks to them over DDS.

`Probe.start` runs an executable's nodes in this process, which saves importing torch and loading weights each time.
`Probe.spawn` runs the executable itself.
"""

import signal
import subprocess
import threading
import time
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
from ament_index_python import get_package_prefix
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image

from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.nodes.executables import create_nodes
from f2mf_ros.nodes.support.devices import LOADED
from f2mf_ros.nodes.support.node import every
from f2mf_ros.nodes.support.outputs import FILL
from f2mf_ros.nodes.support.parameter_files import mended_arguments

PATIENCE_S = 60
ENGINES = {}  # kept for later tests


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
    def __init__(self, command, **options):
        self._output = NamedTemporaryFile("a")  # noqa: SIM115
        self.popen = subprocess.Popen(
            list(map(str, command)), stdout=self._output, stderr=subprocess.STDOUT, cwd="/", **options
        )

    @property
    def log(self):
        return Path(self._output.name).read_text()

    def says(self, words):
        until(lambda: words in self.log or self.popen.poll() is not None)
        assert words in self.log, self.log

    def stop(self, number=signal.SIGINT):
        self.popen.send_signal(number)
        return self.popen.wait(PATIENCE_S)


class Spinner:
    """An executor on a thread. What a callback raises is raised again when it stops."""

    def __init__(self, nodes):
        self._executor, self._stopped, self._errors = SingleThreadedExecutor(), False, []
        for node in nodes:
            self._executor.add_node(node)
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def _spin(self):
        while not self._stopped:
            try:
                self._executor.spin_once(0.05)
            except Exception as error:
                self._errors.append(error)

    def stop(self):
        self._stopped = True
        self._thread.join()
        self._executor.shutdown()
        for error in self._errors:
            raise error


class Running:
    """An executable's nodes in this process. Their diagnostics come five times as often, so tests wait less."""

    def __init__(self, executable, arguments):
        with mended_arguments(arguments) as mended:
            self.nodes = create_nodes(executable, mended)
        for node in self.nodes:
            if node.settings.autostart:
                node.start()
            every(node, 0.2, node.publish_diagnostics)
        self._spinner = Spinner(self.nodes)

    def __getitem__(self, name):
        return next(node for node in self.nodes if node.get_fully_qualified_name().endswith(f"/{name}"))

    def stop(self):
        ENGINES.update(LOADED)
        nodes, self.nodes = self.nodes, []
        try:
            self._spinner.stop()
        finally:
            for node in nodes:
                node.trigger_shutdown()
            for node in nodes:
                node.destroy_node()


class Probe(Node):
    """Everything that it starts shares its namespace, and ends with it."""

    def __init__(self, namespace):
        super().__init__("probe", namespace=namespace, start_parameter_services=False)
        self.heard, self.statuses = defaultdict(list), defaultdict(list)
        self.processes, self._running = [], []
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        self._spinner = Spinner([self])

    def _on_diagnostics(self, array):
        for status in array.status:
            values = {pair.key: pair.value for pair in status.values} | {
                "message": status.message,
                "level": status.level,
            }
            self.statuses[status.name.removeprefix(f"f2mf: {self.get_namespace()}/")].append(values)

    def arguments(self, *arguments, **parameters):
        settings = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        return ["--ros-args", "-r", f"__ns:={self.get_namespace()}", *map(str, arguments), *settings]

    def start(self, executable, *arguments, **parameters):
        self._running.append(Running(executable, self.arguments(*arguments, **parameters)))
        return self._running[-1]

    def run(self, *command, **options):
        self.processes.append(Process(command, **options))
        return self.processes[-1]

    def spawn(self, executable, *arguments, **parameters):
        path = Path(get_package_prefix("f2mf_ros"), "lib", "f2mf_ros", executable)
        return self.run(path, *self.arguments(*arguments, **parameters))

    def settle(self):
        """Gives the other side of a new match the time to see it too."""
        time.sleep(0.5 if self.processes else 0.05)

    def listen(self, topic, kind=Image, qos=100):
        if topic not in self.heard:
            self.create_subscription(kind, topic, lambda message: self.heard[topic].append(message), qos)
        return self.heard[topic]

    def status(self, node, words="", meanwhile=lambda: None, **values):
        """Waits for a new status of `node` whose message has `words`, and that has `values`."""
        statuses, deadline = self.statuses[node], time.monotonic() + PATIENCE_S
        seen = len(statuses)
        while True:
            for status in statuses[seen:]:
                if words in status["message"] and values.items() <= status.items():
                    return status
            assert time.monotonic() < deadline, f"the last status of {node} is {statuses[-1:]}"
            meanwhile()
            time.sleep(0.01)

    def call(self, kind, service, **fields):
        client = self.create_client(kind, service)
        assert client.wait_for_service(PATIENCE_S)
        self.settle()  # A reply that is sent before the server has found this client is lost.
        future = client.call_async(kind.Request(**fields))
        until(future.done)
        return future.result()

    def close(self):
        for process in self.processes:
            process.stop()
            print(process.log)
        for running in self._running:
            running.stop()
        self._spinner.stop()
        self.destroy_node()
        assert not any("Traceback" in process.log for process in self.processes)


def image_of(frame, stamp=None):
    return FILL.image(FILL.header(frame.stamp_ns if stamp is None else stamp, frame.frame_id), frame.rgb)


class Camera:
    def __init__(self, probe, topic="image", kind=Image, qos=10, prefix=""):
        self.probe, self.publisher = probe, probe.create_publisher(kind, topic, qos)
        self._receipts = probe.listen(f"{prefix}present/camera_info", CameraInfo)
        until(self.publisher.get_subscription_count)
        probe.settle()

    def send(self, message):
        """Publishes a frame, and waits until the camera node is done with it."""
        seen = len(self._receipts)
        self.publisher.publish(message)
        return until(lambda: self._receipts[seen:])[-1]

    def player(self, frames, stamp=time.time_ns):
        """A function that sends the next frame with a fresh stamp, at up to 20 Hz, to and fro through the frames."""
        order = cycle([*frames, *frames[-2:0:-1]])
        return lambda: self.publisher.publish(image_of(next(order), stamp())) or time.sleep(0.04)

    def stream(self, frames, condition, **options):
        play = self.player(frames, **options)
        return until(lambda: condition() or play())

    def stream_until_status(self, frames, node, words, **options):
        return self.probe.status(node, words, self.player(frames, **options))


def stamps(messages):
    return [stamp_ns(message.header.stamp) for message in messages]
