"""Where `f2mf forecast` puts its results: a video, label images or a bag."""

import json
from collections.abc import Sequence
from pathlib import Path

import cv2

from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.io.bags.writer import BagWriter
from f2mf_ros.io.colors import side_by_side
from f2mf_ros.io.messages import horizon_name
from f2mf_ros.io.video import VideoWriter
from f2mf_ros.runtime.images import FORECAST_IMAGES, PRESENT_IMAGES
from f2mf_ros.runtime.pipeline import Pipeline
from f2mf_ros.runtime.results import Result
from f2mf_ros.scene.messages import SceneMessages


class VideoSink:
    """The camera, the present and each forecast, side by side."""

    def __init__(self, path: Path, pipeline: Pipeline) -> None:
        self._writer, self._pipeline = VideoWriter(path), pipeline

    def write(self, frame: Frame, result: Result) -> None:
        forecasts = {forecast.horizon: forecast.labels for forecast in result.forecasts}
        maps = [("camera", None), (f"camera fault: {result.fault.kind}" if result.fault else "now", result.labels)]
        maps += [
            (f"in {horizon:g} s" + ("" if forecasts else ": no forecast"), forecasts.get(horizon))
            for horizon in self._pipeline.horizons
        ]
        self._writer.write(side_by_side(frame.rgb, maps, self._pipeline.colors), frame.stamp_ns)

    def close(self) -> None:
        self._writer.close()


class PngSink:
    """Class ids as present/N.png and t180/N.png, where N numbers the frame that they were made from."""

    def __init__(self, path: Path, pipeline: Pipeline) -> None:
        self._path, self._count = path, 0
        for name in ("present", *map(horizon_name, pipeline.horizons)):
            (path / name).mkdir(parents=True)
        (path / "classes.json").write_text(json.dumps({"names": pipeline.classes, "colors": pipeline.colors}))
        self._index = (path / "frames.csv").open("w")
        self._index.write("file,stamp_ns\n")

    def write(self, frame: Frame, result: Result) -> None:
        name = f"{self._count:06}.png"
        self._count += 1
        self._index.write(f"{name},{frame.stamp_ns}\n")
        maps = {"present": result.labels} | {horizon_name(f.horizon): f.labels for f in result.forecasts}
        for folder, labels in maps.items():
            (self._path / folder / name).write_bytes(cv2.imencode(".png", labels)[1].tobytes())

    def close(self) -> None:
        self._index.close()


class BagSink:
    """The nodes' topics under /f2mf: each `Forecast`, the named images, the objects and the grids."""

    def __init__(self, path: Path, pipeline: Pipeline, images: Sequence[str]) -> None:
        self._writer, self._pipeline, self._images = BagWriter(path), pipeline, images
        self._scene_messages = SceneMessages(
            self._writer.filler, dict(zip(pipeline.classes, pipeline.colors, strict=True))
        )
        self._time = -1

    def write(self, frame: Frame, result: Result) -> None:
        # Record times only rise, so that the bag plays in the order of its source whatever the stamps do.
        self._time = frame.stamp_ns if frame.stamp_ns > self._time else self._time + NS_PER_S // 1000
        fill, pipeline = self._writer.filler, self._pipeline
        header = fill.header(frame.stamp_ns, frame.frame_id)
        shown = [("/f2mf/present", result.present, PRESENT_IMAGES)]
        for forecast in result.forecasts:
            topic = f"/f2mf/forecast/{horizon_name(forecast.horizon)}"
            self._writer.write(
                topic,
                self._time,
                fill.timed(fill.forecast(header, forecast, pipeline.classes), result.seconds, expired=False),
            )
            shown.append((topic, forecast, FORECAST_IMAGES))
        for topic, maps, images in shown:
            for name, draw in images.items():
                if name in self._images:
                    self._writer.write(
                        f"{topic}/{name}", self._time, fill.image(header, draw(maps, frame.rgb, pipeline.colors))
                    )
        if result.verdict.kept and (scene := result.scene):
            for topic in self._scene_messages.topics(pipeline.horizons):
                if message := self._scene_messages.make(topic, scene, pipeline.horizons):
                    self._writer.write(f"/f2mf/{topic}", self._time, message)

    def close(self) -> None:
        self._writer.close()
