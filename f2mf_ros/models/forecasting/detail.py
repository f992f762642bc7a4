"""The default forecaster of release 0.2, kept so that its checkpoints, and those adapted from it, still run.

Its layers and constants are fixed by those checkpoints. It carries the present's logits along forecast motion,
and lets F2MF fill in the rest.
Motion lives at stride 8, in that grid's cells. Every change to the present map is a multiple of measured
motion, so a still scene is forecast to stay as it is.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.models.forecasting.blocks import Hourglass, zero_conv
from f2mf_ros.models.forecasting.f2mf import F2MFConfig, FeatureForecaster
from f2mf_ros.models.forecasting.forecaster import TYPICAL_HORIZON, Decode, Future, per_horizon, planes, squash
from f2mf_ros.models.segmentation.swiftnet import Encoded, conv_block
from f2mf_ros.ops.motion import blur, measure_motion
from f2mf_ros.ops.sampling import cell_positions, join, resize_flow, upsample
from f2mf_ros.ops.warp import splat, warp_backward

CARRIED = 7  # channels that the motion head sends along its flow to the blend head


class DetailConfig(F2MFConfig):
    time_input: Literal[True] = True
    detail_width: PositiveInt

    def build(self, channels: int, classes: int) -> "DetailForecaster":
        return DetailForecaster(self, channels, classes)


class EncodedHistory(NamedTuple):
    """What the history says about the present. All horizons share it."""

    logits: Tensor  # the present's, steadied by the past frames'
    velocities: Tensor  # BxNx2xHxW cells a second: candidates, of which the motion head takes a mix
    hidden: Tensor

    @property
    def velocity(self) -> Tensor:
        return self.velocities[:, -1]


class Blend(NamedTuple):
    logits: Tensor
    flow: Tensor  # from each future cell to where it is now
    advance: Tensor  # from each present cell to where it will be
    novelty: Tensor
    confidence: Tensor


class HistoryEncoder(nn.Module):
    """Follows each present cell back through the history."""

    def __init__(self, frames: int, classes: int, width: int) -> None:
        super().__init__()
        self.candidates = 2 * (frames - 1) + 2
        self.body = nn.Sequential(Hourglass(7 * (frames - 1) + classes + 2, width, (1, 2)), conv_block(width, width))
        self.trust = zero_conv(width, 2 * (frames - 1))

    def forward(self, grey: Tensor, logits: Tensor, ages: Tensor, steps: Tensor) -> EncodedHistory:
        """BxTx1x(H/2)x(W/2) pictures, BxTxKx(H/4)x(W/4) logits, BxT seconds and their motion, oldest first."""
        present, pictures = logits[:, -1].float(), F.avg_pool2d(grey[:, :, 0].float(), 2)
        back = torch.zeros_like(steps[:, 0])
        measured, aligned, mismatches = [], [], []
        for past in reversed(range(steps.shape[1])):
            step = warp_backward(steps[:, past], back, "border")
            back = back + step
            measured.append(step / (ages[:, past + 1] - ages[:, past]).view(-1, 1, 1, 1))
            seen = torch.cat([pictures[:, past, None], logits[:, past].float()], 1)
            seen = warp_backward(seen, resize_flow(back, present.shape[-2:]), "border")
            mismatches.append(seen[:, :1] - pictures[:, -1:])
            aligned.append(seen[:, 1:] - present)

        velocities = torch.cat(measured, 1)
        overall = velocities.mean((2, 3), keepdim=True).expand_as(velocities)  # mostly the camera's turning and shaking
        positions = cell_positions(back)
        hidden = self.body(
            join(
                squash(velocities * TYPICAL_HORIZON),
                squash(overall * TYPICAL_HORIZON),
                squash(50 * F.avg_pool2d(torch.cat(mismatches, 1).abs(), 2)),
                F.avg_pool2d(torch.cat([change.abs().mean(1, keepdim=True) for change in aligned], 1), 2),
                F.avg_pool2d(present, 2).softmax(1),
                planes(ages[:, :-1] / TYPICAL_HORIZON, back),
                (4 * positions / positions[..., -1:, -1:] - 2).expand_as(back),
            )
        )
        for_logits, for_motion = self.trust(hidden).float().chunk(2, 1)

        shares = upsample(F.pad(for_logits - 1, (0, 0, 0, 0, 1, 0)).softmax(1)[:, 1:], present.shape[-2:])
        for share, change in zip(shares.split(1, 1), aligned, strict=True):
            present = present + share * change
        mixed = (for_motion.softmax(1)[:, :, None] * velocities.unflatten(1, (-1, 2))).sum(1)
        smooth = upsample(blur(F.avg_pool2d(mixed, 2), 5), mixed.shape[-2:])
        return EncodedHistory(present, torch.cat([velocities, overall, smooth, mixed], 1).unflatten(1, (-1, 2)), hidden)


class FlowHead(nn.Module):
    """Forecasts where each present cell will be: constant velocity, plus a learnt mix of the other candidates."""

    def __init__(self, candidates: int, context_channels: int, width: int) -> None:
        super().__init__()
        self.context = nn.Conv2d(context_channels, width, 1)
        self.body = Hourglass(width + 5, width, (1, 2, 4))
        self.head = zero_conv(width, 2 * (candidates + 2))
        self.cargo = nn.Conv2d(width, 1 + CARRIED, 1)

    def forward(self, past: EncodedHistory, context: Tensor, horizon: Tensor) -> tuple[Tensor, Tensor]:
        """The forward flow, and each cell's priority and context for the blend head."""
        seconds = horizon.view(-1, 1, 1, 1)
        straight = past.velocity * seconds
        # In a steady field, such as the road under a moving car, a cell takes on the speed of the places it passes.
        convection = warp_backward(straight, straight.detach() / 2, "border") - straight
        inputs = join(
            past.hidden, squash(straight), squash(convection), planes(horizon[:, None] / TYPICAL_HORIZON, convection)
        )
        hidden = self.body(inputs, self.context(context))
        speed = straight.detach().abs().sum(1, keepdim=True).expand_as(straight)
        terms = torch.cat([past.velocities * seconds[..., None], convection[:, None], speed[:, None] / 2], 1)
        gains = self.head(hidden).float().unflatten(1, (-1, 2))
        return straight + 0.4 * convection + 0.25 * (gains * terms).sum(1), self.cargo(hidden).float()


