import json
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from f2mf_ros.classes import CAMVID
from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation import large
from f2mf_ros.evaluation.requirements import Requirement
from f2mf_ros.evaluation.road_user_scores import GroupScores, Sighting
from f2mf_ros.evaluation.verdict import WORST_FIRST, judge
from f2mf_ros.frame import Frame
from support.command import f2mf
from support.drives import street_frames, write_bag, write_camvid


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


@pytest.fixture(autouse=True)
def large_is_not_fetched(monkeypatch):
    monkeypatch.setattr(large, "backbone_path", lambda config: None)


def test_the_page_is_self_contained_and_names_stay_text(tiny_weights, tmp_path):
    moving = street_frames(16)
    standing = [Frame(moving[0].rgb, frame.stamp_ns) for frame in moving[:14]]
    bags = [write_bag(tmp_path / "<marquee>é&amp;{{ 7 }}", moving), write_bag(tmp_path / "parked", standing)]
    assert f2mf("evaluate", *bags, "--out", tmp_path / "report.html", "--weights", tiny_weights) is None
    page, report = Page(tmp_path / "report.html"), json.loads((tmp_path / "report.json").read_text())
    assert str(bags[0]) in page.text
    assert "marquee" not in page.tags
    assert all(link.startswith(("data:image/", "#")) for link in page.links)
    assert [horizon["seconds"] for horizon in report["horizons"]] == [0.1, 0.18, 0.36, 0.54]
    far = report["horizons"][-1]
    assert {name: part["frames"] for name, part in far["stretches"].items()} == {"moving": 5, "standing": 3}
    assert far["stretches"]["standing"]["methods"]["copy last"]["all"] == 100
    assert f"{far['methods']['flow warp']['all']:.1f}" in page.text
    assert sum(point["share"] for point in far["by_f2m_weight"]) == pytest.approx(1, abs=1e-4)
    assert [(row["name"], row["horizons"][-1]["frames"]) for row in report["drives"]] == [
        (bags[0].name, 5),
        ("parked", 3),
    ]
    assert "Cannot tell, on all 2 drives." in page.text
    assert "Run f2mf fetch once" in page.text
    assert "calibration error" not in page.text
    assert "exists" in f2mf("evaluate", *bags, "--out", tmp_path / "report.html")


def test_a_users_segmenter_stands_beside_ours_and_requirements_set_the_status(tiny_weights, tmp_path):
    names = ",".join(name.replace("sky", "<marquee>") for name in CAMVID.names)
    split, out = write_camvid(tmp_path, 10) / "train", tmp_path / "report.html"
    command = ["evaluate", split, "--fps", 10, "--horizon", 0.2, "--labels", "trainannot", "--classes", names]
    command += ["--backend", "plain"]
    assert f2mf(*command, "--require", "vehicles_found=100", "--compare", tiny_weights, "--out", out) is None
    page, report = Page(out), json.loads(out.with_suffix(".json").read_text())
    assert (report["name"], report["compared"]["name"]) == ("trainannot", str(tiny_weights))
    assert report["present"]["all"] == 100 > report["compared"]["present"]["all"]
    assert all(model["drives"][0]["verdict"]["sentence"][-30:] in page.text for model in (report, report["compared"]))
    assert sum(link.startswith("data:image/jpeg") for link in page.links) >= 2 * len(report["compared"]["worst"]) > 0
    assert "marquee" not in page.tags
    assert f2mf("evaluate", split, "--weights", tiny_weights, "--require", "miou=90") == 3


def drive(people=None, vehicles=None, faults=0):
    """Each group is the number of road users that were found and missed, or None with no reference."""

    def group(counts):
        scores = GroupScores("large", 10, 1.0)
        scores.sightings[0] = [Sighting(bool(found), None) for found in np.repeat([1, 0], counts)]
        return scores.report()

    groups = {"people": people and group(people), "vehicles": vehicles and group(vehicles)}
    log = {"frames": 100, "faults": {"blind": faults} if faults else {}}
    return {"name": "a", "road_users": groups, "horizons": [], "unscored": None, **log}


@pytest.mark.parametrize(
    ("figures", "sentence"),
    [
        (drive((19, 1), (20, 0)), "Yes: it found 95% of the people and 100% of the vehicles that large saw."),
        (drive((0, 0), (20, 0)), "Yes: it found 100% of the vehicles that large saw; no people came into view."),
        (drive((0, 2), (90, 0)), "With care: it found only 0% of the people that large saw."),
        (drive((3, 3), (90, 0)), "No: it found only 50% of the people that large saw."),
        (drive((20, 0), (20, 0), 1), "With care: 1 of 100 frames had a fault (blind)."),
        (drive((2, 0), (2, 0)), "Cannot tell: road users were sighted too seldom (4 of the 10 needed)."),
        (drive(), "Cannot tell: there was nothing to check the road users against."),
    ],
)
def test_the_verdict(figures, sentence):
    assert judge(figures)["sentence"] == sentence


@given(st.integers(1, 30), st.integers(0, 30), st.integers(0, 20))
def test_one_more_miss_never_improves_the_verdict(found, missed, faults):
    before, after = (judge(drive((found - n, missed + n), (20, 0), faults))["rating"] for n in (0, 1))
    assert WORST_FIRST.index(after) <= WORST_FIRST.index(before)


@pytest.mark.parametrize(
    ("text", "drives", "met"),
    [
        ("people_found=90", [drive((9, 1)), drive((0, 0))], True),
        ("people-found >= 90.5%", [drive((9, 1))], False),
        ("people_found=50", [drive((99, 0)), drive((0, 1))], False),  # One drive does not make up for another.
        ("people_found=0", [drive()], False),
        ("people_found=0", [drive((0, 0))], False),
        ("faults=2", [drive(faults=2)], True),
        ("faults<=2", [drive(faults=3)], False),
        ("false_alarms=0", [drive((1, 0), (1, 0))], True),
        ("position_error_m=9", [drive((1, 0), (1, 0))], False),
    ],
)
def test_a_requirement_is_met_only_on_evidence(text, drives, met):
    assert Requirement.parse(text).check(drives)["met"] is met


@pytest.mark.parametrize("text", ["90", "people_found", "people=90", "faults>=2", "faults=nan", "faults=0,5"])
def test_an_unclear_requirement_is_refused(text):
    with pytest.raises(F2MFError, match="--require"):
        Requirement.parse(text)
