"""`f2mf train motion`."""

import math
from typing import Annotated

from typer import Argument, Option

from f2mf_ros.cli.fleet import join_processes
from f2mf_ros.cli.options import Device, Fps, Topic
from f2mf_ros.cli.train.common import FitMinutes, Minutes, Out, Overrides, RecipeName, Start, run_task

Drives = Annotated[list[str], Argument(help="Unlabelled bags, videos or folders of pictures, or folders of those.")]
HeldOut = Annotated[
    list[str] | None, Option(help="Drives that choose the checkpoint.", show_default="parts of the sources")
]


def motion(
    sources: Drives,
    out: Out,
    val: HeldOut = None,
    recipe: RecipeName = "default",
    overrides: Overrides = None,
    device: Device = "auto",
    topic: Topic = "",
    fps: Fps = 0,
    minutes: Minutes = math.inf,
    start: Start = "",
    fit_minutes: FitMinutes = math.inf,
) -> None:
    """Train the motion forecaster, which moves any segmenter's labels, on unlabelled drives."""
    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.io.sources import find_drives
    from f2mf_ros.training.recipes import load_recipe
    from f2mf_ros.training.recipes.forecaster import MotionRecipe
    from f2mf_ros.training.tasks.motion import MotionTask

    settings = load_recipe(MotionRecipe, "motion", recipe, overrides or ())
    drives, held_out = find_drives(sources), find_drives(val or ())
    task = MotionTask(settings, drives, held_out, ReadOptions(topic, fps), join_processes(device))
    run_task(task, out, device, 0, minutes, start, fit_minutes)
