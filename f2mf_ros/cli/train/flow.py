"""`f2mf train flow`."""

import math
from typing import Annotated

from typer import Argument, Option

from f2mf_ros.cli.options import Device, Fps, Topic, Workers
from f2mf_ros.cli.train.common import FitMinutes, Minutes, Out, Overrides, RecipeName, Start, run_task


def flow(
    sources: Annotated[
        list[str], Argument(help="Drives or folders of pictures to generate pairs from, and sets with true flow.")
    ],
    out: Out,
    val: Annotated[list[str] | None, Option(help="Sources that choose the checkpoint.")] = None,
    recipe: RecipeName = "default",
    overrides: Overrides = None,
    device: Device = "auto",
    topic: Topic = "",
    fps: Fps = 0,
    workers: Workers = 0,
    minutes: Minutes = math.inf,
    start: Start = "",
    fit_minutes: FitMinutes = math.inf,
) -> None:
    """Train an optical flow network."""
    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.models.flow.config import FlowConfig
    from f2mf_ros.models.flow.weights import load_flow_checkpoint
    from f2mf_ros.training.data.flow import gather_flow_data
    from f2mf_ros.training.recipes import load_recipe
    from f2mf_ros.training.recipes.flow import FlowRecipe
    from f2mf_ros.training.tasks.flow import FlowTask

    settings = load_recipe(FlowRecipe, "flow", recipe, overrides or ())
    if start:  # Fine-tuning keeps the network and its preprocessing.
        earlier = load_flow_checkpoint(start).architecture(FlowConfig)
        model = earlier.model_copy(update=settings.model.model_dump(exclude_unset=True))
        settings = settings.model_copy(update={"model": model})
    data = (gather_flow_data(part, ReadOptions(topic, fps), settings.frames_per_drive) for part in (sources, val or ()))
    run_task(FlowTask(settings, *data), out, device, workers, minutes, start, fit_minutes)
