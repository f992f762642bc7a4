import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from f2mf_ros.datasets.synthetic.textures import blotches
from f2mf_ros.frame import ReadOptions
from f2mf_ros.models.checkpoint import load_checkpoint
from f2mf_ros.models.forecasting.f2mf import F2MFConfig
from f2mf_ros.models.weights import load_segmenter
from f2mf_ros.ops.sampling import resize_flow, upsample
from f2mf_ros.ops.warp import warp_backward
from f2mf_ros.runtime import Pipeline
from f2mf_ros.training.data.footage import Clip
from f2mf_ros.training.data.moments import Drives, FeatureEncoder, chain_flows, find_moments
from f2mf_ros.training.data.moving_stills import drive_into
from f2mf_ros.training.recipes import load_recipe
from f2mf_ros.training.recipes.paper import PaperRecipe
from support.command import f2mf
from support.drives import street_frames, write_picture, write_video
from support.recipes import PAPER, overrides


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    for index, frame in enumerate(street_frames(40)[::15]):
        write_picture(folder / "stills" / f"{index}.png", frame.rgb)
    return write_video(folder / "drive.mp4", street_frames(40)), folder / "stills"


def train(drive, weights, out, *options):
    return f2mf("train", "paper", drive, "--weights", weights, "--out", out, "--device", "cpu", *PAPER, *options)


def test_a_resumed_run_on_drives_and_stills_equals_an_unbroken_one_and_forecasts(sources, tiny_weights, tmp_path):
    drive, stills = sources
    options = ["--stills", stills, *overrides("steps=4", "batch=4", "views=3", "still_interval=1", "still_rounds=2")]
    assert train(drive, tiny_weights, tmp_path / "whole", *options) is None
    assert train(drive, tiny_weights, tmp_path / "broken", *options, "--minutes", 0) is None
    assert train(drive, tiny_weights, tmp_path / "broken", *options) is None
    whole, broken = (
        load_checkpoint(tmp_path / name / "forecaster.safetensors", "forecaster") for name in ("whole", "broken")
    )
    assert whole.fingerprint == broken.fingerprint
    assert "3 stills" in whole.card.training["data"][1]
    assert whole.tensors["networks.0.f2f.offsets.weight"].any()  # The rigid phase has ended.
    for name in ("shared.2.weight", "shared.3.running_mean", "f2m.weight"):  # The horizons differ in their heads alone.
        assert torch.equal(*(whole.tensors[f"networks.{i}.{name}"] for i in (0, 1))) == name.startswith("shared")
    pipeline = Pipeline(weights=tmp_path / "whole", device="cpu", backend="torch")
    assert [pipeline.step(frame.rgb, frame.stamp_ns) for frame in street_frames(8)][-1].forecasts


def test_bad_sources_are_explained(sources, tiny_weights, tmp_path):
    short = write_video(tmp_path / "short.mp4", street_frames(8))
    assert "1.08 s of frames" in train(short, tiny_weights, tmp_path / "out")
    assert "both" in train(sources[0], tiny_weights, tmp_path / "out", "--val", sources[0])
    assert "not a folder of pictures" in train(sources[0], tiny_weights, tmp_path / "out", "--stills", short)


@given(st.floats(6, 60), st.floats(0.7, 1.5))
def test_a_moment_has_its_frames_in_order_and_near_the_horizons(rate, speed):
    times = np.arange(40) / rate
    for moment in find_moments(times, F2MFConfig(), np.full(40, speed)):
        assert (np.diff(moment) > 0).all()
        assert (times[moment[4:]] - times[moment[3]]) / speed == pytest.approx([0.18, 0.54], rel=0.301)


def test_the_known_flow_of_a_moving_still_carries_each_past_frame_to_the_future():
    torch.manual_seed(0)
    pictures, road_users = upsample(torch.rand(8, 3, 8, 12), (128, 192)), torch.rand(8, 1, 4, 6) > 0.9
    clips = drive_into(pictures, road_users, (128, 192), 7, 0.18, torch.Generator().manual_seed(0))
    moments = torch.tensor([0, 1, 2, 3, 6]) + 7 * torch.arange(8)[:, None]
    flows = chain_flows(clips.flows.flatten(0, 1), moments, 4, 6).float()
    for past in range(4):
        moved = warp_backward(clips.frames[:, past], resize_flow(flows[:, 0, past], (128, 192)), "border")
        errors = [
            (guess - clips.frames[:, 6])[..., 16:-16, 16:-16].abs().mean() for guess in (moved, clips.frames[:, past])
        ]
        assert errors[0] < 0.35 * errors[1]


def test_a_clip_that_is_played_backwards_has_its_own_frames_and_flow(tiny_weights):
    segmenter, base = load_segmenter(tiny_weights)
    recipe = load_recipe(PaperRecipe, "paper", "rn18_cpu")
    drives = Drives(recipe, FeatureEncoder(segmenter, base.card.classes, torch.device("cpu")), ReadOptions())
    height, width = drives.size
    scene = blotches(np.random.default_rng(0), (height, width + 16))
    pictures = np.stack([scene[:, 2 * i : 2 * i + width] for i in range(8)])
    (moments,) = drives.moments(Clip("pan", 0.18 * np.arange(8), pictures), np.random.default_rng(0))
    apart = moments.frames[:, 4:, None] - moments.frames[:, None, :4]
    assert apart.flatten(1).sign().float().mean(1).tolist() == [1, 1, -1, -1]
    across = 32 * moments.flows[:, :, :, 0].flatten(3).float().median(3).values
    torch.testing.assert_close(across, 2.0 * apart, atol=0.3, rtol=0.2)


def test_a_recipe_merges_the_sections_of_its_base_and_replaces_its_lists(tmp_path):
    (tmp_path / "mine.yaml").write_text("base: ablations\nmodel: {horizons: [0.3]}\n")
    model = load_recipe(PaperRecipe, "paper", str(tmp_path / "mine.yaml"), ["model.window=3"]).model
    assert (model.horizons, model.window, model.correlation_width) == ((0.3,), 3, 32)
