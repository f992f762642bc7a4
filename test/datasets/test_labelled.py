import numpy as np
import pytest
from PIL import Image

from f2mf_ros.classes import CAMVID, CITYSCAPES
from f2mf_ros.errors import F2MFError
from f2mf_ros.training.data.segmentation import open_training_set
from support.drives import street, write_camvid, write_cityscapes, write_picture


@pytest.mark.parametrize(
    ("write", "classes", "time"), [(write_camvid, CAMVID, 0), (write_cityscapes, CITYSCAPES, 19 * 0.06)]
)
def test_labelled_layouts(tmp_path, write, classes, time):
    data = open_training_set(write(tmp_path))
    assert data.classes == classes
    assert np.array_equal(data[0][1], street().render(time).labels)


def test_labels_with_a_palette_read_the_same_and_void_is_255(tmp_path):
    root, ids = write_camvid(tmp_path), street().render(0).labels.copy()
    ids[0] = 11
    picture = Image.fromarray(ids)
    picture.putpalette([value for color in CAMVID.colors for value in color] + [0, 0, 0])
    picture.save(root / "trainannot" / "frame_0.png")
    assert np.array_equal(open_training_set(root)[0][1], np.where(ids == 11, 255, ids))
    (root / "trainannot" / "frame_1.png").unlink()
    with pytest.raises(F2MFError, match=r"frame_1\.png is missing"):
        open_training_set(root)


@pytest.mark.parametrize(
    ("pictures", "labels", "stored"),
    [  # road, wall, terrain, bus, car, rider and void
        ("training/image_2", "training/semantic", [7, 12, 22, 28, 26, 25, 0]),
        ("images/10k/train", "labels/sem_seg/masks/train", [0, 3, 9, 15, 13, 12, 255]),
        ("train", "trainannot", [0, 3, 9, 15, 13, 12, 255]),
        ("train", "trainannot", [7, 12, 22, 28, 26, 25, 0]),
    ],
)
def test_published_ids_are_mapped_to_our_classes(tmp_path, pictures, labels, stored):
    write_picture(tmp_path / pictures / "a.png", np.zeros((2, 7, 3), np.uint8))
    write_picture(tmp_path / labels / "a.png", np.array([stored] * 2, np.uint8))
    ours = open_training_set(tmp_path).mapped(CAMVID)[0][1][0]
    assert [CAMVID.names[i] for i in ours[:-1]] == ["road", "building", "tree", "car", "car", "bicyclist"]
    assert ours[-1] == 255


def test_coarse_classes_cannot_become_fine_ones(tmp_path):
    with pytest.raises(F2MFError, match=r"other classes .*pedestrian"):
        open_training_set(write_camvid(tmp_path, 2)).mapped(CITYSCAPES)
