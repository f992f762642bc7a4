"""The default flow network: one small FlowNetC, run coarse to fine on the warped picture.

Every level has the same weights, so each training pair teaches them several times, and a larger picture just gets
more levels. The finest level would cost three times as much as all the others, so `Refinement` can take its place.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.models.flow.config import FlowConfig
from f2mf_ros.models.flow.flownet import SLOPE, FlowPyramid, Match, check_pair
from f2mf_ros.ops.constants import constant
from f2mf_ros.ops.correlation import correlate, unit_length
from f2mf_ros.ops.motion import Pair, blur, halve, texture
from f2mf_ros.ops.sampling import join, upsample
from f2mf_ros.ops.warp import warp_backward

CELL = 4  # a level's pixels for one cell of its features
WINDOW = 7
MOST_LEVELS = 5
FEWEST_CELLS = 4  # along the coarsest level's shorter side
COLOUR_GAIN = 4  # gives centred colours a deviation of about one
GREY_GAIN = 16  # makes a slope of one level in 255 a pixel as strong as the Lucas-Kanade step's damping
MEMORY = 12  # channels that a level hands to the next
SHARES = 4 * 9  # for doubling: each of 2x2 new cells mixes 3x3 old ones


def _conv(before: int, after: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(before, after, size, stride, (size - 1) // 2 * dilation, dilation)
    nn.init.kaiming_uniform_(layer.weight, 1)
    return nn.Sequential(layer, nn.LeakyReLU(SLOPE, inplace=True))


def _signed_log(motion: Tensor) -> Tensor:
    """Motions of a fraction of a cell and of several cells, in a range that a layer can read."""
    return motion.sign() * (1 + 4 * motion.abs()).log()


def _with_texture(pictures: Tensor) -> Tensor:
    """The local contrast as a first channel before the colours, which come scaled by `COLOUR_GAIN`."""
    return torch.cat([texture(pictures.sum(1, keepdim=True) / (3 * COLOUR_GAIN)), pictures], 1)


@constant
def offsets(device: torch.device, window: int) -> Tensor:
    """(window * window)x2: the (x, y) of each channel of a match."""
    steps = torch.arange(window, device=device, dtype=torch.float32) - window // 2
    return torch.stack([steps.repeat(window), steps[:, None].expand(-1, window).flatten()], 1)


def _double(flow: Tensor, scores: Tensor) -> Tensor:
    """Twice the resolution. Each new cell takes its own mix of the 3x3 cells around it, so that edges stay sharp."""
    batch, _, height, width = flow.shape
    padded = F.pad(2 * flow, (1, 1, 1, 1), mode="replicate")
    around = [padded[:, :, None, y : y + height, x : x + width] for y in range(3) for x in range(3)]
    shares = scores.reshape(batch, 1, 4, 9, height, width).softmax(3).unbind(3)
    mixed = shares[0] * around[0]
    for share, neighbour in zip(shares[1:], around[1:], strict=True):
        mixed = mixed.addcmul(share, neighbour)
    return F.pixel_shuffle(mixed.flatten(1, 2), 2)


def _updated(flow: Tensor, moves: Sequence[Tensor], head: Tensor) -> Tensor:
    """The flow after the moves, twice as fine. `head` has a change, each move's gain, trust, doubt and the shares."""
    with torch.autocast(flow.device.type, enabled=False):  # Flow needs more digits than half precision has.
        change, gains, trust, doubt, shares = head.split([2, len(moves), 1, 1, SHARES], 1)
        moved = flow + change / 2
        for gain, move in zip((gains + 0.3).split(1, 1), moves, strict=True):
            moved = moved + gain * move
        # Where a cell is hidden or blank, the trusted cells around it decide.
        weight = (4 * (trust / 2).tanh()).exp()
        total, weights = blur(blur(torch.cat([moved * weight, weight], 1), 5), 5).split([2, 1], 1)
        return _double(torch.lerp(moved, total / weights, (2 * doubt - 1).sigmoid()), shares)


