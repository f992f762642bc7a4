"""The paper's forecasting module (figure 2): past features in, future features out."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from f2mf_ros.models.forecasting.forecaster import (
    TYPICAL_HORIZON,
    Decode,
    Forecaster,
    ForecasterConfig,
    Future,
    per_horizon,
    planes,
)
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.ops.correlation import correlate, unit_length
from f2mf_ros.ops.deform import DeformConv2d
from f2mf_ros.ops.warp import warp_backward, warp_forward


class F2MFConfig(ForecasterConfig):
    history: tuple[float, ...] = (0.54, 0.36, 0.18, 0.0)
    horizons: tuple[PositiveFloat, ...] = (0.18, 0.54)  # with `time_input`, the two ends of a range
    time_input: bool = False  # without it, there is one network for each horizon
    width: PositiveInt = 128
    squeeze: bool = False  # a 1x1 layer narrows the fusion layer's input to `width`
    shared_layers: int = Field(6, ge=0)
    deformable: bool = True
    normalise: bool = True
    correlation: bool = True
    correlation_width: PositiveInt = 128
    window: PositiveInt = 9
    f2f: bool = True
    f2m: bool = True
    warp: Literal["backward", "forward"] = "backward"

    @property
    def spans(self) -> list[tuple[float, float]]:
        return super().spans if self.time_input else [(horizon, horizon) for horizon in self.horizons]

    def build(self, channels: int, classes: int) -> "FeatureForecaster":
        return FeatureForecaster(self, channels)

    @model_validator(mode="after")
    def _consistent(self) -> "F2MFConfig":
        if not (self.f2f or self.f2m):
            raise ValueError("at least one of f2f and f2m must be on")
        if self.time_input and len(self.horizons) != 2:
            raise ValueError("with time_input, horizons must be the two ends of a range")
        if self.window % 2 == 0:
            raise ValueError("window must be odd")
        return self


class FeatureForecast(NamedTuple):
    blend: Tensor  # equation 11
    parts: list[Tensor]  # F2M's and F2F's own forecasts, when there are both; each has an auxiliary loss
    flow: Tensor  # from each future cell to where it is now
    novelty: Tensor  # the F2F weight
    shared: Tensor  # what both heads read
    flows: Tensor | None = None  # F2M's, one for each past frame


class Correlation(nn.Module):
    """Section 3.2: BxTxCxHxW features to the (T-1) * window**2 maps of each frame against the one before."""

    def __init__(self, channels: int, width: int, window: int) -> None:
        super().__init__()
        self.embed = nn.Conv2d(channels, width, 3, padding=1)
        self.window = window

    def forward(self, features: Tensor) -> Tensor:
        batch, frames = features.shape[:2]
        metric = unit_length(self.embed(features.flatten(0, 1))).unflatten(0, (batch, frames))
        maps = correlate(metric[:, 1:].flatten(0, 1), metric[:, :-1].flatten(0, 1), self.window)
        return maps.unflatten(0, (batch, frames - 1)).flatten(1, 2)


class F2MF(nn.Module):
    """One fusion layer, the shared layers and the two heads. Every layer is BN-ReLU-dconv."""

    def __init__(self, config: F2MFConfig, channels: int, in_channels: int) -> None:
        super().__init__()
        self.forward_warp = config.warp == "forward"
        frames, width = len(config.history), config.width

        def conv(before: int, after: int) -> nn.Conv2d:
            return DeformConv2d(before, after) if config.deformable else nn.Conv2d(before, after, 3, padding=1)

        # Each BN-ReLU stands behind the convolution before it, where it can be folded. The heads share theirs.
        layers: list[nn.Module] = [nn.BatchNorm2d(in_channels), nn.ReLU()]
        if config.squeeze:
            layers += [nn.Conv2d(in_channels, width, 1), nn.BatchNorm2d(width), nn.ReLU()]
        for before in [width if config.squeeze else in_channels] + [width] * config.shared_layers:
            layers += [conv(before, width), nn.BatchNorm2d(width), nn.ReLU()]
        self.shared = nn.Sequential(*layers)
        self.f2f = conv(width, channels) if config.f2f else None
        # A flow and a weight for each frame, and F2F's weight.
        self.f2m = conv(width, 3 * frames + config.f2f) if config.f2m else None
        if self.f2m:
            nn.init.zeros_(self.f2m.weight)

    def forward(self, features: Tensor, inputs: Tensor, drift: Tensor | None = None) -> FeatureForecast:
        """`features` is BxTxCxHxW. `drift`, BxTx2xHxW, is a first guess at each frame's forward flow."""
        return self.heads(features, self.shared(inputs), drift)

    def heads(self, features: Tensor, shared: Tensor, drift: Tensor | None = None) -> FeatureForecast:
        """The same, from the output of the shared layers."""
        batch, frames = features.shape[:2]
        if self.f2m is None:
            assert self.f2f
            ones = torch.ones_like(shared[:, :1])
            return FeatureForecast(self.f2f(shared), [], ones.new_zeros(batch, 2, *ones.shape[2:]), ones, shared)

        motion = self.f2m(shared).float()
        flows, scores = motion[:, : 2 * frames].unflatten(1, (frames, 2)), motion[:, 2 * frames :, None]
        if drift is not None:
            flows = flows + drift if self.forward_warp else flows - drift
        warp = warp_forward if self.forward_warp else warp_backward
        warped = warp(features.flatten(0, 1), flows.flatten(0, 1)).unflatten(0, (batch, frames))
        by_motion = (scores[:, :frames].softmax(1) * warped).sum(1)
        flow = -warp_forward(flows[:, -1], flows[:, -1]) if self.forward_warp else flows[:, -1]
        if self.f2f is None:
            return FeatureForecast(by_motion, [], flow, torch.zeros_like(flow[:, :1]), shared, flows)

        imagined, novelty = self.f2f(shared), scores.softmax(1)[:, -1]
        blend = novelty * imagined + (1 - novelty) * by_motion
        return FeatureForecast(blend, [by_motion, imagined], flow, novelty, shared, flows)


