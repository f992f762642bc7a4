"""`f2mf forecast`."""

import os
from collections import Counter
from contextlib import closing
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Option

from f2mf_ros.cli import options as o
from f2mf_ros.cli.fleet import describe, for_each, join_team
from f2mf_ros.errors import F2MFError
from f2mf_ros.system.files import staged


class Format(str, Enum):
    mp4 = "mp4"
    png = "png"
    bag = "bag"


def _outputs(drives: list[str], folder: Path, kind: Format) -> dict[str, Path]:
    """Each drive's output is named after it, with as much of its path as tells it from the others."""
    paths = [Path(drive).expanduser().absolute() for drive in drives]
    common = os.path.commonpath([path.parent for path in paths])
    stems = Counter(path.with_suffix("") for path in paths)
    names = [path if path.is_dir() or stems[path.with_suffix("")] > 1 else path.with_suffix("") for path in paths]
    ending = ".mp4" * (kind is Format.mp4)
    return {drive: folder / f"{name.relative_to(common)}{ending}" for drive, name in zip(drives, names, strict=True)}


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
            help="For a bag: labels, confidence, overlay, image, novelty, flow or flow_color; repeat it for several.",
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
    crop: o.Crop = (0, 0, 1, 1),
    mask: o.Mask = None,
    confidence_threshold: Annotated[
        float, Option(min=0, max=1, help="Pixels of a lower confidence are unlabelled.")
    ] = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Forecast every frame of one recording or several."""
    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.io.sources import find_drives, open_source, read_ahead

    drives, reading = find_drives(sources), ReadOptions(topic, fps, encoding, bit_depth)
    several = len(drives) > 1 or drives != sources
    kind = format or (Format.mp4 if out.suffix.lower() == ".mp4" else Format.bag)
    if several and out.suffix.lower() == ".mp4":
        raise F2MFError("for several drives, or a folder of them, --out is a folder: add --format mp4 for videos")
    if kind is Format.bag and out.suffix.lower() in (".bag", ".mcap", ".db3", ".avi", ".mov", ".mkv", ".png"):
        raise F2MFError(
            f"cannot write {out.suffix} files: --out is an .mp4 video, or a folder for a ROS 2 bag or --format png"
        )
    targets = _outputs(drives, out, kind) if several else {drives[0]: out}
    for target in targets.values():
        o.check_output(target, (*drives, mask, weights), overwrite)
    if not several:
        open_source(drives[0], reading)  # A bad source is refused before the weights load.

    from f2mf_ros.runtime.images import FORECAST_IMAGES, PRESENT_IMAGES
    from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline
    from f2mf_ros.runtime.sinks import BagSink, PngSink, VideoSink
    from f2mf_ros.system import processes

    known = PRESENT_IMAGES | FORECAST_IMAGES
    if unknown := set(images or ()) - set(known):
        raise F2MFError(f"there is no image {min(unknown)!r}; choose from: {', '.join(known)}")
    join_team(device)
    pipeline = Pipeline(
        horizons or HORIZONS,
        device,
        weights,
        crop=crop,
        mask=mask,
        confidence_threshold=confidence_threshold,
        backend=backend,
    )
    processes.gather(None)  # Nobody writes before all have checked the outputs.

    def write(drive: str) -> None:
        frames, count, forecast_from = read_ahead(open_source(drive, reading)), 0, 0
        pipeline.reset()
        with staged(targets[drive]) as draft:
            sink: BagSink | PngSink | VideoSink
            if kind is Format.bag:
                sink = BagSink(draft, pipeline, images or ("labels", "confidence"))
            else:
                sink = VideoSink(draft, pipeline) if kind is Format.mp4 else PngSink(draft, pipeline)
            with closing(sink):
                for frame in processes.progress_bar(frames, Path(drive).name, "frame"):
                    result = pipeline.step(frame.rgb, frame.stamp_ns)
                    sink.write(frame, result)
                    count, forecast_from = count + 1, forecast_from + bool(result.forecasts)
        print(f"wrote {targets[drive]}: {count} frames, {forecast_from} of them with forecasts", flush=True)
        if not forecast_from:
            need = pipeline.engine.history_ages[0]
            print(f"a forecast takes {need:g} s of frames with rising stamps, at most 0.5 s apart")

    if (failed := for_each(write, drives)[1]) and processes.leads():
        raise F2MFError(describe(failed, len(drives)))
