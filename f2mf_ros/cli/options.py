"""Options that several subcommands share."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from f2mf_ros.errors import F2MFError
from f2mf_ros.io.decode import check_size
from f2mf_ros.io.outputs import why_not_ours
from f2mf_ros.system.resources import SHARE

Source = Annotated[str, Argument(help="A bag, a video, a folder of pictures, or `street` for the built-in drive.")]
Sources = Annotated[
    list[str],
    Argument(help="Bags, videos or folders of pictures, folders of those, or `street` for the built-in drive."),
]
BackendName = Annotated[
    str, Option("--backend", help="torch, onnx (ONNX Runtime), or auto for the faster for each network.")
]
FlowWeights = Annotated[
    str, Option(help="default, flownets, flownetc, or a flow checkpoint: ours or a public FlowNet's.")
]
Size = Annotated[str, Option(help="The camera's size, as WIDTHxHEIGHT.")]
Cache = Annotated[Path, Option(help="Where tokens and features are kept.", show_default="the user's cache folder")]
Workers = Annotated[int, Option(min=0, help="Processes that prepare batches; a GPU wants several.")]
TeacherPath = Annotated[Path, Option(help="The teacher's checkpoint.", show_default="the shipped one")]
Weights = Annotated[str, Option(help="default, large (for a GPU), rn18, or a folder made by `f2mf train`.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Horizons = Annotated[list[float] | None, Option("--horizon", help="Seconds ahead; repeat it for several.")]
Topic = Annotated[str, Option(help="The camera's topic, in a bag that has several.")]
Fps = Annotated[float, Option(min=0, help="The frame rate, in place of the source's own stamps.", show_default=False)]
Encoding = Annotated[str, Option(help="The real encoding of a bag whose driver mislabelled its bytes.")]
BitDepth = Annotated[int, Option(min=0, max=16, help="How many bits of a 16-bit picture are in use; 0 learns it.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an output that exists.")]
Crop = Annotated[
    tuple[float, float, float, float], Option(help="The part to look at: left, top, right, bottom, from 0 to 1.")
]
Mask = Annotated[Path | None, Option(help="A picture that is black where the camera sees the car itself.")]
Segmenter = Annotated[str, Option(help="Your own segmenter as an ONNX file, in place of ours.", show_default=False)]
Labels = Annotated[
    str,
    Option(help="Your own segmenter's maps: a topic of the bag, or a folder of label pictures.", show_default=False),
]
ClassNames = Annotated[
    list[str] | None, Option("--classes", help="The names of your segmenter's classes by id, with commas between them.")
]
RoadClasses = Annotated[
    list[str] | None, Option(help="Those of your classes that are flat ground.", show_default="found by name")
]
MovingClasses = Annotated[
    list[str] | None, Option(help="Those of your classes that move by themselves.", show_default="found by name")
]
InputSize = Annotated[str, Option(help="WIDTHxHEIGHT, for an ONNX model of no fixed size.", show_default=False)]
InputMean = Annotated[tuple[float, float, float], Option(help="What is subtracted from an ONNX model's input.")]
InputStd = Annotated[tuple[float, float, float], Option(help="What that input is then divided by.")]
InputScale = Annotated[float, Option(help="The value of white in that input, before the mean is subtracted.")]
Bgr = Annotated[bool, Option("--bgr", help="The ONNX model takes blue, green, red.")]
CameraHeight = Annotated[
    float, Option(min=0, help="Metres above the road, for a source with no mounting in TF.", show_default=False)
]
FieldOfView = Annotated[
    float,
    Option(min=0, max=179, help="Degrees across the picture, for a source with no CameraInfo.", show_default=False),
]
Odom = Annotated[str, Option(help="The odometry's topic, in a bag that has several.", show_default=False)]


TEACHER = SHARE / "weights" / "teacher.safetensors"


def parse_size(text: str) -> tuple[int, int]:
    """Height and width."""
    if not (match := re.fullmatch(r"(\d{1,9})x(\d{1,9})", text.strip().lower())):
        raise F2MFError(f"the size must look like 1280x720, not {text!r}")
    check_size(int(match[1]), int(match[2]))
    return int(match[2]), int(match[1])


def class_names(given: Iterable[str] | None) -> list[str] | None:
    """From an option that is repeated, or has commas, or has a launch argument's brackets."""
    lists = (text.strip().removeprefix("[").removesuffix("]") for text in given or ())
    return [name.strip().strip("'\"") for text in lists for name in text.split(",")] or None


def segmenter_settings(
    segmenter: str = "",
    classes: Iterable[str] | None = None,
    road_classes: Iterable[str] | None = None,
    moving_classes: Iterable[str] | None = None,
    input_size: str = "",
    input_mean: tuple[float, float, float] = (0, 0, 0),
    input_std: tuple[float, float, float] = (1, 1, 1),
    input_scale: float = 1,
    bgr: bool = False,
    labels: str = "",
) -> dict[str, Any]:
    """The arguments of `Pipeline` that choose its segmenter. This imports torch."""
    from f2mf_ros.runtime.engine import EXTERNAL
    from f2mf_ros.runtime.segmenters import Preprocessing

    if labels and segmenter not in ("", EXTERNAL):
        raise F2MFError("give either --segmenter or --labels, not both")
    if segmenter == EXTERNAL and not labels:
        raise F2MFError("an external segmenter needs --labels: a topic of the bag, or a folder of label pictures")
    size = parse_size(input_size)[::-1] if input_size else None
    return {
        "segmenter": EXTERNAL if labels else segmenter,
        "classes": class_names(classes),
        "road_classes": class_names(road_classes),
        "moving_classes": class_names(moving_classes),
        "preprocessing": Preprocessing(size, input_mean, input_std, input_scale, bgr),
    }


def check_output(out: Path, inputs: Iterable[str | Path | None], overwrite: bool) -> None:
    """Refuses an output that would destroy an input, a folder that is not ours, or, unasked, anything at all."""
    target = out.resolve()
    for path in (Path(given).expanduser().resolve() for given in inputs if given):
        if target.exists() and path.exists() and (path.is_relative_to(target) or target.is_relative_to(path)):
            raise F2MFError(f"the output {out} overlaps the input {path}: choose another place")
    if out.is_dir() and not any(out.iterdir()):
        return
    if out.exists() and (cause := why_not_ours(out)):
        raise F2MFError(f"{out} exists and is not overwritten, as {cause}: choose another name")
    if out.exists() and not overwrite:
        raise F2MFError(f"{out} exists: choose another name, or give --overwrite")
