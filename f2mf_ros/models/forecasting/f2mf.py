"""The paper's forecasting module (figure 2): past features in, future features out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from f2mf_ros.models.forecasting.config import ForecasterConfig
from f2mf_ros.ops.correlation import correlate, unit_length
from f2mf_ros.ops.deform import DeformConv2d
from f2mf_ros.ops.warp import warp_backward, warp_forward


class FeatureForecast(NamedTuple):
    blend: Tensor  # equation 11
    parts: list[Tensor]  # F2M's and F2F's own forecasts, when there are both; each has an auxiliary loss
    flow: Tensor  # from each future cell to where it is now
    novelty: Tensor  # the F2F weight
    shared: Tensor  # what both heads read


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

    def __init__(self, config: ForecasterConfig, channels: int, clue_channels: int) -> None:
        super().__init__()
        self.forward_warp = config.warp == "forward"
        frames, width = len(config.history), config.width

        def conv(before: int, after: int) -> nn.Conv2d:
            return DeformConv2d(before, after) if config.deformable else nn.Conv2d(before, after, 3, padding=1)

        # Each BN-ReLU stands behind the convolution before it, where it can be folded. The heads share theirs.
        layers: list[nn.Module] = [nn.BatchNorm2d(clue_channels), nn.ReLU()]
        if config.squeeze:
            layers += [nn.Conv2d(clue_channels, width, 1), nn.BatchNorm2d(width), nn.ReLU()]
        for before in [width if config.squeeze else clue_channels] + [width] * config.shared_layers:
            layers += [conv(before, width), nn.BatchNorm2d(width), nn.ReLU()]
        self.shared = nn.Sequential(*layers)
        self.f2f = conv(width, channels) if config.f2f else None
        # A flow and a weight for each frame, and F2F's weight.
        self.f2m = conv(width, 3 * frames + config.f2f) if config.f2m else None
        if self.f2m:
            nn.init.zeros_(self.f2m.weight)

    def forward(self, features: Tensor, clues: Tensor, drift: Tensor | None = None) -> FeatureForecast:
        """`features` is BxTxCxHxW. `drift`, BxTx2xHxW, is a first guess at each frame's forward flow."""
        batch, frames = features.shape[:2]
        shared = self.shared(clues)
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
            return FeatureForecast(by_motion, [], flow, torch.zeros_like(flow[:, :1]), shared)

        imagined, novelty = self.f2f(shared), scores.softmax(1)[:, -1]
        blend = novelty * imagined + (1 - novelty) * by_motion
        return FeatureForecast(blend, [by_motion, imagined], flow, novelty, shared)
