"""The default forecaster: the present's logits are moved along forecast motion, and F2MF fills in what that misses.

The motion network starts from the class-free one, and also sees the classes. Logits are at stride 4, all that
is learnt about them is at stride 8, and F2MF works on the segmenter's features at stride 32.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.models.config import Settings
from f2mf_ros.models.forecasting.blocks import Hourglass, as_maps, head_maps, zero_conv
from f2mf_ros.models.forecasting.f2mf import F2MF, F2MFConfig, FeatureForecast
from f2mf_ros.models.forecasting.forecaster import Decode, Forecaster, ForecasterConfig, Future, per_horizon
from f2mf_ros.models.forecasting.motion import CUES, HISTORY, Advection, MotionNetwork, advect, follow
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.ops.grids import cells_per_unit, centres, read, resize, smooth
from f2mf_ros.ops.lucas_kanade import measure_flow
from f2mf_ros.ops.motion import halve
from f2mf_ros.ops.sampling import join, upsample

FEATURE_STRIDE = 4  # motion cells a side in one cell of features
BLUR_WINDOWS = (0.8, 2.5)  # cells: a small and a large doubt about where things land
LEAST_PROBABILITY = 1e-3  # bounds the logarithms that are mixed
HEAD_START = 2.0  # in logits: how much the first steps of training prefer the carried map, and the present to its past
# Up to this share of the longest horizon, people are placed well enough for the logits alone to label them.
SURE_OF_PEOPLE = 0.6
FULLY_MOVING = 0.25  # cells. Where things move much less than this, the map stays as it is.


class MotionSettings(Settings):
    width: PositiveInt = 32


class FeatureSettings(Settings):
    width: PositiveInt = 48
    shared_layers: NonNegativeInt = 2


class FusionConfig(ForecasterConfig):
    history: tuple[float, ...] = HISTORY
    horizons: tuple[NonNegativeFloat, NonNegativeFloat] = (0.0, 1.0)
    motion: MotionSettings
    f2mf: FeatureSettings | None = FeatureSettings()
    width: PositiveInt = 32
    past_frames: PositiveInt = 2  # how many of the history's past frames have their logits and features read
    # At the longest horizon, a place is labelled as a person if that is this likely. Where someone will be is then too
    # uncertain for any one place to be their likeliest class, and they would vanish from the labels.
    person_threshold: float | None = Field(default=None, gt=0, le=0.5)

    @property
    def frames(self) -> slice:
        """Those frames of the history. The present is the last."""
        return slice(-self.past_frames - 1, None)

    def build(self, channels: int, classes: int) -> "FusionForecaster":
        ages = self.history[self.frames]
        return FusionForecaster(
            self,
            TemporalFilter(len(ages) - 1, classes, self.motion.width),
            MotionNetwork.build(len(self.history) - 1, self.motion.width),
            FeatureBranch(self.f2mf, ages, channels, self.width) if self.f2mf else None,
            FusionHead(classes, self.width, decoded=self.f2mf is not None),
        )


class TemporalFilter(nn.Module):
    """Averages each cell's logits along its track, which steadies a segmenter that flickers."""

    def __init__(self, steps: int, classes: int, width: int) -> None:
        super().__init__()
        self.context = zero_conv(2 * classes + steps, width)
        self.foreground = nn.Parameter(torch.zeros(classes, 1, 1))  # how far in front each class is
        self.shares = zero_conv(width, steps)
        nn.init.constant_(self.shares.bias, -HEAD_START / 2)  # type: ignore[arg-type]

    def align(self, logits: Tensor, back: Tensor) -> Tensor:
        """BxTxKxHxW at stride 8: every frame's logits, read along `back`, the flow from the present to that frame."""
        flows = back.flatten(0, 1)
        return read(logits.flatten(0, 1), centres(flows) + flows).unflatten(0, logits.shape[:2])

    def describe(self, aligned: Tensor) -> tuple[Tensor, Tensor]:
        """What the motion network gets to know of the classes, and which cells are in the foreground."""
        probabilities = aligned.softmax(2)
        past, present = probabilities[:, :-1], probabilities[:, -1]
        context = self.context(join(present, past.mean(1), (past * present[:, None]).sum(2)))
        return context, (present * self.foreground).sum(1, keepdim=True)

    def forward(self, present: Tensor, aligned: Tensor, hidden: Tensor) -> Tensor:
        """Only the change is coarse, so the present keeps its detail."""
        shares = F.pad(head_maps(self.shares, hidden), (0, 0, 0, 0, 0, 1)).softmax(1)
        return present + upsample((shares[:, :, None] * aligned).sum(1) - aligned[:, -1], present.shape[-2:])


class Decoded(NamedTuple):
    features: FeatureForecast
    logits: Tensor
    context: Tensor  # for the fusion head


