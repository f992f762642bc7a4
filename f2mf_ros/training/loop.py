"""The one training loop. A step depends only on the seed and its number, so a resumed run equals an unbroken one."""

import json
import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, default_collate

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.checkpoint import Card, Checkpoint, save_checkpoint
from f2mf_ros.system import processes
from f2mf_ros.system.files import staged
from f2mf_ros.system.processes import progress_bar
from f2mf_ros.training.parallel import SharedBatchNorm, average_gradients
from f2mf_ros.training.recipes import Recipe

log = logging.getLogger(__name__)

SAVE_EVERY_S = 60

Batch = dict[str, Tensor]
Sampler = Callable[[np.random.Generator], dict[str, Any]]


class Task(ABC):
    """What differs between the networks' training."""

    model: nn.Module
    card: Card
    recipe: Recipe

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> dict[str, Any]:
        """One training example."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    @abstractmethod
    def validate(self, device: torch.device) -> dict[str, float]:
        """Scores on held-out data. The first one chooses the checkpoint, and higher is better."""

    def start_from(self, earlier: Checkpoint) -> None:
        """Takes the weights of an earlier run as the first ones. The card keeps that run's story."""
        if earlier.card.classes != self.card.classes:
            raise F2MFError(f"cannot start from {earlier.path}: it was trained on other classes")
        try:
            self.model.load_state_dict(earlier.tensors)
        except RuntimeError as error:
            raise F2MFError(f"cannot start from {earlier.path}: its layers are not those of the recipe") from error
        story = {"fingerprint": earlier.fingerprint, **earlier.card.training}
        self.card = self.card.model_copy(update={"training": {**self.card.training, "started_from": story}})

    def sampler(self, rng: np.random.Generator, done: float) -> Sampler:
        """What draws the examples of one batch. `done` is the share of the steps that are behind it."""
        return self.sample

    def batch(self, step: int) -> Batch:
        """This process's part of a step's batch."""
        recipe = self.recipe
        draw = self.sampler(np.random.default_rng([recipe.seed, step]), step / recipe.steps)
        mine = range(processes.rank(), recipe.batch, processes.size())
        return default_collate([draw(np.random.default_rng([recipe.seed, step, 1 + i])) for i in mine])

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        """Parameters, each group with its share of the learning rate and the decay."""
        return [(list(self.model.parameters()), 1.0)]

    def set_training(self, done: float) -> None:
        """Before each step. `done` is the share of the run that is behind it."""
        self.model.train(done < self.recipe.settle_norms)


@dataclass(frozen=True)
class Run:
    out: Path
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    workers: int = 0  # processes that prepare batches
    minutes: float = math.inf  # stop after this long, ready to resume
    fit_minutes: float = math.inf  # the whole run ends by then: the schedule follows the clock if that is ahead


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    best: float = -math.inf


class _Batches(Dataset[Batch]):
    def __init__(self, task: Task) -> None:
        self.task = task

    def __getitem__(self, step: int) -> Batch:
        return self.task.batch(step)


def learning_rate(recipe: Recipe, step: int, done: float) -> float:
    cosine = (1 + math.cos(math.pi * done)) / 2
    rate = recipe.final_learning_rate + (recipe.learning_rate - recipe.final_learning_rate) * cosine
    return rate * min(1.0, (step + 1) / (recipe.warm_up + 1))


