"""Training a flow network with the multi-scale endpoint loss."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.datasets.flow_sets import FlowPair
from f2mf_ros.datasets.synthetic.flying import FlyingCutOuts
from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.flow import warping_error
from f2mf_ros.evaluation.metrics import FlowError
from f2mf_ros.inference.graphs import FlowGraph
from f2mf_ros.models.checkpoint import Card
from f2mf_ros.models.flow.flownet import Match
from f2mf_ros.models.flow.pyramid import offsets
from f2mf_ros.models.flow.weights import build_flow_network
from f2mf_ros.runtime.flow import network_flow, resized_flow
from f2mf_ros.training.data.flow import FlowData, crop_pair, taught, vary_light
from f2mf_ros.training.labels import hold_out
from f2mf_ros.training.loop import Batch, Sampler, Task
from f2mf_ros.training.parallel import mean, total
from f2mf_ros.training.recipes.flow import FlowRecipe

Rng = np.random.Generator

SCALE_WEIGHTS = (1.0, 0.5, 0.25, 0.25, 0.25)  # the finest first
HELD_OUT = 0.03  # of the pairs with true flow, if no others are given
VALIDATION_SIZE = (384, 512)


def _pooled(truth: Tensor, size: torch.Size) -> tuple[Tensor, Tensor]:
    """The mean of the known flow in each cell, and the share that is known. `truth`'s third channel marks the known."""
    flow, known = F.avg_pool2d(truth, truth.shape[-1] // size[-1]).split([2, 1], 1)
    return flow / known.clamp_min(1e-6), known[:, 0]


def _match_loss(match: Match, truth: Tensor) -> Tensor:
    """Cross-entropy against the true offset, which is shared among the four cells around it."""
    flow, known = _pooled(truth, match.start.shape)
    rest = (flow * (flow.shape[-1] / truth.shape[-1]) - match.start).permute(0, 2, 3, 1)
    x, y = ((1 - (rest[..., i, None] - offsets(flow)[:, i]).abs()).clamp_min(0) for i in (0, 1))
    return -mean((x * y * match.scores.permute(0, 2, 3, 1).log_softmax(3)).sum(3) * known)


class FlowTask(Task):
    recipe: FlowRecipe

    def __init__(self, recipe: FlowRecipe, data: FlowData, held_out: FlowData) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.model = recipe, build_flow_network(recipe.model)
        self.true_pairs = [(found, index) for found in data.sets for index in range(len(found))]
        self.held_pairs = [(found, index) for found in held_out.sets for index in range(len(found))]
        if len(self.true_pairs) > 1 and not self.held_pairs:
            parts = hold_out(len(self.true_pairs), HELD_OUT)
            self.true_pairs, self.held_pairs = ([self.true_pairs[i] for i in part] for part in parts)
        self.taught_pairs = [taught(*pictures) for pictures in data.neighbours] if recipe.taught else []
        odds = np.array(
            [bool(self.true_pairs), recipe.generated * bool(data.pictures), recipe.taught * bool(self.taught_pairs)]
        )
        if not odds.any():
            raise F2MFError("there is nothing to train on: give pairs with true flow, or set `generated` above 0")
        self.odds = odds / odds.sum()
        self.flying = FlyingCutOuts(data.pictures, np.random.default_rng([recipe.seed, 0, 0]))
        self.fresh = FlyingCutOuts(held_out.pictures or data.pictures, np.random.default_rng([0, 0, 1]))
        self.held_neighbours = held_out.neighbours[:: max(1, len(held_out.neighbours) // 16)]
        self.card = Card(kind="flow", architecture=recipe.model.model_dump(), training={"data": data.words})

    def sample(self, rng: Rng, done: float = 1.0) -> dict[str, Any]:
        recipe = self.recipe
        origin = rng.choice(3, p=self.odds)
        if origin == 0:
            found, index = self.true_pairs[rng.integers(len(self.true_pairs))]
            pair = crop_pair(rng, found[index], recipe.crop)
        elif origin == 1:
            reach = min(1, 0.5 + 0.5 * done / recipe.ease_in) if recipe.ease_in else 1
            low, high = np.log(recipe.motion)
            pair = self.flying.pair(rng, recipe.crop, math.exp(low + reach * (high - low) * rng.random() ** 0.7))
        else:
            pair = crop_pair(rng, self.taught_pairs[rng.integers(len(self.taught_pairs))], recipe.crop)
        return vary_light(rng, pair)._asdict()

    def sampler(self, rng: Rng, done: float) -> Sampler:
        return partial(self.sample, done=done)

    def loss(self, batch: Batch) -> Tensor:
        first, second, flow = (batch[name].permute(0, 3, 1, 2) for name in FlowPair._fields)
        truth = F.avg_pool2d(torch.cat([flow.nan_to_num(), flow[:, :1].isfinite()], 1), 2)
        pyramid = self.model(first / 255, second / 255)
        losses = []
        for weight, estimated in zip(SCALE_WEIGHTS, pyramid.flows, strict=False):
            wanted, known = _pooled(truth, estimated.shape)
            error = ((estimated - wanted).square().sum(1) + 1e-3) ** (self.recipe.loss_power / 2)
            losses.append(weight * total((error * known).sum()) / total(known.sum()).clamp_min(1))
        if self.recipe.match_loss:
            halved = truth * truth.new_tensor([0.5, 0.5, 1]).view(3, 1, 1)
            losses += [self.recipe.match_loss * _match_loss(match, halved) for match in pyramid.matches]
        return torch.stack(losses).sum()

    def validation_pairs(self) -> list[FlowPair]:
        """Held-out pairs with true flow, or else fresh generated ones with small to large motions."""
        count = self.recipe.validation_samples
        if self.held_pairs:
            return [found[index] for found, index in self.held_pairs[:: max(1, len(self.held_pairs) // count)]]
        rng = np.random.default_rng([0, 0, 2])
        motions = np.geomspace(*self.recipe.motion, count)
        return [vary_light(rng, self.fresh.pair(rng, VALIDATION_SIZE, motion)) for motion in motions]

    def validate(self, device: torch.device) -> dict[str, float]:
        def flow_of(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            flow, unit = network_flow(FlowGraph(self.model), device, self.recipe.model.pixels, first, second)
            return resized_flow(flow, first.shape[:2], unit)

        ours, zero = FlowError(), FlowError()
        for pair in self.validation_pairs():
            ours.add(pair.flow, flow_of(pair.first, pair.second))
            zero.add(pair.flow, np.zeros_like(pair.flow))
        endpoint = ours.means()["endpoint"]
        scores = {"gain_over_zero_flow": zero.means()["endpoint"] - endpoint, "endpoint_error": endpoint}
        if self.held_neighbours:
            errors = [warping_error(*pictures, flow_of(*pictures)) for pictures in self.held_neighbours]
            scores["warping_error"] = float(np.mean(errors))
        return scores
