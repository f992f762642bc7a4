"""The CUDA path. It needs no ROS. With no GPU, test_pretend_cuda.py runs this file on a pretend one."""

import logging
import threading

import numpy as np
import pytest
import torch
import torchvision

from f2mf_ros.errors import F2MFError
from f2mf_ros.inference import cuda
from f2mf_ros.inference.backends import Backend
from f2mf_ros.inference.checks import proven
from f2mf_ros.models.flow.weights import SHIPPED
from f2mf_ros.ops.deform import deform_conv2d
from f2mf_ros.runtime import FlowEstimator, Pipeline
from f2mf_ros.runtime.engine import Engine
from support import recipes
from support.command import f2mf
from support.drives import street_frames, write_camvid, write_video

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

GPU = torch.device("cuda", 0)
PIXELS = 128 * 256


@pytest.fixture
def captures(monkeypatch, caplog):
    """The CUDA graphs that are made. A fall back to a slower path is a warning, and fails the test."""
    made, capture = [], torch.cuda.graph
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, **options: made.append(None) or capture(graph, **options))
    yield made
    warnings = [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.WARNING]
    assert not [warning for warning in warnings if "failed its check" in warning or "CUDA graph" in warning]


def test_deformable_convolution_matches_torchvision():
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64) for shape in ((2, 5, 6, 7), (2, 18, 6, 7), (4, 5, 3, 3))]
    ours = deform_conv2d(*(tensor.to(GPU) for tensor in inputs))
    torch.testing.assert_close(ours.cpu(), torchvision.ops.deform_conv2d(*inputs, padding=1), atol=0.02, rtol=0)


def test_a_graph_s_outputs_belong_to_the_caller_and_old_shapes_are_let_go(captures, monkeypatch):
    monkeypatch.setattr(cuda.Graphed, "KEPT", 3)
    double = cuda.Graphed(lambda x: ((x + 1) * 2 - 2,))
    inputs = [torch.rand(size) for size in (1, 1, 2, 3, 1, 4, 1, 2)]
    outputs = [double(x.to(GPU))[0] for x in inputs]
    torch.testing.assert_close([output.cpu() for output in outputs], [2 * x for x in inputs])
    assert len(captures) == 5  # The second shape comes back after it was let go.


def test_a_replay_waits_for_another_thread_s_capture():
    x, order = torch.ones(1, device=GPU), []
    ready = cuda.Graphed(lambda x: (2 * x,))
    ready(x)
    replaying = threading.Thread(target=lambda: ready(x) and order.append("replayed"))

    def slow(x):
        if torch.cuda.is_current_stream_capturing():
            replaying.start()
            replaying.join(0.2)
            order.append("captured")
        return (3 * x,)

    assert cuda.Graphed(slow)(x)[0].item() == 3
    replaying.join()
    assert order == ["captured", "replayed"]


def test_an_error_that_stays_is_told_from_one_that_passes(monkeypatch):
    def fail(_):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    assert not cuda.is_lost(GPU)
    assert proven(Backend("torch", GPU), fail).name == "plain"
    monkeypatch.setattr(torch.cuda, "synchronize", fail)
    assert cuda.is_lost(GPU)
    with pytest.raises(F2MFError, match="cuda:0 has failed"):
        proven(Backend("torch", GPU), fail)


@pytest.mark.parametrize("weights", ["default", "rn18"])
def test_the_fast_path_is_the_default_and_agrees_with_the_cpu(weights, captures):
    gpu = Pipeline(engine=Engine(weights, pixels=PIXELS))
    cpu = Pipeline(engine=Engine(weights, "cpu", "plain", pixels=PIXELS))
    assert (gpu.engine.device, gpu.engine.demoted) == (GPU, False)
    for frame in street_frames(10, (180, 320), interval_ms=60):
        ours, reference = (each.step(frame.rgb, frame.stamp_ns) for each in (gpu, cpu))
    assert captures and ours.forecasts
    assert (ours.labels == reference.labels).mean() > 0.99
    for forecast, expected in zip(ours.forecasts, reference.forecasts, strict=True):
        assert (forecast.labels == expected.labels).mean() > 0.98
        assert np.median(np.abs(forecast.flow - expected.flow)) < 0.5
        assert np.abs(forecast.confidence / 255 - expected.confidence / 255).mean() < 0.02
        assert np.abs(forecast.probability("car") - expected.probability("car")).mean() < 0.02


def test_a_user_s_labels_are_forecast_as_on_the_cpu(captures):
    mine = {"segmenter": "external", "classes": ["road", "car"]}
    gpu, cpu = Pipeline(device="cuda", **mine), Pipeline(device="cpu", fast=False, **mine)
    for frame in street_frames(6):
        labels = (frame.rgb[..., 0] > 100).astype(np.uint8)
        ours, reference = (each.step(frame.rgb, frame.stamp_ns, labels=labels) for each in (gpu, cpu))
    assert (ours.forecasts[-1].labels == reference.forecasts[-1].labels).mean() > 0.97


def test_cameras_of_different_shapes_need_no_capture_after_warming_up(captures):
    engine = Engine(pixels=64 * 128)
    cameras = [(Pipeline(engine=engine), street_frames(18, size, 90)) for size in ((90, 160), (120, 120), (60, 200))]
    counts = []
    for number in (*range(7), 8, 9, 10, 12, 13, 15, 16, 17):  # A dropped frame changes which motions are known.
        results = [pipeline.step(frames[number].rgb, frames[number].stamp_ns) for pipeline, frames in cameras]
        counts.append(len(captures))
    assert all(result.forecasts for result in results)
    assert counts[-1] == counts[6] > 0


@pytest.mark.parametrize("weights", SHIPPED)
def test_optical_flow_is_captured_and_agrees_with_the_cpu(weights, captures):
    first, second = (frame.rgb for frame in street_frames(2, (180, 320)))
    gpu, cpu = FlowEstimator("cuda", weights=weights), FlowEstimator("cpu", weights=weights, backend="plain")
    assert captures
    for refine in (False, True):
        assert np.abs(gpu(first, second, refine) - cpu(first, second, refine)).mean() < 0.05


@pytest.mark.parametrize(
    ("kind", "options", "captured"),
    [
        ("teacher", recipes.TEACHER, False),
        ("segmenter", [*recipes.SEGMENTER, *recipes.overrides("model.backbone=test_resnet", "frozen=[]")], False),
        ("forecaster", recipes.FORECASTER, False),
        ("paper", recipes.PAPER, False),
        ("flow", recipes.FLOW, True),
        ("flow", [*recipes.FLOW, "--recipe", "slimc", "--set", "model.width=0.1"], True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_training_takes_steps(kind, options, captured, captures, tiny_weights, tmp_path):
    if kind in ("teacher", "segmenter"):
        data = [write_camvid(tmp_path / "camvid")]
    else:
        data = [write_video(tmp_path / "drive.mp4", street_frames(3 if kind == "flow" else 40))]
        data += ["--weights", tiny_weights] * (kind != "flow")
    steps = recipes.overrides("steps=5")  # The fourth is captured, and the fifth is a replay.
    assert f2mf("train", kind, *data, "--out", tmp_path / "out", "--device", "cuda", *options, *steps) is None
    assert list((tmp_path / "out").glob("*.safetensors"))
    assert captures or not captured
