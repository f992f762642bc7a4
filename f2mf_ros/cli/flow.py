"""`f2mf flow`."""

from contextlib import closing
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from f2mf_ros.cli import options as o
from f2mf_ros.errors import F2MFError
from f2mf_ros.system.files import staged, write_whole


class Format(str, Enum):
    flo = "flo"
    kitti = "kitti"
    color = "color"


def flow(
    source: Annotated[str, Argument(help="The first of two pictures, or a bag, a video or a folder of pictures.")],
    out: Annotated[
        Path,
        Option(help="For two pictures, a .flo or .png file. For a drive, an .mp4 in colour, or a folder of files."),
    ],
    second: Annotated[Path | None, Argument(help="The second picture.")] = None,
    format: Annotated[
        Format | None, Option(help="Of the files: kitti and color are PNG.", show_default="kitti for .png, or else flo")
    ] = None,
    refine: Annotated[bool, Option(help="Refine the flow at full resolution.")] = True,
    weights: o.FlowWeights = "default",
    device: o.Device = "auto",
    backend: o.BackendName = "auto",
    topic: o.Topic = "",
    fps: o.Fps = 0,
    encoding: o.Encoding = "",
    bit_depth: o.BitDepth = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Estimate the optical flow between two pictures, or between all neighbouring frames of a recording."""
    import numpy as np
    from tqdm import tqdm

    from f2mf_ros import runtime
    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.io.decode import read_picture
    from f2mf_ros.io.flow_sinks import FLOW_FORMATS, FlowFolderSink, FlowVideoSink
    from f2mf_ros.io.sources import open_source, read_ahead
    from f2mf_ros.runtime.history import Pairing

    suffix = out.suffix.lower()
    kind = format.value if format else "kitti" if suffix == ".png" else "flo"
    o.check_output(out, (source, second, weights), overwrite)
    if second:
        if suffix != FLOW_FORMATS[kind][0]:
            raise F2MFError(
                f"the flow of two pictures in the format {kind} needs an --out that ends in {FLOW_FORMATS[kind][0]}"
            )
        pictures = [read_picture(Path(path).expanduser(), bit_depth) for path in (source, second)]
        estimator = runtime.FlowEstimator(device, refine, weights, backend=backend)
        write_whole(out, FLOW_FORMATS[kind][1](estimator(pictures[0], pictures[1])))
        print(f"wrote {out}")
        return
    if suffix in (".flo", ".png", ".avi", ".mov", ".mkv") or (suffix == ".mp4" and format not in (None, Format.color)):
        raise F2MFError("a drive's flow goes into an .mp4 in colour or into a folder; one file takes two pictures")
    frames = read_ahead(open_source(source, ReadOptions(topic, fps, encoding, bit_depth)))
    estimator, count = runtime.FlowEstimator(device, refine, weights, backend=backend), 0
    pairing: Pairing[np.ndarray] = Pairing()
    with (
        staged(out) as draft,
        closing(FlowVideoSink(draft) if suffix == ".mp4" else FlowFolderSink(draft, kind)) as sink,
    ):
        for frame in tqdm(frames, unit="frame", disable=None):
            if earlier := pairing.push(frame.stamp_ns, frame.rgb, (frame.rgb.shape, frame.frame_id)):
                sink.write((earlier[0], frame.stamp_ns), estimator(earlier[1], frame.rgb))
                count += 1
        if not count:
            raise F2MFError(f"{source} has no two frames of one size with rising stamps, at most 0.5 s apart")
    print(f"wrote {out}: {count} flows")
