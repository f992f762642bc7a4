"""The node that films and scores what the others publish."""

import json
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import Image
from tabulate import tabulate
from tqdm import tqdm

from f2mf_ros.classes import CAMVID
from f2mf_ros.errors import F2MFError
from f2mf_ros.io.colors import grid, side_by_side
from f2mf_ros.io.images import ImageDecoder
from f2mf_ros.io.labels import decode_labels
from f2mf_ros.io.messages import horizon_name, stamp_ns
from f2mf_ros.io.video import VideoWriter
from f2mf_ros.msg import Forecast
from f2mf_ros.nodes.main import set_up
from f2mf_ros.nodes.support.health import State
from f2mf_ros.nodes.support.parameters import FIELDS
from f2mf_ros.nodes.support.scene_outputs import FROM_ABOVE, OVERLAY
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime.matching import PendingForecasts
from f2mf_ros.runtime.stamps import StampJudge
from f2mf_ros.system.files import staged

HORIZONS = FIELDS["horizons"].default
DEPTH = 100  # No message may be lost while a frame is drawn.


def _rgb(message: Image) -> np.ndarray:
    return ImageDecoder().feed(message)[0].rgb()


class Recorder(Node):
    """Shows each frame with its objects and its segmentation, beside the forecasts that had been made for it."""

    def __init__(self, video: VideoWriter, bar: "tqdm[Any]") -> None:
        super().__init__("recorder")
        self._video, self._bar = video, bar
        self._heard: dict[int, dict[str, Any]] = defaultdict(dict)  # by stamp and topic, in the order of arrival
        self._judge = StampJudge()
        self._forget()
        self.scores: dict[tuple[float, str], Confusion] = defaultdict(lambda: Confusion(len(CAMVID)))
        topics = dict.fromkeys(("present/image", "present/labels", OVERLAY, FROM_ABOVE), Image)
        topics |= {f"forecast/{horizon_name(horizon)}": Forecast for horizon in HORIZONS}
        for topic, kind in topics.items():
            self.create_subscription(kind, topic, partial(self._on_message, topic), DEPTH)

    def _forget(self) -> None:
        # Each forecast is kept with the map that it was made from.
        self._pending = {horizon: PendingForecasts[tuple[np.ndarray, np.ndarray]]() for horizon in HORIZONS}

    def _on_message(self, topic: str, message: Any) -> None:
        self._heard[stamp_ns(message.header.stamp)][topic] = message
        self.draw(keep=2)  # Topics are not in step with each other, so the newest frames may lack some.

    def draw(self, keep: int = 0) -> None:
        while len(self._heard) > keep:
            stamp = next(iter(self._heard))
            if {"present/image", "present/labels"} <= (messages := self._heard.pop(stamp)).keys():
                self._draw_frame(stamp, messages)

    def _draw_frame(self, stamp: int, messages: dict[str, Any]) -> None:
        rgb, truth = _rgb(messages["present/image"]), decode_labels(messages["present/labels"])
        if not (verdict := self._judge.judge(stamp, truth.shape)).kept:
            return
        if verdict.reset:
            self._forget()
        maps: list[tuple[str, np.ndarray | None]] = [("what happened", truth)]
        for horizon, pending in self._pending.items():
            forecast, last = pending.due(stamp) or (None, None)
            maps.append(("no forecast yet" if forecast is None else f"as forecast {horizon:g} s earlier", forecast))
            if forecast is not None and last is not None:
                self.scores[horizon, "forecast"].add(truth, forecast)
                self.scores[horizon, "copying the last map"].add(truth, last)
            if message := messages.get(f"forecast/{horizon_name(horizon)}"):
                pending.add(stamp, stamp_ns(message.target_stamp), (decode_labels(message.labels), truth))
        lower = side_by_side(rgb, maps, CAMVID.colors, len(maps))
        self._video.write(np.vstack([self._upper_row(rgb, messages, lower.shape[0], lower.shape[1]), lower]), stamp)
        self._bar.update()

    def _upper_row(self, rgb: np.ndarray, messages: dict[str, Any], height: int, width: int) -> np.ndarray:
        pictures = {
            "camera": rgb,
            f"objects, now and in {max(HORIZONS):g} s": _rgb(messages[OVERLAY]) if OVERLAY in messages else rgb,
            "from above": _rgb(messages[FROM_ABOVE]) if FROM_ABOVE in messages else np.zeros_like(rgb),
        }
        size = height, width // len(pictures)
        return grid([(title, _fitted(picture, size)) for title, picture in pictures.items()], len(pictures))


def _fitted(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """As large as fits, in its own shape, on black."""
    scale = min(size[0] / picture.shape[0], size[1] / picture.shape[1])
    height, width = (max(1, round(side * scale)) for side in picture.shape[:2])
    top, left, panel = (size[0] - height) // 2, (size[1] - width) // 2, np.zeros((*size, 3), np.uint8)
    panel[top : top + height, left : left + width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    return panel


def _record(settings: dict[str, Any], video: VideoWriter) -> dict[tuple[float, str], Confusion]:
    settings = {**settings, "rate": 0.0, "loop": False, "use_sim_time": True}
    options = [f"{name}:={json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()]
    quiet = [word for node in ("camera", "forecaster", "player") for word in ("--log-level", f"{node}:=error")]
    nodes = set_up("perception_node", ["--ros-args", *quiet, *(word for option in options for word in ("-p", option))])
    player, executor = nodes[0], SingleThreadedExecutor()
    try:
        with tqdm(unit="frame", disable=None) as bar:
            recorder = Recorder(video, bar)  # before the player starts, so that it misses nothing
            for node in nodes:
                node.start()
            for node in (*nodes, recorder):
                executor.add_node(node)
            while not player.finished.is_set():
                executor.spin_once(0.1)
                if failed := next((node for node in nodes if node.fatal_error), None):
                    raise F2MFError(failed.fatal_error)
            for _ in range(20):  # the last frame's messages
                executor.spin_once(0.01)
            recorder.draw()
        if (status := player.status()).state is State.FAILED:
            raise F2MFError(status.cause)
    finally:
        for node in nodes:
            node.trigger_shutdown()
        executor.shutdown()
        rclpy.shutdown()
    return recorder.scores


def film(out: str, source: str = "", topic: str = "", fps: str = "") -> None:
    if Path(out).resolve() == Path(source).resolve():
        raise F2MFError(f"{source} is the demo's own output: rename it first")
    with staged(Path(out)) as draft, closing(VideoWriter(draft)) as video:
        scores = _record({"source": source or "street", "topic": topic, "fps": fps or 0.0}, video)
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
