"""Suiting a set of weights to a camera, with no labels: the teacher labels frames, and later frames are the targets.

Each stage leaves its result in a work folder, so that a second call goes on where the first stopped.
"""

import json
import logging
import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from f2mf_ros import team
from f2mf_ros.classes import UNLABELLED
from f2mf_ros.errors import F2MFError
from f2mf_ros.files import staged, write_whole
from f2mf_ros.io.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.sources import open_source
from f2mf_ros.metrics import Confusion
from f2mf_ros.models.checkpoint import load_checkpoint, save_checkpoint
from f2mf_ros.models.weights import find_weights, load_segmenter, load_weights
from f2mf_ros.runtime.backends import Backend
from f2mf_ros.runtime.engine import Encoder
from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline
from f2mf_ros.runtime.region import Mask, window
from f2mf_ros.training.clips import ClipCache, gather_clips
from f2mf_ros.training.excerpts import SECONDS, write_excerpts
from f2mf_ros.training.forecaster import ForecasterTask
from f2mf_ros.training.labels import Example
from f2mf_ros.training.lessons import Lessons, Pool
from f2mf_ros.training.loop import Run, Task, Trainer
from f2mf_ros.training.recipes import ForecasterRecipe, SegmenterRecipe, load_recipe
from f2mf_ros.training.segmenter import SegmenterTask
from f2mf_ros.training.teacher import Teacher

log = logging.getLogger(__name__)

KINDS = ("segmenter", "forecaster")
HELD_OUT = 5  # one in so many drives, or of the one drive's excerpts
EXCERPTS_A_MINUTE = {"cpu": 3, "cuda": 20}  # of the budget, for each process
FRAMES_AN_EXCERPT = (4, 10)  # that the teacher labels: more if the drives are short for the budget
KEPT_SHARE = 0.35  # of the old segmenter in the new one. A few scenes would make it forget all others.
SHARES = {"segmenter": 0.62, "forecaster": 0.6}  # of the time that is left when each starts
LEAST_MINUTES = 0.02
MASK_SIZE = (1080, 1920)

Scores = dict[str, float]


@dataclass(frozen=True)
class Job:
    drives: Sequence[str]
    options: ReadOptions
    crop: tuple[float, ...]
    mask: Path | None
    weights: str
    minutes: float


@dataclass(frozen=True)
class Outcome:
    held_out: str
    before: Scores
    after: Scores

    @property
    def better(self) -> bool:
        """In sum, and not at the cost of either the present or the forecast."""
        gains = [self.after[name] - self.before[name] for name in self.before]
        return all(gain >= 0 for gain in gains) and sum(gains) > 0


