import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from f2mf_ros.classes import CAMVID
from f2mf_ros.datasets.boxes import Box
from f2mf_ros.datasets.regions import EGO_VEHICLE, Region
from f2mf_ros.models.checkpoint import Card, load_checkpoint, save_checkpoint
from f2mf_ros.models.segmentation.config import TeacherConfig
from f2mf_ros.models.segmentation.teacher import TokenHead, load_teacher
from f2mf_ros.training.data.box_fill import LEAST_FILL, fill_boxes
from f2mf_ros.training.data.lighting import draw_lighting, relight
from f2mf_ros.training.data.partial import NO_ROAD_USER, SCENERY, allowed_classes, label_boxes, label_regions
from f2mf_ros.training.labels import label_loss
from f2mf_ros.training.teacher import Teacher
from support.command import f2mf
from support.drives import street, write_camvid, write_picture
from support.recipes import SEGMENTER, TEACHER, overrides

SKY, CAR, PEDESTRIAN = map(CAMVID.names.index, ("sky", "car", "pedestrian"))
EGO, ALLOWED = len(CAMVID), allowed_classes(CAMVID)
TINY = {"backbone": "test_vit", "pretrained": False, "layers": [1], "token_channels": 64, "pixels": 9000, "width": 8}


@given(st.integers(0, 1000))
def test_boxes_never_rule_out_the_truth(seed):
    """Wherever a box is, also partly outside the picture, with and without an outline."""
    rng, truth = np.random.default_rng(seed), np.full((40, 60), SKY)
    left, top = rng.integers(-10, 50), rng.integers(-10, 30)
    box = Box("truck", left, top, left + rng.integers(1, 30), top + rng.integers(1, 30))
    truth[box.window()] = CAR
    for outline in (None, np.where(truth == CAR, 5, -5)[box.window(1)]):
        labels = label_boxes(truth.shape, CAMVID, [box], [outline], complete=True)
        assert ALLOWED[labels, truth].all()
        assert (labels == NO_ROAD_USER).sum() >= (truth == SKY).sum() - 4 * 32


@given(st.integers(0, 1000), st.sampled_from(["truck", "person"]))
def test_a_box_is_filled_and_no_score_changes_outside_it_or_where_it_is_ruled_out(seed, name):
    rng, label = np.random.default_rng(seed), CAR if name == "truck" else PEDESTRIAN
    left, top = rng.integers(-5, 30, 2)
    box = Box(name, left, top, left + rng.integers(10, 30), top + rng.integers(10, 30))
    scores = rng.normal(0, 1, (40, 60, len(CAMVID))).astype(np.float32)
    scores[..., CAMVID.moving] -= 20
    scores[::10, :, label] = -np.inf
    before = scores.copy()
    fill_boxes(scores, CAMVID, [box])
    inside = scores[box.window()].argmax(2) == label
    assert inside.sum() == pytest.approx(LEAST_FILL[name] * inside.size, abs=1)
    assert np.isneginf(scores[::10, :, label]).all()
    scores[box.window()] = before[box.window()]
    assert np.array_equal(scores, before)


def test_a_small_object_in_front_keeps_its_pixels_and_regions_narrow_the_rest():
    boxes = [Box("person", 20, 10, 30, 30), Box("car", 10, 10, 50, 30)]
    labels = label_boxes((100, 60), CAMVID, boxes, [np.full((22, 12), 5), np.full((22, 42), 5)], complete=True)
    bonnet = Region(EGO_VEHICLE, np.array([[0, 0.8], [1, 0.8], [1, 1], [0, 1]]))
    sky = Region("sky", np.array([[0, 0], [1, 0], [1, 0.2], [0, 0.2]]))
    labels = label_regions(labels, CAMVID, [bonnet, sky])
    assert labels[[2, 15, 50, 80, 99], 25].tolist() == [SKY, PEDESTRIAN, SCENERY, NO_ROAD_USER, EGO]
    assert labels[15, 40] == CAR


