import json
from dataclasses import replace

import numpy as np
import pytest

from f2mf_ros.classes import CAMVID, named_classes
from f2mf_ros.evaluation import scoring
from f2mf_ros.evaluation.baselines import flow_warp, small_grey, velocity
from f2mf_ros.evaluation.class_match import match_classes
from f2mf_ros.evaluation.map_scores import summarise
from f2mf_ros.evaluation.metrics import sample_pixels
from f2mf_ros.evaluation.scoring import evaluate
from f2mf_ros.evaluation.sequences import Material, open_material
from f2mf_ros.frame import ReadOptions
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime import Pipeline
from support.command import f2mf
from support.drives import (
    MS,
    street,
    street_frames,
    write_bag,
    write_camvid,
    write_cityscapes,
    write_picture,
    write_video,
)

PLAIN = "--backend", "plain"  # which builds no engine


@pytest.fixture(scope="module")
def external():
    return Pipeline([0.2], segmenter="external", classes=CAMVID.names, fast=False)


def test_the_flow_warp_extrapolates_a_pan():
    view = street((180, 320)).render(0)
    greys = [(i * 67 * MS, small_grey(np.roll(view.rgb, 2 * i, 1))) for i in range(4)]
    forecast = flow_warp(np.roll(view.labels, 6, 1), velocity(greys), 5 * 0.067)
    assert (forecast == np.roll(view.labels, 16, 1))[:, 30:-30].mean() > 0.99


@pytest.mark.parametrize("stride", [2, 3])
def test_the_flow_warp_of_a_large_map_is_sampled_but_not_changed(stride):
    greys = [(frame.stamp_ns, small_grey(frame.rgb)) for frame in street_frames(3)]
    labels, speed = street((361, 640)).render(0.2).labels, velocity(greys)
    whole = sample_pixels(flow_warp(labels, speed, 0.54), stride)
    assert (flow_warp(labels, speed, 0.54, stride) == whole).mean() > 0.995
    assert (sample_pixels(labels, stride) == whole).mean() < 0.95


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


def test_a_large_picture_gets_the_scores_of_all_its_pixels(external, monkeypatch):
    views = [(frame, street((360, 640)).render(i / 10)) for i, frame in enumerate(street_frames(9))]
    material = Material("", [[(replace(frame, rgb=view.rgb, labels=view.labels), None) for frame, view in views]])
    (whole,) = evaluate(external, material)["horizons"]
    monkeypatch.setattr(scoring, "MOST_PIXELS", 360 * 640 // 4)
    (sampled,) = evaluate(external, material)["horizons"]
    assert sampled["methods"] != whole["methods"]
    for name, scores in whole["methods"].items():
        assert sampled["methods"][name]["all"] == pytest.approx(scores["all"], abs=1.5)


def test_frames_with_a_fault_are_counted_and_left_out(tiny_weights):
    frames = [
        replace(frame, rgb=np.full_like(frame.rgb, 255)) if 11 <= i < 17 else frame
        for i, frame in enumerate(street_frames(28))
    ]
    report = evaluate(Pipeline([0.2], weights=tiny_weights), Material("", [[(frame, None) for frame in frames]]))
    (drive,) = report["drives"]
    assert (drive["frames"], drive["faults"], drive["verdict"]["rating"]) == (28, {"blind": 6}, "poor")
    assert [(each["start"], each["end"], each["frames"]) for each in drive["left_out"]] == [(1.1, 1.6, 6)]
    assert report["horizons"][0]["frames"] == 3 + 3  # from frames 6 to 8, and 23 to 25


def test_a_white_video_gets_a_verdict_and_no_score(tiny_weights, tmp_path):
    white = [replace(frame, rgb=np.full_like(frame.rgb, 255)) for frame in street_frames(20)]
    command = ["evaluate", write_video(tmp_path / "white.mp4", white), "--weights", tiny_weights]
    assert "20 of 20 frames had a fault" in f2mf(*command, "--out", tmp_path / "report.html")
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["horizons"], report["sources"], report["verdict"]["rating"]) == ([], [], "poor")


def test_a_users_labels_are_matched_to_human_ones_by_name(tmp_path):
    split, order = write_camvid(tmp_path, 10, "val") / "val", np.random.default_rng(0).permutation(11)
    for i in range(10):
        shuffled = np.argsort(order).astype(np.uint8)[street().render(i / 10).labels]
        write_picture(tmp_path / "mine" / f"frame_{i}.png", shuffled)
    options = ["--labels", "mine", "--classes", ",".join(CAMVID.names[i] for i in order), "--horizon", 0.2, *PLAIN]
    assert f2mf("evaluate", split, "--fps", 10, *options, "--json", tmp_path / "scores.json") is None
    report = json.loads((tmp_path / "scores.json").read_text())
    methods = report["horizons"][0]["methods"]
    assert report["present"]["all"] == methods["oracle"]["all"] == report["road_users"]["vehicles"]["found"] == 100
    assert methods["forecast"]["all"] > methods["copy last"]["all"]


def test_maps_that_were_only_carried_along_the_flow_are_no_truth(external):
    frames = [
        replace(frame, labels=None if i % 2 else street().render(i / 10).labels)
        for i, frame in enumerate(street_frames(13))
    ]
    report = evaluate(external, Material("", [[(frame, None) for frame in frames]]))
    assert report["horizons"][0]["frames"] == 3  # of frames 8, 10 and 12


def test_unlabelled_pixels_are_wrong_where_people_gave_them_a_class(external, tmp_path):
    split = write_camvid(tmp_path, 1) / "train"
    material = open_material(str(split), ReadOptions(labels="trainannot"))
    present = evaluate(Pipeline(crop=(0, 0, 1, 0.8), engine=external.engine), material)["present"]
    road = street().render(0).labels == CAMVID.names.index("road")
    assert present["classes"]["road"] == pytest.approx(100 * road[:72].sum() / road.sum(), abs=0.01)


def test_finer_classes_are_mapped_to_the_models(tiny_weights, tmp_path):
    material = open_material(str(write_cityscapes(tmp_path, clips=1) / "leftImg8bit" / "train"), ReadOptions())
    present = evaluate(Pipeline(weights=tiny_weights), material)["present"]
    assert tuple(present["classes"]) == CAMVID.names
    assert 0 < present["calibration_error"] < 1


def test_classes_that_one_side_lacks_count_as_mistakes_but_are_in_no_mean():
    match = match_classes(CAMVID, named_classes(["background", "Road", "person", "truck", "van"]))
    truth = np.array([CAMVID.ids(name)[0] for name in ("road", "sky", "pedestrian", "car", "car", "tree")], np.uint8)
    labels = np.array([1, 1, 2, 3, 4, 0], np.uint8)
    confusion = Confusion(len(match.classes)).add(match.truth(truth), match.model(labels))
    scores = summarise(confusion, match.classes)
    assert scores == {"all": 83.33, "moving": 100, "classes": {"road": 50, "car": 100, "pedestrian": 100}}


def test_what_cannot_be_scored_is_explained(tiny_weights, tmp_path):
    assert "nothing could be scored" in f2mf(
        "evaluate", write_bag(tmp_path / "bag", street_frames(8)), "--weights", tiny_weights
    )
    camvid = write_camvid(tmp_path, 2)
    options = ["--labels", "trainannot", "--classes", ",".join("abcdefghijk"), *PLAIN]
    assert "none of the model's classes" in f2mf("evaluate", camvid / "train", *options)