class Trainer:
    """Writes the best checkpoint so far to `<kind>.safetensors`, and what resuming needs to `<kind>.resume`."""

    def __init__(self, task: Task, run: Run) -> None:
        if task.recipe.batch < processes.size():
            raise F2MFError(
                f"a batch of {task.recipe.batch} is too small for {processes.size()} processes: raise `batch`"
            )
        self.task, self.run = task, run
        self.checkpoint = run.out / f"{task.card.kind}.safetensors"
        self.state_file = self.checkpoint.with_suffix(".resume")
        task.model.to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        decay = task.recipe.weight_decay
        groups = [
            {"params": group, "share": share, "weight_decay": decay * share} for group, share in task.parameter_groups()
        ]
        self.optimizer = torch.optim.AdamW(groups, foreach=True)
        self.scaler = torch.amp.GradScaler(run.device.type, enabled=run.device.type == "cuda")
        self.identity = task.card.model_dump_json() + task.recipe.model_dump_json()
        self.parts: dict[str, Any] = {"model": task.model, "optimizer": self.optimizer, "scaler": self.scaler}
        self.progress = Progress()
        if self.state_file.exists():
            self._resume()
        elif self.checkpoint.exists():
            raise F2MFError(f"{self.checkpoint} exists and is not from a run that can be resumed: choose another --out")
        processes.gather(None)  # Nobody writes before all have looked.

    @property
    def done(self) -> float:
        """The share of the run that is behind it."""
        return max(self.progress.step / self.task.recipe.steps, self.progress.seconds / (60 * self.run.fit_minutes))

    def _is_this_run(self, identity: str) -> bool:
        """Compared as settings and not as text, so that a field that a later release adds does not end a run."""
        card, end = json.JSONDecoder().raw_decode(identity)
        recipe = json.loads(identity[end:])
        try:
            same_recipe = type(self.task.recipe).model_validate(recipe) == self.task.recipe
        except ValidationError:
            return False
        ours = self.task.card.model_dump(mode="json")
        return same_recipe and all(card[field] == ours[field] for field in ("classes", "training", "segmenter"))

    def _resume(self) -> None:
        try:
            state = torch.load(self.state_file, self.run.device, weights_only=True)
        except Exception as error:
            raise F2MFError(f"{self.state_file} is damaged: choose another --out to start again") from error
        if not self._is_this_run(state["identity"]):
            raise F2MFError(f"{self.run.out} holds a run with another recipe or other data: choose another --out")
        for name, part in self.parts.items():
            if state[name]:  # A run from a CPU has no scaler state.
                part.load_state_dict(state[name])
        self.progress = Progress(**state["progress"])
        log.info("resuming at step %d of %d", self.progress.step, self.task.recipe.steps)

    def _save_state(self) -> None:
        if not processes.leads():
            return
        state = {name: part.state_dict() for name, part in self.parts.items()}
        with staged(self.state_file) as draft:
            torch.save({**state, "identity": self.identity, "progress": asdict(self.progress)}, draft)

    def _step(self, batch: Batch) -> float:
        recipe, device = self.task.recipe, self.run.device
        torch.manual_seed(recipe.seed * 1_000_003 + self.progress.step)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(recipe, self.progress.step, self.done) * group["share"]
        self.task.set_training(self.done)
        norms = SharedBatchNorm() if processes.size() > 1 else nullcontext()
        with torch.autocast(device.type, enabled=device.type == "cuda"), norms:
            loss = self.task.loss({name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()})
        if not loss.isfinite():
            raise F2MFError(f"the loss is {loss.item()} at step {self.progress.step}: lower learning_rate")
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        average_gradients(self.task.model.parameters())
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.task.model.parameters(), 5.0, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.progress.step += 1
        return loss.item()

    def _validate(self) -> None:
        task, progress = self.task, self.progress
        task.model.eval()
        with torch.no_grad():
            scores = {
                name: round(score, 3) for name, score in task.validate(self.run.device).items() if math.isfinite(score)
            }
        log.info(", ".join([f"step {progress.step}", *(f"{name} {score:g}" for name, score in scores.items())]))
        if (score := next(iter(scores.values()), -math.inf)) >= progress.best:
            progress.best = score
            training = {**task.card.training, "recipe": task.recipe.model_dump(mode="json")}
            training |= {"steps": progress.step, "minutes": round(progress.seconds / 60, 1)}
            save_checkpoint(
                self.checkpoint, task.model, task.card.model_copy(update={"training": training, "scores": scores})
            )

    def train(self) -> bool:
        """Whether the run is complete."""
        recipe, progress = self.task.recipe, self.progress
        steps = range(progress.step, recipe.steps if self.done < 1 else 0)
        batches = DataLoader(
            _Batches(self.task),
            None,
            sampler=steps,
            num_workers=self.run.workers,
            pin_memory=self.run.device.type == "cuda",
        )
        self._save_state()
        started = saved = time.monotonic()
        earlier = progress.seconds
        count = recipe.steps if math.isinf(self.run.fit_minutes) else math.inf
        with progress_bar(batches, self.task.card.kind, "step", total=count, initial=progress.step) as bar:
            for batch in bar:
                bar.set_postfix(loss=f"{self._step(batch):.3f}", refresh=False)
                now = time.monotonic()
                elapsed = processes.gather(now - started)[0]  # All stop at the same step.
                progress.seconds = earlier + elapsed
                due = progress.step % recipe.validate_every == 0 or self.done >= 1
                out_of_time = elapsed > 60 * self.run.minutes
                if due and processes.leads():
                    self._validate()
                if due or out_of_time or now - saved > SAVE_EVERY_S:
                    self._save_state()
                    saved = now
                if out_of_time or self.done >= 1:
                    break
        processes.gather(None)  # The files are whole before anybody goes on.
        return self.done >= 1
