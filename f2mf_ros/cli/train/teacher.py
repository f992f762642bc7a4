"""`f2mf train teacher`."""

import math

from f2mf_ros.cli.fleet import join_team
from f2mf_ros.cli.options import Cache, Device, Workers
from f2mf_ros.cli.train.common import FitMinutes, Labelled, Minutes, Out, Overrides, RecipeName, Start, run_task
from f2mf_ros.system.cache import CACHE


def teacher(
    data: Labelled,
    out: Out,
    recipe: RecipeName = "default",
    overrides: Overrides = None,
    device: Device = "auto",
    cache: Cache = CACHE,
    workers: Workers = 0,
    minutes: Minutes = math.inf,
    start: Start = "",
    fit_minutes: FitMinutes = math.inf,
) -> None:
    """Train the teacher's head on human labels."""
    from f2mf_ros.datasets.labelled import open_training_set
    from f2mf_ros.training.recipes import load_recipe
    from f2mf_ros.training.recipes.segmenter import TeacherRecipe
    from f2mf_ros.training.tasks.teacher import TeacherTask

    settings = load_recipe(TeacherRecipe, "teacher", recipe, overrides or ())
    run_task(
        TeacherTask(settings, open_training_set(data), join_team(device), cache),
        out,
        device,
        workers,
        minutes,
        start,
        fit_minutes,
    )
