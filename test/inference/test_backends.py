import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from f2mf_ros.errors import F2MFError
from f2mf_ros.inference import backends, engines
from f2mf_ros.models.sizing import resize_picture
from f2mf_ros.runtime import FlowEstimator, Pipeline
from f2mf_ros.runtime.engine import Engine
from f2mf_ros.runtime.variational import resized_flow
from support.command import f2mf
from support.drives import street_frames
from support.weights import SMALL, write_tiny_weights

FRAMES, CPU = street_frames(8), torch.device("cpu")


def last(pipeline, frames=FRAMES):
    return [pipeline.step(frame.rgb, frame.stamp_ns) for frame in frames][-1]


@pytest.mark.parametrize("paper", [False, True])
def test_the_back_ends_agree(tiny_weights, tmp_path, paper):
    from f2mf_ros.models.forecasting.f2mf import F2MFConfig

    weights = write_tiny_weights(tmp_path, forecaster=F2MFConfig(**SMALL)) if paper else tiny_weights
    plain = last(Pipeline(weights=weights, device="cpu", fast=False))
    for name in backends.NAMES:
        backend = backends.Backend(name, CPU)
        result = last(Pipeline(engine=Engine(weights, backend=backend)))
        assert (backend.name, backend.problem) == (name, "")
        assert (result.labels == plain.labels).mean() > 0.995
        assert (result.forecasts[1].labels == plain.forecasts[1].labels).mean() > 0.99
        assert np.abs(result.forecasts[1].flow - plain.forecasts[1].flow).mean() < 0.1


def test_the_default_s_engines_are_used_and_keep_the_plain_path_s_labels(pipeline):
    ours, plain = (last(each, FRAMES[:5]) for each in (pipeline, Pipeline(device="cpu", fast=False)))
    assert (pipeline.engine.demoted, pipeline.engine.backend.problem) == (False, "")
    assert (ours.labels == plain.labels).mean() > 0.99
    assert (ours.forecasts[1].labels == plain.forecasts[1].labels).mean() > 0.98


def test_remembered_motion_gives_the_forecast_of_a_fresh_history(tiny_weights):
    warm, fresh = (Pipeline(weights=tiny_weights, backend="torch") for _ in range(2))
    other_scene = [type(frame)(frame.rgb[::-1].copy(), frame.stamp_ns) for frame in FRAMES]
    last(warm, other_scene)  # The same stamps come again after the loop.
    np.testing.assert_allclose(last(warm).forecasts[1].flow, last(fresh, FRAMES[-4:]).forecasts[1].flow, atol=0.01)


def test_a_fast_path_that_disagrees_is_reported_and_not_used(tiny_weights, tmp_path, monkeypatch, caplog):
    def broken(graph, half):
        graph = optimise(graph, half)
        for parameter in graph.parameters():
            parameter.data = torch.randn_like(parameter)
        return graph

    optimise = backends.optimise
    monkeypatch.setattr(engines, "CACHE", tmp_path)
    monkeypatch.setattr(backends, "optimise", broken)
    assert Pipeline(weights=tiny_weights).engine.backend.name == "plain"
    assert "failed its check" in caplog.text


def test_an_unknown_back_end_is_refused():
    with pytest.raises(F2MFError, match="auto, torch, onnx"):
        Pipeline(backend="tensorrt")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "onnx"
    assert f2mf("export", "--out", folder, "--size", "160x90") is None
    return folder


def test_the_exported_flow_network_gives_the_estimator_s_flow(out):
    session, estimate = onnxruntime.InferenceSession(out / "flow.onnx"), FlowEstimator("cpu")
    size, pictures = tuple(session.get_inputs()[0].shape[2:]), [frame.rgb for frame in FRAMES[:2]]
    first, second = (resize_picture(torch.from_numpy(rgb), size).contiguous().numpy() for rgb in pictures)
    flow = session.run(None, {"first": first, "second": second})[0][0].transpose(1, 2, 0).copy()
    expected = estimate(*pictures, refine=estimate.config.learned_refinement)  # The file has all of the network.
    assert np.abs(resized_flow(flow, (90, 160), size) - expected).mean() < 0.01


def test_exported_files_are_standard_and_give_the_pipeline_s_forecast(pipeline, out):
    for name in ("segmenter", "motion", "forecaster", "flow"):
        model = onnx.load(out / f"{name}.onnx")
        assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
        assert not {"Loop", "If", "Scan"} & {node.op_type for node in model.graph.node}
    segmenter, motion, forecaster = (
        onnxruntime.InferenceSession(out / f"{name}.onnx") for name in ("segmenter", "motion", "forecaster")
    )
    size = tuple(segmenter.get_inputs()[0].shape[2:])
    images = [resize_picture(torch.from_numpy(frame.rgb), size).contiguous().numpy() for frame in FRAMES[:4]]
    encoded = zip(*(segmenter.run(None, {"image": image}) for image in images), strict=True)
    history = dict(zip(("features", "logits", "grey"), (np.stack(maps, 1) for maps in encoded), strict=True))
    history["steps"] = motion.run(None, {"grey": history.pop("grey")})[0]
    times = np.array([0.3, 0.2, 0.1, 0, *json.loads((out / "export.json").read_text())["horizons"]], np.float32)
    logits = torch.from_numpy(forecaster.run(["future_logits"], {"times": times, **history})[0])
    labels = torch.nn.functional.interpolate(logits, (90, 160), mode="bilinear").argmax(1).numpy()
    assert (labels[1] == last(pipeline, FRAMES[:4]).forecasts[1].labels).mean() > 0.99


def test_bench_reports_each_stage(tiny_weights, capsys):
    assert f2mf("bench", "--size", "160x90", "--frames", 3, "--flow", "--weights", tiny_weights) is None
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("p99", "encode", "label maps", "end to end", "optical flow", "Hz", "MB"))
    assert "1280x720" in f2mf("bench", "--size", "big")
