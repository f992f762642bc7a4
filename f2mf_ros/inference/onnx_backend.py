"""ONNX Runtime, on a CPU, on CUDA or with TensorRT."""

import logging
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from f2mf_ros.errors import F2MFError
from f2mf_ros.inference import onnx_session
from f2mf_ros.inference.cpu import free_cores
from f2mf_ros.inference.engines import MODEL, Runtime, export
from f2mf_ros.inference.fast import Stage
from f2mf_ros.inference.graphs import Graph
from f2mf_ros.inference.onnx_session import CPU, CUDA, TENSORRT, new_session

log = logging.getLogger(__name__)

# TensorRT 8.6 ignores this operator's `reduction`, so the forward warp would overwrite where it should add.
WRONG_IN_TENSORRT = b"ScatterElements"


def has_gpu_build() -> bool:
    return any(distributions(name="onnxruntime-gpu"))


def open_session(model: Path, device: torch.device) -> Any:
    """A session for a user's file: on the GPU if ONNX Runtime can use it, and otherwise on the CPU."""
    if device.type == "cuda":
        try:
            return new_session(model, CUDA, device.index, torch.get_num_threads())
        except F2MFError as error:
            log.warning("%s runs on the CPU. %s", model.name, error)
    return new_session(model, CPU, None, torch.get_num_threads())


def _build_with_tensorrt(model: Path, device: torch.device) -> None:
    """In another process: ONNX Runtime up to 1.23 holds the GIL all the while, which would stop a node for minutes."""
    command = [sys.executable, "-m", onnx_session.__name__, str(model), str(device.index)]
    if (child := subprocess.run(command, capture_output=True, text=True, errors="replace")).returncode:
        last_line = child.stderr.strip().rpartition("\n")[2]
        raise F2MFError(f"TensorRT built no engine: {last_line or f'exit status {child.returncode}'}")


class _Probe(Graph):
    name, inputs, outputs = "probe", ("x",), ("y",)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return (x.relu(),)


@cache
def has_tensorrt(device: torch.device) -> bool:
    """Whether a session really gets it. This process does not import ONNX Runtime to find out."""
    if device.type != "cuda" or not has_gpu_build():
        return False
    with TemporaryDirectory(prefix="f2mf-") as scratch:
        (model := Path(scratch, MODEL)).write_bytes(export(_Probe(), ((1, 1, 8, 8),)))
        try:
            _build_with_tensorrt(model, device)
        except F2MFError as error:
            log.info("%s", error)
            return False
    return True


class OnnxRuntime(Runtime):
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.name = "TensorRT" if has_tensorrt(device) else "ONNX Runtime"

    def _provider(self, model: Path) -> str:
        if self._device.type == "cpu":
            return CPU
        return TENSORRT if has_tensorrt(self._device) and WRONG_IN_TENSORRT not in model.read_bytes() else CUDA

    def build(self, folder: Path) -> None:
        if self._provider(folder / MODEL) == TENSORRT:
            _build_with_tensorrt(folder / MODEL, self._device)

    def load(self, folder: Path, graph: Graph) -> Stage:
        device = self._device
        session = new_session(folder / MODEL, self._provider(folder / MODEL), device.index, torch.get_num_threads())
        ones = {used.name: np.ones(used.shape, np.float32) for used in session.get_inputs()}
        names, shapes = list(ones), [output.shape for output in session.run(graph.outputs, ones)]

        def run(*inputs: Tensor) -> Sequence[Tensor]:
            given = {name: tensor.float().contiguous() for name, tensor in zip(graph.inputs, inputs, strict=False)}
            outputs = [torch.empty(shape, device=device) for shape in shapes]
            binding, place = session.io_binding(), (device.type, device.index or 0, np.float32)
            for name in names:
                binding.bind_input(name, *place, given[name].shape, given[name].data_ptr())
            for name, tensor in zip(graph.outputs, outputs, strict=True):
                binding.bind_output(name, *place, tensor.shape, tensor.data_ptr())
            if device.type == "cuda":  # ONNX Runtime has a stream of its own.
                torch.cuda.current_stream(device).synchronize()
            free_cores()
            session.run_with_iobinding(binding)
            return outputs

        return run
