"""Options that several subcommands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from f2mf_ros.errors import F2MFError

Source = Annotated[str, Argument(help="A bag, a video, a folder of pictures, or `street` for the built-in drive.")]
Weights = Annotated[str, Option(help="The name of shipped weights, or a folder made by `f2mf train`.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Horizons = Annotated[list[float] | None, Option("--horizon", help="Seconds ahead; repeat it for several.")]
Topic = Annotated[str, Option(help="The camera's topic, in a bag that has several.")]
Fps = Annotated[float, Option(min=0, help="The frame rate, in place of the source's own stamps.", show_default=False)]
Encoding = Annotated[str, Option(help="The real encoding of a bag whose driver mislabelled its bytes.")]
BitDepth = Annotated[int, Option(min=8, max=16, help="How many bits of a 16-bit picture are in use.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an output that exists.")]
Crop = Annotated[
    tuple[float, float, float, float], Option(help="The part to look at: left, top, right, bottom, from 0 to 1.")
]
Mask = Annotated[Path | None, Option(help="A picture that is black where the camera sees the car itself.")]


def check_output(out: Path, inputs: Iterable[str | Path | None], overwrite: bool) -> None:
    """Refuses an output that would destroy an input, a folder that is not ours, or, unasked, anything at all."""
    target = out.resolve()
    for path in (Path(given).expanduser().resolve() for given in inputs if given):
        if target.exists() and path.exists() and (path.is_relative_to(target) or target.is_relative_to(path)):
            raise F2MFError(f"the output {out} overlaps the input {path}: choose another place")
    if out.is_dir() and not any(out.iterdir()):
        return
    if out.exists() and not overwrite:
        raise F2MFError(f"{out} exists: choose another name, or give --overwrite")
    if out.is_dir() and not any((out / marker).exists() for marker in ("metadata.yaml", "frames.csv")):
        raise F2MFError(f"{out} is a folder that holds neither a bag nor label images, so it is not overwritten")