class FeatureForecaster(Forecaster):
    """Forecasts the stride-32 features, and decodes them without skips."""

    config: F2MFConfig
    mean: Tensor
    std: Tensor

    def __init__(self, config: F2MFConfig, channels: int, extra_channels: int = 0) -> None:
        """`extra_channels` are further inputs of the fusion layer, which a subclass gives."""
        super().__init__()
        self.config = config
        frames = len(config.history)
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("std", torch.ones(channels, 1, 1))
        self.correlation = (
            Correlation(channels, config.correlation_width, config.window) if config.correlation else None
        )
        in_channels = frames * channels + config.correlation * (frames - 1) * config.window**2
        in_channels += config.time_input * frames + extra_channels
        self.networks = nn.ModuleList(F2MF(config, channels, in_channels) for _ in config.spans)

    def normalise(self, features: Tensor) -> Tensor:
        """Section 4.6. With `normalise` off, the statistics stay at zero and one."""
        return (features - self.mean) / self.std

    def _with_correlation(self, features: Tensor) -> Tensor:
        stacked = features.flatten(1, 2)
        return torch.cat([stacked, self.correlation(features)], 1) if self.correlation else stacked

    def at_fixed_horizons(self, features: Tensor, slots: Sequence[int], tied: bool = False) -> FeatureForecast:
        """From normalised BxTxCxHxW features, for a model with one network for each horizon.

        With `tied`, the first network's shared layers stand in for those of the others.
        """
        inputs = self._with_correlation(features).contiguous(memory_format=torch.channels_last)
        if tied:
            networks = cast(Sequence[F2MF], self.networks)
            shared = networks[0].shared(inputs)
            return _interleave([networks[slot].heads(features, shared) for slot in slots])
        return _interleave([self.networks[slot](features, inputs) for slot in slots])

    def fusion_input(self, features: Tensor, ages: Tensor, horizons: Tensor) -> Tensor:
        """From normalised BxTxCxHxW features. With `time_input` it has an entry for each horizon."""
        inputs = self._with_correlation(features)
        if not self.config.time_input:
            return inputs
        count = horizons.shape[1]
        times = torch.cat([per_horizon(ages[:, :-1], count), horizons.reshape(-1, 1)], 1)
        return torch.cat([per_horizon(inputs, count), planes(times / TYPICAL_HORIZON, inputs)], 1)

    def forward(
        self,
        history: Encoded,
        ages: Tensor,
        horizons: Tensor,
        slots: Sequence[int],
        decode: Decode,
        steps: Tensor | None = None,
    ) -> Future:
        features = self.normalise(history.features)
        if self.config.time_input:
            inputs = self.fusion_input(features, ages, horizons)
            forecast = self.networks[0](per_horizon(features, horizons.shape[1]), inputs)
        else:
            forecast = self.at_fixed_horizons(features, slots)
        logits = decode(forecast.blend * self.std + self.mean)
        confidence = logits.float().softmax(1).amax(1, keepdim=True)
        return Future(logits, forecast.flow, forecast.novelty, confidence, [forecast.blend, *forecast.parts])


def _interleave(forecasts: Sequence[FeatureForecast]) -> FeatureForecast:
    def join(tensors: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(tensors), 1).flatten(0, 1)

    blend, parts, flow, novelty, shared, flows = zip(*forecasts, strict=True)
    return FeatureForecast(
        join(blend),
        [join(part) for part in zip(*parts, strict=True)],
        join(flow),
        join(novelty),
        join(shared),
        None if flows[0] is None else join(flows),
    )
