from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from f2mf_ros.frame import ReadOptions
from f2mf_ros.io.sources import open_source
from f2mf_ros.models.weights import load_weights
from f2mf_ros.runtime import Pipeline
from f2mf_ros.training import adapt
from f2mf_ros.training.adapt import Adaptation, Outcome
from f2mf_ros.training.data.excerpts import HELD_OUT, Cutter, evenly, split
from f2mf_ros.training.recipes import load_recipe
from f2mf_ros.training.teacher import Teacher
from support.command import f2mf, torchrun
from support.drives import street_frames, write_camvid, write_video
from support.recipes import TEACHER


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    root = tmp_path_factory.mktemp("teacher")
    options = ["--out", root / "out", "--cache", root, *TEACHER, "--set", "steps=40"]
    assert f2mf("train", "teacher", write_camvid(root / "camvid"), *options) is None
    return root / "out" / "teacher.safetensors"


@pytest.fixture
def run(tiny_weights, teacher, tmp_path):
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
    return lambda *more, by=f2mf: by("adapt", drive, *options, "--minutes", 0, "--device", "cpu", *more)


def test_it_resumes_after_an_interruption_and_gains(run, tiny_weights, tmp_path, monkeypatch, capsys):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(adapt, "LEAST_MINUTES", 0.05)
    # These weights start out random, and have further to go than trained ones.
    monkeypatch.setattr(adapt, "load_recipe", partial(load_recipe, overrides=["learning_rate=0.002", "settle_norms=1"]))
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
    def scores(now, later):
        return {"now": {"road": now + 9, "car": now - 9}, "later": {"road": later}}

    assert Outcome("", scores(50, 40), scores(*after)).better == better


def test_a_drive_that_is_too_short_is_explained(run, tmp_path):
    write_video(tmp_path / "drive.mp4", street_frames(20))
    assert "two stretches of 1.5 s" in run()
    assert not list(tmp_path.glob("mine*"))


def test_two_processes_write_one_set_of_weights(run, tmp_path):
    (tmp_path / "broken.mp4").write_bytes(b"nonsense")
    other = write_video(tmp_path / "other.mp4", street_frames(25))
    done = run(tmp_path / "broken.mp4", other, by=partial(torchrun, "-m", "f2mf_ros.cli"))
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(f"held out: {other}") == 1
    assert f"left out {tmp_path / 'broken.mp4'}" in done.stderr
    assert load_weights(tmp_path / "mine").forecaster.config.time_input
    assert not (tmp_path / "mine.partial").exists()


@given(st.lists(st.integers(1, 12), min_size=1, max_size=20).filter(lambda counts: sum(counts) > 1))
def test_whole_drives_are_held_out_or_the_end_of_the_only_one(counts):
    cuts = {str(drive): [(drive, number) for number in range(count)] for drive, count in enumerate(counts)}
    trained, held, _ = split(cuts)
    assert trained and held
    assert sorted(trained + held) == [excerpt for excerpts in cuts.values() for excerpt in excerpts]
    if len(counts) == 1:
        assert max(trained) < min(held)
    else:
        assert not {drive for drive, _ in trained} & {drive for drive, _ in held}


@given(st.integers(1, 300), st.integers(1, 300))
def test_an_even_choice_repeats_nothing_and_leaves_no_long_gap(count, most):
    chosen = evenly(range(count), most)
    assert len(set(chosen)) == len(chosen) == min(count, most)
    assert all(min(abs(item - near) for near in chosen) <= count / most for item in range(count))


def test_the_teacher_gives_a_dark_picture_the_labels_of_a_bright_one(teacher, tmp_path):
    label = Teacher(teacher, torch.device("cpu"), tmp_path).label
    dark = street_frames(1)[0].rgb // 8
    assert len(np.unique(label(dark))) > 1
    assert (label(dark) == label(4 * dark)).mean() > 0.999


def test_a_long_drive_is_sampled_all_through_unless_the_budget_ends_first(tmp_path, caplog):
    drive = str(write_video(tmp_path / "drive.mp4", street_frames(70)))
    cutter = Cutter(ReadOptions(fps=2), (0, 0, 1, 0.5), 1800)  # 17 stretches of four frames
    whole = cutter.cut_drives(tmp_path / "whole", [drive], 3, 1000)[drive]
    assert 3 <= len(whole) <= 6
    assert np.diff([0, *(int(name[-7:]) for name in whole), 16]).max() <= 4
    assert [frame.rgb.shape for frame in open_source(tmp_path / "whole" / whole[-1])] == [(22, 80, 3)] * 4
    assert not caplog.text
    assert len(cutter.cut_drives(tmp_path / "start", [drive], 3, 0)[drive]) == HELD_OUT
    assert "only the first 8 s" in caplog.text
