"""`f2mf train forecaster`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Option

from f2mf_ros.cli.fleet import join_processes
from f2mf_ros.cli.options import Device, Fps, Topic
from f2mf_ros.cli.train.common import FitMinutes, Minutes, Out, Overrides, RecipeName, Start, run_task
from f2mf_ros.cli.train.motion import Drives, HeldOut
from f2mf_ros.cli.train.paper import paper
from f2mf_ros.errors import F2MFError
from f2mf_ros.system.files import write_whole


def forecaster(
    sources: Drives,
    out: Out,
    weights: Annotated[
        str,
        Option(help="The weights whose segmenter to use.", show_default="the one in --out, or else the shipped one"),
    ] = "",
    motion: Annotated[
        str, Option(help="The motion forecaster to build on: a file, `default`, or `none`. --start overrules it.")
    ] = "default",
    val: HeldOut = None,
    stills: Annotated[list[Path] | None, Option(help="A folder of street pictures to make more drives from.")] = None,
    recipe: RecipeName = "default",
    overrides: Overrides = None,
    device: Device = "auto",
    topic: Topic = "",
    fps: Fps = 0,
    minutes: Minutes = math.inf,
    start: Start = "",
    fit_minutes: FitMinutes = math.inf,
    # The other training commands take these, and scripts give them to all. Examples are made on the device.
    cache: Annotated[Path | None, Option(hidden=True)] = None,
    workers: Annotated[int, Option(hidden=True)] = 0,
) -> None:
    """Train the forecaster on unlabelled drives. --out gets a copy of its segmenter."""
    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.io.sources import find_drives
    from f2mf_ros.models.checkpoint import load_checkpoint
    from f2mf_ros.models.forecasting.weights import load_motion_checkpoint
    from f2mf_ros.models.weights import find_weights, load_segmenter
    from f2mf_ros.training.recipes import load_recipe
    from f2mf_ros.training.recipes.forecaster import ForecasterRecipe
    from f2mf_ros.training.tasks.forecaster import ForecasterTask

    if recipe in ("paper", "rn18"):
        return paper(
            sources, out, weights, val, stills, recipe, overrides, device, topic, fps, minutes, start, fit_minutes
        )
    settings = load_recipe(ForecasterRecipe, "forecaster", recipe, overrides or ())
    own = out / "segmenter.safetensors"
    segmenter, base = load_segmenter(find_weights(weights or (out if own.exists() else "default")))
    if own.exists() and load_checkpoint(own, "segmenter").fingerprint != base.fingerprint:
        raise F2MFError(f"{out} holds another segmenter than {weights}: choose another --out")
    first = None if start or motion == "none" else load_motion_checkpoint(motion)
    drives, held_out, options = find_drives(sources), find_drives(val or ()), ReadOptions(topic, fps)
    task = ForecasterTask(settings, segmenter, base, drives, held_out, options, join_processes(device), stills or ())
    if first:
        task.start_from_motion(first)
    if not own.exists():
        write_whole(own, base.path.read_bytes())
    return run_task(task, out, device, 0, minutes, start, fit_minutes)
