"""One filler of messages for rclpy and for bags, whose message classes have the same fields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from f2mf_ros.frame import NS_PER_S

ENCODINGS = {("uint8", 1): "mono8", ("uint8", 3): "rgb8", ("float32", 2): "32FC2"}


class ForecastMaps(Protocol):
    """The part of a forecast that its message carries."""

    target_stamp: int
    history_stamps: tuple[int, ...]

    @property
    def labels(self) -> np.ndarray: ...

    @property
    def confidence(self) -> np.ndarray: ...


def stamp_ns(stamp: Any) -> int:
    return int(stamp.sec) * NS_PER_S + int(stamp.nanosec)


def header_of(message: Any) -> tuple[int, str]:
    """The stamp in nanoseconds and the frame id. Foxglove's messages have both, but no header."""
    if hasattr(message, "header"):
        return stamp_ns(message.header.stamp), message.header.frame_id
    return stamp_ns(message.timestamp), message.frame_id


def horizon_name(horizon: float) -> str:
    """As in topics and folders: t180 for 0.18 s."""
    return f"t{round(horizon * 1000)}"


@dataclass(frozen=True)
class Filler:
    make: Callable[..., Any]  # a message from its type's name and its fields
    array: Callable[[np.ndarray], Any] = np.asarray  # a field's value from a flat array

    def time(self, nanoseconds: int) -> Any:
        sec, nanosec = divmod(nanoseconds, NS_PER_S)
        return self.make("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)

    def header(self, nanoseconds: int, frame_id: str) -> Any:
        return self.make("std_msgs/msg/Header", stamp=self.time(nanoseconds), frame_id=frame_id)

    def bytes_of(self, values: np.ndarray) -> Any:
        return self.array(np.ascontiguousarray(values).reshape(-1).view(np.uint8))

    def image(self, header: Any, pixels: np.ndarray) -> Any:
        height, width = pixels.shape[:2]
        return self.make(
            "sensor_msgs/msg/Image",
            header=header,
            height=height,
            width=width,
            encoding=ENCODINGS[pixels.dtype.name, pixels.size // (height * width)],
            is_bigendian=0,
            step=pixels.nbytes // height,
            data=self.bytes_of(pixels),
        )

    def forecast(self, header: Any, maps: ForecastMaps, classes: Sequence[str]) -> Any:
        """Complete it with `timed`, once the maps have been made."""
        return self.make(
            "f2mf_ros/msg/Forecast",
            header=header,
            target_stamp=self.time(maps.target_stamp),
            labels=self.image(header, maps.labels),
            confidence=self.image(header, maps.confidence),
            class_names=list(classes),
            history_stamps=[self.time(stamp) for stamp in maps.history_stamps],
            latency=0.0,
            stage_names=[],
            stage_seconds=[],
            expired=False,
        )

    def flow(self, header: Any, target_stamp: int, flow: np.ndarray) -> Any:
        image = self.image(header, flow)
        return self.make("f2mf_ros/msg/Flow", header=header, target_stamp=self.time(target_stamp), flow=image)

    def timed(self, forecast: Any, stages: Mapping[str, float], expired: bool) -> Any:
        forecast.latency, forecast.expired = float(sum(stages.values())), expired
        forecast.stage_names, forecast.stage_seconds = (
            list(stages),
            self.array(np.array(list(stages.values()), np.float32)),
        )
        return forecast
