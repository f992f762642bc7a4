"""Suiting weights to a camera, with no labels: the teacher labels frames, and later frames are the targets."""

import logging
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
import torch

from f2mf_ros.classes import CAMVID, UNLABELLED
from f2mf_ros.datasets.synthetic.street import FIRST_TRAINING_SEED
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import ReadOptions
from f2mf_ros.io.sources import open_source
from f2mf_ros.models.checkpoint import Checkpoint, Kind, load_checkpoint, save_checkpoint
from f2mf_ros.models.config import Settings
from f2mf_ros.models.forecasting.f2mf import F2MFConfig
from f2mf_ros.models.forecasting.fusion import FusionConfig
from f2mf_ros.models.weights import find_weights, load_segmenter, load_weights
from f2mf_ros.runtime.pipeline import HORIZONS
from f2mf_ros.runtime.region import Mask, window
from f2mf_ros.system import processes
from f2mf_ros.system.files import staged
from f2mf_ros.training.adapt_scores import Comparison, Scorer, street_example
from f2mf_ros.training.data.excerpts import HELD_OUT, SECONDS, Cutter, Split, split
from f2mf_ros.training.data.footage import evenly
from f2mf_ros.training.data.moments import FeatureEncoder, gather_moments
from f2mf_ros.training.data.pools import Example, Pool, SegmenterData
from f2mf_ros.training.loop import Run, Trainer
from f2mf_ros.training.recipes import Recipe, load_recipe
from f2mf_ros.training.recipes.forecaster import ForecasterRecipe
from f2mf_ros.training.recipes.paper import PaperRecipe
from f2mf_ros.training.recipes.segmenter import SegmenterRecipe
from f2mf_ros.training.stages import Stages
from f2mf_ros.training.task import Task
from f2mf_ros.training.tasks.forecaster import ForecasterTask
from f2mf_ros.training.tasks.paper import PaperTask
from f2mf_ros.training.tasks.segmenter import SegmenterTask
from f2mf_ros.training.teacher import Teacher

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Recipe)

KINDS: tuple[Kind, ...] = ("segmenter", "forecaster")
EXCERPTS_A_MINUTE = {"cpu": 5, "cuda": 40}  # of the budget, for each process. The teacher's speed sets it.
EXCERPTS = (2 * HELD_OUT, 600)  # at least and at most. Their labelled frames stay in memory, 5 MB an excerpt.
FRAMES_AN_EXCERPT = (2, 8)  # that the teacher labels: more if the drives are short for the budget
FORECAST_SHARE = 0.4  # of as many excerpts as the budget allows. The forecaster needs fewer scenes, but every frame.
# Shares of the old segmenter in the new one, which are tried in turn. A few scenes would make it forget all others.
KEPT_SHARES = (0.25, 0.5, 0.75)
SHARES = {"reading": 0.2, "segmenter": 0.6, "forecaster": 0.65}  # of the time that is left when each starts
LEAST_MINUTES = 0.02
STREETS = 24  # synthetic ones, which keep the road users in training if the drives have none
MASK_SIZE = (1080, 1920)


@dataclass(frozen=True)
class Job:
    drives: Sequence[str]
    options: ReadOptions
    crop: tuple[float, ...]
    mask: Path | None
    weights: str
    minutes: float


class Outcome(NamedTuple):
    excerpts: Split
    comparison: Comparison


def _load(folder: Path, kind: Kind) -> Checkpoint:
    return load_checkpoint(folder / f"{kind}.safetensors", kind)


def _recipe(schema: type[R], kind: str, model: Settings) -> R:
    recipe = load_recipe(schema, kind, "adapt")
    return recipe.model_copy(update={"model": model, "batch": max(recipe.batch, processes.size())})


