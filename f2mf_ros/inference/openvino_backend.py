"""OpenVINO, on an x86 CPU. It fuses small operations, and in bf16 takes little over half of ONNX Runtime's time."""

import io
import sys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from f2mf_ros.inference.cpu import free_cores
from f2mf_ros.inference.engines import MODEL, Runtime
from f2mf_ros.inference.fast import Stage
from f2mf_ros.inference.graphs import Graph

TELEMETRY = "openvino_telemetry"
COMPILED = "compiled.blob"  # in an engine's folder. Loading it takes a fifth of the time of compiling.


def has_openvino() -> bool:
    return find_spec("openvino") is not None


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


def _channels_last(model: Any) -> Any:
    """The same model, for maps that go in and come out in the layout that torch and OpenVINO both work in."""
    openvino, _ = _openvino()
    ends = openvino.preprocess.PrePostProcessor(model)
    for end in (*map(ends.input, range(len(model.inputs))), *map(ends.output, range(len(model.outputs)))):
        end.tensor().set_layout(openvino.Layout("NHWC"))
        end.model().set_layout(openvino.Layout("NCHW"))
    return ends.build()


class OpenVino(Runtime):
    def __init__(self, bf16: bool) -> None:
        """bf16 has too few digits for coordinates, so it is only for a graph of convolutions, from maps to maps."""
        self._bf16, self.name = bf16, "OpenVINO" + " in bf16" * bf16

    @property
    def target(self) -> str:
        openvino, core = _openvino()
        return f"{self.name} {openvino.__version__} on {core.get_property('CPU', 'FULL_DEVICE_NAME')}"

    def _settings(self) -> dict[str, object]:
        settings: dict[str, object] = {
            "INFERENCE_PRECISION_HINT": "bf16" if self._bf16 else "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,  # The cores are shared with torch and with other processes.
        }
        # On AVX2, OpenVINO 2026.5 fuses `x - floor(x)` in the forward warp wrongly. This fusion gains no time there.
        return settings if self._bf16 else settings | {"SNIPPETS_MODE": "DISABLE"}

    def build(self, folder: Path) -> None:
        _, core = _openvino()
        model = core.read_model((folder / MODEL).read_bytes())
        compiled = core.compile_model(_channels_last(model) if self._bf16 else model, "CPU", self._settings())
        compiled.export_model(stream := io.BytesIO())
        (folder / COMPILED).write_bytes(stream.getvalue())

    def load(self, folder: Path, graph: Graph) -> Stage:
        _, core = _openvino()
        model, maps = core.import_model((folder / COMPILED).read_bytes(), "CPU", self._settings()), self._bf16
        used = [next(i for i, name in enumerate(graph.inputs) if name in port.names) for port in model.inputs]
        request = model.create_infer_request()

        def run(*inputs: Tensor) -> Sequence[Tensor]:
            given = (inputs[i].movedim(1, -1) if maps else inputs[i] for i in used)
            arrays = [tensor.contiguous().float().numpy() for tensor in given]
            free_cores()
            outputs = map(torch.from_numpy, request.infer(arrays, share_inputs=True).values())
            return [tensor.movedim(-1, 1) if maps else tensor for tensor in outputs]

        return run
