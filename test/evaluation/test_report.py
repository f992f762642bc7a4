import json
from html.parser import HTMLParser

import numpy as np
import pytest
import torch

from f2mf_ros.evaluation.explain import explain, history_at
from f2mf_ros.evaluation.scoring import score
from f2mf_ros.evaluation.sequences import Material
from f2mf_ros.frame import Frame
from f2mf_ros.io.decode import read_picture
from f2mf_ros.models.weights import load_weights
from f2mf_ros.runtime import Pipeline
from support.command import f2mf
from support.drives import street_frames, write_bag


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


def test_the_page_is_self_contained_and_names_stay_text(tiny_weights, tmp_path):
    moving = street_frames(16)
    standing = [Frame(moving[0].rgb, frame.stamp_ns) for frame in moving[:14]]
    bags = [write_bag(tmp_path / "<marquee>é&amp;{{ 7 }}", moving), write_bag(tmp_path / "parked", standing)]
    assert f2mf("evaluate", *bags, "--out", tmp_path / "report.html", "--weights", tiny_weights) is None
    page, report = Page((tmp_path / "report.html").read_text()), json.loads((tmp_path / "report.json").read_text())
    assert str(bags[0]) in page.text
    assert "marquee" not in page.tags
    assert len(page.links) == 4 + len(report["worst"])
    assert all(link.startswith("data:image/") for link in page.links)
    assert [horizon["seconds"] for horizon in report["horizons"]] == [0.1, 0.18, 0.36, 0.54]
    far = report["horizons"][-1]
    assert {name: part["frames"] for name, part in far["stretches"].items()} == {"moving": 5, "standing": 3}
    assert far["stretches"]["standing"]["methods"]["copy last"]["all"] == 100
    assert f"{far['methods']['flow warp']['all']:.1f}" in page.text
    assert sum(point["share"] for point in far["by_f2m_weight"]) == pytest.approx(1, abs=1e-4)
    assert report["worst"][0]["source"] == str(bags[0])
    assert 0.6 <= report["worst"][0]["seconds"] <= 1
    assert "exists" in f2mf("evaluate", *bags, "--out", tmp_path / "report.html")


def test_a_teacher_sees_what_self_consistency_cannot(tiny_weights):
    pipeline, material = Pipeline(weights=tiny_weights), Material("", [[(frame, None) for frame in street_frames(14)]])
    twin = Pipeline(weights=tiny_weights)
    for shift, agreement in ((0, 100), (1, 0)):
        report = score(pipeline, material, lambda rgb, shift=shift: (twin.step(rgb, 0).labels + shift) % 11).report()
        assert (report["teacher_agreement"]["frames"], report["teacher_agreement"]["all"]) == (2, agreement)


def test_the_deciding_pixels_are_near_the_explained_one(pipeline):
    frames, weights = street_frames(8, (180, 320)), load_weights()
    history = history_at(frames, 0.52, weights.forecaster.config.history)
    assert history[-1] is frames[5]
    explanation = explain(weights, torch.device("cpu"), history, 0.18, (60, 110))
    forecast = [pipeline.step(frame.rgb, frame.stamp_ns) for frame in frames[:6]][-1].forecasts[0]
    assert (explanation.labels == forecast.labels).mean() > 0.99
    assert explanation.deciding.mean() == pytest.approx(0.001, rel=0.01)
    where = np.argwhere(explanation.deciding)[:, 1:] / explanation.deciding.shape[1:]
    assert np.abs(np.median(where, 0) - (110 / 180, 60 / 320)).max() < 0.15


def test_the_explain_command(tiny_weights, tmp_path):
    command = [
        "explain",
        write_bag(tmp_path / "bag", street_frames(8)),
        "--weights",
        tiny_weights,
        "--out",
        tmp_path / "a.png",
    ]
    assert "outside the 160x90" in f2mf(*command, "--at", 0.5, "--pixel", 160, 0)
    assert "no forecast at 0.1 s" in f2mf(*command, "--at", 0.1, "--pixel", 0, 0)
    assert "last one read is at 0.70 s" in f2mf(*command, "--at", 9, "--pixel", 0, 0)
    assert f2mf(*command, "--at", 0.5, "--pixel", 80, 45) is None
    assert (read_picture(tmp_path / "a.png") == (255, 0, 0)).all(2).any()
