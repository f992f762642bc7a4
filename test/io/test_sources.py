import shutil

import cv2
import numpy as np
import pytest

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import ReadOptions
from f2mf_ros.io.sources import find_drives, open_source
from support.drives import (
    EPOCH,
    MS,
    street,
    street_frames,
    write_bag,
    write_picture,
    write_video,
)
from support.encoded import write_encoded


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


@pytest.mark.parametrize(
    "names",
    [
        ("1700000000050000000", "1700000000100000000"),
        ("1700000000050000", "1700000000100000"),
        ("1700000000050", "1700000000100"),
        ("1700000000050.0", "1700000000100.0"),
        ("1700000000.05", "1700000000.1"),
        ("cam0_1700000000.050", "cam0_1700000000.100"),
        ("frame_000002_1700000000050_rgb", "frame_000001_1700000000100_rgb"),
        ("1700000000_50000000", "1700000000_100000000"),
        ("1700000000.05_beef", "1700000000.1_cafe"),
        ("1700000000-050", "1700000000-100"),
        ("t1700000000050ms", "t1700000000100ms"),
        (
            "n015-2018-07-24-11-22-45+0800__CAM_FRONT__1700000000050000",
            "n015-2018-07-24-11-22-45+0800__CAM_FRONT__1700000000100000",
        ),
        ("2023-11-14T22:13:20.05", "2023-11-14T22:13:20.1"),
        ("IMG_20231114_221320_050", "IMG_20231114_221320_100"),
        ("20231114221320050", "20231114221320100"),
    ],
)
def test_names_that_hold_stamps_give_the_times_and_the_order(tmp_path, names):
    for value, name in enumerate(names):
        write_picture(tmp_path / f"{name}.png", flat(value))
    assert [(f.rgb.max(), f.stamp_ns - EPOCH) for f in open_source(tmp_path)] == [(0, 50 * MS), (1, 100 * MS)]
    assert [frame.rgb.max() for frame in open_source(tmp_path, ReadOptions(fps=5))] == [0, 1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("000000000{}", "--fps"),
        ("1700000000_00000{}", "--fps"),
        ("20231114_221320_00{}", "--fps"),
        ("take1.{}", "--fps"),
        ("{1}_1700000000.{0}", "mix cameras"),
    ],
)
def test_counters_and_two_cameras_do_not_pass_for_one_camera_s_stamps(tmp_path, name, words):
    for number in range(4):
        write_picture(tmp_path / f"{name.format(number, ('left', 'right')[number % 2])}.png", flat(1))
    with pytest.raises(F2MFError, match=words):
        open_source(tmp_path)


@pytest.mark.parametrize(
    ("file", "text", "start"),
    [
        (
            "timestamps.txt",
            "2023-11-14 22:13:20.000000000\n2023-11-14 22:13:20.103\n2023-11-14 22:13:20.210000000\n",
            EPOCH,
        ),
        ("data/timestamps.txt", "\ufeffstamp\r\n1700000000000\r\n1700000000103 \r\n1700000000210\r\n\r\n", EPOCH),
        ("times.txt", "0.000000e+00\n1.030000e-01\n2.100000e-01", 0),
    ],
)
def test_a_file_of_times_gives_the_stamps(tmp_path, file, text, start):
    pictures = [write_picture(tmp_path / "data" / f"{i:010}.png", flat(i)) for i in range(3)]
    (tmp_path / file).write_bytes(text.encode())
    for source in (tmp_path, tmp_path / "data"):
        assert [frame.stamp_ns - start for frame in open_source(source)] == [0, 103 * MS, 210 * MS]
    pictures[0].unlink()
    assert [frame.stamp_ns - start for frame in open_source(tmp_path)] == [103 * MS, 210 * MS]
    pictures[1].rename(pictures[1].with_stem("a"))
    with pytest.raises(F2MFError, match="3 times for the 2 pictures"):
        open_source(tmp_path)


def test_a_folder_of_10_bit_pictures_keeps_one_depth(tmp_path):
    for i, value in enumerate((1023, 200)):
        write_picture(tmp_path / f"{i}.png", np.full((8, 8), value, np.uint16))
    assert [frame.rgb.max() for frame in open_source(tmp_path, ReadOptions(fps=10))] == [255, 50]


def test_decoding_on_several_threads_keeps_the_order(tmp_path, monkeypatch):
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 4)
    for i in range(11):
        write_picture(tmp_path / f"{i}.png", flat(i))
    assert [frame.rgb.max() for frame in open_source(tmp_path, ReadOptions(fps=10))] == list(range(11))


def test_a_damaged_picture_costs_that_frame_and_the_rest_keep_their_time(tmp_path):
    for i in range(3):
        write_picture(tmp_path / f"{i}.png", flat(i))
    (tmp_path / "1.png").write_bytes(b"gone")
    assert [frame.stamp_ns for frame in open_source(tmp_path, ReadOptions(fps=10))] == [0, 200 * MS]


def test_missing_and_empty_sources_are_named(tmp_path):
    with pytest.raises(F2MFError, match="nowhere does not exist"):
        open_source(tmp_path / "nowhere")
    with pytest.raises(F2MFError, match="no pictures"):
        open_source(tmp_path)


