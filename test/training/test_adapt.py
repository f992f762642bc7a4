import pytest

from f2mf_ros.models.weights import load_weights
from f2mf_ros.runtime import Pipeline
from f2mf_ros.training import adapt, lessons
from f2mf_ros.training.adapt import Adaptation, Outcome
from support.command import f2mf
from support.drives import street_frames, write_camvid, write_video
from support.recipes import TEACHER


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    root = tmp_path_factory.mktemp("teacher")
    options = ["--out", root / "out", "--cache", root, *TEACHER, "--set", "steps=40"]
    assert f2mf("train", "teacher", write_camvid(root / "camvid"), *options) is None
    return root / "out" / "teacher.safetensors"


@pytest.fixture
def run(tiny_weights, teacher, tmp_path, monkeypatch):
    monkeypatch.setattr(lessons, "STREETS", 1)
    drive = write_video(tmp_path / "drive.mp4", street_frames(70))
    options = [
        "--out",
        tmp_path / "mine",
        "--weights",
        tiny_weights,
        "--teacher",
        teacher,
        "--cache",
        tmp_path / "cache",
    ]
    return lambda *more: f2mf("adapt", drive, *options, "--minutes", 0, "--device", "cpu", *more)


def test_it_resumes_after_an_interruption_and_gains(run, tiny_weights, tmp_path, monkeypatch, capsys):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(adapt, "LEAST_MINUTES", 0.05)
    with monkeypatch.context() as patch:
        patch.setattr(Adaptation, "_fit_forecaster", interrupted)
        assert run() is not None
    assert not (tmp_path / "mine").exists()
    assert "other drives or settings" in run("--fps", 20)
    segmenter = (tmp_path / "mine.partial" / "segmenter.safetensors").read_bytes()
    assert run() is None
    assert "the end of" in capsys.readouterr().out
    assert (tmp_path / "mine" / "segmenter.safetensors").read_bytes() == segmenter
    assert Pipeline(weights=tmp_path / "mine").engine.fingerprint != load_weights(tiny_weights).fingerprint
    assert not (tmp_path / "mine.partial").exists()
    assert "never replaced" in run()


def test_weights_that_are_no_better_are_not_kept(run, tiny_weights, tmp_path, monkeypatch, capsys):
    other = write_video(tmp_path / "other.mp4", street_frames(25))
    monkeypatch.setattr(Outcome, "better", False)
    assert run(other, "--crop", 0, 0, 1, 0.9) is None
    printed = capsys.readouterr().out
    assert f"held out: {other}" in printed
    assert "holds the old ones" in printed
    assert load_weights(tmp_path / "mine").fingerprint == load_weights(tiny_weights).fingerprint


@pytest.mark.parametrize(
    ("after", "better"), [((51, 41), True), ((50, 40), False), ((60, 39), False), ((60, float("nan")), False)]
)
def test_better_means_no_worse_at_anything(after, better):
    assert Outcome("", {"now": 50, "later": 40}, dict(zip(("now", "later"), after, strict=True))).better == better


def test_a_drive_that_is_too_short_is_explained(run, tmp_path):
    write_video(tmp_path / "drive.mp4", street_frames(25))
    assert "two stretches of 2 s" in run()
    assert not list(tmp_path.glob("mine*"))
