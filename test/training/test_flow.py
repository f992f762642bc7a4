import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from f2mf_ros.datasets.flow_sets import FlowPair
from f2mf_ros.datasets.synthetic.flying import FlyingCutOuts
from f2mf_ros.evaluation.flow import pull_back, warping_error
from f2mf_ros.models.checkpoint import load_checkpoint
from f2mf_ros.runtime import FlowEstimator
from f2mf_ros.training.data.flow import crop_pair
from f2mf_ros.training.muon import orthogonalised
from support.command import f2mf
from support.drives import street, street_frames, write_flow_set, write_picture, write_video
from support.recipes import FLOW, overrides

FRAMES = street_frames(2, (180, 320))
PAIR = FlowPair(FRAMES[0].rgb, FRAMES[1].rgb, street((180, 320)).flow(0, 0.1))


def card(folder):
    return load_checkpoint(folder / "flow.safetensors", "flow").card


@given(st.integers(0, 999))
def test_a_crop_s_flow_still_connects_its_pictures(seed):
    first, second, flow = crop_pair(np.random.default_rng(seed), PAIR, (128, 192))
    wrong = (flow * np.float32(factors) for factors in ((-1, 1), (1, -1), (1.5, 1.5), (0.6, 0.6)))
    assert warping_error(first, second, flow) < min(warping_error(first, second, other) for other in wrong)


def test_generated_flow_is_exact():
    rng, size = np.random.default_rng(0), (96, 128)
    flying = FlyingCutOuts([PAIR.first], rng)
    pictures, flows = flying(flying.scenes(rng, size, np.geomspace(0.5, 6, 30)), size)
    for (first, second), flow in zip(pictures.movedim(2, 4).numpy(), flows.movedim(1, 3).numpy(), strict=True):
        shifts = ((0, 0), (0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5))
        left = [(pull_back(second, flow + np.float32(shift)) - first)[16:-16, 16:-16] for shift in shifts]
        assert np.argmin([np.abs(each).clip(0, 0.04).mean() for each in left]) == 0


@pytest.mark.parametrize("shape", [(8, 72), (40, 9), (16, 16)])
def test_muon_s_update_is_near_orthogonal_and_goes_downhill(shape):
    gradient = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(-1, 0, shape[1])
    update = orthogonalised(gradient)
    assert torch.linalg.svdvals(update).sub(1).abs().median() < 0.35
    assert (update * gradient).sum() > 0


@pytest.mark.parametrize("recipe", [(), ("--recipe", "slimc_cpu", *overrides("model.width=0.25", "rendered=3"))])
def test_a_resumed_run_with_muon_equals_an_unbroken_one(tmp_path, recipe):
    stills = write_picture(tmp_path / "stills" / "holiday.jpg", PAIR.first).parent
    for out, options in (("whole", ()), ("parts", ("--minutes", 0)), ("parts", ())):
        assert f2mf("train", "flow", stills, "--out", tmp_path / out, *recipe, *FLOW, *options) is None
    whole, parts = (load_checkpoint(tmp_path / out / "flow.safetensors", "flow") for out in ("whole", "parts"))
    assert whole.fingerprint == parts.fingerprint


def test_the_default_network_learns_from_a_drive(tmp_path):
    video = write_video(tmp_path / "drive.mp4", street_frames(12))
    for steps in (1, 40):
        options = overrides(f"steps={steps}", "warm_up=0", "motion=[1, 4]", "validation_samples=3")
        assert f2mf("train", "flow", video, "--out", tmp_path / f"{steps}", *FLOW, *options) is None
    assert card(tmp_path / "40").scores["endpoint_error"] < 0.8 * card(tmp_path / "1").scores["endpoint_error"]


@pytest.mark.parametrize(("recipe", "layout"), [("flownets", "chairs"), ("flownetc", "sintel"), ("slimc", "kitti")])
def test_the_paper_s_networks_train_on_published_layouts(tmp_path, recipe, layout):
    root, out = write_flow_set(tmp_path / "set", layout), tmp_path / "out"
    assert f2mf("train", "flow", root, "--out", out, "--recipe", recipe, *FLOW, "--set", "model.width=0.05") is None
    assert FlowEstimator(weights=out)(PAIR.first, PAIR.second).shape == PAIR.flow.shape


def test_fine_tuning_starts_from_the_shipped_weights_and_takes_a_folder_of_stills(tmp_path):
    write_picture(tmp_path / "stills" / "holiday.jpg", PAIR.first)
    sources, out = [write_flow_set(tmp_path / "set", "kitti"), tmp_path / "stills"], tmp_path / "out"
    assert f2mf("train", "flow", *sources, "--out", out, "--recipe", "finetune", "--start", "default", *FLOW) is None
    assert card(out).training["started_from"]["steps"] > 1000
    flows = (FlowEstimator(weights=weights)(PAIR.first, PAIR.second) for weights in (out, "default"))
    assert 0 < np.abs(np.subtract(*flows)).mean() < 0.1
