"""`f2mf forecast`."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from enum import Enum
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from f2mf_ros.cli import options as o
from f2mf_ros.cli.fleet import describe, for_each, join_processes
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Frame, ReadOptions
from f2mf_ros.system.files import staged

if TYPE_CHECKING:
    from f2mf_ros.runtime import Pipeline, Result

log = logging.getLogger(__name__)


class Format(str, Enum):
    mp4 = "mp4"
    png = "png"
    bag = "bag"


def _output_names(drives: list[str]) -> list[Path]:
    """Each drive's output is named after it, with as much of its path as tells it from the others."""
    paths = [Path(os.path.abspath(os.path.expanduser(drive))) for drive in drives]
    short = [path if path.is_dir() else path.with_name(path.stem.removesuffix("_*")) for path in paths]
    uses = Counter(chain(short, {parent for path in paths for parent in path.parents}))
    names = [
        name if uses[name] == 1 else path / "frames" if path.is_dir() else path  # A folder may hold other drives too.
        for path, name in zip(paths, short, strict=True)
    ]
    common = os.path.commonpath([name.parent for name in names])
    return [name.relative_to(common) for name in names]


def _targets(sources: list[str], drives: list[str], out: Path, kind: Format) -> dict[str, Path]:
    """Where the result of each drive goes."""
    is_video = out.suffix.lower() == ".mp4"
    if kind is Format.bag and out.suffix.lower() in (".bag", ".mcap", ".db3", ".avi", ".mov", ".mkv", ".png"):
        raise F2MFError(
            f"cannot write {out.suffix} files: --out is an .mp4 video, or a folder for a ROS 2 bag or --format png"
        )
    if is_video and len(drives) > 1 and drives[:1] == sources:  # a folder of pictures, with a preview among them
        log.warning("left out %s: to read one, name it as a source", ", ".join(drives[1:]))
        return {drives[0]: out}
    if len(drives) == 1 and (drives == sources or is_video):
        return {drives[0]: out}
    if is_video:
        raise F2MFError("for several drives, --out is a folder: add --format mp4 for videos")
    ending = ".mp4" if kind is Format.mp4 else ""
    return {drive: out / f"{name}{ending}" for drive, name in zip(drives, _output_names(drives), strict=True)}


class _Summary:
    """What came of one drive's frames."""

    def __init__(self) -> None:
        self.frames = self.with_forecasts = 0
        self._counts: Counter[str] = Counter()  # by kind of problem
        self._first: dict[str, str] = {}

    def _note(self, kind: str, effect: str, cause: str) -> None:
        self._counts[kind] += 1
        self._first.setdefault(kind, f"{effect}, the first being frame {self.frames}: {cause}")

    def add(self, result: "Result", with_scene: bool) -> None:
        if result.fault:
            self._note(result.fault.kind, "are of no use and are left unlabelled", result.fault)
        elif with_scene and result.verdict.kept and (scene := result.scene) and not scene.status.metric:
            kind = "wrong geometry" if scene.status.error else "no geometry"
            self._note(kind, "have no grid and no distances", scene.status.error or scene.status.missing)
        self.frames += 1
        self.with_forecasts += bool(result.forecasts)

    def problems(self) -> list[str]:
        return [f"{count} frames {self._first[kind]}" for kind, count in self._counts.items()]


def _write(frames: Iterable[Frame], pipeline: "Pipeline", target: Path, kind: Format, images: Sequence[str]) -> None:
    """One drive's output, and a summary of it."""
    from f2mf_ros.runtime.sinks import BagSink, PngSink, VideoSink

    summary = _Summary()
    pipeline.reset()
    with staged(target) as draft:
        sink: BagSink | PngSink | VideoSink
        if kind is Format.bag:
            sink = BagSink(draft, pipeline, images)
        else:
            sink = VideoSink(draft, pipeline) if kind is Format.mp4 else PngSink(draft, pipeline)
        with closing(sink):
            for frame in frames:
                result = pipeline.process(frame)
                sink.write(frame, result)
                summary.add(result, with_scene=kind is Format.bag)
    print(f"wrote {target}: {summary.frames} frames, {summary.with_forecasts} of them with forecasts", flush=True)
    for problem in summary.problems():
        log.warning("%s", problem)
    if not summary.with_forecasts:
        needed = pipeline.engine.history_ages[0]
        print(f"a forecast takes {needed:g} s of usable frames with rising stamps, at most 0.5 s apart")


