"""`f2mf forecast`."""

from contextlib import closing
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Option

from f2mf_ros.cli.options import (
    BitDepth,
    Crop,
    Device,
    Encoding,
    Fps,
    Horizons,
    Mask,
    Overwrite,
    Source,
    Topic,
    Weights,
    check_output,
)
from f2mf_ros.errors import F2MFError
from f2mf_ros.files import staged


class Format(str, Enum):
    mp4 = "mp4"
    png = "png"
    bag = "bag"


def forecast(
    source: Source,
    out: Annotated[Path, Option(help="A video if it ends in .mp4, and otherwise a ROS 2 bag.")],
    format: Annotated[Format | None, Option(help="png writes a folder of label images.")] = None,
    horizons: Horizons = None,
    images: Annotated[
        list[str] | None,
        Option(
            "--image",
            help="For a bag: labels, confidence, overlay, image, novelty, flow or flow_color; repeat it for several.",
            show_default="labels and confidence",
        ),
    ] = None,
    weights: Weights = "default",
    device: Device = "auto",
    topic: Topic = "",
    fps: Fps = 0,
    encoding: Encoding = "",
    bit_depth: BitDepth = 16,
    crop: Crop = (0, 0, 1, 1),
    mask: Mask = None,
    confidence_threshold: Annotated[
        float, Option(min=0, max=1, help="Pixels of a lower confidence are unlabelled.")
    ] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Forecast every frame of a recording."""
    from tqdm import tqdm

    from f2mf_ros.io.frame import ReadOptions
    from f2mf_ros.io.sources import open_source

    kind = format or (Format.mp4 if out.suffix.lower() == ".mp4" else Format.bag)
    if kind is Format.bag and out.suffix.lower() in (".bag", ".mcap", ".db3", ".avi", ".mov", ".mkv", ".png"):
        raise F2MFError(
            f"cannot write {out.suffix} files: --out is an .mp4 video, or a folder for a ROS 2 bag or --format png"
        )
    check_output(out, (source, mask, weights), overwrite)
    frames = open_source(source, ReadOptions(topic, fps, encoding, bit_depth))

    from f2mf_ros.runtime.images import FORECAST_IMAGES, PRESENT_IMAGES
    from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline
    from f2mf_ros.runtime.sinks import BagSink, PngSink, VideoSink

    known = PRESENT_IMAGES | FORECAST_IMAGES
    if unknown := set(images or ()) - set(known):
        raise F2MFError(f"there is no image {min(unknown)!r}; choose from: {', '.join(known)}")
    pipeline = Pipeline(
        horizons or HORIZONS, device, weights, crop=crop, mask=mask, confidence_threshold=confidence_threshold
    )
    count = forecast_from = 0
    with staged(out) as draft:
        sink: BagSink | PngSink | VideoSink
        if kind is Format.bag:
            sink = BagSink(draft, pipeline, images or ("labels", "confidence"))
        else:
            sink = VideoSink(draft, pipeline) if kind is Format.mp4 else PngSink(draft, pipeline)
        with closing(sink):
            for frame in tqdm(frames, unit="frame", disable=None):
                result = pipeline.step(frame.rgb, frame.stamp_ns)
                sink.write(frame, result)
                count, forecast_from = count + 1, forecast_from + bool(result.forecasts)
    print(f"wrote {out}: {count} frames, {forecast_from} of them with forecasts")
    if not forecast_from:
        print(
            f"a forecast takes {pipeline.engine.config.history[0]:g} s of frames with rising stamps, "
            "at most 0.5 s apart"
        )
