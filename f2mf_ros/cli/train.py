"""`f2mf train`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from f2mf_ros.cache import CACHE
from f2mf_ros.cli.fleet import join_team
from f2mf_ros.cli.options import TEACHER, Cache, Device, Fps, TeacherPath, Topic, Workers
from f2mf_ros.errors import F2MFError
from f2mf_ros.files import write_whole

if TYPE_CHECKING:
    from f2mf_ros.training.loop import Task

app = Typer(help="Train a network. Run the same command again to resume.", no_args_is_help=True)

Labelled = Annotated[Path, Argument(help="A labelled set in the layout of CamVid or Cityscapes.")]
Out = Annotated[Path, Option(help="The folder for the weights.")]
RecipeName = Annotated[str, Option("--recipe", help="The name of a shipped recipe, or a YAML file.")]
Overrides = Annotated[list[str] | None, Option("--set", help="Change the recipe, like steps=100 or model.width=64.")]
Minutes = Annotated[float, Option(min=0, help="Stop after this long, ready to resume.", show_default=False)]
Start = Annotated[str, Option(help="Fine-tune these weights: a name, a folder or a checkpoint.", show_default=False)]


def _train(task: "Task", out: Path, device: str, workers: int, minutes: float, start: str) -> None:
    from f2mf_ros import team
    from f2mf_ros.models.checkpoint import load_checkpoint
    from f2mf_ros.models.flow_weights import load_flow_checkpoint
    from f2mf_ros.models.weights import find_weights
    from f2mf_ros.training.loop import Run, Trainer

    if start and task.card.kind == "flow":
        task.start_from(load_flow_checkpoint(start))
    elif start:
        path = Path(start) if Path(start).is_file() else find_weights(start) / f"{task.card.kind}.safetensors"
        task.start_from(load_checkpoint(path, task.card.kind))
    trainer = Trainer(task, Run(out, join_team(device), workers, minutes))
    complete = trainer.train()
    stopped = f"stopped at step {trainer.progress.step} of {task.recipe.steps}; run the same command to resume"
    if team.leads():
        print(f"wrote {trainer.checkpoint}" if complete else stopped)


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
    start: Start = "",
) -> None:
    """Train the teacher's head on human labels."""
    from f2mf_ros.io.labelled import open_training_set
    from f2mf_ros.training.recipes import TeacherRecipe, load_recipe
    from f2mf_ros.training.teacher import TeacherTask

    settings = load_recipe(TeacherRecipe, "teacher", recipe, overrides or ())
    _train(
        TeacherTask(settings, open_training_set(data), join_team(device), cache),
        out,
        device,
        workers,
        minutes,
        start,
    )


@app.command()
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
) -> None:
    """Train the single-frame model on human labels, and on the teacher's labels of unlabelled drives."""
    from f2mf_ros.io.frame import ReadOptions
    from f2mf_ros.io.labelled import open_training_set
    from f2mf_ros.io.sources import find_drives
    from f2mf_ros.training.lessons import gather_lessons
    from f2mf_ros.training.recipes import SegmenterRecipe, load_recipe
    from f2mf_ros.training.segmenter import SegmenterTask
    from f2mf_ros.training.teacher import Teacher

    settings = load_recipe(SegmenterRecipe, "segmenter", recipe, overrides or ())
    chosen = join_team(device)
    labeller = Teacher(teacher, chosen, cache) if drives else None
    lessons = gather_lessons(
        settings, open_training_set(data), find_drives(drives or ()), labeller, ReadOptions(topic, fps)
    )
    _train(SegmenterTask(settings, lessons), out, device, workers, minutes, start)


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
    start: Start = "",
) -> None:
    """Train the forecaster on unlabelled drives. --out gets a copy of its segmenter."""
    from f2mf_ros.io.frame import ReadOptions
    from f2mf_ros.io.sources import find_drives
    from f2mf_ros.models.checkpoint import load_checkpoint
    from f2mf_ros.models.weights import find_weights, load_segmenter
    from f2mf_ros.runtime.backends import Backend
    from f2mf_ros.runtime.engine import Encoder
    from f2mf_ros.training.clips import ClipCache, gather_clips
    from f2mf_ros.training.forecaster import ForecasterTask
    from f2mf_ros.training.recipes import ForecasterRecipe, load_recipe

    settings = load_recipe(ForecasterRecipe, "forecaster", recipe, overrides or ())
    own = out / "segmenter.safetensors"
    segmenter, base = load_segmenter(find_weights(weights or (out if own.exists() else "default")))
    if own.exists() and load_checkpoint(own, "segmenter").fingerprint != base.fingerprint:
        raise F2MFError(f"{out} holds another segmenter than {weights}: choose another --out")
    encoder = Encoder(segmenter, base.fingerprint, Backend("auto", join_team(device)))
    store = ClipCache(cache, encoder, base.fingerprint, settings, ReadOptions(topic, fps))
    task = ForecasterTask(
        settings, segmenter, base, *gather_clips(store, find_drives(sources), find_drives(val or ()), settings)
    )
    if not own.exists():
        write_whole(own, base.path.read_bytes())
    _train(task, out, device, workers, minutes, start)


@app.command()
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
) -> None:
    """Train an optical flow network."""
    from f2mf_ros.io.frame import ReadOptions
    from f2mf_ros.models.config import FlowConfig
    from f2mf_ros.models.flow_weights import load_flow_checkpoint
    from f2mf_ros.training.flow import FlowTask
    from f2mf_ros.training.flow_data import gather_flow_data
    from f2mf_ros.training.recipes import FlowRecipe, load_recipe

    settings = load_recipe(FlowRecipe, "flow", recipe, overrides or ())
    if start:  # Fine-tuning keeps the network and its preprocessing.
        earlier = load_flow_checkpoint(start).architecture(FlowConfig)
        model = earlier.model_copy(update=settings.model.model_dump(exclude_unset=True))
        settings = settings.model_copy(update={"model": model})
    data = (gather_flow_data(part, ReadOptions(topic, fps), settings.frames_per_drive) for part in (sources, val or ()))
    _train(FlowTask(settings, *data), out, device, workers, minutes, start)
