"""The choice of what runs each graph."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor

from f2mf_ros.errors import F2MFError
from f2mf_ros.inference.cpu import has_bf16
from f2mf_ros.inference.cuda import Graphed
from f2mf_ros.inference.engines import EngineStage, Runtime
from f2mf_ros.inference.fast import Stage, optimise
from f2mf_ros.inference.graphs import Graph, SegmenterGraph
from f2mf_ros.inference.onnx_backend import OnnxRuntime, has_gpu_build, has_tensorrt
from f2mf_ros.inference.openvino_backend import OpenVino, has_openvino

log = logging.getLogger(__name__)

NAMES = ("auto", "torch", "onnx")
PLAIN = "plain"  # fp32 torch as the models are written: what the others are checked against
FEWEST_FOR_ENGINE = 100_000  # values in an input. Below that, `auto` would save too little by building an engine.


def _runtime(name: str, device: torch.device) -> Runtime | None:
    """The library beside torch, if there is to be one."""
    if name == "onnx":
        if device.type == "cuda" and not has_gpu_build():
            raise F2MFError("backend onnx needs onnxruntime-gpu on CUDA: install it in place of onnxruntime")
        return OnnxRuntime(device)
    if name != "auto":
        return None
    if device.type == "cuda":  # Without TensorRT, ONNX Runtime has only fp32 there.
        return OnnxRuntime(device) if has_tensorrt(device) else None
    return OpenVino(bf16=True) if has_openvino() and has_bf16() else OnnxRuntime(device)


class Backend:
    """`auto` gives each graph to what runs it fastest. docs/speed.md has the table."""

    def __init__(self, name: str, device: torch.device) -> None:
        if name not in (*NAMES, PLAIN):
            raise F2MFError(f"unknown backend {name!r}: use {', '.join(NAMES)}")
        self.device, self._runtime = device, _runtime(name, device)
        self.name = name if self._runtime or name == PLAIN else "torch"
        self.problem = ""  # why one of its engines could not be used

    @property
    def description(self) -> str:
        if self._runtime is None:
            return "plain path" if self.name == PLAIN else "fast path on torch"
        if self.name != "auto":
            return f"fast path on {self._runtime.name}"
        also_openvino = self.device.type == "cpu" and has_openvino() and not isinstance(self._runtime, OpenVino)
        return f"fast path on {self._runtime.name}{', OpenVINO' * also_openvino} and torch"

    def _on_torch(self, graph: Graph) -> Stage:
        graph = optimise(graph, half=self.device.type == "cuda").to(self.device)

        def in_half(*inputs: Tensor) -> Sequence[Tensor]:
            with torch.autocast("cuda", torch.float16, cache_enabled=False):
                return graph(*inputs)

        return Graphed(in_half) if self.device.type == "cuda" else graph

    def _on_engines(self, graph: Graph, fingerprint: str, runtime: Runtime) -> Stage:
        folded = optimise(graph, half=False).cpu()

        def fall_back(problem: str) -> Stage:
            log.warning("the engine of the %s failed its check (%s), so torch runs it", folded.name, problem)
            self.problem = problem
            return self._on_torch(folded)

        return EngineStage(folded, fingerprint, runtime, fall_back)

    def _fastest_runtime(self, graph: Graph) -> Runtime | None:
        if isinstance(graph, SegmenterGraph):
            return self._runtime
        return OpenVino(bf16=False) if self.device.type == "cpu" and graph.suits_openvino and has_openvino() else None

    def stage(self, graph: Graph, fingerprint: str) -> Stage:
        """The fingerprint is that of the graph's weights."""
        if self.name == PLAIN:
            return graph.to(self.device)
        if self.name == "onnx" and self._runtime:
            return self._on_engines(graph, fingerprint, self._runtime)
        small = self._on_torch(graph)
        if self.name == "torch" or not (runtime := self._fastest_runtime(graph)):
            return small
        large = self._on_engines(graph, fingerprint, runtime)
        return lambda *inputs: (large if max(map(torch.numel, inputs)) >= FEWEST_FOR_ENGINE else small)(*inputs)
