"""CUDA graphs, and telling a lost GPU from a failed frame."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from f2mf_ros.inference.fast import Stage

# A capture is spoilt by another thread's capture or synchronisation, and before torch 2.4 it forbids any replay.
# A graph's buffers also serve one caller at a time.
EXCLUSIVE = threading.RLock()
WARM_UP_RUNS = 2  # cuDNN and cuBLAS set themselves up on the first, which a capture forbids


def is_lost(device: torch.device) -> bool:
    """After an error, whether it is one that CUDA gives for every later call too. Only a new process clears those."""
    if device.type != "cuda":
        return False
    with EXCLUSIVE:
        try:
            torch.cuda.synchronize(device)
        except RuntimeError:
            return True
    return False


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


class Graphed:
    """Runs a stage as a CUDA graph, one for each shape of its inputs. The outputs belong to the caller."""

    KEPT = 64  # far more than a car's cameras need; the graphs share their working memory

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._graphs: dict[tuple[object, ...], _Captured] = {}

    def _capture(self, inputs: Sequence[Tensor]) -> _Captured:
        static = [tensor.clone() for tensor in inputs]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_RUNS):
                self._stage(*static)
        torch.cuda.current_stream().wait_stream(stream)
        if not self._graphs:  # A pool lasts only as long as one of its graphs.
            self._pool = torch.cuda.graph_pool_handle()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, stream=stream, capture_error_mode="thread_local"):
            return _Captured(graph, static, self._stage(*static))

    @torch.inference_mode()
    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        key = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        with EXCLUSIVE, torch.cuda.device(inputs[0].device):
            captured = self._graphs.pop(key) if key in self._graphs else self._capture(inputs)
            self._graphs[key] = captured  # the most recently used is last
            if len(self._graphs) > self.KEPT:
                del self._graphs[next(iter(self._graphs))]
            for slot, tensor in zip(captured.inputs, inputs, strict=True):
                slot.copy_(tensor)
            captured.graph.replay()
            return tuple(tensor.clone() for tensor in captured.outputs)
