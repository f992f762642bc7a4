"""`f2mf train paper`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from f2mf_ros.cli.fleet import join_processes
from f2mf_ros.cli.options import Device, Fps, Topic
from f2mf_ros.cli.train.common import FitMinutes, Minutes, Out, Overrides, RecipeName, Start, run_task
from f2mf_ros.errors import F2MFError
from f2mf_ros.system.files import write_whole


def paper(
    sources: Annotated[
        list[str], Argument(help="Unlabelled bags, videos or folders of pictures, or folders of those.")
    ],
    out: Out,
    weights: Annotated[
        str, Option(help="The weights whose segmenter to use.", show_default="the one in --out, or else rn18")
    ] = "",
    val: Annotated[
        list[str] | None, Option(help="Drives that choose the checkpoint.", show_default="parts of the sources")
    ] = None,
    stills: Annotated[list[Path] | None, Option(help="A folder of street pictures to make more drives from.")] = None,
    recipe: RecipeName = "rn18",
    overrides: Overrides = None,
    device: Device = "auto",
    topic: Topic = "",
    fps: Fps = 0,
    minutes: Minutes = math.inf,
    start: Start = "",
    fit_minutes: FitMinutes = math.inf,
) -> None:
    """Train the F2MF paper's forecaster on unlabelled drives. --out gets a copy of its segmenter."""
    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.io.sources import find_drives
    from f2mf_ros.models.checkpoint import load_checkpoint
    from f2mf_ros.models.weights import find_weights, load_segmenter
    from f2mf_ros.training.data.moments import FeatureEncoder, gather_moments
    from f2mf_ros.training.recipes import load_recipe
    from f2mf_ros.training.recipes.paper import PaperRecipe
    from f2mf_ros.training.tasks.paper import PaperTask

    settings = load_recipe(PaperRecipe, "paper", recipe, overrides or ())
    own = out / "segmenter.safetensors"
    segmenter, base = load_segmenter(find_weights(weights or (out if own.exists() else "rn18")))
    if own.exists() and load_checkpoint(own, "segmenter").fingerprint != base.fingerprint:
        raise F2MFError(f"{out} holds another segmenter than {weights}: choose another --out")
    encode = FeatureEncoder(segmenter, base.card.classes, join_processes(device))
    drives, held_out = find_drives(sources), find_drives(val or ())
    data = gather_moments(settings, encode, drives, held_out, stills or (), ReadOptions(topic, fps))
    if not own.exists():
        write_whole(own, base.path.read_bytes())
    run_task(PaperTask(settings, data, base.fingerprint), out, device, 0, minutes, start, fit_minutes)
