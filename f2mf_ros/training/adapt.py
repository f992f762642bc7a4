"""Suiting weights to a camera, with no labels: the teacher labels frames, and later frames are the targets."""

import logging
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.sources import open_source
from f2mf_ros.models.checkpoint import load_checkpoint, save_checkpoint
from f2mf_ros.models.forecasting.fusion import FusionConfig
from f2mf_ros.models.weights import find_weights, load_segmenter, load_weights
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline
from f2mf_ros.runtime.region import Mask, window
from f2mf_ros.system import processes
from f2mf_ros.system.files import staged
from f2mf_ros.training.data.excerpts import HELD_OUT, Cutter, Split, evenly, split
from f2mf_ros.training.data.pools import Example, Pool, SegmenterData
from f2mf_ros.training.loop import Run, Task, Trainer
from f2mf_ros.training.plan import Plan
from f2mf_ros.training.recipes import load_recipe
from f2mf_ros.training.recipes.forecaster import ForecasterRecipe
from f2mf_ros.training.recipes.segmenter import SegmenterRecipe
from f2mf_ros.training.tasks.forecaster import ForecasterTask
from f2mf_ros.training.tasks.segmenter import SegmenterTask
from f2mf_ros.training.teacher import Teacher

log = logging.getLogger(__name__)

KINDS = ("segmenter", "forecaster")
EXCERPTS_A_MINUTE = {"cpu": 7, "cuda": 40}  # of the budget, for each process
EXCERPTS = (2 * HELD_OUT, 600)  # at least and at most. Their labelled frames stay in memory, 5 MB an excerpt.
FRAMES_AN_EXCERPT = (2, 8)  # that the teacher labels: more if the drives are short for the budget
FORECAST_SHARE = 0.4  # of as many excerpts as the budget allows. The forecaster needs fewer scenes, but every frame.
KEPT_SHARE = 0.25  # of the old segmenter in the new one. A few scenes would make it forget all others.
SHARES = {"reading": 0.2, "segmenter": 0.65, "forecaster": 0.75}  # of the time that is left when each starts
LEAST_MINUTES = 0.02
MASK_SIZE = (1080, 1920)

Scores = dict[str, dict[str, float]]  # for the present and the forecast: the IoU of each class that the teacher saw


@dataclass(frozen=True)
class Job:
    drives: Sequence[str]
    options: ReadOptions
    crop: tuple[float, ...]
    mask: Path | None
    weights: str
    minutes: float


def _mean(by_class: dict[str, float]) -> float:
    return sum(by_class.values()) / len(by_class) if by_class else math.nan


@dataclass(frozen=True)
class Outcome:
    held_out: str
    before: Scores
    after: Scores

    @property
    def means(self) -> dict[str, tuple[float, float]]:
        """mIoU before and after, over the same classes."""
        return {name: (_mean(before), _mean(self.after[name])) for name, before in self.before.items()}

    @property
    def better(self) -> bool:
        """In sum, and not at the cost of either the present or the forecast."""
        gains = [after - before for before, after in self.means.values()]
        return all(gain >= 0 for gain in gains) and sum(gains) > 0


