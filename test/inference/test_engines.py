"""The engines' cache and checks, and the choice of ONNX Runtime's provider."""

import logging
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from torch import nn

from f2mf_ros.errors import F2MFError
from f2mf_ros.inference import engines, onnx_backend
from f2mf_ros.inference.backends import Backend
from f2mf_ros.inference.checks import proven
from f2mf_ros.inference.cpu import has_bf16
from f2mf_ros.inference.graphs import Graph, SegmenterGraph
from f2mf_ros.inference.onnx_session import CUDA, TENSORRT, new_session
from f2mf_ros.inference.openvino_backend import OpenVino, has_openvino

CPU, GPU = torch.device("cpu"), torch.device("cuda", 1)
IMAGE = torch.rand(1, 3, 160, 224, generator=torch.Generator().manual_seed(0))


class Small(nn.Sequential):
    def __init__(self, seed):
        torch.manual_seed(seed)
        super().__init__(nn.Conv2d(3, 32, 3), nn.Conv2d(32, 32, 3))
        self.requires_grad_(False)

    def forward(self, image):
        features = super().forward(image)
        return features, features.relu(), image[:, :1] / 3


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "f2mf_ros")
    monkeypatch.setattr(engines, "CACHE", tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture(params=["auto", "onnx"])
def builds(request, caplog):
    """Starts afresh, checks the result, and counts the engines that were built for it."""

    def start(seed=0, image=IMAGE):
        caplog.clear()
        backend = Backend(request.param, CPU)
        outputs = backend.stage(SegmenterGraph(Small(seed)), str(seed))(image)
        torch.testing.assert_close(tuple(outputs), Small(seed)(image), atol=0.01, rtol=0)
        assert not backend.problem
        return caplog.text.count("building the segmenter")

    return start


def test_engines_are_cached_by_weights_and_shape(builds):
    assert [builds(), builds(), builds(image=IMAGE.transpose(2, 3)), builds(seed=1), builds()] == [1, 0, 1, 1, 0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2] + bytes(4096) + data[len(data) // 2 + 4096 :],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data[:20],
    ],
    ids=["4 KiB zeroed", "one bit", "cut"],
)
@pytest.mark.parametrize("name", [engines.MODEL, engines.CHECKSUMS])
def test_a_damaged_engine_is_built_again(builds, cache, name, damage):
    builds()
    (path,) = cache.rglob(name)
    path.write_bytes(damage(path.read_bytes()))
    assert [builds(), builds()] == [1, 0]


def test_a_whole_engine_that_computes_something_else_is_built_again(builds, cache):
    builds(seed=0)
    (ours,) = (cache / "engines").iterdir()
    builds(seed=1)
    (other,) = set((cache / "engines").iterdir()) - {ours}
    for file in other.iterdir():
        file.replace(ours / file.name)
    assert builds(seed=0) == 1


def test_a_cache_that_cannot_be_written_costs_only_time(builds, cache, caplog):
    cache.touch()
    assert builds() == 1
    assert "cannot be cached" in caplog.text


def test_a_new_engine_that_is_wrong_never_gives_a_result_and_is_not_kept(cache, monkeypatch, caplog):
    export = engines.export
    monkeypatch.setattr(engines, "export", lambda _, shapes: export(SegmenterGraph(Small(1)), shapes))

    def agreement(backend):
        outputs = backend.stage(SegmenterGraph(Small(0)), "")(IMAGE)
        torch.testing.assert_close(tuple(outputs), Small(0)(IMAGE))
        return 1.0

    assert proven(Backend("auto", CPU), agreement).name == "torch"
    assert "differs from torch's" in caplog.text
    assert not cache.exists()


@pytest.mark.skipif(not has_openvino(), reason="OpenVINO is only for x86")
def test_a_large_graph_of_coordinates_runs_in_openvino_with_all_its_digits(caplog):
    class Coordinates(Graph):
        name, inputs, outputs, suits_openvino = "moves", ("times", "unused", "steps"), ("moved",), True

        def forward(self, times, unused, steps):
            return (torch.conv2d(steps[0], times.view(1, 2, 1, 1)),)

    run = Backend("auto", CPU).stage(Coordinates(), "")
    for side, engines_built in ((8, 0), (160, 1)):
        inputs = torch.rand(2), torch.rand(1), 500 * torch.rand(1, 2, 2, side, side)
        torch.testing.assert_close(tuple(run(*inputs)), Coordinates()(*inputs), atol=1e-3, rtol=0)
        assert caplog.text.count("building the moves") == engines_built
    assert "failed" not in caplog.text


