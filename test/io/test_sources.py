import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from f2mf_ros.classes import CAMVID, CITYSCAPES
from f2mf_ros.datasets.labelled import open_training_set
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Frame, ReadOptions
from f2mf_ros.io.sources import find_drives, open_source
from support.drives import (
    EPOCH,
    MS,
    street,
    street_frames,
    write_bag,
    write_camvid,
    write_cityscapes,
    write_picture,
    write_video,
)


def flat(value):
    return np.full((8, 8, 3), value, np.uint8)


def test_a_folder_is_read_in_natural_order_and_needs_a_rate(tmp_path):
    for name, value in (("10.PNG", 10), ("2.png", 2)):
        write_picture(tmp_path / name, flat(value))
    for litter in (".DS_Store", "._2.png", "Thumbs.db"):
        (tmp_path / litter).write_bytes(b"\0")
    assert [(f.rgb.max(), f.stamp_ns) for f in open_source(tmp_path, ReadOptions(fps=20))] == [(2, 0), (10, 50 * MS)]
    with pytest.raises(F2MFError, match="--fps"):
        open_source(tmp_path)


@pytest.mark.parametrize("names", [(f"{EPOCH + 50 * MS}", f"{EPOCH + 100 * MS}"), ("1700000000.05", "1700000000.1")])
def test_names_that_are_stamps_are_used(tmp_path, names):
    for name in names:
        write_picture(tmp_path / f"{name}.png", flat(1))
    assert [frame.stamp_ns - EPOCH for frame in open_source(tmp_path)] == [50 * MS, 100 * MS]


def test_a_damaged_picture_costs_that_frame_and_the_rest_keep_their_time(tmp_path):
    for i in range(3):
        write_picture(tmp_path / f"{i}.png", flat(i))
    (tmp_path / "1.png").write_bytes(b"gone")
    assert [frame.stamp_ns for frame in open_source(tmp_path, ReadOptions(fps=10))] == [0, 200 * MS]


def test_a_video_keeps_its_variable_rate(tmp_path):
    stamps = [0, 30 * MS, 100 * MS, 120 * MS, 400 * MS]
    path = write_video(tmp_path / "vidéo: 1.mp4", [Frame(street_frames(1)[0].rgb, stamp) for stamp in stamps])
    assert [frame.stamp_ns for frame in open_source(path)] == stamps


def test_a_video_with_a_rotation_tag_is_upright(tmp_path):
    path = write_video(tmp_path / "phone.mp4", street_frames(2))
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = struct.pack(">5i", 0, 1 << 16, 0, -(1 << 16), 0)  # turn clockwise to show
    path.write_bytes(content)
    assert np.abs(next(open_source(path)).rgb.astype(int) - np.rot90(street_frames(2)[0].rgb, -1)).mean() < 8


def test_missing_and_empty_sources_are_named(tmp_path):
    with pytest.raises(F2MFError, match="nowhere does not exist"):
        open_source(tmp_path / "nowhere")
    with pytest.raises(F2MFError, match="no pictures"):
        open_source(tmp_path)


def test_a_folder_of_drives_is_searched(tmp_path):
    drives = [
        write_bag(tmp_path / "a", street_frames(2)),
        write_bag(tmp_path / "b.bag", street_frames(2)),
        write_video(tmp_path / "c.mp4", street_frames(2)),
    ]
    drives.append(write_picture(tmp_path / "d" / "1.png", flat(0)).parent)
    assert find_drives([tmp_path]) == list(map(str, drives))


def test_the_street_s_flow_carries_its_labels_to_the_next_view():
    scene = street((180, 320))
    before, after = scene.render(1).labels, scene.render(1.3).labels
    source = np.indices(after.shape, np.float32)[::-1].transpose(1, 2, 0) + scene.flow(1.3, 1)
    carried = cv2.remap(before, source, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    assert (carried != after).mean() < 0.5 * (before != after).mean()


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