def test_the_loss_is_cross_entropy_on_full_labels_and_free_within_a_set():
    torch.manual_seed(0)
    logits, labels, allowed = torch.randn(2, 12, 8, 8), torch.randint(11, (2, 8, 8)), torch.tensor(ALLOWED)
    labels[0, 0] = 255
    expected = F.cross_entropy(logits, labels, ignore_index=255)
    torch.testing.assert_close(label_loss(logits, labels.byte(), allowed, 0), expected)
    logits[:, CAMVID.moving] = -50
    outside = torch.full_like(labels, NO_ROAD_USER).byte()
    assert label_loss(logits, outside, allowed, 0) == pytest.approx(0, abs=1e-5)
    logits[:, CAR] = 5
    assert label_loss(logits, outside, allowed, 0) > 1


def test_unchanged_lighting_leaves_the_picture_alone():
    rgb = street().render(0).rgb
    settings = {name: torch.tensor(v)[None] for name, v in draw_lighting(np.random.default_rng(0), rgb, False).items()}
    image = torch.tensor(rgb).permute(2, 0, 1)[None] / 255
    torch.testing.assert_close(relight(image, torch.ones_like(image[:, :1]), settings), image)


def test_a_teacher_of_the_first_release_opens_and_keeps_to_partial_labels(tmp_path):
    head, path = TokenHead(TeacherConfig(**TINY), len(CAMVID)), tmp_path / "teacher.safetensors"
    save_checkpoint(path, head, Card(kind="teacher", architecture=TINY, classes=CAMVID))
    torch.testing.assert_close(load_teacher(path)[0].head.state_dict(), head.state_dict(), atol=1e-3, rtol=0)
    rgb = street().render(0).rgb
    known = np.full(rgb.shape[:2], NO_ROAD_USER, np.uint8)
    known[:5] = CAR
    targets = Teacher(path, torch.device("cpu"), tmp_path).targets(rgb, known, mirror=True)
    assert ALLOWED[known, targets].all()


def test_training_from_labels_boxes_regions_and_stills(tmp_path):
    camvid, rgb = write_camvid(tmp_path / "camvid", 3), street().render(0).rgb
    write_picture(tmp_path / "boxed/train/a.png", rgb)
    write_picture(tmp_path / "stills/b.png", rgb)
    (tmp_path / "boxed/train_boxes.csv").write_text("name,class,left,top,right,bottom\na,car,5,5,40,30")
    (tmp_path / "regions.csv").write_text("name,class,polygon\na,ego vehicle,0 .8 1 .8 1 1 0 1")
    common = [camvid, tmp_path / "boxed", "--regions", tmp_path / "regions.csv", "--out", tmp_path / "out"]
    common += ["--cache", tmp_path / "cache", "--device", "cpu", *overrides("outlines=null", "street=0")]
    assert f2mf("train", "teacher", *common, *TEACHER) is None
    teacher = load_checkpoint(tmp_path / "out/teacher.safetensors", "teacher")
    assert all(".frozen." not in name for name in teacher.tensors)
    assert any(name.endswith("up.weight") and tensor.any() for name, tensor in teacher.tensors.items())
    assert "1 pictures with rough regions" in teacher.card.training["data"]
    again = ["--teacher", teacher.path, "--out", tmp_path / "again"]
    assert f2mf("train", "teacher", *common, *TEACHER, *again) is None
    second = load_checkpoint(tmp_path / "again/teacher.safetensors", "teacher")
    assert teacher.fingerprint in second.card.training["data"][1]
    more = ["--teacher", teacher.path, "--stills", tmp_path / "stills", "--set", "model.backbone=test_resnet"]
    assert f2mf("train", "segmenter", *common, *more, *SEGMENTER) is None
    data = load_checkpoint(tmp_path / "out/segmenter.safetensors", "segmenter").card.training["data"]
    assert [f"model-labelled by teacher {teacher.fingerprint}" in words for words in data] == [False, True, True]


def test_weights_without_the_ego_vehicle_can_be_trained_further(tmp_path):
    common = [write_camvid(tmp_path / "camvid", 3), *SEGMENTER, *overrides("model.backbone=test_resnet", "street=0")]
    old, new = tmp_path / "old", tmp_path / "new"
    assert f2mf("train", "segmenter", *common, "--set", "model.ego_vehicle=false", "--out", old) is None
    assert f2mf("train", "segmenter", *common, "--start", old, "--out", new) is None
    before, after = (load_checkpoint(f / "segmenter.safetensors", "segmenter").tensors for f in (old, new))
    torch.testing.assert_close(
        after["detail.classify.weight"][:-1], before["detail.classify.weight"], atol=1e-3, rtol=0
    )
