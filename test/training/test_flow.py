import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from f2mf_ros.datasets.flow_sets import FlowPair
from f2mf_ros.evaluation.flow import warping_error
from f2mf_ros.models.checkpoint import load_checkpoint
from f2mf_ros.runtime import FlowEstimator
from f2mf_ros.training.data.flow import crop_pair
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
