"""What a competent engineer would write from the paper, and the other things that we are timed against."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import torch
import torchvision
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.inference.backends import Backend
from f2mf_ros.inference.fast import Stage
from f2mf_ros.inference.graphs import Graph
from f2mf_ros.ops.sampling import cell_positions
from f2mf_ros.ops.warp import PAPER_VARIANCE


def shifts(first: Tensor, second: Tensor, window: int, step: int = 1) -> Tensor:
    height, width = first.shape[-2:]
    padded = F.pad(second, (window // 2 * step,) * 4)
    corners = ((u * step, v * step) for u in range(window) for v in range(window))
    return torch.stack([(first * padded[..., u : u + height, v : v + width]).sum(1) for u, v in corners], 1)


def deform(*tensors: Tensor) -> Tensor:
    return torchvision.ops.deform_conv2d(*tensors, padding=1)


def dense_warp(source: Tensor, flow: Tensor) -> Tensor:
    """Equations 8 to 10, as a product of every cell with every other."""
    cells = cell_positions(flow)
    x, y = ((cells + flow).flatten(2)[..., None] - cells.flatten(2)[..., None, :]).unbind(1)
    return (source.flatten(2) @ ((x * x + y * y) / (-2 * PAPER_VARIANCE)).softmax(1)).view_as(source)


@contextmanager
def stock_operators() -> Iterator[None]:
    with (
        patch("f2mf_ros.ops.deform.deform_conv2d", deform),
        patch("f2mf_ros.models.forecasting.f2mf.correlate", shifts),
    ):
        yield


class Compiled(Backend):
    """The graphs as they are written, under torch.compile, and on CUDA under autocast."""

    def stage(self, graph: Graph, fingerprint: str) -> Stage:
        compiled = torch.compile(graph.to(self.device), dynamic=False)
        return torch.autocast(self.device.type, enabled=self.device.type == "cuda")(lambda *inputs: compiled(*inputs))
