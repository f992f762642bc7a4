"""The motion forecaster: from the flow between past frames to the flow from the future. It knows of no classes.

Maps have the measured flow's grid, at stride 8 of the working size, and flow is in the units of `ops.grids`. Every
forecast is a sum of measured velocities times learnt gains, so a still scene stays as it is. The gains start at zero,
which is constant velocity. The network runs once for all horizons.
"""

from typing import NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from f2mf_ros.classes import Classes
from f2mf_ros.models.forecasting.blocks import UNet, as_maps, head_maps, zero_conv
from f2mf_ros.models.forecasting.forecaster import TYPICAL_HORIZON, Timing, per_horizon, planes, squash
from f2mf_ros.models.segmentation.swiftnet import conv_block
from f2mf_ros.ops.grids import cells_per_unit, centres, length, read, smooth, splat_bilinear
from f2mf_ros.ops.sampling import join

HISTORY = (0.27, 0.18, 0.09, 0.0)  # evenly spaced, so that the flow between two frames is measured only once
POOLING_WINDOWS = (1.5, 5.0)  # cells: about a person, and about a car or a stretch of road
TRANSIENT_S = 0.15  # how fast a jolt of the camera dies away
CONVECTION = 0.4  # of the change of velocity along a path; a steady field would have 0.5, but measured ones are noisy
GAIN = 0.25  # keeps the first steps of training near constant velocity
LOG_WEIGHT_RANGE = 3.0  # learnt weights span e^-3 to e^3, which lets one cell outvote a window
SPLAT_WINDOW = 0.6  # cells; it closes the gaps where the picture expands
FOREGROUND = 6.0  # the log of a road user's priority over the background; its margin then moves with it, whole
HOLE_WEIGHT = 0.01  # a cell on which less than this lands is a hole
CARRIED = 4  # channels of context that move with each cell
CUES = CARRIED + 5


class MotionConfig(Timing):
    history: tuple[float, ...] = HISTORY
    horizons: tuple[NonNegativeFloat, NonNegativeFloat] = (0.0, 1.0)
    pixels: PositiveInt = 340000  # the area of the working size, where no segmenter sets it
    width: PositiveInt = 32
    # Scales the horizons. Measured flow loses fast things, so short training forecasts too little motion.
    horizon_gain: PositiveFloat = 1.0


class Tracks(NamedTuple):
    """Each present cell, followed back through the S past frames. The oldest comes first."""

    positions: Tensor  # BxSx2xHxW
    velocities: Tensor  # BxSx2xHxW, units a second
    quality: Tensor  # BxSx3xHxW: the texture and the mismatch of each measurement
    intervals: Tensor  # BxS seconds


class Trajectories(NamedTuple):
    """Where each present cell goes, at any horizon."""

    coefficients: Tensor  # Bx3x2xHxW, of the three terms in `displacement`
    priority: Tensor  # Bx1xHxW: where cells collide, the higher one is in front
    context: Tensor  # BxCARRIEDxHxW
    hidden: Tensor

    def with_foreground(self, foreground: Tensor) -> "Trajectories":
        """`foreground` is Bx1xHxW: about 1 for what passes in front of all else, and 0 for the background."""
        return self._replace(priority=self.priority * (FOREGROUND * foreground).exp())

    def displacement(self, horizons: Tensor) -> Tensor:
        """(B*N)x2xHxW for BxN horizons: a term that dies away, a velocity and an acceleration."""
        terms = torch.stack([TRANSIENT_S * (horizons / TRANSIENT_S).tanh(), horizons, horizons.square()], 2)
        return (terms[..., None, None, None] * self.coefficients[:, None]).sum(2).flatten(0, 1)


class Advection(NamedTuple):
    """The first axis runs over histories and, within each, over horizons."""

    flow: Tensor  # from each future cell to where it is now
    advance: Tensor  # from each present cell to where it will be
    distance: Tensor  # the flow's length, in cells
    cues: Tensor  # CUES channels that tell how far the flow can be trusted


def follow(steps: Tensor, ages: Tensor) -> Tracks:
    """`steps` is `measure_flow` of a history, and `ages` is BxT seconds."""
    newest, *older = steps.float().unbind(1)[::-1]
    measured, positions = [newest], [centres(newest) + newest[:, :2]]
    for step in older:
        measured.insert(0, read(step, positions[0]))
        positions.insert(0, positions[0] + measured[0][:, :2])
    flows, quality = torch.stack(measured, 1).split([2, 3], 2)
    intervals = ages[:, :-1] - ages[:, 1:]
    return Tracks(torch.stack(positions, 1), flows / -intervals[..., None, None, None], quality, intervals)


class MotionEncoder(nn.Module):
    """Tracks to a BxCxHxW hidden map."""

    def __init__(self, steps: int, width: int) -> None:
        super().__init__()
        self.entry = conv_block(8 * steps + 4, width, 1)
        self.body = UNet(width)

    def forward(self, tracks: Tracks, context: Tensor | None) -> Tensor:
        cells = tracks.velocities * (cells_per_unit(tracks.velocities) * TYPICAL_HORIZON)
        mean = cells.mean(1)
        # A cell's changes of velocity are small beside the velocity, so they get channels and a scale of their own.
        changes = (cells - mean[:, None]).flatten(1, 2)
        overall = changes.mean((2, 3), keepdim=True).expand_as(changes)  # mostly the camera's shaking
        motion = squash(4 * torch.cat([mean, changes, overall], 1))
        times = planes(tracks.intervals, mean)
        hidden = self.entry(join(motion, tracks.quality.flatten(1, 2), times, centres(mean).expand_as(mean)))
        return self.body(hidden if context is None else hidden + context)


