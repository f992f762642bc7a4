"""The segmenter here is the street's exact labels, spoilt in known ways."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from f2mf_ros.classes import CAMVID
from f2mf_ros.datasets.boxes import Box
from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.drive_boxes import Boxes, check_box_file, find_boxes
from f2mf_ros.evaluation.references import GROUPS, HUMAN_BOXES, Reference, RoadUser, from_box
from f2mf_ros.evaluation.report import model_report
from f2mf_ros.evaluation.scoring import score
from f2mf_ros.evaluation.sequences import Material, open_material
from f2mf_ros.frame import ReadOptions
from f2mf_ros.runtime import Pipeline
from support.command import f2mf
from support.drives import street_frames, write_camvid, write_picture

ROAD, BUILDING, CAR, PEDESTRIAN = (CAMVID.names.index(name) for name in ("road", "building", "car", "pedestrian"))
STREET, FRAMES = Street(1, (180, 320)), 20


@cache
def views():
    return [(STREET.frame(i / 10), STREET.render(i / 10)) for i in range(FRAMES)]


@pytest.fixture(scope="module")
def external():
    return Pipeline([0.5], segmenter="external", classes=CAMVID.names, fast=False)


def true_boxes():
    frames = {}
    for i, (_, view) in enumerate(views()):
        for user in STREET.objects(i / 10):
            rows, columns = np.nonzero(view.panels == user.panel)
            if len(rows):
                box = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
                group = "vehicles" if user.class_name == "car" else "people"
                frames.setdefault(i, []).append(RoadUser(group, tuple(map(int, box)), position=tuple(user.position)))
    return Boxes("", GROUPS, frames)


def drive_report(pipeline, spoil=lambda i, labels: labels, boxes=None, human=True, **options):
    frames = [
        (replace(frame, labels=spoil(i, view.labels.copy())), view.labels if human and not boxes else None)
        for i, (frame, view) in enumerate(views())
    ]
    material = Material("street", [frames], CAMVID if human and not boxes else None, boxes)
    return model_report("", score([pipeline], material, **options))["drives"][0]


def test_found_and_stray_follow_their_definition():
    labels = np.zeros((360, 640), np.uint8)
    labels[:12, :30] = labels[50:61, :30] = labels[90:100, 90:100] = CAMVID.names.index("car")
    boxes = [Box("car", 0, 0, 30, 30), Box("bus", 0, 50, 30, 80), Box("car", 50, 0, 60, 23)]
    reference = Reference(HUMAN_BOXES, list(map(from_box, boxes)))
    found = [user.coverage(labels, CAMVID) >= user.least_coverage for user in reference.required(labels.shape)]
    assert found == [True, False]
    assert np.count_nonzero(labels[~reference.allowed(labels.shape)]) == 100


def test_exact_labels_find_everyone(external):
    drive = drive_report(external)
    assert {moment["kind"] for moment in drive["worst"]} <= {"misplaced"}
    for group in drive["road_users"].values():
        assert (group["reference"], group["found"], group["false_alarms_per_minute"]) == ("human labels", 100, 0)


def test_metres_are_compared_in_the_frame_that_the_forecast_was_made_in(external):
    vehicles = drive_report(external, boxes=true_boxes())["road_users"]["vehicles"]
    ahead = vehicles["forecasts"][0]["by_distance"][0]  # a car that keeps its distance
    assert ahead["distance"] == "10 to 20 m"
    assert ahead["position_error_m"]["standing_still"] == pytest.approx(STREET.speed * 0.5, abs=0.5)
    assert ahead["position_error_m"]["median"] < 0.5
    assert ahead["position_error"]["median"] < ahead["position_error"]["standing_still"]
    assert sum(band["sightings"] for band in vehicles["by_distance"]) == vehicles["sightings"]


def test_missed_people_decide_the_verdict_and_lead_the_worst_moments(external):
    drive = drive_report(external, lambda i, labels: np.where(labels == PEDESTRIAN, BUILDING, labels).astype(np.uint8))
    people, worst = drive["road_users"]["people"], drive["worst"][0]
    assert (people["found"], people["missed"]) == (0, people["sightings"])
    assert drive["verdict"] == {"rating": "poor", "sentence": "No: it found only 0% of the people in the human labels."}
    assert (worst["kind"], worst["group"], worst["labelled"], worst["wrong"]) == ("missed", "people", "building", 100)


@pytest.mark.parametrize(("lasting", "alarms"), [(range(5, 7), 0), (range(5, 9), 1), (range(2, 18), 1)])
def test_a_false_track_is_one_alarm_however_long_it_lasts(external, lasting, alarms):
    def with_phantom(i, labels):
        labels[labels == PEDESTRIAN] = ROAD
        if i in lasting:
            labels[90:120, 100:110] = PEDESTRIAN
        return labels

    nobody = Boxes("", ("people",), {i: [] for i in range(FRAMES)})
    people = drive_report(external, with_phantom, nobody)["road_users"]["people"]
    assert people["false_alarms_per_minute"] * (FRAMES / 10 / 60) == pytest.approx(alarms)
    assert people["stray"] == 100


def test_nothing_that_is_scored_against_itself_reads_as_accuracy(external):
    drive = drive_report(external, human=False)
    assert drive["road_users"] == {"people": None, "vehicles": None}
    assert (drive["verdict"]["rating"], drive["against"], drive["present"]) == ("unknown", "self-consistency", None)


def test_large_labels_a_frame_at_each_interval_and_only_what_has_no_boxes(external, pipeline):
    vehicles = replace(true_boxes(), groups=("vehicles",))
    drive = drive_report(external, boxes=vehicles, large=pipeline, interval=0.7)
    checked = {name: (group["reference"], group["frames"]) for name, group in drive["road_users"].items()}
    assert checked == {"people": ("large", 3), "vehicles": ("human boxes", FRAMES)}
    assert drive["teacher_agreement"]["frames"] == 3


def test_boxes_come_before_the_labels_of_a_labelled_sequence(external, tmp_path):
    split, file = write_camvid(tmp_path, 2) / "train", tmp_path / "boxes.csv"
    file.write_text("frame,class,left,top,right,bottom\n0,car,10,40,30,60")
    material = open_material(str(split), ReadOptions(fps=10, labels="trainannot"), file)
    groups = model_report("", score([external], material))["road_users"]
    assert (groups["vehicles"]["reference"], groups["people"]["reference"]) == ("human boxes", "human labels")


def test_stills_are_scored_against_boxes_by_day_and_by_night(tmp_path):
    rows = ["name,class,left,top,right,bottom"]
    for name, frame, covered in zip("abc", street_frames(3), (8, 7, 20), strict=True):
        labels = np.zeros((90, 160), np.uint8)
        labels[40:60, 10 : 10 + covered], labels[:10, 100:102] = 1, name == "c"
        write_picture(tmp_path / "val" / f"{name}.png", frame.rgb)
        write_picture(tmp_path / "mine" / f"{name}.png", labels)
        rows += [f"{name},car,10,40,30,60", f"{name},person,50,40,52,45"]  # The person is too small to count.
    (tmp_path / "val_boxes.csv").write_text("\n".join(rows))
    (tmp_path / "val_tags.csv").write_text("name,time\na,daytime\nb,daytime\nc,night\n")
    options = ["--labels", "mine", "--classes", "road,car", "--backend", "plain", "--json", tmp_path / "scores.json"]
    assert f2mf("evaluate", tmp_path / "val", *options) is None
    day, night = json.loads((tmp_path / "scores.json").read_text())["drives"]
    assert [day["road_users"]["vehicles"][key] for key in ("sightings", "found", "stray")] == [2, 50, 0]
    assert [night["road_users"]["vehicles"][key] for key in ("sightings", "found", "stray")] == [1, 100, 4.76]
    assert (day["name"], day["worst"][0]["file"], day["road_users"]["people"]["found"]) == ("val, day", "b.png", None)


@pytest.mark.parametrize(("rows", "checked"), [([2, 3, 4, 7], [2, 3, 4, 5, 6, 7]), ([0, 3, 6], [0, 3, 6]), ([4], [4])])
def test_a_frame_with_no_row_is_empty_only_among_frames_that_were_all_boxed(rows, checked):
    boxes = Boxes("", GROUPS, {number: [] for number in rows})
    assert [number for number in range(10) if boxes.at(number)] == checked


BOXES = """frame,object,class,occluded,left,top,right,bottom,x,y,yaw,length,width
0,-1,ignore,1,0,0,9,9,,,,,
0,1,Van,0,10,20,30.5,40,12,0,0,4,2
2,2,cyclist,1,1,2,3,4,,,,,
2,3,traffic light,0,1,2,3,4,,,,,
"""


@pytest.mark.parametrize(
    "save", [str, lambda text: "\ufeff" + text.upper().replace(",", ";").replace("\n", "\r\n\r\n")]
)
def test_boxes_by_frame_are_found_beside_their_drive(tmp_path, save, caplog):
    (tmp_path / "drive_objects.csv").write_text(save(BOXES), "utf-8")
    boxes = find_boxes(str(tmp_path / "drive.mp4"))
    (van,) = boxes.at(0)["vehicles"].required((90, 160))
    assert (van.box, van.position) == ((10, 20, 30.5, 40), (10, 0))
    assert boxes.groups == ("vehicles",)  # Its one person is hidden, so it cannot say how many are found.
    assert "1 of 'traffic light'" in caplog.text.lower()
    with pytest.raises(F2MFError, match="boxes for frame 2, but the drive's frames are 0 to 1"):
        boxes.check_length(2)


@pytest.mark.parametrize(
    ("text", "drives", "cause"),
    [
        (BOXES, ["a.mp4", "b.mp4"], "give every row a `clip`"),
        (BOXES.replace("30.5", "5"), ["a.mp4"], "cannot be less than left"),
        (BOXES.replace("30.5", "nan"), ["a.mp4"], "right is 'nan'"),
        (BOXES.replace("\n2,2", "\n1.5,2"), ["a.mp4"], "whole numbers"),
        (BOXES.replace("frame,", "time,"), ["a.mp4"], "lacks: frame"),
        ("clip,frame,person,left,top,right,bottom\nc,0,0,1,2,3,4", ["a.mp4"], "no clip .* is named like a drive"),
        ("clip,frame,person,left,top,right,bottom\nc,0,0,1,2,3,4", ["x/c", "y/c"], "several drives are named c"),
    ],
)
def test_boxes_that_could_be_misread_are_refused(tmp_path, text, drives, cause):
    (tmp_path / "boxes.csv").write_text(text)
    with pytest.raises(F2MFError, match=cause):
        check_box_file(tmp_path / "boxes.csv", drives)
