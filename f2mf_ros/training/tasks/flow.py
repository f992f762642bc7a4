"""Training a flow network with the multi-scale endpoint loss."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import default_collate

from f2mf_ros.datasets.flow_sets import FlowPair
from f2mf_ros.datasets.synthetic.flying import FlyingCutOuts
from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.flow import warping_error
from f2mf_ros.evaluation.metrics import FlowError
from f2mf_ros.inference.graphs import FlowGraph
from f2mf_ros.models.checkpoint import Card, Checkpoint
from f2mf_ros.models.flow.flownet import Match
from f2mf_ros.models.flow.pyramid import offsets
from f2mf_ros.models.flow.weights import build_flow_network
from f2mf_ros.runtime.flow import network_flow
from f2mf_ros.runtime.variational import resized_flow
from f2mf_ros.system import processes
from f2mf_ros.training.data.flow import READERS, FlowData, crop_pair, draw_light, generated_pairs, relight, taught
from f2mf_ros.training.labels import hold_out
from f2mf_ros.training.parallel import mean, total
from f2mf_ros.training.recipes.flow import FlowRecipe
from f2mf_ros.training.task import Batch, Task

Rng = np.random.Generator

SCALE_WEIGHTS = (1.0, 0.5, 0.25, 0.25, 0.25)  # the finest first
TRUTH_STRIDE = 2  # that of the finest flow that a network gives
HELD_OUT = 0.03  # of the pairs with true flow, if no others are given
VALIDATION_SIZE = (384, 512)
RENDERED_SIZE, RENDERED_SEED = (256, 320), 2  # The pairs for scoring have seeds 0 and 1.


def _pooled(truth: Tensor, size: torch.Size) -> tuple[Tensor, Tensor]:
    """The mean of the known flow in each cell, and the share that is known. `truth`'s third channel marks the known."""
    flow, known = F.avg_pool2d(truth, truth.shape[-1] // size[-1]).split([2, 1], 1)
    return flow / known.clamp_min(1e-6), known[:, 0]


def _match_loss(match: Match, truth: Tensor) -> Tensor:
    """Cross-entropy against the true offset, which is shared among the four cells around it."""
    flow, known = _pooled(truth, match.start.shape)
    rest = (flow * (flow.shape[-1] / (TRUTH_STRIDE * truth.shape[-1])) - match.start).permute(0, 2, 3, 1)
    window = offsets(flow.device, math.isqrt(match.scores.shape[1]))
    x, y = ((1 - (rest[..., i, None] - window[:, i]).abs()).clamp_min(0) for i in (0, 1))
    return -mean((x * y * match.scores.permute(0, 2, 3, 1).log_softmax(3)).sum(3) * known)


class FlowTask(Task):
    recipe: FlowRecipe
    capturable = True

    def __init__(self, recipe: FlowRecipe, data: FlowData, held_out: FlowData) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.model = recipe, build_flow_network(recipe.model)
        self.true_pairs = [(found, index) for found in data.sets for index in range(len(found))]
        self.held_pairs = [(found, index) for found in held_out.sets for index in range(len(found))]
        if len(self.true_pairs) > 1 and not self.held_pairs:
            parts = hold_out(len(self.true_pairs), HELD_OUT)
            self.true_pairs, self.held_pairs = ([self.true_pairs[i] for i in part] for part in parts)
        with ThreadPoolExecutor(READERS) as teachers:
            self.taught_pairs = list(teachers.map(lambda both: taught(*both), data.neighbours if recipe.taught else []))
        self.stored_odds = np.array([bool(self.true_pairs), recipe.taught * bool(self.taught_pairs)])
        stored, generated = self.stored_odds.sum(), recipe.generated * bool(data.pictures)
        if not stored + generated:
            raise F2MFError("there is nothing to train on: give pairs with true flow, or set `generated` above 0")
        # Every batch has the same mix, so that its shapes are fixed.
        self.stored_count = min(math.ceil(recipe.batch * stored / (stored + generated)), recipe.batch - bool(generated))
        self.flying = FlyingCutOuts(data.pictures, np.random.default_rng([recipe.seed, 0, 0]))
        self.rendered_motions = np.geomspace(*recipe.motion, recipe.rendered if generated else 0)
        self.rendered: list[FlowPair] = []
        if len(self.rendered_motions):
            motions = processes.progress_bar(self.rendered_motions, "rendering", "pair")
            self.rendered = generated_pairs(data.pictures, RENDERED_SIZE, motions, RENDERED_SEED, relit=False)
        self.held_pictures = held_out.pictures or data.pictures[:: max(1, len(data.pictures) // 64)]
        self.held_neighbours = held_out.neighbours[:: max(1, len(held_out.neighbours) // 16)]
        self.card = Card(kind="flow", architecture=recipe.model.model_dump(), training={"data": data.words})

    def to(self, device: torch.device) -> None:
        super().to(device)
        self.flying.to(device)

    def start_from(self, earlier: Checkpoint) -> None:
        """A pyramid may gain its learned refinement."""
        new = {name: tensor for name, tensor in self.model.state_dict().items() if name.startswith("refinement.")}
        super().start_from(replace(earlier, tensors=new | earlier.tensors))

    def _stored_pair(self, rng: Rng, motion: float | None) -> FlowPair:
        """A rendered pair of about that `motion` or, with None, one with true flow or from a drive."""
        if motion is not None:
            return self.rendered[np.abs(self.rendered_motions - motion).argmin()]
        if rng.random() * self.stored_odds.sum() < self.stored_odds[0]:
            found, index = self.true_pairs[rng.integers(len(self.true_pairs))]
            return found[index]
        return self.taught_pairs[rng.integers(len(self.taught_pairs))]

    def batch(self, step: int) -> Batch:
        """The stored pairs, the scenes of those that are still to be rendered, and the light of both."""
        recipe, rng = self.recipe, np.random.default_rng([self.recipe.seed, step])
        mine = np.arange(processes.rank(), recipe.batch, processes.size())
        is_stored = mine < (recipe.batch if self.rendered else self.stored_count)
        reach = min(1, 0.5 + 0.5 * max(self.done, step / recipe.steps) / recipe.ease_in) if recipe.ease_in else 1
        low, high = np.log(recipe.motion)
        motions = np.exp(low + reach * (high - low) * rng.random(recipe.batch) ** 0.7)
        batch = {name: values[mine] for name, values in draw_light(rng, recipe.batch).items()}
        scenes = self.flying.scenes(rng, recipe.crop, motions)
        batch |= {name: values[mine[~is_stored]] for name, values in scenes.items()}

        def cropped(index: int) -> dict[str, np.ndarray]:
            own_rng = np.random.default_rng([recipe.seed, step, 1 + index])
            pair = self._stored_pair(own_rng, motions[index] if index >= self.stored_count else None)
            first, second, flow = crop_pair(own_rng, pair, recipe.crop)
            return {"stored_pictures": np.stack([first, second]), "stored_flow": flow}

        return batch | default_collate([cropped(index) for index in mine[is_stored]]) if is_stored.any() else batch

    def _pairs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Bx2x3xHxW pictures in 0..1, and their Bx2xHxW flow, which is NaN where it is unknown."""
        parts = []
        with torch.autocast(self.device.type, enabled=False):
            if "stored_flow" in batch:
                parts.append((batch["stored_pictures"].movedim(4, 2) / 255, batch["stored_flow"].movedim(3, 1)))
            if len(batch["moves"]):
                parts.append(self.flying(batch, self.recipe.crop))
            pictures, flow = (torch.cat(tensors) for tensors in zip(*parts, strict=True))
            return relight(pictures, batch), flow

    def loss(self, batch: Batch) -> Tensor:
        pictures, flow = self._pairs(batch)
        truth = F.avg_pool2d(torch.cat([flow.nan_to_num(), flow[:, :1].isfinite()], 1), TRUTH_STRIDE)
        pyramid = self.model(*pictures.unbind(1))
        losses = []
        for weight, estimated in zip(SCALE_WEIGHTS, pyramid.flows, strict=False):
            wanted, known = _pooled(truth, estimated.shape)
            error = ((estimated - wanted).square().sum(1) + 1e-3) ** (self.recipe.loss_power / 2)
            losses.append(weight * total((error * known).sum()) / total(known.sum()).clamp_min(1))
        if self.recipe.match_loss:
            losses += [self.recipe.match_loss * _match_loss(match, truth) for match in pyramid.matches]
        return torch.stack(losses).sum()

    @cached_property
    def validation_pairs(self) -> list[FlowPair]:
        """Held-out pairs with true flow, or else fresh generated ones with small to large motions."""
        count = self.recipe.validation_samples
        if self.held_pairs:
            return [found[index] for found, index in self.held_pairs[:: max(1, len(self.held_pairs) // count)]]
        return generated_pairs(self.held_pictures, VALIDATION_SIZE, np.geomspace(*self.recipe.motion, count))

    def validate(self, device: torch.device) -> dict[str, float]:
        def flow_of(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            flow, unit = network_flow(FlowGraph(self.model), device, self.recipe.model.pixels, first, second)
            return resized_flow(flow, first.shape[:2], unit)

        ours, zero = FlowError(), FlowError()
        for pair in self.validation_pairs:
            ours.add(pair.flow, flow_of(pair.first, pair.second))
            zero.add(pair.flow, np.zeros_like(pair.flow))
        endpoint = ours.means()["endpoint"]
        scores = {"gain_over_zero_flow": zero.means()["endpoint"] - endpoint, "endpoint_error": endpoint}
        if self.held_neighbours:
            errors = [warping_error(*pictures, flow_of(*pictures)) for pictures in self.held_neighbours]
            scores["warping_error"] = float(np.mean(errors))
        return scores
