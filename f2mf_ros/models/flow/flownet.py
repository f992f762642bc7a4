"""FlowNetS and FlowNetC (Dosovitskiy et al., ICCV 2015), at any width."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.models.flow.config import FlowConfig
from f2mf_ros.ops.correlation import correlate, unit_length

MULTIPLE = 64  # of a picture's sides
SLOPE = 0.1
MATCH_SHARPNESS = 8.0  # turns the correlation of unit vectors into logits that can single out one offset


class Match(NamedTuple):
    """A search of the second picture: a score for each offset in a window."""

    scores: Tensor
    start: Tensor  # the flow at the window's centre, in cells


class FlowPyramid(NamedTuple):
    flows: list[Tensor]  # the finest first, all in the picture's pixels
    matches: list[Match]


def check_pair(first: Tensor, second: Tensor) -> None:
    if first.shape != second.shape or first.shape[-2] % MULTIPLE or first.shape[-1] % MULTIPLE:
        raise ValueError(
            f"expected two pictures of one shape, with sides that are multiples of {MULTIPLE}, "
            f"got {tuple(first.shape)} and {tuple(second.shape)}"
        )


class Refinement(nn.Module):
    """One step of the decoder: a flow from these features, and both at twice the resolution beside the skip."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.predict = nn.Conv2d(in_channels, 2, 3, padding=1)
        self.features = nn.ConvTranspose2d(in_channels, width, 4, 2, 1)
        self.flow = nn.ConvTranspose2d(2, 2, 4, 2, 1)

    def forward(self, x: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
        flow = self.predict(x)
        return torch.cat([skip, F.leaky_relu(self.features(x), SLOPE), self.flow(flow)], 1), flow


class FlowNet(nn.Module):
    """FlowNetS stacks the two pictures. FlowNetC gives each the same stem, and correlates the results."""

    mean: Tensor | None

    def __init__(self, config: FlowConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("mean", config.mean and torch.tensor(config.mean).view(3, 1, 1), persistent=False)
        widths = (max(2, round(2**power * config.width)) for power in range(5, 11))
        c32, c64, c128, c256, c512, c1024 = (min(width, config.most_channels or width) for width in widths)

        def conv(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
            layer = nn.Conv2d(before, after, size, stride, size // 2, bias=not config.batch_norm)
            nn.init.kaiming_normal_(layer.weight, SLOPE)
            return nn.Sequential(layer, *[nn.BatchNorm2d(after)] * config.batch_norm, nn.LeakyReLU(SLOPE, inplace=True))

        correlates = config.network == "correlation"
        self.stem = nn.Sequential(
            conv(3 if correlates else 6, c64, 7, 2), conv(c64, c128, 5, 2), conv(c128, c256, 5, 2)
        )
        self.redirect = conv(c256, c32, 1) if correlates else None
        self.join = conv(c32 + config.window**2 if correlates else c256, c256)
        self.stages = nn.ModuleList(
            nn.Sequential(conv(before, after, stride=2), conv(after, after))
            for before, after in ((c256, c512), (c512, c512), (c512, c1024))
        )
        self.decoder, channels = nn.ModuleList(), c1024
        for skip, width in ((c512, c512), (c512, c256), (c256, c128), (c128, c64)):
            self.decoder.append(Refinement(channels, width))
            channels = skip + width + 2
        self.predict = nn.Conv2d(channels, 2, 3, padding=1)

    def _correlated(self, first: Tensor, second: Tensor) -> Tensor:
        search = self.config.window, self.config.window_step
        if self.config.normalise:
            # Centred, unrelated cells score zero like those out of view, of which a small crop has many more.
            centre = first.mean((2, 3), keepdim=True)
            return correlate(unit_length(first - centre), unit_length(second - centre), *search)
        return correlate(first / first.shape[1], second, *search)

    def forward(self, first: Tensor, second: Tensor) -> FlowPyramid:
        """Bx3xHxW RGB in 0..1. The finest flow has a quarter of the resolution."""
        check_pair(first, second)
        mean = (first + second).mean((2, 3), keepdim=True) / 2 if self.mean is None else self.mean
        quarter = self.stem[1](self.stem[0](torch.cat([first - mean, second - mean], 0 if self.redirect else 1)))
        x, matches = self.stem[2](quarter), []
        if self.redirect:
            x, other = x.chunk(2)
            scores = self._correlated(x, other)
            if self.config.normalise and self.config.window_step == 1:
                matches.append(Match(MATCH_SHARPNESS * scores, torch.zeros_like(scores[:, :2])))
            x = torch.cat([self.redirect(x), F.leaky_relu(scores, SLOPE)], 1)
        skips = [quarter[: len(first)], self.join(x)]
        for stage in self.stages:
            skips.append(stage(skips[-1]))
        x, flows = skips.pop(), []
        for step in self.decoder:
            x, flow = step(x, skips.pop())
            flows.append(flow)
        flows.append(self.predict(x))
        return FlowPyramid([flow.float() * self.config.flow_scale for flow in reversed(flows)], matches)
