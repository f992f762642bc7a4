"""Training the motion forecaster on unlabelled drives: the flow that was then measured is the target.

No other network takes part, so the weights owe nothing to any data but the drives.
"""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from f2mf_ros.frame import ReadOptions
from f2mf_ros.models.checkpoint import Card
from f2mf_ros.models.forecasting.forecaster import per_horizon
from f2mf_ros.models.forecasting.motion import POOLING_WINDOWS, MotionForecaster
from f2mf_ros.models.sizing import working_size
from f2mf_ros.ops.grids import centres, length, read, smooth
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.training.data.examples import Examples
from f2mf_ros.training.data.sequences import load_drives
from f2mf_ros.training.parallel import mean
from f2mf_ros.training.recipes.forecaster import MotionRecipe
from f2mf_ros.training.task import Batch, Task

ERROR_SCALE = 0.5  # cells. Beyond it the loss grows as a logarithm, which forgives the targets' outliers.
BLANK_WEIGHT = 0.15  # of a cell with no texture, where the flow is neither known nor of much use
OBJECT_WEIGHT = 3.0  # more for a cell that moves unlike its surroundings, since people and poles are few cells
EDGE_CONTRAST = 0.08  # of white: a difference that counts as another surface
LEAST_ERROR = 0.02  # cells: the targets' own noise


def importance(steps: Tensor) -> Tensor:
    """Bx1xHxW weights of the present cells. They depend on the history alone, so they do not bias the forecast."""
    flow, texture = steps[:, -1, :2], steps[:, -1, 2:4].sum(1, keepdim=True)
    around = smooth(flow, POOLING_WINDOWS[-1])
    difference = length(flow - around)
    apart = difference / (difference + length(around) + 0.1)
    return (BLANK_WEIGHT + texture.clamp_max(1)) * (1 + OBJECT_WEIGHT * apart)


def flow_loss(advance: Tensor, flow: Tensor, batch: Batch, weights: Tensor) -> Tensor:
    """Of the flows to and from the future, in the units of `ops.grids`. `weights` are the present cells'."""
    weights = per_horizon(weights, batch["horizons"].shape[1])
    true_advance, true_flow = batch["advance"].flatten(0, 1), batch["flow"].flatten(0, 1)
    carried = read(weights, centres(flow) + true_flow[:, :2])
    forward = (length(advance - true_advance[:, :2]) / ERROR_SCALE).log1p() * true_advance[:, 2:] * weights
    backward = (length(flow - true_flow[:, :2]) / ERROR_SCALE).log1p() * true_flow[:, 2:] * carried
    return mean(forward + backward)


def mismatch(flow: Tensor, pictures: Tensor) -> Tensor:
    """From 0 to 1, how unlike the future pictures the present one is when it is moved. It stands in for labels."""
    present, futures = per_horizon(pictures[:, :1], pictures.shape[1] - 1), pictures[:, 1:].flatten(0, 1)[:, None]
    difference = read(present, centres(present) + upsample(flow, present.shape[-2:])) - futures
    return ((difference - difference.mean((2, 3), keepdim=True)).abs() / EDGE_CONTRAST).tanh()


class MotionTask(Task):
    recipe: MotionRecipe
    model: MotionForecaster
    batches_on_device = capturable = True

    def __init__(
        self,
        recipe: MotionRecipe,
        drives: Sequence[str],
        val: Sequence[str],
        options: ReadOptions,
        device: torch.device,
    ) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.model = recipe, MotionForecaster(recipe.model)
        height, width = working_size(1000, round(1000 * recipe.aspect), recipe.model.pixels)
        # Pictures are kept a quarter larger than they are used, so that a zoom stays sharp.
        loaded = load_drives(drives, val, recipe, recipe.model, (height * 5 // 8, width * 5 // 8), options, True)
        self.examples = Examples(recipe, recipe.model, loaded, (height // 2, width // 2), device)
        self.card = Card(kind="motion", architecture=recipe.model.model_dump(), training={"data": loaded.words})

    def batch(self, step: int) -> Batch:
        return self.examples.batch(step)

    def loss(self, batch: Batch) -> Tensor:
        moved, expected = self.model(batch["steps"], batch["ages"], batch["horizons"])
        weights, target = importance(batch["steps"]), batch["flow"].flatten(0, 1)
        # The likelihood of an exponential distribution, so `expected` learns the mean error.
        error, expected = length(moved.flow.detach() - target[:, :2]), expected + LEAST_ERROR
        calibration = mean((error / expected + expected.log()) * (BLANK_WEIGHT + target[:, 2:]))
        photometric = mean(mismatch(moved.flow, batch["pictures"]))
        flows = flow_loss(moved.advance, moved.flow, batch, weights)
        return flows + self.recipe.photometric_loss * photometric + 0.05 * calibration

    @cached_property
    def _held_out(self) -> list[tuple[str, Batch]]:
        return self.examples.held_out()

    def validate(self, device: torch.device) -> dict[str, float]:
        """In percent, how much of the flow's loss and of the pictures' mismatch is gone, against standing still."""
        sums = torch.zeros(2, 2, device=device)
        for _, batch in self._held_out:
            moved, _ = self.model(batch["steps"], batch["ages"], batch["horizons"])
            weights, still = importance(batch["steps"]), torch.zeros_like(moved.flow)
            for row, (advance, flow) in enumerate([(moved.advance, moved.flow), (still, still)]):
                sums[row, 0] += flow_loss(advance, flow, batch, weights)
                sums[row, 1] += mismatch(flow, batch["pictures"]).mean()
        flow_gain, picture_gain = (100 * (1 - sums[0] / sums[1].clamp_min(1e-9))).cpu().tolist()
        return {"flow_gain": flow_gain, "picture_gain": picture_gain}