class Refinement(nn.Module):
    """The last step, at full resolution: a Lucas-Kanade step and a smoothing, weighed by a few narrow layers."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.entry = _conv(4 * 4 + MEMORY + 4, width, 1)
        self.context = nn.ModuleList(_conv(width, width, dilation=dilation) for dilation in (1, 2))
        self.head = nn.Conv2d(width, 6 + SHARES, 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, greys: Tensor, colours: Tensor, flow: Tensor, memory: Tensor) -> Tensor:
        """`greys` has the first pictures, then the second ones. `colours` has the first, at half the resolution."""
        with torch.no_grad(), torch.autocast(flow.device.type, enabled=False):
            first, second = greys.chunk(2)
            pair = Pair(first, second, CELL)
            seen = pair.seen(second, flow)
            exposure = blur(halve(halve(first - seen)))
            seen = seen + upsample(exposure, seen.shape[-2:])
            moves = ((pair.descend(flow, seen) - flow).clamp(-1, 1), blur(flow, 5) - flow)
            pixels = F.pixel_unshuffle(torch.cat([colours, halve((first - seen).abs()).tanh()], 1), 2)
        x = self.entry(join(pixels, upsample(memory, flow.shape[-2:]), _signed_log(2 * torch.cat(moves, 1))))
        for layer in self.context:
            x = x + layer(x)
        return _updated(flow, moves, self.head(x).float().contiguous())


class PyramidFlowNet(nn.Module):
    def __init__(self, config: FlowConfig) -> None:
        super().__init__()
        self.config = config
        narrow, features, width = (max(4, round(channels * config.width)) for channels in (16, 32, 48))
        self.encoder = nn.Sequential(_conv(4, narrow, 4, 2), _conv(narrow, features, 4, 2))
        self.embed = nn.Conv2d(features, features, 3, padding=1)
        self.sharpness = nn.Parameter(torch.tensor(1.0))
        self.entry = _conv(WINDOW**2 + features + MEMORY + 8, width, 1)
        self.context = nn.ModuleList(_conv(width, width, dilation=dilation) for dilation in (1, 2, 4))
        self.exit = _conv(width, features)
        self.head = nn.Conv2d(features, 7 + SHARES + MEMORY, 1)
        nn.init.zeros_(self.head.weight.data[:-MEMORY])
        self.refinement = Refinement(narrow) if config.learned_refinement else None

    def _level(self, pictures: Tensor, flow: Tensor, memory: Tensor, borrow: bool) -> tuple[Tensor, Tensor, Match]:
        """`pictures` has the first ones, then the second ones. Flow is in cells, and comes back twice as fine.

        To `borrow` is to try the neighbours' flows first, which mends the edges of moving things.
        """
        with torch.no_grad(), torch.autocast(pictures.device.type, enabled=False):
            first, second = pictures.chunk(2)
            pair = Pair(first[:, :1], second[:, :1], CELL)
            flow = pair.borrow(flow, 3) if borrow else flow
            seen = pair.seen(second, flow)
            in_view = warp_backward(torch.ones_like(flow[:, :1]), flow)
            gradient_step = (pair.descend(flow, seen[:, :1]) - flow).clamp(-1, 1)
            smoothing = blur(flow, 5) - flow
        features = self.encoder(torch.cat([first, seen]).contiguous(memory_format=torch.channels_last))
        own, other = unit_length(self.embed(features)).chunk(2)
        similarity = correlate(own, other, WINDOW).float()
        scores = similarity * (12 * self.sharpness)
        likely = scores.permute(0, 2, 3, 1).softmax(3)
        matched = (likely @ offsets(flow.device, WINDOW)).float().permute(0, 3, 1, 2)
        sureness = likely.detach().amax(3)[:, None]
        moves = (matched, gradient_step, smoothing)

        fine = self.entry(
            join(2 * similarity, features[: len(flow)], memory, sureness, in_view, _signed_log(torch.cat(moves, 1)))
        )
        coarse = F.avg_pool2d(fine, 2, ceil_mode=True)
        for layer in self.context:
            coarse = coarse + layer(coarse)
        head = self.head(self.exit(fine + upsample(coarse, fine.shape[-2:]))).float().contiguous()
        return _updated(flow, moves, head[:, :-MEMORY]), head[:, -MEMORY:].tanh(), Match(scores, flow)

    def forward(self, first: Tensor, second: Tensor, refine: bool = True) -> FlowPyramid:
        """Bx3xHxW RGB in 0..1. The finest flow has half the resolution, or a quarter without its learned refinement."""
        check_pair(first, second)
        with torch.autocast(first.device.type, enabled=False):
            both = torch.cat([first.contiguous(), second.contiguous()])
            levels = {1: halve(both)} if self.refinement else {0: both}
            levels = {level: COLOUR_GAIN * (x - x.mean((2, 3), keepdim=True)) for level, x in levels.items()}
            while (top := max(levels)) + 1 < MOST_LEVELS and min(levels[top].shape[-2:]) >= 2 * CELL * FEWEST_CELLS:
                levels[top + 1] = halve(levels[top])
            levels = {level: _with_texture(pictures) for level, pictures in levels.items()}
        cells = [side // CELL for side in levels[top].shape[-2:]]
        flow, memory = first.new_zeros(len(first), 2, *cells), first.new_zeros(len(first), MEMORY, *cells)
        flows: list[Tensor] = []
        matches = []
        for level, pictures in reversed(levels.items()):
            borrow = bool(flows) and level > min(levels)  # On the finest level it costs much, and gains nothing.
            for _repeat in range(self.config.passes - 1 if level > 1 else 0):
                with torch.no_grad():
                    flow, memory, _ = self._level(pictures, flow, upsample(memory, flow.shape[-2:]), borrow)
                flow, borrow = halve(flow) / 2, True
            flow, memory, match = self._level(pictures, flow.detach(), upsample(memory, flow.shape[-2:]), borrow)
            flows.append(flow * (first.shape[-1] // flow.shape[-1]))
            matches.append(match)
        if self.refinement and refine:
            red, green, blue = both.split(1, 1)
            greys, colours = (red + green + blue) * (GREY_GAIN / 3), levels[1][: len(first), 1:]
            flows.append(2 * self.refinement(greys, colours, flow, memory))
        return FlowPyramid(flows[::-1], matches[::-1])
