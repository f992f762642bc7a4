"""What a network tells the training loop: its examples, its loss and its scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.checkpoint import Card, Checkpoint
from f2mf_ros.system import processes
from f2mf_ros.training.muon import Muon
from f2mf_ros.training.recipes import Recipe

Batch = dict[str, Tensor]
Sampler = Callable[[np.random.Generator], dict[str, Any]]


class Task(ABC):
    """What differs between the networks' training."""

    model: nn.Module
    card: Card
    recipe: Recipe
    device = torch.device("cpu")  # where it trains
    done = 0.0  # the share of the run that is behind it, by the steps or the clock
    batches_on_device = False  # `batch` makes its tensors on `device`, so no worker process can do it
    # A step can be replayed as a CUDA graph: batches come in few shapes, and `loss` does the same work at each step.
    # It reads no value back from the GPU, and no Python value that changes, such as `done`.
    capturable = False
    phase = ""  # `set_training` changes it when `loss` starts to do other work, which gets a graph of its own

    def to(self, device: torch.device) -> None:
        """Called once before training. A task that keeps data on the device moves it there too."""
        self.device = device
        self.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def sample(self, rng: np.random.Generator) -> dict[str, Any]:
        """One training example. A task has this, or a `batch` of its own."""
        raise NotImplementedError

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
        """This process's part of a step's batch. With `batches_on_device`, torch is seeded for the step."""
        recipe = self.recipe
        draw = self.sampler(np.random.default_rng([recipe.seed, step]), step / recipe.steps)
        mine = range(processes.rank(), recipe.batch, processes.size())
        return default_collate([draw(np.random.default_rng([recipe.seed, step, 1 + i])) for i in mine])

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        """Parameters, each group with its share of the learning rate and the decay."""
        return [(list(self.model.parameters()), 1.0)]

    def optimizer(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        """Each group's `lr` is set before each step. It is a tensor on the device if the step becomes a CUDA graph."""
        on_gpu, kind = self.device.type == "cuda", Muon if self.recipe.muon else torch.optim.AdamW
        return kind(groups, fused=on_gpu, foreach=not on_gpu, capturable=torch.is_tensor(groups[0]["lr"]))

    def set_training(self, done: float) -> None:
        """Before each step. `done` is the share of the run that is behind it."""
        self.model.train(done < self.recipe.settle_norms)