class FeatureBranch(nn.Module):
    """The paper's F2MF. Forecast flow takes the place of its correlation, and is the first guess of its F2M head."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: FeatureSettings, history: Sequence[float], channels: int, width: int) -> None:
        super().__init__()
        layers = F2MFConfig(
            history=tuple(history),
            width=settings.width,
            shared_layers=settings.shared_layers,
            squeeze=True,
            deformable=False,  # Its inputs are aligned already.
        )
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("std", torch.ones(channels, 1, 1))
        self.f2mf = F2MF(layers, channels, len(layers.history) * channels + CUES + 2)
        self.context = zero_conv(settings.width, width)

    def normalise(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.std

    def forward(self, features: Tensor, back: Tensor, moved: Advection, decode: Decode) -> Decoded:
        count = moved.flow.shape[0] // features.shape[0]
        features = per_horizon(self.normalise(features.float()), count)
        flow, cues = F.avg_pool2d(torch.cat([moved.flow.detach(), moved.cues], 1), FEATURE_STRIDE).split([2, CUES], 1)
        here = centres(flow)
        flows = flow[:, None] + read(per_horizon(back.flatten(1, 2), count), here + flow).unflatten(1, (-1, 2))

        aligned = read(features.flatten(0, 1), (here + flows).flatten(0, 1), "zeros")
        inputs = join(aligned.reshape(flow.shape[0], -1, *flow.shape[-2:]), cues, here.expand_as(flow))
        forecast = self.f2mf(features, inputs, flows * -cells_per_unit(flow))
        logits = as_maps(decode(self.mean.addcmul(forecast.blend, self.std)))
        if logits.shape[-2:] != moved.flow.shape[-2:]:
            logits = upsample(logits, moved.flow.shape[-2:])
        return Decoded(forecast, logits, self.context(forecast.shared))


class Fused(NamedTuple):
    logits: Tensor
    calibration: Tensor
    novelty: Tensor


class FusionHead(nn.Module):
    """Mixes the carried logits with blurred copies of them, and with F2MF's.

    The logits are trained for overlap, which keeps people and poles in the map when it is unsure just where they will
    be. The calibration turns them into honest probabilities.
    """

    def __init__(self, classes: int, width: int, decoded: bool) -> None:
        super().__init__()
        self.classes = classes
        sources = 1 + len(BLUR_WINDOWS) + decoded
        self.body = Hourglass((2 + decoded) * classes + CUES, width, (1, 2))
        self.sizes = [sources, classes, 1, sources - 1, classes]
        self.head = zero_conv(width, sum(self.sizes))
        nn.init.constant_(self.head.bias[:1], HEAD_START)  # type: ignore[index]

    def forward(self, carried: Tensor, moved: Advection, decoded: Decoded | None) -> Fused:
        coarse = halve(carried).softmax(1)
        others = [smooth(coarse, window) for window in BLUR_WINDOWS]
        seen = [coarse, others[0], moved.cues]
        if decoded:
            others.append(decoded.logits[:, : self.classes].softmax(1))
            seen.append(others[-1])
        hidden = self.body(join(*seen), decoded.context if decoded else None)
        scores, bias, gain, amounts, offsets = head_maps(self.head, hidden).split(self.sizes, 1)

        moving = (smooth(moved.distance, BLUR_WINDOWS[0]) / FULLY_MOVING).tanh()
        sources = (torch.stack(others, 1) + LEAST_PROBABILITY).log()
        shares = scores.softmax(1)[:, 1:] * moving
        added = (shares[:, :, None] * sources).sum(1).addcmul(bias, moving)
        mixture = upsample(torch.cat([1 - shares.sum(1, keepdim=True), added], 1), carried.shape[-2:])
        offsets = (amounts[:, :, None] * sources.detach()).sum(1) + offsets
        return Fused(
            mixture[:, 1:].addcmul(mixture[:, :1], carried),
            torch.cat([gain.tanh().exp(), offsets * moving], 1),
            shares[:, -1:] if decoded else torch.zeros_like(moving),
        )


class FusionForecaster(Forecaster):
    config: FusionConfig
    reads, calibrates = ("features", "logits"), True
    measure_motion = staticmethod(measure_flow)

    def __init__(
        self,
        config: FusionConfig,
        temporal_filter: TemporalFilter,
        motion: MotionNetwork,
        feature_branch: FeatureBranch | None,
        fusion: FusionHead,
    ) -> None:
        super().__init__()
        self.config, self.temporal_filter, self.motion = config, temporal_filter, motion
        self.feature_branch, self.fusion = feature_branch, fusion

    def person_threshold(self, horizon: float) -> float | None:
        """It falls from a half to the configured one, by equal factors."""
        far = (horizon / self.config.horizons[-1] - SURE_OF_PEOPLE) / (1 - SURE_OF_PEOPLE)
        return 0.5 * (2 * least) ** far if (least := self.config.person_threshold) and far > 0 else None

    def forward(
        self,
        history: Encoded,
        ages: Tensor,
        horizons: Tensor,
        slots: Sequence[int],
        decode: Decode,
        steps: Tensor | None = None,
    ) -> Future:
        tracks = follow(measure_flow(history.grey[:, :, 0]) if steps is None else steps, ages)
        frames = self.config.frames
        back = F.pad(
            tracks.positions[:, -self.config.past_frames :] - centres(tracks.positions), (0, 0, 0, 0, 0, 0, 0, 1)
        )
        logits = history.logits[:, frames, : self.fusion.classes].float()  # A further channel is the ego vehicle's.
        aligned = self.temporal_filter.align(logits, back)
        context, foreground = self.temporal_filter.describe(aligned)
        trajectories = self.motion(tracks, context).with_foreground(foreground)
        present = self.temporal_filter(logits[:, -1], aligned, trajectories.hidden)

        moved = advect(trajectories, horizons)
        positions = centres(present) + resize(moved.flow, present.shape[-2:])
        carried = read(per_horizon(present, horizons.shape[1]), positions)
        decoded = self.feature_branch and self.feature_branch(history.features[:, frames], back, moved, decode)
        fused = self.fusion(carried, moved, decoded)

        scale = cells_per_unit(moved.flow)
        features = [decoded.features.blend, *decoded.features.parts] if decoded else []
        return Future(
            fused.logits, moved.flow * scale, fused.novelty, None, features, moved.advance * scale, fused.calibration
        )
