from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from f2mf_ros.frame import ReadOptions
from f2mf_ros.io.sources import open_source
from f2mf_ros.models.checkpoint import load_checkpoint
from f2mf_ros.models.forecasting.f2mf import F2MFConfig
from f2mf_ros.models.weights import load_weights
from f2mf_ros.runtime import Pipeline
from f2mf_ros.training import adapt, adapt_scores
from f2mf_ros.training.adapt import Adaptation
from f2mf_ros.training.adapt_scores import STREET, Comparison
from f2mf_ros.training.data.excerpts import HELD_OUT, Cutter, split
from f2mf_ros.training.data.footage import evenly
from f2mf_ros.training.recipes import load_recipe
from support.command import f2mf, torchrun
from support.drives import street_frames, write_camvid, write_video
from support.recipes import TEACHER
from support.weights import SMALL, write_tiny_weights


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    root = tmp_path_factory.mktemp("teacher")
    options = ["--out", root / "out", "--cache", root, *TEACHER, "--set", "steps=40"]
    assert f2mf("train", "teacher", write_camvid(root / "camvid"), *options) is None
    return root / "out" / "teacher.safetensors"


@pytest.fixture
def run(tiny_weights, teacher, tmp_path, monkeypatch):
    monkeypatch.setattr(adapt, "STREETS", 1)
    monkeypatch.setattr(adapt_scores, "STREET_VIEWS", [(0, 0.0)])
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

    monkeypatch.setattr(adapt_scores, "CLEARLY_WORSE", 100)  # A random segmenter finds road users by chance.
    monkeypatch.setattr(adapt, "LEAST_MINUTES", 0.05)
    # These weights start out random, and have further to go than trained ones.
    monkeypatch.setattr(adapt, "load_recipe", partial(load_recipe, overrides=["learning_rate=0.002", "settle_norms=1"]))
    with monkeypatch.context() as patch:
        patch.setattr(Adaptation, "_fit_forecaster", interrupted)
        assert run() is not None
    assert not (tmp_path / "mine").exists()
    assert "other drives or settings" in run("--fps", 20)
    monkeypatch.setattr(Adaptation, "_fit_segmenter", interrupted)  # It is not done again.
    assert run() is None
    assert "the end of" in capsys.readouterr().out
    assert Pipeline(weights=tmp_path / "mine").engine.fingerprint != load_weights(tiny_weights).fingerprint
    assert not (tmp_path / "mine.partial").exists()
    assert "never replaced" in run()


def test_the_paper_s_forecaster_is_trained_further(run, tmp_path, monkeypatch):
    weights = write_tiny_weights(tmp_path / "paper", forecaster=F2MFConfig(**SMALL))
    monkeypatch.setattr(Comparison, "better", True)
    monkeypatch.setattr(Comparison, "gain", 0)
    assert run("--weights", weights) is None
    card = load_checkpoint(tmp_path / "mine" / "forecaster.safetensors", "forecaster").card
    assert card.training["started_from"]["fingerprint"] == load_weights(weights).forecaster_fingerprint
    assert card.segmenter == load_weights(tmp_path / "mine").fingerprint != load_weights(weights).fingerprint


def test_weights_that_are_no_better_are_not_kept(run, tiny_weights, tmp_path, monkeypatch, capsys):
    other = write_video(tmp_path / "other.mp4", street_frames(25))
    monkeypatch.setattr(Comparison, "better", False)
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

    assert Comparison(scores(50, 40), scores(*after), []).better == better


@pytest.mark.parametrize("where", ["present", "0.18 s ahead", STREET])
@pytest.mark.parametrize(("pedestrian", "better"), [(0, False), (26, False), (29, True), (float("nan"), False)])
def test_no_road_user_may_get_clearly_worse_while_the_mean_gains(where, pedestrian, better):
    def scores(road, pedestrian):
        common = {"present": {"road": road}, "0.18 s ahead": {"road": road}}
        return common | {where: common.get(where, {}) | {"pedestrian": pedestrian}}

    comparison = Comparison(scores(50, 30), scores(87, pedestrian), ["pedestrian", "bicyclist"])
    assert comparison.better == better
    assert any("pedestrian" in loss for loss in comparison.losses) != better
    assert comparison.unchecked == ["bicyclist"]


