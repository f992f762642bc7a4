"""Graphs as ONNX files, and the engines that another runtime makes of them: built once, cached and checked."""

import hashlib
import io
import json
import logging
import shutil
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from f2mf_ros.errors import ModelError
from f2mf_ros.inference.fast import Stage
from f2mf_ros.inference.graphs import Graph
from f2mf_ros.system.cache import CACHE, digest
from f2mf_ros.system.files import staged
from f2mf_ros.system.memory import release_freed_memory

log = logging.getLogger(__name__)

OPSET = 17  # TensorRT is reported to read opset 20's bilinear GridSample as nearest
MODEL, CHECKSUMS = "model.onnx", "checksums.json"  # in an engine's folder
SHAPES_KEPT = 16
TOLERANCE = 0.05  # of an output's mean size, on average. 16-bit arithmetic takes about a fifth of it.
BUILDING = threading.Lock()  # torch exports one graph at a time

Shapes = tuple[tuple[int, ...], ...]


def export(graph: Graph, shapes: Shapes) -> bytes:
    """A graph on the CPU, for fp32 inputs of these shapes."""
    file = io.BytesIO()
    # The newer exporter starts at opset 18. Before torch 2.5 there is no choice.
    exporter = {"dynamo": False} if torch.__version__ >= "2.5" else {}
    with warnings.catch_warnings(), torch.inference_mode(False), torch.no_grad():
        warnings.simplefilter("ignore")  # The tracer warns of each size that it fixes.
        torch.onnx.export(
            graph.eval(),
            tuple(torch.ones(shape) for shape in shapes),
            file,  # type: ignore[arg-type]
            input_names=graph.inputs[: len(shapes)],
            output_names=graph.outputs,
            opset_version=OPSET,
            **exporter,  # type: ignore[arg-type]
        )
    return file.getvalue()


class Runtime(ABC):
    """A library that runs ONNX files."""

    name: str

    @property
    def target(self) -> str:
        """What its engines are made for. One that was made for another target is never loaded."""
        return self.name

    def build(self, folder: Path) -> None:  # noqa: B027
        """Adds to the folder's `MODEL` whatever is slow to make from it."""

    @abstractmethod
    def load(self, folder: Path, graph: Graph) -> Stage: ...


@cache
def _version() -> str:
    """Of all that decides a graph besides its weights. The code counts, since a checkout changes between releases."""
    package = Path(__file__).parents[1]
    code = [file for layer in ("models", "ops", "inference", "runtime") for file in (package / layer).rglob("*.py")]
    return digest(torch.__version__, version("timm"), *map(Path.read_bytes, sorted(code)))


def _checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _store(built: Path, cached: Path) -> None:
    (built / CHECKSUMS).write_text(json.dumps({file.name: _checksum(file) for file in built.iterdir()}))
    with staged(cached) as draft:
        shutil.copytree(built, draft)


def _verify(cached: Path) -> None:
    for name, checksum in json.loads((cached / CHECKSUMS).read_text()).items():
        if _checksum(cached / name) != checksum:
            raise ModelError(f"{name} has changed")


def _compare(outputs: Sequence[Tensor], expected: Sequence[Tensor], names: Sequence[str]) -> None:
    """Where torch itself gives NaN, the weights or the input are at fault, and the caller reports that."""
    for name, ours, plain in zip(names, outputs, expected, strict=True):
        error, size = (ours.cpu() - plain).abs().mean(), plain.float().abs().mean()
        if size.isfinite() and not error <= TOLERANCE * size + 1e-3:
            raise ModelError(f"its output `{name}` differs from torch's by {error:.2g} in {size:.2g}")


class EngineStage:
    """Runs a graph with one engine for each shape of its inputs.

    Each engine is compared with torch on the first inputs that it gets. One from the cache that is damaged or fails is
    built again. If a new one fails, `fall_back` is told why, and gives the stage that runs in its place.
    """

    def __init__(self, graph: Graph, fingerprint: str, runtime: Runtime, fall_back: Callable[[str], Stage]) -> None:
        self._graph, self._fingerprint, self._runtime, self._fall_back = graph, fingerprint, runtime, fall_back
        self._engines: dict[Shapes, Stage] = {}
        self._running = threading.Lock()

    def _build(self, folder: Path, shapes: Shapes) -> None:
        size = "x".join(map(str, shapes[-1][:-3:-1]))
        log.info("building the %s for %s, once; with TensorRT this takes minutes", self._graph.name, size)
        (folder / MODEL).write_bytes(export(self._graph, shapes))
        self._runtime.build(folder)

    def _open(self, shapes: Shapes, inputs: Sequence[Tensor]) -> Stage:
        graph, runtime = self._graph, self._runtime
        expected = graph(*(tensor.float().cpu() for tensor in inputs))

        def load(folder: Path) -> Stage:
            release_freed_memory()
            engine = runtime.load(folder, graph)
            _compare(engine(*inputs), expected, graph.outputs)
            return engine

        key = digest(self._fingerprint, graph.name, graph.variant, str(shapes), runtime.target, _version())
        cached = CACHE / "engines" / key
        try:
            if cached.exists():
                _verify(cached)
                return load(cached)
        except Exception as error:  # The runtimes' errors have no other base class.
            log.warning("the cached %s in %s is damaged (%s)", graph.name, cached, str(error).partition("\n")[0])
        with TemporaryDirectory(prefix="f2mf-") as scratch:
            self._build(Path(scratch), shapes)
            engine = load(Path(scratch))
            try:
                _store(Path(scratch), cached)
            except OSError as error:
                log.warning("the %s is built again at each start, as it cannot be cached: %s", graph.name, error)
        return engine

    @torch.no_grad()
    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        shapes = tuple(tuple(tensor.shape) for tensor in inputs)
        with self._running:
            if (engine := self._engines.pop(shapes, None)) is None:
                try:
                    with BUILDING:
                        engine = self._open(shapes, inputs)
                except Exception as error:
                    engine = self._fall_back(str(error).partition("\n")[0])
                release_freed_memory()
            self._engines[shapes] = engine  # the most recently used is last
            if len(self._engines) > SHAPES_KEPT:
                del self._engines[next(iter(self._engines))]
            return engine(*inputs)
