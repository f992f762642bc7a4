"""`f2mf train segmenter`."""

import math
from typing import Annotated

from typer import Option

from f2mf_ros.cli.fleet import join_team
from f2mf_ros.cli.options import TEACHER, Cache, Device, Fps, TeacherPath, Topic, Workers
from f2mf_ros.cli.train.common import FitMinutes, Labelled, Minutes, Out, Overrides, RecipeName, Start, run_task
from f2mf_ros.system.cache import CACHE


def segmenter(
    data: Labelled,
    out: Out,
    drives: Annotated[
        list[str] | None, Option(help="An unlabelled drive, or a folder of them, for the teacher to label.")
    ] = None,
    teacher: TeacherPath = TEACHER,
    recipe: RecipeName = "default",
    overrides: Overrides = None,
    device: Device = "auto",
    topic: Topic = "",
    fps: Fps = 0,
    cache: Cache = CACHE,
    workers: Workers = 0,
    minutes: Minutes = math.inf,
    start: Start = "",
    fit_minutes: FitMinutes = math.inf,
) -> None:
    """Train the single-frame model on human labels, and on the teacher's labels of unlabelled drives."""
    from f2mf_ros.datasets.labelled import open_training_set
    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.io.sources import find_drives
    from f2mf_ros.training.data.lessons import gather_lessons
    from f2mf_ros.training.recipes import load_recipe
    from f2mf_ros.training.recipes.segmenter import SegmenterRecipe
    from f2mf_ros.training.tasks.segmenter import SegmenterTask
    from f2mf_ros.training.tasks.teacher import Teacher

    settings = load_recipe(SegmenterRecipe, "segmenter", recipe, overrides or ())
    chosen = join_team(device)
    labeller = Teacher(teacher, chosen, cache) if drives else None
    lessons = gather_lessons(
        settings, open_training_set(data), find_drives(drives or ()), labeller, ReadOptions(topic, fps)
    )
    run_task(SegmenterTask(settings, lessons), out, device, workers, minutes, start, fit_minutes)
