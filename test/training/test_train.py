import pytest
import torch

from f2mf_ros.classes import CITYSCAPES
from f2mf_ros.models.checkpoint import load_checkpoint
from f2mf_ros.runtime import Pipeline
from f2mf_ros.training.labels import hold_out
from support.command import f2mf
from support.drives import street_frames, write_bag, write_camvid, write_cityscapes, write_video
from support.recipes import FORECASTER, PAPER, SEGMENTER, TEACHER, overrides

SMALL = overrides("model.backbone=test_resnet", "frozen=[]", "street=0")


@pytest.fixture(scope="module")
def camvid(tmp_path_factory):
    return write_camvid(tmp_path_factory.mktemp("camvid"))


def train(kind, data, out, *options):
    return f2mf("train", kind, data, "--out", out, "--cache", out.parent / "cache", "--device", "cpu", *options)


def load(folder, kind):
    return load_checkpoint(folder / f"{kind}.safetensors", kind)


def test_from_labels_and_an_unlabelled_bag_to_weights_that_run(camvid, tmp_path):
    out, bag = tmp_path / "out", write_bag(tmp_path / "bag", street_frames(40))
    assert train("teacher", camvid, out, *TEACHER) is None
    assert (
        train("segmenter", camvid, out, "--drives", bag, "--teacher", out / "teacher.safetensors", *SEGMENTER) is None
    )
    assert "7 pictures of 1 drives and 0 folders, model-labelled" in load(out, "segmenter").card.training["data"][1]
    assert train("forecaster", bag, out, *FORECASTER) is None
    assert load(out, "forecaster").card.segmenter == load(out, "segmenter").fingerprint
    pipeline = Pipeline(weights=out)
    assert [pipeline.step(frame.rgb, frame.stamp_ns) for frame in street_frames(4)][-1].forecasts


@pytest.mark.parametrize("recipe", ["resnet18", "densenet121"])
def test_the_paper_s_recipes_on_a_miniature_cityscapes(tmp_path, recipe, capsys):
    root, out = write_cityscapes(tmp_path / "cityscapes", sequences=True), tmp_path / "out"
    assert train("segmenter", root, out, "--recipe", recipe, *SEGMENTER) is None
    sequences = root / "leftImg8bit_sequence" / "train"
    assert f2mf("train", "paper", sequences, "--out", out, "--recipe", "cityscapes", *PAPER, "--set", "views=1") is None
    assert load(out, "forecaster").card.classes == CITYSCAPES
    assert f2mf("evaluate", root / "leftImg8bit" / "train", "--weights", out) is None
    report = capsys.readouterr().out
    assert "0.18 s ahead, 3 frames" in report
    assert "0.54 s ahead, 3 frames" in report


def test_the_segmenter_learns(camvid, tmp_path):
    for steps in (1, 60):
        assert (
            train(
                "segmenter",
                camvid,
                tmp_path / f"{steps}",
                *SEGMENTER,
                *SMALL,
                *overrides(f"steps={steps}", "warm_up=0", "other_cameras=0"),
            )
            is None
        )
    assert (
        load(tmp_path / "60", "segmenter").card.scores["miou"]
        > load(tmp_path / "1", "segmenter").card.scores["miou"] + 10
    )


def test_a_resumed_run_equals_an_unbroken_one_and_another_seed_does_not(camvid, tmp_path, capsys):
    options = [*SEGMENTER, *SMALL, "--set", "steps=3"]
    assert train("segmenter", camvid, tmp_path / "whole", *options) is None
    assert train("segmenter", camvid, tmp_path / "broken", *options, "--minutes", 0) is None
    assert "stopped at step 1 of 3" in capsys.readouterr().out
    assert train("segmenter", camvid, tmp_path / "broken", *options) is None
    torch.testing.assert_close(
        load(tmp_path / "broken", "segmenter").tensors, load(tmp_path / "whole", "segmenter").tensors, atol=0, rtol=0
    )
    assert "another recipe" in train("segmenter", camvid, tmp_path / "whole", *options, "--set", "seed=1")
    assert train("segmenter", camvid, tmp_path / "other", *options, "--set", "seed=1") is None
    assert load(tmp_path / "other", "segmenter").fingerprint != load(tmp_path / "whole", "segmenter").fingerprint


def test_a_later_stage_starts_from_an_earlier_one(camvid, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    assert train("segmenter", camvid, first, *SEGMENTER, *SMALL) is None
    options = ["--start", first, *SEGMENTER, *SMALL, *overrides("paste=1", "seed=5")]
    assert train("segmenter", camvid, second, *options) is None
    before, after = load(first, "segmenter"), load(second, "segmenter")
    assert after.card.training["started_from"]["fingerprint"] == before.fingerprint
    torch.testing.assert_close(*(c.tensors["detail.classify.weight"] for c in (before, after)), atol=1e-3, rtol=0)
    assert "not those of the recipe" in train("segmenter", camvid, tmp_path / "third", *options, "--start", "default")


def test_weights_that_exist_are_not_overwritten(tiny_weights, tmp_path):
    before = (tiny_weights / "forecaster.safetensors").read_bytes()
    assert "exists" in train(
        "forecaster", write_video(tmp_path / "a.mp4", street_frames(40)), tiny_weights, *FORECASTER
    )
    assert (tiny_weights / "forecaster.safetensors").read_bytes() == before


def test_a_drive_that_is_too_short_is_explained(tiny_weights, tmp_path):
    video = write_video(tmp_path / "a.mp4", street_frames(8))
    assert "1.27 s of frames" in train("forecaster", video, tmp_path / "out", "--weights", tiny_weights, *FORECASTER)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--recipe", "nope"], "densenet121"),
        (overrides("stepz=3"), "stepz"),
        (overrides("steps=-1"), "steps"),
        (overrides("steps"), "like steps=100"),
        (overrides("crop=[1"), "YAML"),
    ],
)
def test_a_bad_recipe_is_explained(camvid, tmp_path, options, words):
    assert words in train("segmenter", camvid, tmp_path / "out", *options)


@pytest.mark.parametrize("count", [2, 3, 13, 349])
def test_held_out_frames_are_never_trained_on(count):
    trained, held = hold_out(count, 0.08)
    assert trained and held
    assert sorted(trained + held) == list(range(count))
