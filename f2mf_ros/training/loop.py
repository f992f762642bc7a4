"""The one training loop. A step depends only on the seed and its number, so a resumed run equals an unbroken one."""

import logging
import math
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.checkpoint import save_checkpoint
from f2mf_ros.system import processes
from f2mf_ros.system.files import staged
from f2mf_ros.system.processes import progress_bar
from f2mf_ros.training.recipes import Recipe
from f2mf_ros.training.step import Step
from f2mf_ros.training.task import Batch, Sampler, Task

__all__ = ["Batch", "Run", "Sampler", "Task", "Trainer", "learning_rate"]

log = logging.getLogger(__name__)

SAVE_EVERY_S = 60
LOG_EVERY_S = 20
READ_LOSS_EVERY = 50  # steps. Reading it waits for the GPU, which also keeps the host from running far ahead.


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


class _Meter:
    """Logs the mean loss and the steps a second. The loss is summed on the device, and read seldom."""

    def __init__(self, device: torch.device, step: int) -> None:
        self._sum, self._first_step, self._since = torch.zeros((), device=device), step, time.monotonic()

    def add(self, loss: Tensor) -> None:
        self._sum += loss

    def read(self, step: int, last: bool) -> float:
        """The mean loss since the last line in the log."""
        loss, now = self._sum.item() / (step - self._first_step), time.monotonic()
        if not math.isfinite(loss):
            raise F2MFError(f"the loss became {loss} by step {step}: lower learning_rate")
        if last or now - self._since > LOG_EVERY_S:
            log.info("step %d, loss %.4g, %.1f steps/s", step, loss, (step - self._first_step) / (now - self._since))
            self._first_step, self._since = step, now
            self._sum.zero_()
        return loss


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
        self._step = Step(task, run.device)
        self._identity = {"card": task.card.model_dump(mode="json"), "recipe": task.recipe.model_dump(mode="json")}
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

    def _resume(self) -> None:
        try:
            state = torch.load(self.state_file, self.run.device, weights_only=True)
        except Exception as error:
            raise F2MFError(f"{self.state_file} is damaged: choose another --out to start again") from error
        if state["identity"] != self._identity:
            raise F2MFError(
                f"{self.run.out} holds a run with another recipe, other data or of another release: choose another"
                " --out, and go on from its weights with --start"
            )
        self.task.model.load_state_dict(state["model"])
        self._step.load_state_dict(state["step"])
        self.progress = Progress(**state["progress"])
        log.info("resuming at step %d of %d", self.progress.step, self.task.recipe.steps)

    def _save_state(self) -> None:
        if not processes.leads():
            return
        state = {"model": self.task.model.state_dict(), "step": self._step.state_dict()}
        with staged(self.state_file) as draft:
            torch.save({**state, "identity": self._identity, "progress": asdict(self.progress)}, draft)

    def _batches(self) -> Iterable[Batch | None]:
        """One for each step that is left: None where the task makes it on the device."""
        steps = range(self.progress.step, self.task.recipe.steps if self.done < 1 else 0)
        if self.task.batches_on_device:
            return (None for _ in steps)
        pinned = self.run.device.type == "cuda"
        return DataLoader(_Batches(self.task), None, sampler=steps, num_workers=self.run.workers, pin_memory=pinned)

    def _advance(self, batch: Batch | None) -> Tensor:
        task, step = self.task, self.progress.step
        seed = (task.recipe.seed * 1_000_003 + step) * processes.size() + processes.rank()
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would take a millisecond.
        if self.run.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        task.done = self.done
        task.set_training(task.done)
        loss = self._step(task.batch(step) if batch is None else batch, learning_rate(task.recipe, step, task.done))
        self.progress.step += 1
        return loss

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
        self._save_state()
        started = time.monotonic()
        earlier, meter = progress.seconds, _Meter(self.run.device, progress.step)
        saved = validated = 0.0  # seconds after the start
        count = recipe.steps if math.isinf(self.run.fit_minutes) else math.inf
        with progress_bar(self._batches(), self.task.card.kind, "step", total=count, initial=progress.step) as bar:
            for batch in bar:
                meter.add(self._advance(batch))
                elapsed = processes.gather(time.monotonic() - started)[0]  # All stop at the same step.
                progress.seconds = earlier + elapsed
                last = self.done >= 1 or elapsed > 60 * self.run.minutes
                overdue = 0 < recipe.validate_every_s < elapsed - validated
                validate = progress.step % recipe.validate_every == 0 or overdue or self.done >= 1
                save = validate or last or elapsed - saved > SAVE_EVERY_S
                if save or progress.step % READ_LOSS_EVERY == 0:  # So a run that has diverged saves nothing.
                    bar.set_postfix(loss=f"{meter.read(progress.step, last):.3f}", refresh=False)
                if validate:
                    processes.by_leader(self._validate)
                    validated = processes.gather(time.monotonic() - started)[0]
                if save:
                    self._save_state()
                    saved = elapsed
                if last:
                    break
        processes.gather(None)  # The files are whole before anybody goes on.
        return self.done >= 1