class Adaptation:
    def __init__(self, job: Job, teacher: Teacher, out: Path, device: torch.device, workers: int) -> None:
        self._job, self._teacher, self._out, self._device, self._workers = job, teacher, out, device, workers
        self._old, self._base = find_weights(job.weights), load_weights(job.weights)
        if teacher.classes != self._base.classes:
            raise F2MFError("the teacher has other classes than the weights: make one with `f2mf train teacher`")
        if out.exists() and not (out.is_dir() and not any(out.iterdir())):
            raise F2MFError(f"{out} exists, and weights are never replaced: choose another --out")
        hidden = Mask(job.mask).hidden(MASK_SIZE)
        self._hidden = None if hidden is None else hidden[window(job.crop, MASK_SIZE)].view(np.uint8)
        self._most_excerpts = round(np.clip(EXCERPTS_A_MINUTE[device.type] * processes.size() * job.minutes, *EXCERPTS))
        self._work = out.with_name(f"{out.name}.partial")
        identity = repr((job, teacher.fingerprint, self._base.fingerprint, self._base.forecaster_fingerprint))
        self._plan = Plan(self._work, identity)

    def _frames_each(self, excerpts: int) -> int:
        fewest, most = FRAMES_AN_EXCERPT
        return min(most, max(fewest, round(fewest * self._most_excerpts / excerpts)))

    def _excerpts(self) -> Split:
        job, folder, most = self._job, self._work / "excerpts", self._most_excerpts
        cutter = Cutter(job.options, job.crop, 2 * self._base.segmenter.config.pixels)
        seconds = 60 * SHARES["reading"] * job.minutes
        try:
            cuts = self._plan.once("cuts", lambda: cutter.cut_drives(folder, job.drives, most, seconds))
            trained, held, words = split({drive: [str(folder / name) for name in own] for drive, own in cuts.items()})
        except F2MFError:
            self._plan.discard()  # Other drives or settings must follow, and it would refuse them.
            raise
        return Split(evenly(trained, most), evenly(held, most // HELD_OUT), words)

    def _labelled(self, frame: Frame, threshold: float = 0.0) -> Example:
        labels = self._teacher.label(frame.rgb, threshold)
        if self._hidden is not None:
            labels[cv2.resize(self._hidden, labels.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0] = UNLABELLED
        return frame.rgb, labels

    def _score(self, weights: Path, held: Sequence[str]) -> Scores:
        """Against the teacher, on the later frames of each excerpt: of their own map, and of its forecast."""
        pipeline = Pipeline(HORIZONS[:1], str(self._device), weights)
        classes, horizon = len(pipeline.classes), pipeline.horizons[0]

        def count(excerpt: str) -> np.ndarray:
            frames, (present, forecast) = list(open_source(excerpt)), (Confusion(classes), Confusion(classes))
            pipeline.reset()
            results = [pipeline.step(frame.rgb, frame.stamp_ns) for frame in frames]
            for index in evenly(range(len(frames) * 2 // 5, len(frames)), self._frames_each(len(held) * HELD_OUT)):
                wanted = frames[index].stamp_ns - horizon * NS_PER_S
                origin = min(results[:index], key=lambda result: abs(result.stamp_ns - wanted))
                truth = self._labelled(frames[index])[1]
                present.add(truth, results[index].labels)
                if origin.forecasts:
                    forecast.add(truth, origin.forecasts[0].labels)
            return np.stack([present.counts, forecast.counts])

        def by_class(counts: np.ndarray) -> dict[str, float]:
            # Were the other classes counted, one stray pixel of one would take a tenth off the mean.
            iou = Confusion(classes, counts).iou()
            return {name: float(iou[i]) for i, name in enumerate(pipeline.classes) if counts[i].any()}

        now, ahead = np.sum(processes.share_out(count, held, "scoring"), 0)
        return {"present": by_class(now), f"{horizon:g} s ahead": by_class(ahead)}

    def _fit(self, task: Task, out: Path) -> None:
        kind = task.card.kind
        task.start_from(load_checkpoint(self._old / f"{kind}.safetensors", kind))
        left = self._job.minutes - self._plan.minutes
        minutes = self._plan.once(f"{kind} minutes", lambda: max(LEAST_MINUTES, SHARES[kind] * left))
        log.info("training the %s for %.1f minutes", kind, minutes)
        Trainer(task, Run(out, self._device, self._workers, fit_minutes=minutes)).train()

    def _fit_segmenter(self, trained: Sequence[str]) -> None:
        recipe, config = load_recipe(SegmenterRecipe, "segmenter", "adapt"), self._base.segmenter.config
        crop = min(recipe.crop, max(64, int(math.sqrt(config.pixels)) // 32 * 32))
        recipe = recipe.model_copy(update={"model": config, "batch": max(recipe.batch, processes.size()), "crop": crop})

        def label(excerpt: str) -> list[Example]:
            frames = evenly(list(open_source(excerpt)), self._frames_each(len(trained)))
            return [self._labelled(frame, recipe.distillation.threshold) for frame in frames]

        examples = [example for labelled in processes.share_out(label, trained, "teacher") for example in labelled]
        classes, fitted = self._base.classes, self._work / "fitted"
        words = f"{len(examples)} frames, model-labelled by teacher {self._teacher.fingerprint}"
        data = SegmenterData(classes, [Pool(examples, len(classes), 1.0, words)], [])
        self._fit(task := SegmenterTask(recipe, data), fitted)
        if processes.leads():
            new, old = (load_checkpoint(f / "segmenter.safetensors", "segmenter") for f in (fitted, self._old))
            mixed = {name: own.float().lerp(old.tensors[name].float(), KEPT_SHARE) for name, own in new.tensors.items()}
            task.model.load_state_dict(mixed)
            save_checkpoint(self._work / "segmenter.safetensors", task.model, new.card)

    def _fit_forecaster(self, trained: Sequence[str], held: Sequence[str]) -> None:
        recipe, config = load_recipe(ForecasterRecipe, "forecaster", "adapt"), self._base.forecaster.config
        model = config if isinstance(config, FusionConfig) else recipe.model
        recipe = recipe.model_copy(update={"model": model, "batch": max(recipe.batch, processes.size())})
        segmenter, base = load_segmenter(self._work)
        trained = evenly(trained, round(FORECAST_SHARE * self._most_excerpts))
        self._fit(ForecasterTask(recipe, segmenter, base, trained, held[:1], ReadOptions(), self._device), self._work)

    def _write(self, chosen: Path) -> None:
        with staged(self._out) as draft:
            draft.mkdir()
            for kind in KINDS:
                shutil.copyfile(chosen / f"{kind}.safetensors", draft / f"{kind}.safetensors")

    def run(self) -> Outcome:
        """Writes the new weights if they are better, and otherwise a copy of the old ones."""
        once, (trained, held, words) = self._plan.once, self._excerpts()
        before = once("before", lambda: self._score(self._old, held))
        once("segmenter", lambda: self._fit_segmenter(trained))
        once("forecaster", lambda: self._fit_forecaster(trained, held))
        outcome = Outcome(words, before, once("after", lambda: self._score(self._work, held)))
        processes.by_leader(lambda: self._write(self._work if outcome.better else self._old))
        self._plan.discard()
        return outcome
