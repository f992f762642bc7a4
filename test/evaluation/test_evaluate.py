import json

import numpy as np
import pytest

from f2mf_ros.evaluation.baselines import flow_warp, small_grey, velocity
from f2mf_ros.evaluation.scoring import evaluate
from f2mf_ros.evaluation.sequences import open_material
from f2mf_ros.frame import ReadOptions
from f2mf_ros.runtime import Pipeline
from support.command import f2mf
from support.drives import MS, street, street_frames, write_bag, write_camvid, write_cityscapes


def test_the_flow_warp_extrapolates_a_pan():
    view = street((180, 320)).render(0)
    greys = [(i * 67 * MS, small_grey(np.roll(view.rgb, 2 * i, 1))) for i in range(4)]
    forecast = flow_warp(np.roll(view.labels, 6, 1), velocity(greys), 5 * 0.067)
    assert (forecast == np.roll(view.labels, 16, 1))[:, 30:-30].mean() > 0.99


def test_labelled_frames_are_scored_from_the_ninth_while_the_longest_horizon_fits(tiny_weights, tmp_path):
    split = write_camvid(tmp_path, 25, "val") / "val"
    report = evaluate(Pipeline((0.2, 0.533), weights=tiny_weights), open_material(str(split), ReadOptions(fps=15)))
    assert report["present"]["frames"] == 25
    assert [horizon["frames"] for horizon in report["horizons"]] == [8, 8]  # from frames 9 to 16
    assert list(report["horizons"][0]["methods"]) == ["forecast", "flow warp", "copy last", "oracle"]


def test_an_unlabelled_drive_is_scored_for_self_consistency_within_each_stretch(tiny_weights, tmp_path, capsys):
    bag, out = write_bag(tmp_path / "bag", street_frames(14) * 2), tmp_path / "scores.json"
    assert f2mf("evaluate", bag, "--weights", tiny_weights, "--horizon", 0.2, "--json", out) is None
    assert "Self-consistency" in capsys.readouterr().out
    (horizon,) = json.loads(out.read_text())["horizons"]
    assert horizon["frames"] == 2 * 6
    assert "oracle" not in horizon["methods"]


def test_what_cannot_be_scored_is_explained(tiny_weights, tmp_path):
    assert "nothing could be scored" in f2mf(
        "evaluate", write_bag(tmp_path / "bag", street_frames(8)), "--weights", tiny_weights
    )
    assert "19 classes" in f2mf(
        "evaluate", write_cityscapes(tmp_path) / "leftImg8bit" / "train", "--weights", tiny_weights
    )


def test_the_shipped_segmenter_on_camvid_test(pipeline, data):
    assert evaluate(pipeline, open_material(str(data / "camvid" / "test"), ReadOptions()))["present"]["all"] >= 55


def test_the_shipped_forecaster_on_camvid_val(data):
    report = evaluate(Pipeline((0.2, 0.533)), open_material(str(data / "camvid" / "val"), ReadOptions(fps=15)))
    for horizon, margin in zip(report["horizons"], (5, 3), strict=True):
        methods = horizon["methods"]
        assert horizon["frames"] == 84
        assert all(methods["forecast"][group] >= methods["copy last"][group] + margin for group in ("all", "moving"))
        assert horizon["calibration_error"] == pytest.approx(0, abs=0.05)
