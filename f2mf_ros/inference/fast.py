"""The means of the fast path: folded batch norm, half precision, pinned transfers and CUDA graphs."""

import copy
import threading
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

M = TypeVar("M", bound=nn.Module)
Stage = Callable[..., Sequence[Tensor]]


def optimise(model: M, half: bool) -> M:
    """A channels-last copy in which each batch norm that follows a convolution is folded into it."""
    model = copy.deepcopy(model)
    for parent in list(model.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if (
                isinstance(conv, nn.Conv2d)
                and isinstance(norm, nn.BatchNorm2d)
                and conv.out_channels == norm.num_features
            ):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, getattr(norm, "act", nn.Identity()))  # timm's norms include the activation
    if half:  # Autocast would convert these on every frame.
        for module in model.modules():
            if isinstance(module, nn.Conv2d):
                module.half()
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    if device.type == "cpu":
        return torch.from_numpy(np.require(array, requirements=("C", "W")))
    pinned = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), pin_memory=True)
    np.copyto(pinned.numpy(), array)
    return pinned.to(device, non_blocking=True)


def download(tensor: Tensor) -> np.ndarray:
    if not tensor.is_cuda:
        return tensor.contiguous().numpy()
    # The copy hands the pinned block back for reuse, however long the caller keeps the result.
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor).numpy().copy()


class Graphed:
    """Runs a stage as a CUDA graph, one for each shape of its inputs. The outputs belong to the caller."""

    KEPT = 4
    _capturing = threading.Lock()  # One thread's capture synchronises the device, which would spoil another's.

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]] = {}

    def _capture(self, inputs: Sequence[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]:
        static = [tensor.clone() for tensor in inputs]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # cuDNN and cuBLAS set themselves up on the first runs
            for _ in range(3):
                self._stage(*static)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = self._stage(*static)
        return graph, static, outputs

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        shapes = tuple(tensor.shape for tensor in inputs)
        with torch.cuda.device(inputs[0].device):
            if (captured := self._graphs.pop(shapes, None)) is None:
                with self._capturing:
                    captured = self._capture(inputs)
            graph, static, outputs = self._graphs[shapes] = captured  # the most recently used comes last
            if len(self._graphs) > self.KEPT:
                del self._graphs[next(iter(self._graphs))]
            for slot, tensor in zip(static, inputs, strict=True):
                slot.copy_(tensor)
            graph.replay()
            return tuple(tensor.clone() for tensor in outputs)