def forecast(
    sources: o.Sources,
    out: Annotated[
        Path, Option(help="A video if it ends in .mp4, and otherwise a ROS 2 bag. For several drives, a folder.")
    ],
    format: Annotated[Format | None, Option(help="png writes a folder of label images.")] = None,
    horizons: o.Horizons = None,
    images: Annotated[
        list[str] | None,
        Option(
            "--image",
            help="For a bag: labels, confidence, overlay, image, road_users, novelty, flow or flow_color; "
            "repeat it for several.",
            show_default="labels and confidence",
        ),
    ] = None,
    weights: o.Weights = "default",
    device: o.Device = "auto",
    backend: o.BackendName = "auto",
    topic: o.Topic = "",
    fps: o.Fps = 0,
    encoding: o.Encoding = "",
    bit_depth: o.BitDepth = 0,
    odom: o.Odom = "",
    camera_height: o.CameraHeight = 0,
    field_of_view: o.FieldOfView = 0,
    crop: o.Crop = (0, 0, 1, 1),
    mask: o.Mask = None,
    confidence_threshold: Annotated[
        float, Option(min=0, max=1, help="Pixels of a lower confidence are unlabelled.")
    ] = 0,
    labels: o.Labels = "",
    segmenter: o.Segmenter = "",
    classes: o.ClassNames = None,
    road_classes: o.RoadClasses = None,
    moving_classes: o.MovingClasses = None,
    input_size: o.InputSize = "",
    input_mean: o.InputMean = (0, 0, 0),
    input_std: o.InputStd = (1, 1, 1),
    input_scale: o.InputScale = 1,
    bgr: o.Bgr = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Forecast every frame of one recording or several."""
    from f2mf_ros.io.label_matching import find_label_folder
    from f2mf_ros.io.sources import find_drives, open_source, read_ahead

    reading = ReadOptions(topic, fps, encoding, bit_depth, labels, odom, camera_height, field_of_view)
    kind = format or (Format.mp4 if out.suffix.lower() == ".mp4" else Format.bag)
    targets = _targets(sources, find_drives(sources, labels), out, kind)
    inputs = [*targets, *(find_label_folder(labels, Path(drive)) for drive in targets), mask, weights, segmenter]
    for target in targets.values():
        o.check_output(target, inputs, overwrite)
    # A single source that is bad is refused before the weights load.
    opened = {drive: open_source(drive, reading) for drive in targets if len(targets) == 1}

    from f2mf_ros.runtime.images import FORECAST_IMAGES, PRESENT_IMAGES
    from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline
    from f2mf_ros.system import processes

    known = PRESENT_IMAGES | FORECAST_IMAGES
    if unknown := set(images or ()) - set(known):
        raise F2MFError(f"there is no image {min(unknown)!r}; choose from: {', '.join(known)}")
    settings = o.segmenter_settings(
        segmenter, classes, road_classes, moving_classes, input_size, input_mean, input_std, input_scale, bgr, labels
    )
    settings |= {"crop": crop, "mask": mask, "confidence_threshold": confidence_threshold, "backend": backend}
    names_from_source = bool(labels and not classes)
    join_processes(device)

    @cache
    def pipeline_for(names: tuple[str, ...]) -> Pipeline:
        return Pipeline(horizons or HORIZONS, device, weights, **{**settings, "classes": names} if names else settings)

    if not names_from_source:
        pipeline_for(())  # A bad setting is one error, and not one for each drive.
    processes.gather(None)  # Nobody writes before all have checked the outputs.

    def forecast_drive(drive: str) -> None:
        frames = opened.pop(drive, None) or open_source(drive, reading)
        first = next(frames)
        if names_from_source and not first.label_names:
            raise F2MFError(f"{drive} has no LabelInfo for the labels: name their classes with --classes")
        shown = processes.progress_bar(read_ahead(chain([first], frames)), Path(drive).name, "frame")
        pipeline = pipeline_for(first.label_names if names_from_source else ())
        _write(shown, pipeline, targets[drive], kind, images or ("labels", "confidence"))

    if (failed := for_each(forecast_drive, list(targets))[1]) and processes.leads():
        raise F2MFError(describe(failed, len(targets)))
