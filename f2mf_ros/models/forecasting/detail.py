"""The detail path: carry the present's fine logits along forecast motion, and let F2MF fill in the rest.

Motion lives at stride 8, in that grid's cells. Every change to the present map is a multiple of measured
motion, so a still scene is forecast to stay as it is.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.models.segmentation.swiftnet import conv_block
from f2mf_ros.ops.motion import blur
from f2mf_ros.ops.sampling import cell_positions, join, resize_flow, upsample
from f2mf_ros.ops.warp import splat, warp_backward

TYPICAL_HORIZON = 0.3  # seconds; it scales velocities to the size that the layers like
CARRIED = 7  # channels that the motion head sends along its flow to the painter


class Scene(NamedTuple):
    """What the history says about the present. All horizons share it."""

    logits: Tensor  # the present's, steadied by the past frames'
    velocities: Tensor  # BxNx2xHxW cells a second: candidates, of which the motion head takes a mix
    hidden: Tensor

    @property
    def velocity(self) -> Tensor:
        return self.velocities[:, -1]


class Painting(NamedTuple):
    logits: Tensor
    flow: Tensor  # from each future cell to where it is now
    advance: Tensor  # from each present cell to where it will be
    novelty: Tensor
    confidence: Tensor


def planes(values: Tensor, like: Tensor) -> Tensor:
    """BxN numbers as N constant channels of the size of `like`."""
    return values[:, :, None, None].expand(-1, -1, *like.shape[-2:])


def squash(motion: Tensor) -> Tensor:
    return motion.sign() * motion.abs().log1p()


def _zero_conv(in_channels: int, out_channels: int) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, 1)
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv


class Hourglass(nn.Module):
    """A 1x1 layer at full resolution, plus wider context from half of it."""

    def __init__(self, in_channels: int, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.entry = conv_block(in_channels, width, 1)
        self.context = nn.ModuleList(conv_block(width, width, 3, dilation) for dilation in dilations)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        fine = self.entry(x)
        coarse = F.avg_pool2d(fine, 2)
        if bias is not None:
            coarse = coarse + upsample(bias, coarse.shape[-2:])
        for layer in self.context:
            coarse = coarse + layer(coarse)
        return fine + upsample(coarse, fine.shape[-2:])


class Observer(nn.Module):
    """Follows each present cell back through the history."""

    def __init__(self, frames: int, classes: int, width: int) -> None:
        super().__init__()
        self.candidates = 2 * (frames - 1) + 2
        self.body = nn.Sequential(Hourglass(7 * (frames - 1) + classes + 2, width, (1, 2)), conv_block(width, width))
        self.trust = _zero_conv(width, 2 * (frames - 1))

    def forward(self, grey: Tensor, logits: Tensor, ages: Tensor, steps: Tensor) -> Scene:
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
        return Scene(present, torch.cat([velocities, overall, smooth, mixed], 1).unflatten(1, (-1, 2)), hidden)


class Mover(nn.Module):
    """Forecasts where each present cell will be: constant velocity, plus a learnt mix of the other candidates."""

    def __init__(self, candidates: int, context_channels: int, width: int) -> None:
        super().__init__()
        self.context = nn.Conv2d(context_channels, width, 1)
        self.body = Hourglass(width + 5, width, (1, 2, 4))
        self.head = _zero_conv(width, 2 * (candidates + 2))
        self.cargo = nn.Conv2d(width, 1 + CARRIED, 1)

    def forward(self, scene: Scene, context: Tensor, horizon: Tensor) -> tuple[Tensor, Tensor]:
        """The forward flow, and each cell's priority and notes for the painter."""
        seconds = horizon.view(-1, 1, 1, 1)
        straight = scene.velocity * seconds
        # In a steady field, such as the road under a moving car, a cell takes on the speed of the places it passes.
        bend = warp_backward(straight, straight.detach() / 2, "border") - straight
        clues = join(scene.hidden, squash(straight), squash(bend), planes(horizon[:, None] / TYPICAL_HORIZON, bend))
        hidden = self.body(clues, self.context(context))
        speed = straight.detach().abs().sum(1, keepdim=True).expand_as(straight)
        terms = torch.cat([scene.velocities * seconds[..., None], bend[:, None], speed[:, None] / 2], 1)
        gains = self.head(hidden).float().unflatten(1, (-1, 2))
        return straight + 0.4 * bend + 0.25 * (gains * terms).sum(1), self.cargo(hidden).float()


class Painter(nn.Module):
    """Blends three maps of the future: the carried one, a blurred copy of it, and the feature forecast's."""

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        self.body = Hourglass(2 * classes + CARRIED + 6, width, (1, 2))
        self.head = _zero_conv(width, 5 + classes)

    def forward(self, logits: Tensor, advance: Tensor, cargo: Tensor, imagined: Tensor, horizon: Tensor) -> Painting:
        # Where cells collide, the one in front wins. A hole takes the flow of what left it, so it shows what is behind.
        priority = (3 * cargo[:, :1].tanh()).exp()
        landed = splat(torch.cat([advance * priority, priority, torch.ones_like(priority)], 1), advance, 0.3)
        flow = -(landed[:, :2] + 0.01 * advance) / (landed[:, 2:3] + 0.01)

        carried = warp_backward(logits, resize_flow(flow, logits.shape[-2:]), "border").softmax(1)
        coarse = F.avg_pool2d(carried, 2)
        imagined = upsample(imagined.float(), flow.shape[-2:]).softmax(1).contiguous()
        notes = warp_backward(
            torch.cat([torch.ones_like(priority), cargo[:, 1:]], 1), flow.detach()
        )  # zero out of view
        distance = flow.detach().abs().sum(1, keepdim=True)
        time = planes(horizon[:, None] / TYPICAL_HORIZON, flow)
        clues = join(
            coarse, imagined, notes, landed[:, 3:].detach().log1p(), squash(flow.detach()), squash(distance), time
        )
        scores, doubt, bias = self.head(self.body(clues)).float().contiguous().split([3, 2, logits.shape[1]], 1)

        moving = (4 * blur(distance)).tanh()
        blurred, novelty = (torch.cat([scores[:, :1] + 2, scores[:, 1:]], 1).softmax(1)[:, 1:] * moving).split(1, 1)
        tilt = (bias.clamp(-4, 4) * moving).exp()
        kept = upsample((1 - blurred - novelty) * tilt, logits.shape[-2:])
        added = upsample((blurred * blur(coarse) + novelty * imagined) * tilt, logits.shape[-2:])
        mixture = kept * carried + added + 1e-6
        mixture = mixture / mixture.sum(1, keepdim=True)

        slope, shift = upsample(doubt, logits.shape[-2:]).split(1, 1)
        confidence = torch.sigmoid((1 + slope) * mixture.detach().amax(1, keepdim=True).logit(1e-4) + shift)
        return Painting(mixture.log(), flow, advance, novelty, confidence)