class BlendHead(nn.Module):
    """Blends three maps of the future: the carried one, a blurred copy of it, and the feature forecast's."""

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        self.body = Hourglass(2 * classes + CARRIED + 6, width, (1, 2))
        self.head = zero_conv(width, 5 + classes)

    def forward(
        self, logits: Tensor, advance: Tensor, carried_context: Tensor, decoded: Tensor, horizon: Tensor
    ) -> Blend:
        # Where cells collide, the one in front wins. A hole takes the flow of what left it, so it shows what is behind.
        priority = (3 * carried_context[:, :1].tanh()).exp()
        landed = splat(torch.cat([advance * priority, priority, torch.ones_like(priority)], 1), advance, 0.3)
        flow = -(landed[:, :2] + 0.01 * advance) / (landed[:, 2:3] + 0.01)

        carried = warp_backward(logits, resize_flow(flow, logits.shape[-2:]), "border").softmax(1)
        coarse = F.avg_pool2d(carried, 2)
        decoded = upsample(decoded.float(), flow.shape[-2:]).softmax(1).contiguous()
        context = warp_backward(
            torch.cat([torch.ones_like(priority), carried_context[:, 1:]], 1), flow.detach()
        )  # zero out of view
        distance = flow.detach().abs().sum(1, keepdim=True)
        time = planes(horizon[:, None] / TYPICAL_HORIZON, flow)
        inputs = join(
            coarse, decoded, context, landed[:, 3:].detach().log1p(), squash(flow.detach()), squash(distance), time
        )
        scores, calibration, bias = self.head(self.body(inputs)).float().contiguous().split([3, 2, logits.shape[1]], 1)

        moving = (4 * blur(distance)).tanh()
        blurred, novelty = (torch.cat([scores[:, :1] + 2, scores[:, 1:]], 1).softmax(1)[:, 1:] * moving).split(1, 1)
        prior = (bias.clamp(-4, 4) * moving).exp()
        kept = upsample((1 - blurred - novelty) * prior, logits.shape[-2:])
        added = upsample((blurred * blur(coarse) + novelty * decoded) * prior, logits.shape[-2:])
        mixture = kept * carried + added + 1e-6
        mixture = mixture / mixture.sum(1, keepdim=True)

        slope, shift = upsample(calibration, logits.shape[-2:]).split(1, 1)
        confidence = torch.sigmoid((1 + slope) * mixture.detach().amax(1, keepdim=True).logit(1e-4) + shift)
        return Blend(mixture.log(), flow, advance, novelty, confidence)


class DetailForecaster(FeatureForecaster):
    reads = Encoded._fields
    measure_motion = staticmethod(measure_motion)

    def __init__(self, config: DetailConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels, extra_channels=2)
        # These attribute names are keys in the released checkpoints.
        self.observer = HistoryEncoder(len(config.history), classes, config.detail_width)
        self.mover = FlowHead(self.observer.candidates, config.width, config.detail_width)
        self.painter = BlendHead(classes, config.detail_width)

    def forward(
        self,
        history: Encoded,
        ages: Tensor,
        horizons: Tensor,
        slots: Sequence[int],
        decode: Decode,
        steps: Tensor | None = None,
    ) -> Future:
        count, horizon = horizons.shape[1], horizons.flatten()
        steps = measure_motion(history.grey[:, :, 0]) if steps is None else steps
        encoded = self.observer(history.grey, history.logits, ages, steps)
        past = EncodedHistory(*(per_horizon(part, count) for part in encoded))

        features = self.normalise(history.features)
        velocity = F.avg_pool2d(past.velocity.detach(), 4) / 4
        drift = velocity[:, None] * (per_horizon(ages, count) + horizon[:, None])[:, :, None, None, None]
        inputs = torch.cat([self.fusion_input(features, ages, horizons), squash(drift[:, -1])], 1)
        forecast = self.networks[0](per_horizon(features, count), inputs, drift)
        decoded = decode(forecast.blend * self.std + self.mean)

        blend = self.painter(past.logits, *self.mover(past, forecast.shared, horizon), decoded, horizon)
        supervised = [forecast.blend, *forecast.parts]
        return Future(blend.logits, blend.flow, blend.novelty, blend.confidence, supervised, blend.advance)
