"""Training the paper's F2MF on a frozen segmenter's features: those of the frames that came later are the targets."""

import math

import numpy as np
import torch
from torch import Tensor

from f2mf_ros.models.checkpoint import Card
from f2mf_ros.models.forecasting.f2mf import FeatureForecast, FeatureForecaster
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.ops.deform import DeformConv2d
from f2mf_ros.ops.sampling import cell_positions
from f2mf_ros.ops.warp import warp_backward
from f2mf_ros.system import processes
from f2mf_ros.training.data.moments import PaperData
from f2mf_ros.training.parallel import mean, total
from f2mf_ros.training.recipes.paper import PaperRecipe
from f2mf_ros.training.task import Batch, Task

STATISTICS_FRAMES = 1024  # whose mean and variance normalise the features
FLOW_TOLERANCE = 0.02  # cells. The loss is quadratic below it.
FEW_CELLS = 8  # A class with fewer in a batch has a noisy IoU, and counts less.
VALIDATION_BATCH = 16
# The first scales of the fusion layer's inputs: of correlations at no offset, and of all that tells little of motion.
NEAR_SCALE, OTHER_SCALE = 2.0, 0.2
NEAR_VARIANCE = 1.5  # cells squared, of the bell from the one scale to the other
CORRELATION_SHIFT = 1.5  # standard deviations, so that the first ReLU passes nearly all correlations


@torch.no_grad()
def _favour_near_correlations(model: FeatureForecaster) -> None:
    """Most motion is under a cell, and shows in a few of the 755 inputs. Stressing them speeds up the first steps."""
    offsets = torch.arange(model.config.window) - model.config.window // 2
    bell = (-(offsets**2 + offsets[:, None] ** 2) / (2 * NEAR_VARIANCE)).exp().flatten()
    scales = (OTHER_SCALE + (NEAR_SCALE - OTHER_SCALE) * bell).repeat(len(model.config.history) - 1)
    for network in model.networks:
        weight, bias = (network.get_parameter(f"shared.0.{name}") for name in ("weight", "bias"))
        weight.fill_(OTHER_SCALE)
        weight[-len(scales) :], bias[-len(scales) :] = scales, CORRELATION_SHIFT * scales


def _flow_loss(flows: Tensor, known: Tensor, forward: bool) -> Tensor:
    """Of Bx2xhxw flows against the `known` backward ones, where those stay in view. The log forgives outliers."""
    if forward:
        flows = -warp_backward(flows, known, "border")
    x, y = (cell_positions(known) + known).unbind(1)
    in_view = (x > -0.5) & (x < known.shape[-1] - 0.5) & (y > -0.5) & (y < known.shape[-2] - 0.5)
    return mean(((flows - known).square().sum(1) + FLOW_TOLERANCE**2).sqrt().log1p() * in_view)


def _label_loss(logits: Tensor, target_logits: Tensor) -> Tensor:
    """Cross-entropy against the target's labels, and one minus the soft IoU, which cares for small classes."""
    log_probabilities = logits.float().log_softmax(1)
    target = (target_logits == target_logits.amax(1, keepdim=True)).float()
    probabilities = log_probabilities.exp()
    both, wanted, given = total(
        torch.stack([x.sum((0, 2, 3)) for x in (probabilities * target, target, probabilities)])
    )
    weight = wanted / (wanted + FEW_CELLS)
    overlap = (weight * both / (given + wanted - both + 1)).sum() / weight.sum()
    return 1 - overlap - mean((target * log_probabilities).sum(1))