def mcap(path, frames):
    scratch = write_bag(path.with_name("scratch"), frames, storage="MCAP")
    (scratch / "scratch.mcap").rename(path)
    shutil.rmtree(scratch)
    return path


def test_every_drive_in_a_mixed_folder_is_found_and_the_rest_is_named(tmp_path, caplog):
    two = street_frames(2)
    for number in (0, 1):
        mcap(tmp_path / f"split_{number}.mcap", two)
    drives = [
        write_bag(tmp_path / "a", two),
        write_bag(tmp_path / "b.bag", two),
        write_video(tmp_path / "c.MP4", two),
        mcap(tmp_path / "cam_front.mcap", two),
        mcap(tmp_path / "cam_rear.mcap", two),
        write_picture(tmp_path / "d" / "1.png", flat(0)).parent,
        *(write_encoded(tmp_path / f"e.{suffix}", 2) for suffix in ("flv", "h264", "m2ts")),
        tmp_path / "split_*.mcap",
    ]
    write_picture(tmp_path / "c.jpg", flat(0))
    write_picture(tmp_path / "map.png", flat(0))
    (tmp_path / "notes.txt").touch()
    (tmp_path / "z.svo").touch()
    (tmp_path / "again").symlink_to(tmp_path)
    assert find_drives([tmp_path]) == list(map(str, drives))
    assert "left out z.svo, map.png:" in caplog.text
    assert [len(list(open_source(drive, ReadOptions(fps=10)))) for drive in drives] == [2] * 5 + [1, 2, 2, 2, 4]
    with pytest.raises(F2MFError, match=r"holds 10 drives.*cam_rear"):
        open_source(tmp_path)


def test_pictures_beside_a_preview_are_a_drive_and_so_is_the_preview(tmp_path, caplog):
    for name in ("0.png", "1.png", "2.png", "depth/0.png"):
        write_picture(tmp_path / name, flat(0))
    preview = write_video(tmp_path / "preview.mp4", street_frames(2))
    assert find_drives([tmp_path]) == [str(tmp_path), str(preview)]
    assert "left out depth" in caplog.text
    assert len(list(open_source(tmp_path, ReadOptions(fps=10)))) == 3


def test_a_video_inside_a_bag_s_folder_is_named(tmp_path, caplog):
    write_video(write_bag(tmp_path / "bag", street_frames(2)) / "preview.mp4", street_frames(2))
    assert find_drives([tmp_path / "bag"]) == [str(tmp_path / "bag")]
    assert "left out preview.mp4" in caplog.text


def label_values(source, **options):
    return [
        frame.labels if frame.labels is None else frame.labels.max()
        for frame in open_source(source, ReadOptions(**options))
    ]


@pytest.mark.parametrize("name", ["frame_{:03}.png", "{}_mask.png"])
def test_a_folder_of_labels_may_stand_beside_a_folder_of_frames(tmp_path, name):
    for i in range(3):
        write_picture(tmp_path / "frames" / f"frame_{i:03}.jpg", flat(0))
    for i in (0, 2):
        write_picture(tmp_path / "mine" / name.format(i), np.full((4, 4), 10 + i, np.uint8))
    for source, labels in ((tmp_path / "frames", str(tmp_path / "mine")), (tmp_path, "mine")):
        assert label_values(source, fps=10, labels=labels) == [10, None, 12]
    assert find_drives([tmp_path], "mine") == [str(tmp_path / "frames")]


@pytest.mark.parametrize("names", [("0", "2"), ("out0001", "out0003"), ("0.0", "0.2")])
def test_labels_of_a_video_go_by_number_or_by_stamp(tmp_path, names):
    for value, name in enumerate(names):
        write_picture(tmp_path / "labels" / f"{name}.png", np.full((4, 4), value, np.uint8))
    assert label_values(write_video(tmp_path / "a.mp4", street_frames(3)), labels="labels") == [0, None, 1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"labels": "labels"}, "none of the 1 label maps"),
        ({"labels": "/segmentation"}, "no bag.*folder of pictures"),
        ({"odom": "/odom"}, "no odometry"),
        ({"camera_height": 1.4}, "--field-of-view"),
        ({"field_of_view": 200}, "between 0 and 180"),
    ],
)
def test_settings_that_do_not_fit_the_source_are_refused(tmp_path, options, words):
    write_picture(tmp_path / "frames" / "1.png", flat(0))
    write_picture(tmp_path / "labels" / "7.png", flat(0))
    with pytest.raises(F2MFError, match=words):
        open_source(tmp_path / "frames", ReadOptions(fps=10, **options))


def test_the_street_s_flow_carries_its_labels_to_the_next_view():
    scene = street((180, 320))
    before, after = scene.render(1).labels, scene.render(1.3).labels
    source = np.indices(after.shape, np.float32)[::-1].transpose(1, 2, 0) + scene.flow(1.3, 1)
    carried = cv2.remap(before, source, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    assert (carried != after).mean() < 0.5 * (before != after).mean()
