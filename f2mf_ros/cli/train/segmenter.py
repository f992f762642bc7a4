"""`f2mf train segmenter` and `f2mf train teacher`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from f2mf_ros.cli import options as o
from f2mf_ros.cli.fleet import join_processes
from f2mf_ros.cli.train.common import FitMinutes, Minutes, Out, Overrides, RecipeName, Start, run_task
from f2mf_ros.system.cache import CACHE

if TYPE_CHECKING:
    from f2mf_ros.training.data.segmentation import Sources

Sets = Annotated[list[Path], Argument(help="Sets with a label for each pixel, and sets with boxes.")]
Drives = Annotated[list[str] | None, Option(help="An unlabelled drive, or a folder of them.")]
Stills = Annotated[list[Path] | None, Option(help="A folder of unlabelled pictures.")]
Regions = Annotated[Path | None, Option(help="A CSV file of rough polygons, such as those of the ego vehicle.")]


def _sources(
    sets: list[Path], drives: list[str] | None, stills: list[Path] | None, regions: Path | None, topic: str, fps: float
) -> "Sources":
    from f2mf_ros.datasets.regions import read_regions
    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.io.sources import find_drives
    from f2mf_ros.training.data.segmentation import Sources, open_training_set

    return Sources(
        [open_training_set(path) for path in sets],
        find_drives(drives or ()),
        stills or (),
        read_regions(regions) if regions else {},
        ReadOptions(topic, fps),
    )


def segmenter(
    sets: Sets,
    out: Out,
    drives: Drives = None,
    stills: Stills = None,
    regions: Regions = None,
    teacher: o.TeacherPath = o.TEACHER,
    recipe: RecipeName = "default",
    overrides: Overrides = None,
    device: o.Device = "auto",
    topic: o.Topic = "",
    fps: o.Fps = 0,
    cache: o.Cache = CACHE,
    workers: o.Workers = 0,
    minutes: Minutes = math.inf,
    start: Start = "",
    fit_minutes: FitMinutes = math.inf,
) -> None:
    """Train the single-frame model on human labels, and on the teacher's labels of boxed and unlabelled pictures."""
    from f2mf_ros.datasets.boxes import BoxedSet
    from f2mf_ros.training.data.segmentation import Gatherer
    from f2mf_ros.training.recipes import load_recipe
    from f2mf_ros.training.recipes.segmenter import SegmenterRecipe
    from f2mf_ros.training.tasks.segmenter import SegmenterTask
    from f2mf_ros.training.teacher import Teacher

    settings = load_recipe(SegmenterRecipe, "segmenter", recipe, overrides or ())
    sources, chosen = _sources(sets, drives, stills, regions, topic, fps), join_processes(device)
    needs_teacher = drives or stills or any(isinstance(found, BoxedSet) for found in sources.sets)
    labeller = Teacher(teacher, chosen, cache) if needs_teacher else None
    task = SegmenterTask(settings, Gatherer(settings, sources, labeller, chosen, cache).gather())
    run_task(task, out, device, workers, minutes, start, fit_minutes)


def teacher(
    sets: Sets,
    out: Out,
    drives: Drives = None,
    regions: Regions = None,
    teacher: Annotated[Path | None, Option(help="An earlier teacher, which completes the boxes into labels.")] = None,
    recipe: RecipeName = "default",
    overrides: Overrides = None,
    device: o.Device = "auto",
    topic: o.Topic = "",
    fps: o.Fps = 0,
    cache: o.Cache = CACHE,
    workers: o.Workers = 0,
    minutes: Minutes = math.inf,
    start: Start = "",
    fit_minutes: FitMinutes = math.inf,
) -> None:
    """Train the large segmenter on human labels and boxes. Of the drives, it uses those that have regions."""
    from f2mf_ros.training.data.segmentation import Gatherer
    from f2mf_ros.training.recipes import load_recipe
    from f2mf_ros.training.recipes.segmenter import TeacherRecipe
    from f2mf_ros.training.tasks.segmenter import TeacherTask
    from f2mf_ros.training.teacher import Teacher

    settings = load_recipe(TeacherRecipe, "teacher", recipe, overrides or ())
    sources, chosen = _sources(sets, drives, None, regions, topic, fps), join_processes(device)
    earlier = Teacher(teacher, chosen, cache) if teacher else None
    task = TeacherTask(settings, Gatherer(settings, sources, earlier, chosen, cache).gather())
    run_task(task, out, device, workers, minutes, start, fit_minutes)
