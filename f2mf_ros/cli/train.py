"""`f2mf train`."""

import math
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from platformdirs import user_cache_path
from typer import Argument, Option, Typer

from f2mf_ros.cli.options import Device, Fps, Topic
from f2mf_ros.errors import F2MFError
from f2mf_ros.files import staged
from f2mf_ros.resources import SHARE

if TYPE_CHECKING:
    from f2mf_ros.training.loop import Task

app = Typer(help="Train a network. Run the same command again to resume.", no_args_is_help=True)

Labelled = Annotated[Path, Argument(help="A labelled set in the layout of CamVid or Cityscapes.")]
Out = Annotated[Path, Option(help="The folder for the weights.")]
RecipeName = Annotated[str, Option("--recipe", help="The name of a shipped recipe, or a YAML file.")]
Overrides = Annotated[list[str] | None, Option("--set", help="Change the recipe, like steps=100 or model.width=64.")]
Cache = Annotated[Path, Option(help="Where tokens and features are kept.", show_default="the user's cache folder")]
Workers = Annotated[int, Option(min=0, help="Processes that prepare batches; a GPU wants several.")]
Minutes = Annotated[float, Option(min=0, help="Stop after this long, ready to resume.", show_default=False)]

CACHE = user_cache_path("f2mf")


def _train(task: "Task", out: Path, device: str, workers: int, minutes: float) -> None:
    from f2mf_ros.device import choose_device
    from f2mf_ros.training.loop import Run, Trainer

    trainer = Trainer(task, Run(out, choose_device(device), workers, minutes))
    if trainer.train():
        print(f"wrote {trainer.checkpoint}")
    else:
        print(f"stopped at step {trainer.progress.step} of {task.recipe.steps}; run the same command to resume")


@app.command()
def teacher(
    data: Labelled,
    out: Out,
    recipe: RecipeName = "default",
    overrides: Overrides = None,
    device: Device = "auto",
    cache: Cache = CACHE,
    workers: Workers = 0,
    minutes: Minutes = math.inf,
) -> None:
    """Train the teacher's head on human labels."""
    from f2mf_ros.device import choose_device
    from f2mf_ros.io.labelled import open_training_set
    from f2mf_ros.training.recipes import TeacherRecipe, load_recipe
    from f2mf_ros.training.teacher import TeacherTask

    settings = load_recipe(TeacherRecipe, "teacher", recipe, overrides or ())
    _train(TeacherTask(settings, open_training_set(data), choose_device(device), cache), out, device, workers, minutes)


@app.command()
def segmenter(
    data: Labelled,
    out: Out,
    drives: Annotated[
        list[str] | None, Option(help="An unlabelled drive, or a folder of them, for the teacher to label.")
    ] = None,
    teacher: Annotated[Path, Option(help="The teacher's checkpoint.", show_default="the shipped one")] = SHARE
    / "weights"
    / "teacher.safetensors",
    recipe: RecipeName = "default",
    overrides: Overrides = None,
    device: Device = "auto",
    topic: Topic = "",
    fps: Fps = 0,
    cache: Cache = CACHE,
    workers: Workers = 0,
    minutes: Minutes = math.inf,
) -> None:
    """Train the single-frame model on human labels, and on the teacher's labels of unlabelled drives."""
    from f2mf_ros.device import choose_device
    from f2mf_ros.io.frame import ReadOptions
    from f2mf_ros.io.labelled import open_training_set
    from f2mf_ros.io.sources import find_drives
    from f2mf_ros.training.recipes import SegmenterRecipe, load_recipe
    from f2mf_ros.training.segmenter import SegmenterTask
    from f2mf_ros.training.teacher import Teacher

    settings = load_recipe(SegmenterRecipe, "segmenter", recipe, overrides or ())
    chosen = choose_device(device)
    labeller = Teacher(teacher, chosen, cache) if drives else None
    task = SegmenterTask(
        settings, open_training_set(data), find_drives(drives or ()), labeller, ReadOptions(topic, fps)
    )
    _train(task, out, device, workers, minutes)


@app.command()
def forecaster(
    sources: Annotated[
        list[str], Argument(help="Unlabelled bags, videos or folders of pictures, or folders of those.")
    ],
    out: Out,
    weights: Annotated[
        str,
        Option(help="The weights whose segmenter to use.", show_default="the one in --out, or else the shipped one"),
    ] = "",
    val: Annotated[
        list[str] | None, Option(help="Drives that choose the checkpoint.", show_default="the end of each drive")
    ] = None,
    recipe: RecipeName = "default",
    overrides: Overrides = None,
    device: Device = "auto",
    topic: Topic = "",
    fps: Fps = 0,
    cache: Cache = CACHE,
    workers: Workers = 0,
    minutes: Minutes = math.inf,
) -> None:
    """Train the forecaster on unlabelled drives. --out gets a copy of its segmenter."""
    from f2mf_ros.device import choose_device
    from f2mf_ros.io.frame import ReadOptions
    from f2mf_ros.io.sources import find_drives
    from f2mf_ros.models.checkpoint import load_checkpoint
    from f2mf_ros.models.weights import find_weights, load_segmenter
    from f2mf_ros.runtime.engine import Encoder
    from f2mf_ros.training.clips import ClipCache, gather_clips
    from f2mf_ros.training.forecaster import ForecasterTask
    from f2mf_ros.training.recipes import ForecasterRecipe, load_recipe

    settings = load_recipe(ForecasterRecipe, "forecaster", recipe, overrides or ())
    own = out / "segmenter.safetensors"
    segmenter, base = load_segmenter(find_weights(weights or (out if own.exists() else "default")))
    if own.exists() and load_checkpoint(own, "segmenter").fingerprint != base.fingerprint:
        raise F2MFError(f"{out} holds another segmenter than {weights}: choose another --out")
    encoder = Encoder(segmenter, choose_device(device))
    store = ClipCache(cache, encoder, base.fingerprint, settings, ReadOptions(topic, fps))
    task = ForecasterTask(
        settings, segmenter, base, *gather_clips(store, find_drives(sources), find_drives(val or ()), settings)
    )
    if not own.exists():
        with staged(own) as draft:
            shutil.copyfile(base.path, draft)
    _train(task, out, device, workers, minutes)