def test_a_drive_that_is_too_short_is_explained(run, tmp_path):
    write_video(tmp_path / "drive.mp4", street_frames(20))
    error = run(write_video(tmp_path / "short.mp4", street_frames(9)))
    assert "two stretches of 1.5 s" in error
    assert "short.mp4: not used: it is 0.8 s long" in error
    assert not list(tmp_path.glob("mine*"))


def test_two_processes_write_one_set_of_weights(run, tmp_path):
    (tmp_path / "broken.mp4").write_bytes(b"nonsense")
    other = write_video(tmp_path / "other.mp4", street_frames(25))
    done = run(tmp_path / "broken.mp4", other, by=partial(torchrun, "-m", "f2mf_ros.cli"))
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(f"held out: {other}") == 1
    assert f"{tmp_path / 'broken.mp4'}: not used" in done.stdout
    assert load_weights(tmp_path / "mine").classes
    assert not (tmp_path / "mine.partial").exists()


@given(st.lists(st.integers(1, 12), min_size=1, max_size=20).filter(lambda counts: sum(counts) > 1))
def test_whole_drives_are_held_out_or_the_end_of_the_only_one(counts):
    cuts = {str(drive): [(drive, number) for number in range(count)] for drive, count in enumerate(counts)}
    trained, held, *_ = split(cuts, {}, 10_000)
    assert trained and held
    assert sorted(trained + held) == [excerpt for excerpts in cuts.values() for excerpt in excerpts]
    if len(counts) == 1:
        assert max(trained) < min(held)
    else:
        assert not {drive for drive, _ in trained} & {drive for drive, _ in held}
    trained, held, *_ = split(cuts, {}, HELD_OUT)
    assert {str(drive) for drive, _ in trained + held} == cuts.keys()  # Even the smallest budget uses each.


@given(st.integers(1, 300), st.integers(1, 300))
def test_an_even_choice_repeats_nothing_and_leaves_no_long_gap(count, most):
    chosen = evenly(range(count), most)
    assert len(set(chosen)) == len(chosen) == min(count, most)
    assert all(min(abs(item - near) for near in chosen) <= count / most for item in range(count))


def test_a_long_drive_is_sampled_all_through_unless_the_budget_ends_first(tmp_path):
    drive = str(write_video(tmp_path / "drive.mp4", street_frames(140)))
    cutter = Cutter(ReadOptions(fps=5), (0, 0, 1, 0.5), 1800)  # 15 stretches of nine frames
    cuts, notes = cutter.cut_drives(tmp_path / "whole", [drive], 3, 1000)
    assert 3 <= len(cuts[drive]) <= 6
    assert np.diff([0, *(int(name[-7:]) for name in cuts[drive]), 14]).max() <= 4
    assert [frame.rgb.shape for frame in open_source(cuts[drive][-1])] == [(22, 80, 3)] * 9
    assert not notes
    cuts, notes = cutter.cut_drives(tmp_path / "start", [drive], 3, 0)
    assert len(cuts[drive]) == HELD_OUT
    assert "only the first 8 s" in notes[drive]


def test_every_drive_is_used_or_named_with_its_cause(tmp_path):
    frames = street_frames(20)
    kinds = {
        "good": frames,
        "short": frames[:9],
        "slow": frames[::3],
        "slower": frames[::9],
        "blind": [replace(frame, rgb=np.full_like(frame.rgb, 255)) for frame in frames],
    }
    drives = {name: str(write_video(tmp_path / f"{name}.mp4", own)) for name, own in kinds.items()}
    cutter = Cutter(ReadOptions(), (0, 0, 1, 1), 1800)
    for _ in range(2):  # The second is a resumed run.
        cuts, notes = cutter.cut_drives(tmp_path / "all", list(drives.values()), 10, 1000)
        assert list(cuts) == [drives["good"]]
        causes = {"short": "0.8 s long", "slow": "3.3 frames a second", "slower": "1.1 frames", "blind": "blind"}
        assert all(words in notes[drives[name]].partition(":")[2] for name, words in causes.items())
    cuts, notes = cutter.cut_drives(tmp_path / "few", list(drives.values()), 2, 1000)
    assert cuts.keys() | notes.keys() == set(drives.values())
    assert sum("raise --minutes" in note for note in notes.values()) == 3
