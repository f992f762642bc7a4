"""Graphs as ONNX files, and running those in ONNX Runtime."""

import io
import logging
import threading
import warnings
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from f2mf_ros.inference.graphs import Graph
from f2mf_ros.system.cache import CACHE, digest
from f2mf_ros.system.files import write_whole

log = logging.getLogger(__name__)

OPSET = 17  # TensorRT is reported to read opset 20's bilinear GridSample as nearest
TENSORRT, CUDA, CPU = "TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"
SHAPES_KEPT = 8
BUILDING = threading.Lock()  # torch exports one graph at a time

Shapes = tuple[tuple[int, ...], ...]


def export(graph: Graph, shapes: Shapes) -> bytes:
    """A graph on the CPU, for fp32 inputs of these shapes."""
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.inference_mode(False), torch.no_grad():
        warnings.simplefilter("ignore")  # The tracer warns of each size that it fixes.
        torch.onnx.export(
            graph.eval(),
            tuple(torch.ones(shape) for shape in shapes),
            file,  # type: ignore[arg-type]
            input_names=graph.inputs[: len(shapes)],
            output_names=graph.outputs,
            opset_version=OPSET,
            dynamo=False,  # The newer exporter starts at opset 18.
        )
    return file.getvalue()


@cache
def _version() -> str:
    """Of all that decides a graph besides its weights. The code counts, since a checkout changes between releases."""
    package = Path(__file__).parents[1]
    code = [*package.glob("models/**/*.py"), *package.glob("ops/*.py"), package / "inference/graphs.py", Path(__file__)]
    return digest(torch.__version__, version("timm"), onnxruntime.__version__, *map(Path.read_bytes, sorted(code)))


class OnnxStage:
    """Runs a graph in ONNX Runtime, with one session for each shape of its inputs."""

    def __init__(self, graph: Graph, fingerprint: str, device: torch.device) -> None:
        self._graph, self._fingerprint, self._device = graph, fingerprint, device
        self._session = lru_cache(SHAPES_KEPT)(self._open)

    def _load(self, model: bytes, folder: Path) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        # torch and OpenCV need the cores between runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        gpu = {"device_id": self._device.index}
        engines = {"trt_fp16_enable": True, "trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder)}
        offered = [(TENSORRT, gpu | engines), (CUDA, gpu)] if self._device.type == "cuda" else [(CPU, {})]
        providers = [provider for provider in offered if provider[0] in onnxruntime.get_available_providers()]
        return onnxruntime.InferenceSession(model, options, providers)

    def _open(self, shapes: Shapes) -> tuple[Any, Shapes]:
        """The session, and the shapes of its outputs."""
        graph = self._graph
        folder = CACHE / "engines" / digest(self._fingerprint, graph.name, graph.variant, str(shapes), _version())
        path = folder / f"{graph.name}.onnx"
        with BUILDING:
            try:
                session = self._load(path.read_bytes(), folder)
            except Exception:  # Missing or damaged. ONNX Runtime's errors have no other base class.
                size = "x".join(map(str, shapes[-1][:-3:-1]))
                log.info("building the %s for %s, once; with TensorRT this takes minutes", graph.name, size)
                model = export(graph, shapes)
                try:
                    write_whole(path, model)
                except OSError as error:
                    log.warning("the %s is built again at each start, as it cannot be cached: %s", graph.name, error)
                session = self._load(model, folder)
            ones = {name: np.ones(shape, np.float32) for name, shape in zip(graph.inputs, shapes, strict=False)}
            outputs = session.run(graph.outputs, {used.name: ones[used.name] for used in session.get_inputs()})
        return session, tuple(output.shape for output in outputs)

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        session, shapes = self._session(tuple(tuple(tensor.shape) for tensor in inputs))
        given = {name: tensor.float().contiguous() for name, tensor in zip(self._graph.inputs, inputs, strict=False)}
        outputs = [torch.empty(shape, device=self._device) for shape in shapes]
        binding, place = session.io_binding(), (self._device.type, self._device.index or 0, np.float32)
        for name in (used.name for used in session.get_inputs()):
            binding.bind_input(name, *place, given[name].shape, given[name].data_ptr())
        for name, tensor in zip(self._graph.outputs, outputs, strict=True):
            binding.bind_output(name, *place, tensor.shape, tensor.data_ptr())
        if self._device.type == "cuda":  # ONNX Runtime has a stream of its own.
            torch.cuda.current_stream(self._device).synchronize()
        session.run_with_iobinding(binding)
        return outputs