@pytest.mark.skipif(not has_openvino(), reason="OpenVINO is only for x86")
def test_openvino_compiles_a_graph_once_for_each_kind_of_processor(monkeypatch):
    compiled, build = [], OpenVino.build
    monkeypatch.setattr(OpenVino, "build", lambda runtime, folder: compiled.append(folder) or build(runtime, folder))

    def start():
        stage = engines.EngineStage(SegmenterGraph(Small(0)), "", OpenVino(bf16=False), pytest.fail)
        torch.testing.assert_close(tuple(stage(IMAGE)), Small(0)(IMAGE), atol=1e-4, rtol=0)
        return len(compiled)

    assert [start(), start()] == [1, 1]
    monkeypatch.setattr(OpenVino, "target", "another processor")
    assert start() == 2


# As onnxruntime-gpu is reported to behave: it lists TensorRT always, and without its libraries it takes the next one.
FAKE = """
import os, pathlib
SessionOptions = type("SessionOptions", (), {"add_session_config_entry": print})
def disable_telemetry_events(): ...
def get_available_providers(): return [f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU")]
class InferenceSession:
    def __init__(self, model, options, providers):
        self.got = [(name, settings) for name, settings in providers if name not in os.environ["MISSING"]]
        if folder := self.got[0][1].get("trt_engine_cache_path"):
            pathlib.Path(folder, "trt.engine").write_text(f"{os.getpid()} {self.got[0][1]['device_id']}")
    def get_providers(self): return [name for name, _ in self.got]
    def get_inputs(self): return []
    def disable_fallback(self): ...
    def run(self, *_): ...
"""


@pytest.fixture
def gpu_build(tmp_path, monkeypatch):
    """Stands in for onnxruntime-gpu, here and in child processes. Call it with the providers that cannot load."""
    (tmp_path / "onnxruntime.py").write_text(FAKE)
    (tmp_path / "onnxruntime_gpu-1.20.dist-info").mkdir()
    (tmp_path / "onnxruntime_gpu-1.20.dist-info" / "METADATA").write_text("Name: onnxruntime-gpu")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parents[2]}", prepend=":")
    real = sys.modules.pop("onnxruntime", None)
    onnx_backend.has_tensorrt.cache_clear()
    yield lambda *missing: monkeypatch.setenv("MISSING", " ".join(missing))
    onnx_backend.has_tensorrt.cache_clear()
    sys.modules.pop("onnxruntime", None)
    sys.modules.update({"onnxruntime": real} if real else {})


def test_tensorrt_that_is_only_listed_is_not_used(gpu_build):
    gpu_build(TENSORRT)
    assert Backend("auto", GPU).description == "fast path on torch"
    assert Backend("onnx", GPU).description == "fast path on ONNX Runtime"
    assert "onnxruntime" not in sys.modules
    assert new_session(Path("any.onnx"), CUDA, 1, 1).got[0] == (CUDA, {"device_id": 1})
    gpu_build(TENSORRT, CUDA)
    with pytest.raises(F2MFError, match=CUDA):
        new_session(Path("any.onnx"), CUDA, 1, 1)


def test_tensorrt_builds_in_another_process_and_gets_no_scatter(gpu_build, tmp_path):
    class Scatter(nn.Module):
        def forward(self, image):
            return (image.scatter_add(3, image.long(), image),) * 3

    gpu_build()
    assert Backend("auto", GPU).description == "fast path on TensorRT and torch"
    for name, network in (("scatter", Scatter()), ("plain", Small(0))):
        (tmp_path / name).mkdir()
        (tmp_path / name / engines.MODEL).write_bytes(engines.export(SegmenterGraph(network), (IMAGE.shape,)))
        onnx_backend.OnnxRuntime(GPU).build(tmp_path / name)
    assert not (tmp_path / "scatter" / "trt.engine").exists()
    builder, gpu = map(int, (tmp_path / "plain" / "trt.engine").read_text().split())
    assert (builder != os.getpid(), gpu) == (True, 1)


def test_runtimes_are_imported_only_when_used_and_report_nothing(tmp_path):
    script = f"""
        import socket, sys, torch
        calls = []
        socket.getaddrinfo = socket.socket.connect = lambda *arguments: calls.append(arguments)
        from f2mf_ros.runtime import FlowEstimator, Pipeline
        from inference.test_engines import CPU, IMAGE, Backend, SegmenterGraph, Small

        for name in ("torch", "auto", "onnx"):
            Backend(name, CPU).stage(SegmenterGraph(Small(0)), "")(IMAGE)
            assert name != "torch" or not {{"onnxruntime", "openvino"}} & set(sys.modules)
        assert ("openvino" in sys.modules) == {has_openvino() and has_bf16()}
        assert not calls and not [name for name in sys.modules if name.startswith("openvino_telemetry")]
    """
    kept = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name and "XDG" not in name}
    paths = ":".join([*map(str, Path(__file__).parents[1:3]), kept.get("PYTHONPATH", "")])
    environment = kept | {"HOME": str(tmp_path), "PYTHONPATH": paths}
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], env=environment, check=True)
    # Both libraries store an id in the home before they send anything.
    assert {path.relative_to(tmp_path).parts[:2] for path in tmp_path.rglob("*") if path.is_file()} == {
        (".cache", "f2mf")
    }
