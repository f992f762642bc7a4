"""`make demo`: plays a drive to a real `perception_node`, and films and scores what it publishes."""

import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from tabulate import tabulate
from tqdm import tqdm

from f2mf_ros.classes import CAMVID
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Frame
from f2mf_ros.io.colors import side_by_side
from f2mf_ros.io.messages import horizon_name, stamp_ns
from f2mf_ros.io.video import VideoWriter
from f2mf_ros.msg import Forecast
from f2mf_ros.nodes.health import State
from f2mf_ros.nodes.parameters import FIELDS
from f2mf_ros.nodes.player import PlayerNode
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime.awaited import Awaited
from f2mf_ros.runtime.history import History, Verdict
from f2mf_ros.system.dds import isolate
from f2mf_ros.system.files import staged

HORIZONS = FIELDS["horizons"].default


def _labels(image: Image) -> np.ndarray:
    return np.frombuffer(image.data, np.uint8).reshape(image.height, image.width)


class Recorder(Node):
    """Shows each frame with its segmentation, beside the forecasts that had been made for it."""

    def __init__(self, video: VideoWriter, bar: "tqdm[Any]") -> None:
        super().__init__("recorder")
        self._video, self._bar = video, bar
        self._frames: dict[int, Frame] = {}
        self._presents: History[np.ndarray] = History((max(HORIZONS) + 0.2, 0.0))
        self._awaited = {horizon: Awaited[tuple[int, np.ndarray]](horizon) for horizon in HORIZONS}
        self.scores: dict[tuple[float, str], Confusion] = defaultdict(lambda: Confusion(len(CAMVID)))
        self._inputs = [self.create_subscription(Image, "present/labels", self._on_present, 100)]
        for horizon in HORIZONS:
            self._inputs.append(
                self.create_subscription(
                    Forecast, f"forecast/{horizon_name(horizon)}", partial(self._on_forecast, horizon), 100
                )
            )

    def connected(self) -> bool:
        return all(self.count_publishers(subscription.topic_name) for subscription in self._inputs)

    def on_frame(self, frame: Frame) -> None:
        self._frames[frame.stamp_ns] = frame

    def _on_forecast(self, horizon: float, message: Forecast) -> None:
        stamp = stamp_ns(message.header.stamp)
        self._awaited[horizon].add(stamp, (stamp, _labels(message.labels)))

    def _on_present(self, message: Image) -> None:
        stamp, truth = stamp_ns(message.header.stamp), _labels(message)
        frame, verdict = self._frames.pop(stamp, None), self._presents.push(stamp, truth, truth.shape)
        if frame is None or verdict is Verdict.LATE:
            return
        if verdict.reset:
            self._awaited = {horizon: Awaited(horizon) for horizon in HORIZONS}
        maps: list[tuple[str, np.ndarray | None]] = [("camera", None), ("what happened", truth)]
        for horizon, awaited in self._awaited.items():
            origin, forecast = awaited.due(stamp) or (stamp, None)
            maps.append((f"as forecast {horizon:g} s earlier" if forecast is not None else "no forecast yet", forecast))
            if forecast is not None and (last := dict(self._presents.entries).get(origin)) is not None:
                self.scores[horizon, "forecast"].add(truth, forecast)
                self.scores[horizon, "copying the last map"].add(truth, last)
        self._video.write(side_by_side(frame.rgb, maps, CAMVID.colors), stamp)
        self._bar.update()


def _record(settings: dict[str, Any], video: VideoWriter) -> dict[tuple[float, str], Confusion]:
    with tqdm(unit="frame", disable=None) as bar:
        recorder = Recorder(video, bar)
        overrides = [Parameter(name, value=value) for name, value in {**settings, "rate": 0.0, "loop": False}.items()]
        player: PlayerNode = PlayerNode(
            recorder.on_frame, lambda: recorder.connected() and player.has_subscriber(), parameter_overrides=overrides
        )
        player.start()
        executor = SingleThreadedExecutor()
        executor.add_node(recorder)
        executor.add_node(player)
        command = [
            sys.executable,
            "-m",
            "f2mf_ros.nodes.main",
            "perception_node",
            "--ros-args",
            "-p",
            "use_sim_time:=true",
        ]
        with subprocess.Popen([*command, "--log-level", "camera:=error", "--log-level", "forecaster:=error"]) as nodes:
            try:
                while not player.finished.is_set():
                    executor.spin_once(0.1)
                    if nodes.poll() is not None:
                        raise F2MFError(f"perception_node stopped with status {nodes.returncode}")
                for _ in range(5):  # the last frame's messages
                    executor.spin_once(0.05)
            finally:
                nodes.terminate()
    state, cause = player.state()
    if state is State.FAILED:
        raise F2MFError(cause)
    return recorder.scores


def main(out: str, source: str = "", topic: str = "", fps: str = "") -> None:
    """The arguments come from the Makefile; an empty one is left at its default."""
    isolate()
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    settings = {name: value for name, value in {"source": source, "topic": topic, "fps": fps}.items() if value}
    try:
        if Path(out).resolve() == Path(source).resolve():
            raise F2MFError(f"{source} is the demo's own output: rename it first")
        with staged(Path(out)) as draft, closing(VideoWriter(draft)) as video:
            scores = _record(settings, video)
    except (F2MFError, OSError) as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        rclpy.shutdown()
    rows = [
        [f"{horizon:g} s", method, score.miou(), score.miou(CAMVID.moving)]
        for (horizon, method), score in scores.items()
    ]
    print(
        "mIoU against the segmentation of the frame that then came:"
        if rows
        else "The drive is too short to score a forecast."
    )
    print(tabulate(rows, ["ahead", "", "all classes", "moving objects"], floatfmt=".1f"))
    print(f"wrote {out}")


if __name__ == "__main__":
    main(*sys.argv[1:])
