"""`f2mf train forecaster`."""

import math
from typing import Annotated

from typer import Argument, Option

from f2mf_ros.cli.fleet import join_team
from f2mf_ros.cli.options import Cache, Device, Fps, Topic, Workers
from f2mf_ros.cli.train.common import FitMinutes, Minutes, Out, Overrides, RecipeName, Start, run_task
from f2mf_ros.errors import F2MFError
from f2mf_ros.system.cache import CACHE
from f2mf_ros.system.files import write_whole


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
    fit_minutes: FitMinutes = math.inf,
) -> None:
    """Train the forecaster on unlabelled drives. --out gets a copy of its segmenter."""
    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.inference.backends import Backend
    from f2mf_ros.io.sources import find_drives
    from f2mf_ros.models.checkpoint import load_checkpoint
    from f2mf_ros.models.weights import find_weights, load_segmenter
    from f2mf_ros.runtime.engine import Encoder
    from f2mf_ros.training.data.clips import ClipCache, gather_clips
    from f2mf_ros.training.recipes import load_recipe
    from f2mf_ros.training.recipes.forecaster import ForecasterRecipe
    from f2mf_ros.training.tasks.forecaster import ForecasterTask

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
    run_task(task, out, device, workers, minutes, start, fit_minutes)