class Adaptation:
    def __init__(self, job: Job, teacher: Teacher, out: Path, device: torch.device, workers: int) -> None:
        self._job, self._teacher, self._out, self._device, self._workers = job, teacher, out, device, workers
        self._old, self._base = find_weights(job.weights), load_weights(job.weights)
        if teacher.classes.names != self._base.classes.names:
            raise F2MFError("the teacher has other classes than the weights: make one with `f2mf train teacher`")
        if out.exists() and not (out.is_dir() and not any(out.iterdir())):
            raise F2MFError(f"{out} exists, and weights are never replaced: choose another --out")
        hidden = Mask(job.mask).hidden(MASK_SIZE)
        self._hidden = None if hidden is None else hidden[window(job.crop, MASK_SIZE)].view(np.uint8)
        self._most_excerpts = round(np.clip(EXCERPTS_A_MINUTE[device.type] * processes.size() * job.minutes, *EXCERPTS))
        self._work = out.with_name(f"{out.name}.partial")
        identity = repr((job, teacher.fingerprint, self._base.fingerprint, self._base.forecaster_fingerprint))
        self._stages = Stages(self._work, identity)

    def _frames_each(self, excerpts: int) -> int:
        fewest, most = FRAMES_AN_EXCERPT
        return min(most, max(fewest, round(fewest * self._most_excerpts / excerpts)))

    def _excerpts(self) -> Split:
        job, most = self._job, self._most_excerpts
        cutter = Cutter(job.options, job.crop, 2 * self._base.segmenter.config.pixels)
        folder, seconds = self._work / "excerpts", 60 * SHARES["reading"] * job.minutes
        try:
            cuts, notes = self._stages.once("cuts", lambda: cutter.cut_drives(folder, job.drives, most, seconds))
            return split(cuts, notes, most)
        except F2MFError:
            self._stages.discard()  # Other drives or settings must follow, and it would refuse them.
            raise

    def _masked(self, labels: np.ndarray) -> np.ndarray:
        if self._hidden is not None:
            labels[cv2.resize(self._hidden, labels.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0] = UNLABELLED
        return labels

    def _fit(self, task: Task, out: Path) -> None:
        kind = task.card.kind
        task.start_from(_load(self._old, kind))
        left = self._job.minutes - self._stages.minutes
        minutes = self._stages.once(f"{kind} minutes", lambda: max(LEAST_MINUTES, SHARES[kind] * left))
        log.info("training the %s for %.1f minutes", kind, minutes)
        Trainer(task, Run(out, self._device, self._workers, fit_minutes=minutes)).train()

    def _fit_segmenter(self, excerpts: Sequence[str], out: Path) -> None:
        config, classes = self._base.segmenter.config, self._base.classes
        recipe = _recipe(SegmenterRecipe, "segmenter", config)
        recipe = recipe.model_copy(update={"crop": min(recipe.crop, max(64, int(math.sqrt(config.pixels)) // 32 * 32))})

        def label(excerpt: str) -> list[Example]:
            frames = evenly(list(open_source(excerpt)), self._frames_each(len(excerpts)))
            return [(frame.rgb, self._masked(self._teacher.targets(frame.rgb))) for frame in frames]

        examples = [example for labelled in processes.share_out(label, excerpts, "teacher") for example in labelled]
        words = f"{len(examples)} frames, model-labelled by teacher {self._teacher.fingerprint}"
        pools = [Pool(examples, len(classes), 1 - recipe.street, words)]
        if classes.names == CAMVID.names:
            streets = [street_example(FIRST_TRAINING_SEED + i, i % 4) for i in range(STREETS)]
            pools.append(Pool(streets, len(classes), recipe.street, f"{STREETS} frames of the synthetic street"))
        self._fit(SegmenterTask(recipe, SegmenterData(classes, pools, [])), out)

    def _blend(self, fitted: Path, kept: float, out: Path) -> None:
        """Weights with a segmenter between the fitted and the old one, and the old forecaster."""
        segmenter, new = load_segmenter(fitted)
        old = self._base.segmenter.state_dict()
        segmenter.load_state_dict(
            {name: own.float().lerp(old[name].float(), kept) for name, own in new.tensors.items()}
        )
        card = new.card.model_copy(update={"training": {**new.card.training, "share_of_old_weights": kept}})
        save_checkpoint(out / "segmenter.safetensors", segmenter, card)
        card = _load(self._old, "forecaster").card.model_copy(update={"segmenter": _load(out, "segmenter").fingerprint})
        save_checkpoint(out / "forecaster.safetensors", self._base.forecaster, card)

    def _forecaster_task(self, folder: Path, excerpts: Split) -> Task | None:
        """None for an architecture that can be run but no longer trained."""
        (segmenter, base), config = load_segmenter(folder), self._base.forecaster.config
        trained, held = evenly(excerpts.trained, round(FORECAST_SHARE * self._most_excerpts)), excerpts.held[:1]
        task: Task
        if isinstance(config, FusionConfig):
            own = _recipe(ForecasterRecipe, "forecaster", config)
            task = ForecasterTask(own, segmenter, base, trained, held, ReadOptions(), self._device)
        elif type(config) is F2MFConfig and not config.time_input:
            recipe, encode = (
                _recipe(PaperRecipe, "paper", config),
                FeatureEncoder(segmenter, self._base.classes, self._device),
            )
            task = PaperTask(recipe, gather_moments(recipe, encode, trained, held, (), ReadOptions()), base.fingerprint)
        else:
            return None
        names = ", ".join(Path(drive).name for drive in self._job.drives)
        task.card = task.card.model_copy(
            update={"training": {"data": [f"{len(trained)} excerpts of {SECONDS:g} s from: {names}"]}}
        )
        return task

    def _fit_forecaster(self, folder: Path, excerpts: Split, out: Path) -> bool:
        """Whether `out` now has the segmenter in `folder` with a forecaster of its own."""
        if not (task := self._forecaster_task(folder, excerpts)):
            return False
        self._fit(task, out)
        processes.by_leader(lambda: shutil.copy(folder / "segmenter.safetensors", out))
        return True

    def _write(self, chosen: Path) -> None:
        with staged(self._out) as draft:
            draft.mkdir()
            for kind in KINDS:
                shutil.copyfile(chosen / f"{kind}.safetensors", draft / f"{kind}.safetensors")

    def run(self) -> Outcome:
        """Writes the new weights if they are better, and otherwise a copy of the old ones."""
        once, excerpts, classes = self._stages.once, self._excerpts(), self._base.classes
        horizon = max(HORIZONS[0], self._base.forecaster.config.horizons[0])
        frames_each = self._frames_each(len(excerpts.held) * HELD_OUT)
        score = Scorer(
            excerpts.held, frames_each, lambda rgb: self._masked(self._teacher.label(rgb)), horizon, self._device
        )
        before = once("before", lambda: score(self._old))

        def compare(folder: Path) -> Comparison:
            after = once(f"scores of {folder.name}", lambda: score(folder))
            return Comparison(before, after, [classes.names[i] for i in classes.moving])

        fitted, both = self._work / "segmenter", self._work / "both"
        once("segmenter", lambda: self._fit_segmenter(excerpts.trained, fitted))
        for kept in KEPT_SHARES:
            chosen = self._work / f"blend-{kept}"
            processes.by_leader(partial(self._blend, fitted, kept, chosen))
            if (comparison := compare(chosen)).better:
                break
            log.info("with %.0f%% of the old segmenter: %s", 100 * kept, "; ".join(comparison.losses) or "no gain")
        if comparison.better and once("forecaster", lambda: self._fit_forecaster(chosen, excerpts, both)):
            with_forecaster = compare(both)
            if with_forecaster.better and with_forecaster.gain >= comparison.gain:
                chosen, comparison = both, with_forecaster
        processes.by_leader(lambda: self._write(chosen if comparison.better else self._old))
        self._stages.discard()
        return Outcome(excerpts, comparison)
