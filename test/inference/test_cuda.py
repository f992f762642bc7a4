"""Needs a GPU, and no ROS."""

import numpy as np
import pytest
import torch
import torchvision

from f2mf_ros.inference.cuda import Graphed
from f2mf_ros.ops.deform import deform_conv2d
from f2mf_ros.runtime import FlowEstimator, Pipeline
from support.command import f2mf
from support.drives import street_frames
from support.recipes import FORECASTER

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_deformable_convolution_matches_torchvision():
    torch.manual_seed(0)
    inputs = [
        torch.randn(shape, device="cuda", dtype=torch.float64) for shape in ((2, 5, 6, 7), (2, 18, 6, 7), (4, 5, 3, 3))
    ]
    torch.testing.assert_close(deform_conv2d(*inputs), torchvision.ops.deform_conv2d(*inputs, padding=1))


def test_a_graph_s_outputs_belong_to_the_caller_and_old_shapes_are_let_go():
    double = Graphed(lambda x: (2 * x,))
    inputs = [torch.rand(size, device="cuda") for size in (1, 1, 2, 3, 4, 5, 1)]
    torch.testing.assert_close([double(x)[0] for x in inputs], [2 * x for x in inputs])
    assert len(double._graphs) == Graphed.KEPT


def test_the_fast_path_is_the_default_and_agrees_with_the_cpu_across_changes_of_size(pipeline):
    gpu = Pipeline()
    assert (gpu.engine.device.type, gpu.engine.demoted) == ("cuda", False)
    frames = [frame for size in ((360, 640), (375, 1242), (360, 640)) for frame in street_frames(5, size)]
    results = [[each.step(frame.rgb, frame.stamp_ns) for frame in frames] for each in (gpu, pipeline)]
    for ours, reference in zip(*results, strict=True):
        assert (ours.labels == reference.labels).mean() > 0.99
        for forecast, expected in zip(ours.forecasts, reference.forecasts, strict=True):
            assert (forecast.labels == expected.labels).mean() > 0.98
            assert np.median(np.abs(forecast.flow - expected.flow)) < 0.5


def test_training_runs_in_mixed_precision(tiny_weights, tmp_path):
    options = ["--weights", tiny_weights, "--out", tmp_path / "out", "--cache", tmp_path, "--device", "cuda"]
    assert f2mf("train", "forecaster", "street:5", *options, *FORECASTER) is None
    assert not Pipeline(weights=tmp_path / "out").engine.demoted


def test_optical_flow_agrees_with_the_cpu():
    first, second = (frame.rgb for frame in street_frames(2, (360, 640)))
    gpu = FlowEstimator("cuda", refine=False)
    assert gpu.backend.name != "plain"
    assert np.abs(gpu(first, second) - FlowEstimator("cpu", refine=False)(first, second)).mean() < 0.1
