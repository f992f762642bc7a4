import json

import numpy as np
import pytest

from f2mf_ros.datasets.regions import read_regions
from f2mf_ros.errors import F2MFError
from f2mf_ros.training.data.segmentation import open_training_set
from support.drives import write_picture

CSV = "name,class,left,top,right,bottom\na,bus,10,20,50,40\na,pedestrian,60,5,70,45\na,traffic sign,0,0,10,10\n"
CORNERS = {"bus": (10, 20, 50, 40), "pedestrian": (60, 5, 70, 45), "traffic sign": (0, 0, 10, 10)}
BDD = json.dumps(
    [
        {
            "name": "a.png",
            "attributes": {"timeofday": "night"},
            "labels": [
                *(
                    {"category": k, "box2d": dict(zip(("x1", "y1", "x2", "y2"), c, strict=True))}
                    for k, c in CORNERS.items()
                ),
                {"category": "lane", "poly2d": []},
            ],
        },
        {"name": "b.png", "attributes": {"timeofday": "daytime"}},
    ]
)
COCO = json.dumps(
    {
        "images": [{"id": 7, "file_name": "a.png"}, {"id": 9, "file_name": "b.png"}],
        "categories": [{"id": i + 1, "name": name} for i, name in enumerate(CORNERS)],
        "annotations": [
            {"image_id": 7, "category_id": i + 1, "bbox": [left, top, right - left, bottom - top]}
            for i, (left, top, right, bottom) in enumerate(CORNERS.values())
        ],
    }
)
YOLO = "0 0.3 0.6 0.4 0.4\n1 0.65 0.5 0.1 0.8\n\n2 0.05 0.1 0.1 0.2\n"


def boxed(root, pictures, files):
    for name in "ab":
        write_picture(root / pictures / f"{name}.png", np.zeros((50, 100, 3), np.uint8))
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return open_training_set(root)


@pytest.mark.parametrize(
    ("pictures", "files"),
    [
        ("train", {"train_boxes.csv": CSV}),
        ("train", {"train_boxes.csv": "\ufeff" + CSV.title().replace("A,", "a.png,").replace(",", ";") + ";;;;;\r\n"}),
        ("images/100k/train", {"labels/det_20/det_train.json": BDD}),
        ("train2017", {"annotations/instances_train2017.json": COCO}),
        ("train", {"train/_annotations.coco.json": COCO}),
        ("train", {"train/_annotations.coco.json": COCO.replace(".png", "")}),
        ("images/train", {"labels/train/a.txt": YOLO, "data.yaml": "names: {0: bus, 1: person, 2: sign}"}),
        ("train/images", {"train/labels/a.txt": YOLO, "classes.txt": "bus\nperson\nsign\n"}),
    ],
)
def test_every_format_gives_the_same_road_users(tmp_path, pictures, files):
    found = boxed(tmp_path, pictures, files)
    assert [[box.name for box in boxes] for boxes in found.boxes] == [["bus", "person"], []]
    assert np.allclose([box[1:] for box in found.boxes[0]], [CORNERS["bus"], CORNERS["pedestrian"]])
    assert found.night == ((True, False) if BDD in files.values() else None)
    assert found.complete


def test_a_set_that_boxes_only_people_says_nothing_of_vehicles(tmp_path):
    assert not boxed(tmp_path, "train", {"train_boxes.csv": CSV.replace("bus", "person")}).complete


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("train_boxes.csv", CSV.replace("right", "width"), "lacks: right"),
        ("train_boxes.csv", CSV.replace("50,40", "5,40"), "edges are not left, top, right, bottom"),
        ("train_boxes.csv", CSV.replace("50,40", "nan,40"), "edges are not"),
        ("train_boxes.csv", CSV.replace("50,40", "50,5,40"), "this row has 7"),
        ("train_boxes.csv", CSV.replace("a,", "z,"), "no box of a car"),
        ("train/_annotations.coco.json", COCO[:50], "cannot read the boxes"),
    ],
)
def test_bad_boxes_are_explained(tmp_path, name, text, words):
    with pytest.raises(F2MFError, match=words):
        boxed(tmp_path, "train", {name: text})


@pytest.mark.parametrize("polygon", ["0 0 1", "0 0 1 1", "0 0 640 0 0 360", "a b"])
def test_a_bad_polygon_is_explained(tmp_path, polygon):
    (tmp_path / "regions.csv").write_text(f"name,class,polygon\na,sky,{polygon}\n")
    with pytest.raises(F2MFError, match="three or more corners"):
        read_regions(tmp_path / "regions.csv")
