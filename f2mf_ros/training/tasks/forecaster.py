"""Training the forecaster on unlabelled drives: the frames that came later are the targets."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.checkpoint import Card, Checkpoint
from f2mf_ros.models.forecasting.forecaster import Forecaster, Future
from f2mf_ros.models.segmentation.swiftnet import Encoded, SwiftNet
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.ops.motion import blur
from f2mf_ros.ops.warp import warp_backward
from f2mf_ros.runtime.history import choose
from f2mf_ros.runtime.pipeline import HORIZONS
from f2mf_ros.training.data.clips import Clip, kept_fields
from f2mf_ros.training.labels import overlap_loss
from f2mf_ros.training.loop import Batch, Sampler, Task
from f2mf_ros.training.parallel import mean
from f2mf_ros.training.recipes.forecaster import ForecasterRecipe

Rng = np.random.Generator

DRAWS = 200  # tries at a moment that has both a history and its futures
NEAR_ENOUGH = 0.3  # how far, as a share of a fixed horizon, its target frame may be from it


def _follow(clip: Clip, start: int, targets: Sequence[int]) -> Tensor:
    """For each target frame, where the cells of `start` go (2 channels) and whether they stay in view (1)."""
    steps = clip.tensor("advance", list(range(start, max(targets)))).float()
    steps = torch.cat([steps, torch.ones_like(steps[:, :1])], 1)
    paths = [steps[:1]]
    for step in steps[1:]:
        flow, seen = paths[-1].split([2, 1], 1)
        onward, inside = warp_backward(step[None], flow).split([2, 1], 1)
        paths.append(torch.cat([flow + onward, seen * (inside > 0.99)], 1))
    return torch.cat([paths[target - start - 1] for target in targets])


class ForecasterTask(Task):
    recipe: ForecasterRecipe
    model: Forecaster

    def __init__(
        self,
        recipe: ForecasterRecipe,
        segmenter: SwiftNet,
        base: Checkpoint,
        clips: Sequence[Clip],
        held_out: Sequence[Clip],
        data: Sequence[str],
    ) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.decoder, self.classes = recipe, segmenter.decoder, base.card.classes
        config = recipe.model
        self.model = config.build(segmenter.config.feature_width, len(self.classes))
        self.checked_horizons = (
            tuple(np.clip(HORIZONS, min(config.horizons), max(config.horizons)).tolist())
            if config.time_input
            else config.horizons
        )
        self.clips, self.held_out = self._long_enough(clips, "train on"), self._long_enough(held_out, "validate on")
        odds = np.sqrt([clip.times[-1] for clip in self.clips])  # A long drive is less varied than many short ones.
        self.odds = odds / odds.sum()
        self.by_shape = defaultdict(list)
        for index, clip in enumerate(self.clips):
            self.by_shape[clip.shape].append(index)
        if config.normalise:
            features = [
                clip.tensor("features", np.linspace(0, len(clip.times) - 1, 8, dtype=int).tolist())
                for clip in self.clips
            ]
            std, centre = torch.std_mean(
                torch.cat([part.transpose(0, 1).flatten(1).float() for part in features], 1), 1
            )
            self.model.mean.copy_(centre.view(-1, 1, 1))
            self.model.std.copy_(std.clamp_min(1e-3).view(-1, 1, 1))
        self.card = Card(
            kind="forecaster",
            architecture=config.model_dump(),
            classes=self.classes,
            training={"data": list(data)},
            segmenter=base.fingerprint,
        )

    def _long_enough(self, clips: Sequence[Clip], purpose: str) -> list[Clip]:
        config = self.recipe.model
        need = config.history[0] + config.horizons[-1]
        usable = [clip for clip in clips if clip.times[-1] >= need and len(clip.times) > len(config.history) + 1]
        if not usable:
            raise F2MFError(f"there is nothing to {purpose}: no drive has {need:g} s of frames without a gap")
        return usable

    def _moment(self, rng: Rng, clip: Clip, horizons: Sequence[float], vary: bool) -> dict[str, Any]:
        """A history and its futures. To `vary` is to play the clip at another speed, and to lose frames."""
        config = self.recipe.model
        for _ in range(DRAWS):
            times = clip.times / (math.exp(rng.uniform(*np.log(self.recipe.speed))) if vary else 1)
            now = int(rng.integers(len(times) - 1))
            lossy = vary and config.time_input and rng.random() < 0.3
            past = np.append(np.flatnonzero(rng.random(now) < (0.55 if lossy else 1)), now)
            chosen = choose(times[now] - times[past], config.history)
            ahead = times[now + 1 :] - times[now]
            nearest = np.abs(ahead - np.array(horizons)[:, None]).argmin(1)
            if config.time_input:
                reached = ahead[-1] >= 0.9 * max(horizons)
            else:
                reached = np.abs(ahead[nearest] / horizons - 1).max() <= NEAR_ENOUGH
            if chosen and reached:
                break
        else:
            raise F2MFError(
                f"a drive has no frames {list(horizons)} s apart with a history before them: its rate is too low"
            )
        frames, targets = past[chosen].tolist(), (now + 1 + nearest).tolist()
        moment = {name: clip.tensor(name, frames) for name in kept_fields(self.recipe)}
        moment["ages"] = torch.tensor(times[now] - times[frames]).float()
        moment["horizons"] = torch.tensor(ahead[nearest]).float()
        moment["future_features"] = clip.tensor("features", targets)
        if self.model.measure_motion:
            moment["future_logits"] = clip.tensor("logits", targets)
            moment["advance"] = _follow(clip, now, targets)
        return moment

    def sample(self, rng: Rng, among: Sequence[int] | None = None) -> dict[str, Any]:
        config, indices = self.recipe.model, list(among or range(len(self.clips)))
        clip = self.clips[rng.choice(indices, p=self.odds[indices] / self.odds[indices].sum())]
        horizons = list(config.horizons)
        if config.time_input:  # One near and one far, split at the range's lower third.
            low, high = horizons
            horizons = [
                rng.uniform(low, low + (high - low) / 3),
                rng.triangular(low + (high - low) / 4, low + (high - low) / 2, high),
            ]
        return self._moment(rng, clip, horizons, vary=True)

    def sampler(self, rng: Rng, done: float) -> Sampler:
        """Of one working size, so that the batch stacks."""
        shape = self.clips[rng.choice(len(self.clips), p=self.odds)].shape
        return partial(self.sample, among=self.by_shape[shape])

    def forecast(self, batch: Batch) -> Future:
        history = Encoded(*(batch.get(name, torch.empty(0)).float() for name in Encoded._fields))
        slots = self.model.networks_for(self.checked_horizons)
        return self.model(history, batch["ages"], batch["horizons"], slots, self.decoder.to(history.features.device))

    def loss(self, batch: Batch) -> Tensor:
        future = self.forecast(batch)
        features = self.model.normalise(batch["future_features"].flatten(0, 1).float())
        loss = torch.stack([mean((forecast.float() - features).square()) for forecast in future.features]).sum()
        if future.advance is None:
            return loss

        target = batch["future_logits"].flatten(0, 1).float().softmax(1)
        sharp = (target * target).square()
        sharp = sharp / sharp.sum(1, keepdim=True)
        labels = -mean((sharp * future.logits).sum(1)) + overlap_loss(future.logits.exp(), sharp)
        flow, seen = batch["advance"].flatten(0, 1).split([2, 1], 1)
        # Motion matters most near the borders between classes. The log forgives the measured flow's outliers.
        around = blur(F.avg_pool2d(batch["logits"][:, -1].float(), 2).softmax(1), 5)
        border = 1 - around.square().sum(1, keepdim=True)
        seen = seen * (0.3 + 4 * border).repeat_interleave(batch["horizons"].shape[1], 0)
        motion = mean(((future.advance - flow).square().sum(1, keepdim=True) + 0.01).sqrt().log1p() * seen)
        right = target.gather(1, future.logits.detach().max(1, keepdim=True).indices)
        calibration = mean(
            F.binary_cross_entropy_with_logits(future.confidence.float().logit(1e-5), right, reduction="none")
        )
        return self.recipe.feature_loss * loss + labels + self.recipe.flow_loss * motion + calibration

    def validate(self, device: torch.device) -> dict[str, float]:
        """Self-consistency: the forecast, and the copied present, against the future frame's segmentation."""
        rng, count = np.random.default_rng(0), len(self.classes)
        scores = [(Confusion(count), Confusion(count)) for _ in self.checked_horizons]
        for i in range(self.recipe.validation_samples):
            moment = self._moment(rng, self.held_out[i % len(self.held_out)], self.checked_horizons, vary=False)
            moment = {name: tensor.to(device) for name, tensor in moment.items()}
            forecast_logits = self.forecast({name: tensor[None] for name, tensor in moment.items()}).logits
            if self.model.measure_motion:
                real = torch.cat([moment["logits"][-1:], moment["future_logits"]]).float()
            else:
                real = self.decoder(torch.cat([moment["features"][-1:], moment["future_features"]]).float())
            present, *truths = real.max(1).indices.cpu().numpy()
            forecasts = forecast_logits.max(1).indices.cpu().numpy()
            for (ours, copy), truth, forecast in zip(scores, truths, forecasts, strict=True):
                ours.add(truth, forecast)
                copy.add(truth, present)
        table = {"consistency": float(np.mean([ours.miou() for ours, _ in scores]))}
        for horizon, (ours, copy) in zip(self.checked_horizons, scores, strict=True):
            table |= {
                f"forecast_{horizon:g}s": ours.miou(),
                f"moving_{horizon:g}s": ours.miou(self.classes.moving),
                f"copy_{horizon:g}s": copy.miou(),
            }
        return table
