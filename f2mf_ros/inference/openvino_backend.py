"""OpenVINO in bf16, which on a processor that has it takes little over half of ONNX Runtime's time."""

import sys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from f2mf_ros.inference.cpu import free_cores, has_bf16
from f2mf_ros.inference.engines import MODEL, Runtime
from f2mf_ros.inference.fast import Stage
from f2mf_ros.inference.graphs import Graph

TELEMETRY = "openvino_telemetry"


def has_openvino() -> bool:
    return has_bf16() and find_spec("openvino") is not None


@cache
def _openvino() -> tuple[Any, Any]:
    """The module and its core. Importing it would report to Intel, unless it finds no telemetry package."""
    earlier, sys.modules[TELEMETRY] = sys.modules.get(TELEMETRY), None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        del sys.modules[TELEMETRY]
        sys.modules.update({TELEMETRY: earlier} if earlier else {})
    return openvino, openvino.Core()


class OpenVino(Runtime):
    """For graphs whose inputs and outputs are all maps. They go in and come out channels-last, as torch has them."""

    name = "OpenVINO in bf16"

    def load(self, folder: Path, graph: Graph) -> Stage:
        openvino, core = _openvino()
        model = core.read_model((folder / MODEL).read_bytes())
        ends = openvino.preprocess.PrePostProcessor(model)
        for end in (*map(ends.input, range(len(model.inputs))), *map(ends.output, range(len(model.outputs)))):
            end.tensor().set_layout(openvino.Layout("NHWC"))
            end.model().set_layout(openvino.Layout("NCHW"))
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,  # The cores are shared with torch and with other processes.
        }
        request = core.compile_model(ends.build(), "CPU", settings).create_infer_request()

        def run(*inputs: Tensor) -> Sequence[Tensor]:
            arrays = [tensor.float().permute(0, 2, 3, 1).contiguous().numpy() for tensor in inputs]
            free_cores()
            outputs = request.infer(arrays, share_inputs=True)
            return [torch.from_numpy(array).permute(0, 3, 1, 2) for array in outputs.values()]

        return run