class PaperTask(Task):
    recipe: PaperRecipe
    model: FeatureForecaster
    batches_on_device = capturable = True

    def __init__(self, recipe: PaperRecipe, data: PaperData, fingerprint: str) -> None:
        """`fingerprint` is the segmenter's."""
        torch.manual_seed(recipe.seed)
        self.recipe, self.data = recipe, data
        features = data.trained.all.features[: data.trained.drive_frames]
        self.model = FeatureForecaster(recipe.model, features.shape[1])
        if recipe.model.normalise:
            std, centre = torch.std_mean(features[:: 1 + len(features) // STATISTICS_FRAMES].float(), (0, 2, 3))
            self.model.mean.copy_(centre.view(-1, 1, 1))
            self.model.std.copy_(std.clamp_min(1e-3).view(-1, 1, 1))
        if recipe.near_start and recipe.model.correlation:
            _favour_near_correlations(self.model)
        self._deformable = [module for module in self.model.modules() if isinstance(module, DeformConv2d)]
        self.card = Card(
            kind="forecaster",
            architecture=recipe.model.model_dump(),
            classes=data.encode.classes,
            training={"data": data.words},
            segmenter=fingerprint,
        )

    def set_training(self, done: float) -> None:
        super().set_training(done)
        self.phase = "rigid" if done < self.recipe.rigid_until else "deformable"
        for layer in self._deformable:
            layer.rigid = self.phase == "rigid"

    def batch(self, step: int) -> Batch:
        self.data.trained.refresh(step)
        rng = np.random.default_rng([self.recipe.seed, step])
        drawn = self.data.trained.draw(rng, self.recipe.batch, self.recipe.still_share)
        return {"moments": torch.from_numpy(drawn[processes.rank() :: processes.size()].copy())}

    def _forecast(self, features: Tensor) -> FeatureForecast:
        """From a batch of moments' features. The first axis runs over moments and, within each, over horizons."""
        history = self.model.normalise(features[:, : len(self.recipe.model.history)])
        return self.model.at_fixed_horizons(history, range(len(self.recipe.model.horizons)), self.recipe.tied)

    def _decode(self, normalised: Tensor) -> Tensor:
        return self.data.encode.decode(normalised * self.model.std + self.model.mean)

    def loss(self, batch: Batch) -> Tensor:
        recipe, moments = self.recipe, self.data.trained.all
        features = moments.features[moments.frames[batch["moments"]]].float()
        forecast = self._forecast(features)
        target = self.model.normalise(features[:, len(recipe.model.history) :].flatten(0, 1))
        losses = [mean((each.float() - target).square()) for each in (forecast.blend, *forecast.parts)]
        if recipe.flow_loss and forecast.flows is not None:
            known = moments.flows[batch["moments"]].flatten(0, 2).float()
            forward = recipe.model.warp == "forward"
            losses.append(recipe.flow_loss * _flow_loss(forecast.flows.flatten(0, 1), known, forward))
        if recipe.label_loss and self.phase != "rigid":
            count = max(1, recipe.label_examples // processes.size()) * len(recipe.model.horizons)
            losses.append(
                recipe.label_loss * _label_loss(self._decode(forecast.blend[:count]), self._decode(target[:count]))
            )
        return torch.stack(losses).sum()

    def predict(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """For a batch of moments' features, the logits and the F2M weights at each horizon: BxNxKxHxW, BxNx1xhxw."""
        forecast = self._forecast(features.float())
        return self._decode(forecast.blend).unflatten(0, (len(features), -1)), (1 - forecast.novelty).unflatten(
            0, (len(features), -1)
        )

    def validate(self, device: torch.device) -> dict[str, float]:
        """Self-consistency: the forecast, and the copied present, against the future frame's segmentation."""
        if self.recipe.tied:  # The checkpoint, which is saved next, needs the shared layers in every network.
            first, *others = (network.get_submodule("shared") for network in self.model.networks)
            for shared in others:
                shared.load_state_dict(first.state_dict())
        held_out, classes, horizons = self.data.held_out, self.card.classes, self.recipe.model.horizons
        scores = [(Confusion(len(classes)), Confusion(len(classes))) for _ in horizons]
        stride = math.ceil(len(held_out.frames) / self.recipe.validation_samples)
        for frames in held_out.frames[::stride].split(VALIDATION_BATCH):
            features = held_out.features[frames]
            forecasts = self.predict(features)[0].argmax(2).byte().cpu().numpy()
            real = self.data.encode.decode(features[:, -len(horizons) - 1 :].flatten(0, 1)).argmax(1)
            present, *futures = real.byte().unflatten(0, (len(frames), -1)).cpu().numpy().swapaxes(0, 1)
            for slot, (ours, copy) in enumerate(scores):
                ours.add(futures[slot], forecasts[:, slot])
                copy.add(futures[slot], present)
        table = {"consistency": float(np.mean([ours.miou() for ours, _ in scores]))}
        for horizon, (ours, copy) in zip(horizons, scores, strict=True):
            table |= {
                f"forecast_{horizon:g}s": ours.miou(),
                f"moving_{horizon:g}s": ours.miou(classes.moving),
                f"copy_{horizon:g}s": copy.miou(),
            }
        return table
