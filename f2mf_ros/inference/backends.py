"""The choice of what runs each graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnxruntime
import torch
from torch import Tensor

from f2mf_ros.errors import F2MFError
from f2mf_ros.inference.fast import Graphed, Stage, optimise
from f2mf_ros.inference.graphs import Graph, SegmenterGraph
from f2mf_ros.inference.onnx_backend import CUDA, TENSORRT, OnnxStage

NAMES = ("auto", "torch", "onnx")
PLAIN = "plain"  # fp32 torch as the models are written: what the others are checked against


@dataclass
class Backend:
    """`auto` gives the segmenter, which is all convolutions, to ONNX Runtime, and the warps and gathers to torch."""

    name: str
    device: torch.device

    def __post_init__(self) -> None:
        if self.name not in (*NAMES, PLAIN):
            raise F2MFError(f"unknown backend {self.name!r}: use {', '.join(NAMES)}")
        providers = onnxruntime.get_available_providers()
        if self.device.type == "cuda" and self.name == "onnx" and CUDA not in providers:
            raise F2MFError("backend onnx needs onnxruntime-gpu on CUDA: install it in place of onnxruntime")
        if self.device.type == "cuda" and self.name == "auto" and TENSORRT not in providers:
            self.name = "torch"

    @property
    def description(self) -> str:
        words = {"auto": "ONNX Runtime and torch", "torch": "torch", "onnx": "ONNX Runtime"}
        return "plain path" if self.name == PLAIN else f"fast path on {words[self.name]}"

    def stage(self, graph: Graph, fingerprint: str) -> Stage:
        """The fingerprint is that of the graph's weights."""
        if self.name == PLAIN:
            return graph.to(self.device)
        if self.name == "onnx" or (self.name == "auto" and isinstance(graph, SegmenterGraph)):
            return OnnxStage(optimise(graph, half=False).cpu(), fingerprint, self.device)
        graph = optimise(graph, half=self.device.type == "cuda").to(self.device)

        def in_half(*inputs: Tensor) -> Sequence[Tensor]:
            with torch.autocast("cuda", torch.float16, cache_enabled=False):
                return graph(*inputs)

        return Graphed(in_half) if self.device.type == "cuda" else graph