def _evenly(items: Sequence[Any], most: int) -> list[Any]:
    return [items[i] for i in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


class Adaptation:
    def __init__(self, job: Job, teacher: Teacher, out: Path, device: torch.device, workers: int) -> None:
        self._job, self._teacher, self._out, self._device, self._workers = job, teacher, out, device, workers
        self._work, self._started = out.with_name(f"{out.name}.partial"), time.monotonic()
        self._old, self._base = find_weights(job.weights), load_weights(job.weights)
        if teacher.classes != self._base.classes:
            raise F2MFError("the teacher has other classes than the weights: make one with `f2mf train teacher`")
        hidden = Mask(job.mask).hidden(MASK_SIZE)
        self._hidden = None if hidden is None else hidden[window(job.crop, MASK_SIZE)].view(np.uint8)
        identity = repr((job, teacher.fingerprint, self._base.fingerprint, self._base.forecaster_fingerprint))
        self._plan = team.by_leader(lambda: self._open_plan(identity))
        self._spent_before = self._plan["seconds"]

    def _open_plan(self, identity: str) -> dict[str, Any]:
        if self._out.exists() and not (self._out.is_dir() and not any(self._out.iterdir())):
            raise F2MFError(f"{self._out} exists, and weights are never replaced: choose another --out")
        plan = {"identity": identity, "seconds": 0.0}
        if not self._work.exists():
            with staged(self._work) as draft:
                draft.mkdir()
                (draft / "plan.json").write_text(json.dumps(plan))
            return plan
        path = self._work / "plan.json"
        if not path.is_file() or (plan := json.loads(path.read_text()))["identity"] != identity:
            raise F2MFError(f"{self._work} is from a run with other drives or settings: delete it, or change --out")
        log.info("resuming from %s", self._work)
        return plan

    @property
    def _spent(self) -> float:
        return self._spent_before + time.monotonic() - self._started

    @property
    def _most_excerpts(self) -> int:
        return max(2 * HELD_OUT, round(EXCERPTS_A_MINUTE[self._device.type] * team.size() * self._job.minutes))

    def _frames_each(self, excerpts: int) -> int:
        fewest, most = FRAMES_AN_EXCERPT
        return min(most, max(fewest, fewest * self._most_excerpts // excerpts))

    def _once(self, stage: str, work: Any) -> Any:
        """The result of `work`, from the plan if an earlier call got this far."""
        if stage not in self._plan:
            self._plan[stage] = team.gather(work())[0]
            if team.leads():
                write_whole(self._work / "plan.json", json.dumps(self._plan | {"seconds": self._spent}).encode())
        return self._plan[stage]

    def _excerpts(self) -> tuple[list[str], list[str], str]:
        """Those to train on, those that are held out, and words for the latter. The names are in the work folder."""
        job = self._job
        most = self._most_excerpts

        def cut(index: int) -> list[str]:
            folder, pixels = self._work / "excerpts" / f"{index:05}", 2 * self._base.segmenter.config.pixels
            try:
                if not folder.exists():
                    frames = open_source(job.drives[index], job.options)
                    write_excerpts(folder, frames, 2 * math.ceil(most / len(job.drives)), job.crop, pixels)
            except F2MFError as error:
                if len(job.drives) == 1:
                    raise
                log.warning("left out %s: %s", job.drives[index], error)
                return []
            return sorted(str(path.relative_to(self._work)) for path in folder.iterdir())

        cuts = team.share_out(cut, range(len(job.drives)), "excerpts")
        usable = [(drive, excerpts) for drive, excerpts in zip(job.drives, cuts, strict=True) if excerpts]
        if sum(map(len, cuts)) < 2:
            team.by_leader(lambda: shutil.rmtree(self._work))
            raise F2MFError(f"adapting takes at least two stretches of {SECONDS:g} s without a gap")
        if len(usable) == 1:
            drive, excerpts = usable[0]
            start = -max(1, len(excerpts) // HELD_OUT)
            trained, held, words = excerpts[:start], excerpts[start:], f"the end of {drive}"
        else:
            apart = usable[HELD_OUT // 2 :: HELD_OUT] or usable[-1:]
            trained = [excerpt for entry in usable if entry not in apart for excerpt in entry[1]]
            held, words = [e for _, excerpts in apart for e in excerpts], ", ".join(drive for drive, _ in apart)
        return _evenly(trained, most), _evenly(held, max(2, most // HELD_OUT)), words

    def _labelled(self, frame: Frame, threshold: float = 0.0) -> Example:
        labels = self._teacher.label(frame.rgb, threshold)
        if self._hidden is not None:
            labels[cv2.resize(self._hidden, labels.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0] = UNLABELLED
        return frame.rgb, labels

    def _score(self, weights: Path, held: Sequence[str]) -> Scores:
        """mIoU against the teacher, on the later frames of each excerpt: of their own map, and of its forecast."""
        pipeline = Pipeline(HORIZONS[:1], str(self._device), weights)
        classes, horizon = len(pipeline.classes), pipeline.horizons[0]

        def count(excerpt: str) -> np.ndarray:
            frames, (present, forecast) = list(open_source(excerpt)), (Confusion(classes), Confusion(classes))
            pipeline.reset()
            results = [pipeline.step(frame.rgb, frame.stamp_ns) for frame in frames]
            for index in _evenly(range(len(frames) * 2 // 5, len(frames)), self._frames_each(len(held) * HELD_OUT)):
                wanted = frames[index].stamp_ns - horizon * NS_PER_S
                origin = min(results[:index], key=lambda result: abs(result.stamp_ns - wanted))
                truth = self._labelled(frames[index])[1]
                present.add(truth, results[index].labels)
                if origin.forecasts:
                    forecast.add(truth, origin.forecasts[0].labels)
            return np.stack([present.counts, forecast.counts])

        counts = np.sum(team.share_out(count, held, "scoring"), 0)
        names = ("present", f"{horizon:g} s ahead")
        return {name: Confusion(classes, part).miou() for name, part in zip(names, counts, strict=True)}

    def _fit(self, task: Task, out: Path) -> None:
        kind = task.card.kind
        task.start_from(load_checkpoint(self._old / f"{kind}.safetensors", kind))
        left = self._job.minutes - self._spent / 60
        minutes = self._once(f"{kind} minutes", lambda: max(LEAST_MINUTES, SHARES[kind] * left))
        log.info("training the %s for %.1f minutes", kind, minutes)
        Trainer(task, Run(out, self._device, self._workers, fit_minutes=minutes)).train()

    def _fit_segmenter(self, trained: Sequence[str], held: Sequence[str]) -> None:
        recipe = load_recipe(SegmenterRecipe, "segmenter", "adapt")
        changes = {"model": self._base.segmenter.config, "batch": max(recipe.batch, 2 * team.size())}
        crop = min(recipe.crop, max(64, int(math.sqrt(self._base.segmenter.config.pixels)) // 32 * 32))
        recipe = recipe.model_copy(update=changes | {"crop": crop})

        def label(excerpt: str) -> list[Example]:
            frames = _evenly(list(open_source(excerpt)), self._frames_each(len(trained)) + 1)[:-1]
            return [self._labelled(frame, recipe.distillation.threshold) for frame in frames]

        examples = [example for labelled in team.share_out(label, trained, "teacher") for example in labelled]
        classes, last = self._base.classes, self._labelled(list(open_source(held[0]))[-1])
        words = f"{len(examples)} frames, model-labelled by teacher {self._teacher.fingerprint}"
        lessons = Lessons(classes, [last], [Pool(examples, range(len(examples)), len(classes))], [1.0], [words])
        lessons.add_streets(recipe)
        self._fit(task := SegmenterTask(recipe, lessons), self._work / "fitted")
        if team.leads():
            new, old = (
                load_checkpoint(f / "segmenter.safetensors", "segmenter") for f in (self._work / "fitted", self._old)
            )
            task.model.load_state_dict(
                {
                    name: tensor.float().lerp(old.tensors[name].float(), KEPT_SHARE)
                    for name, tensor in new.tensors.items()
                }
            )
            save_checkpoint(
                self._work / "segmenter.safetensors", task.model, new.card.model_copy(update={"scores": {}})
            )

    def _fit_forecaster(self, trained: Sequence[str], held: Sequence[str]) -> None:
        recipe = load_recipe(ForecasterRecipe, "forecaster", "adapt")
        recipe = recipe.model_copy(
            update={"model": self._base.forecaster.config, "batch": max(recipe.batch, team.size())}
        )
        segmenter, base = load_segmenter(self._work)
        encoder = Encoder(segmenter, base.fingerprint, Backend("auto", self._device))
        cache = ClipCache(self._work, encoder, base.fingerprint, recipe, ReadOptions())
        clips, held_clips, _ = gather_clips(cache, trained, held[:1], recipe)
        words = [f"{len(trained)} excerpts of {SECONDS:g} s from: {', '.join(Path(d).name for d in self._job.drives)}"]
        self._fit(ForecasterTask(recipe, segmenter, base, clips, held_clips, words), self._work)

    def _finish(self, chosen: Path) -> None:
        with staged(self._out) as draft:
            draft.mkdir()
            for kind in KINDS:
                shutil.copyfile(chosen / f"{kind}.safetensors", draft / f"{kind}.safetensors")
        shutil.rmtree(self._work)

    def run(self) -> Outcome:
        """Writes the new weights if they are better, and otherwise a copy of the old ones."""
        *names, words = self._once("excerpts", self._excerpts)
        trained, held = ([str(self._work / name) for name in part] for part in names)
        before = self._once("before", lambda: self._score(self._old, held))
        self._once("segmenter", lambda: self._fit_segmenter(trained, held))
        self._once("forecaster", lambda: self._fit_forecaster(trained, held))
        outcome = Outcome(words, before, self._once("after", lambda: self._score(self._work, held)))
        team.by_leader(lambda: self._finish(self._work if outcome.better else self._old))
        return outcome