class TrajectoryHead(nn.Module):
    """Mixes each cell's trajectory from its own measured velocities, its neighbours' and the whole picture's."""

    def __init__(self, steps: int, width: int) -> None:
        super().__init__()
        candidates = 2 * steps + len(POOLING_WINDOWS) + 3
        self.sizes = [steps, 1 + len(POOLING_WINDOWS), 2, 3 * 2 * candidates]
        self.gains = zero_conv(width, sum(self.sizes))
        self.context = nn.Conv2d(width, CARRIED, 1)

    def forward(self, tracks: Tracks, hidden: Tensor) -> Trajectories:
        trust, log_weights, offset, gains = head_maps(self.gains, hidden).split(self.sizes, 1)
        priority, *weights = (LOG_WEIGHT_RANGE * log_weights.tanh()).exp().split(1, 1)
        velocity = (trust.softmax(1)[:, :, None] * tracks.velocities).sum(1)
        here, scale = centres(velocity), cells_per_unit(velocity)

        pooled = []
        for weight, window in zip(weights, POOLING_WINDOWS, strict=True):
            sums = smooth(torch.cat([weight * velocity, weight], 1), window)
            pooled.append(sums[:, :2] / sums[:, 2:])
        borrowed = read(velocity, here + offset / scale)  # from a neighbour, where the window straddles an edge
        # In a steady field, such as the road under a moving car, a cell takes on the speed of the places it passes.
        ahead = read(pooled[0], here.add(velocity.detach(), alpha=TYPICAL_HORIZON))
        convection = (ahead - pooled[0]) * (CONVECTION / TYPICAL_HORIZON)
        any_direction = length(pooled[0].detach()) / scale

        overall = tracks.velocities.mean((3, 4), keepdim=True).expand_as(tracks.velocities)
        others = torch.stack([*pooled, borrowed, convection, any_direction], 1)
        candidates = torch.cat([tracks.velocities, overall, others], 1)
        learnt = (gains.unflatten(1, (3, -1, 2)) * candidates[:, None]).sum(2)
        start = torch.stack([torch.zeros_like(velocity), velocity, convection], 1)
        return Trajectories(start.add(learnt, alpha=GAIN), priority, head_maps(self.context, hidden), hidden)


def advect(trajectories: Trajectories, horizons: Tensor) -> Advection:
    """Moves the present cells to each horizon, and turns that into a flow that future maps can be read along."""
    count = horizons.shape[1]
    advance, priority = trajectories.displacement(horizons), per_horizon(trajectories.priority, count)
    ones = torch.ones_like(priority)
    landed = smooth(splat_bilinear(torch.cat([advance * priority, priority, ones], 1), advance), SPLAT_WINDOW)
    # A hole takes the flow of what left it, so that it shows what lies behind that.
    flow = landed[:, :2].add(advance, alpha=HOLE_WEIGHT) / (-HOLE_WEIGHT - landed[:, 2:3])

    fixed = flow.detach()
    carried = torch.cat([advance.detach(), ones, per_horizon(trajectories.context, count)], 1)
    source_advance, carried = read(carried, centres(fixed) + fixed, "zeros").split([2, 1 + CARRIED], 1)
    distance = length(fixed)
    measures = (torch.cat([distance, length(fixed + source_advance), landed[:, 3:].detach()], 1) + 1).log()
    return Advection(flow, advance, distance, torch.cat([carried, measures, planes(horizons.reshape(-1, 1), flow)], 1))


class MotionNetwork(nn.Module):
    def __init__(self, encoder: MotionEncoder, head: TrajectoryHead) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    @classmethod
    def build(cls, steps: int, width: int) -> "MotionNetwork":
        return cls(MotionEncoder(steps, width), TrajectoryHead(steps, width))

    def forward(self, tracks: Tracks, context: Tensor | None = None) -> Trajectories:
        """`context` is added to the first hidden map, by a caller that knows more about the scene."""
        return self.head(tracks, self.encoder(tracks, context))


class MotionForecaster(nn.Module):
    """The forecaster for any segmenter's labels."""

    ERROR_WIDTH = 16
    LEAST_DISTANCE = 0.05  # cells; even what stands still is expected to be this uncertain after a second

    def __init__(self, config: MotionConfig) -> None:
        super().__init__()
        self.config = config
        self.motion = MotionNetwork.build(len(config.history) - 1, config.width)
        self.error = nn.Sequential(
            conv_block(CUES, self.ERROR_WIDTH, 1),
            conv_block(self.ERROR_WIDTH, self.ERROR_WIDTH),
            zero_conv(self.ERROR_WIDTH, 1),
        )

    def forward(
        self, steps: Tensor, ages: Tensor, horizons: Tensor, foreground: Tensor | None = None
    ) -> tuple[Advection, Tensor]:
        """The forecast for BxN horizons, and the expected length of its flow's error, in cells.

        `foreground` says where the road users are, if that is known. No weight depends on it.
        """
        trajectories = self.motion(follow(steps, ages))
        if foreground is not None:
            trajectories = trajectories.with_foreground(foreground)
        moved = advect(trajectories, horizons * self.config.horizon_gain)
        scale = smooth(moved.distance, POOLING_WINDOWS[0]).add(horizons.reshape(-1, 1, 1, 1), alpha=self.LEAST_DISTANCE)
        return moved, scale * (as_maps(self.error(moved.cues)).clamp(-5, 5) - 1).exp()


def foreground_ranks(classes: Classes) -> list[float]:
    """For each class, its `foreground`. People mostly pass in front of vehicles, and lose more by being cut."""
    return [1.0 if i in classes.people else 0.5 * (i in classes.moving) for i in range(len(classes))]
