import random
import resource
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mcap.writer import CompressionType, IndexType

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Frame, ReadOptions
from f2mf_ros.io.bags.files import bag_files, open_bag
from f2mf_ros.io.sources import find_drives, open_source
from support.drives import EPOCH, MS, street_frames, write_bag, write_mcap

FRAMES = street_frames(12)


def assert_reads(path, frames=FRAMES, **options):
    read = list(open_source(path, ReadOptions(**options)))
    assert [frame.stamp_ns for frame in read] == [frame.stamp_ns for frame in frames]
    assert all(np.array_equal(ours.rgb, theirs.rgb) for ours, theirs in zip(read, frames, strict=True))


def test_a_ros_1_bag(tmp_path):
    assert_reads(write_bag(tmp_path / "côte d'azur.bag", FRAMES))


@pytest.mark.parametrize(
    ("storage", "compression"),
    [(storage, compression) for storage in ("SQLITE3", "MCAP") for compression in (None, "FILE", "MESSAGE")]
    + [("MCAP", "STORAGE")],
)
def test_a_ros_2_bag_as_a_folder_and_as_a_bare_file(tmp_path, storage, compression):
    folder = write_bag(tmp_path / "a", FRAMES, storage=storage, compression=compression).rename(tmp_path / "drivé #1?")
    assert_reads(folder)
    assert_reads(next(path for path in folder.iterdir() if path.name != "metadata.yaml"))


def test_a_humble_bag_without_definitions_and_with_an_unknown_topic(tmp_path):
    folder = write_bag(tmp_path / "bag", FRAMES, topics=("/camera/image", "/custom"))
    with closing(sqlite3.connect(folder / "bag.db3")) as database:
        database.executescript(
            "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;"
            "ALTER TABLE topics DROP COLUMN type_description_hash;"
            "UPDATE topics SET type = 'acme_msgs/msg/Secret' WHERE name = '/custom';"
        )
    assert_reads(folder)


@pytest.mark.parametrize(("storage", "suffix"), [("SQLITE3", ".db3"), ("MCAP", ".mcap")])
def test_splits_without_metadata_are_read_in_order(tmp_path, storage, suffix, caplog):
    (folder := tmp_path / "drive").mkdir()
    for number, frames in ((2, FRAMES[:6]), (10, FRAMES[6:])):
        shutil.move(
            write_bag(tmp_path / f"p{number}", frames, storage=storage) / f"p{number}{suffix}",
            folder / f"drive_{number}{suffix}",
        )
    (folder / f"drive_11{suffix}").touch()  # the power went as this one was opened
    assert_reads(folder)
    assert "drive_11" in caplog.text
    assert find_drives([folder]) == [str(folder)]


@pytest.mark.parametrize("compression", [CompressionType.ZSTD, CompressionType.NONE])
def test_a_cut_off_mcap_gives_its_whole_chunks_and_is_left_alone(tmp_path, caplog, compression):
    topics = {("/image", "sensor_msgs/msg/Image"): stored_records(tmp_path)}
    path = write_mcap(tmp_path / "cut.mcap", topics, chunk_size=1, compression=compression)
    content = path.read_bytes()[: int(0.7 * path.stat().st_size)]
    path.write_bytes(content)
    assert_reads(path, FRAMES[:8])
    assert "cut off" in caplog.text
    assert path.read_bytes() == content


def stored_records(tmp_path, ros1=False):
    path = write_bag(tmp_path / ("source.bag" if ros1 else "source"), FRAMES)
    with open_bag(bag_files(path)) as bag:
        return [(record.time_ns, record.data) for record in bag.records(bag.topics)]


@pytest.mark.parametrize(
    "layout",
    [
        {"chunk_size": 100_000, "compression": CompressionType.LZ4},
        {"use_chunking": False},
        {"chunk_size": 100_000, "index_types": IndexType.NONE, "repeat_channels": False, "repeat_schemas": False},
    ],
)
def test_an_mcap_that_is_stored_out_of_order_is_read_in_time_order(tmp_path, layout, caplog):
    records = stored_records(tmp_path)
    random.Random(0).shuffle(records)
    assert_reads(write_mcap(tmp_path / "a.mcap", {("/image", "sensor_msgs/msg/Image"): records}, **layout))
    assert not caplog.text


def test_an_mcap_that_was_converted_from_ros_1(tmp_path):
    records = stored_records(tmp_path, ros1=True)
    assert_reads(write_mcap(tmp_path / "a.mcap", {("/image", "sensor_msgs/Image"): records}, "ros1"))


def test_an_mcap_in_an_encoding_that_we_cannot_read_says_which(tmp_path):
    with pytest.raises(F2MFError, match="'json'"):
        open_source(write_mcap(tmp_path / "a.mcap", {("/image", "foxglove.CompressedImage"): [(1, b"{}")]}, "json"))


def test_a_damaged_chunk_costs_only_its_own_frames(tmp_path, caplog):
    topics = {("/image", "sensor_msgs/msg/Image"): stored_records(tmp_path)}
    path = write_mcap(tmp_path / "a.mcap", topics, chunk_size=1, compression=CompressionType.NONE)
    pixels = FRAMES[3].rgb.tobytes()
    path.write_bytes(path.read_bytes().replace(pixels, bytes(len(pixels))))
    assert_reads(path, FRAMES[:3] + FRAMES[4:])
    assert "damaged" in caplog.text


def test_a_db3_that_is_stored_out_of_order_is_read_in_time_order(tmp_path):
    folder = write_bag(tmp_path / "bag", FRAMES)
    with closing(sqlite3.connect(folder / "bag.db3")) as database:
        database.executescript("UPDATE messages SET id = 100 - id")
    assert_reads(folder)


def test_a_cut_off_db3_gives_its_whole_frames_and_is_left_alone(tmp_path, caplog):
    frames = [Frame(FRAMES[0].rgb, EPOCH + i) for i in range(40)]
    path = write_bag(tmp_path / "bag", frames) / "bag.db3"
    content = path.read_bytes()[: int(0.7 * path.stat().st_size)]
    path.write_bytes(content)
    assert_reads(path, frames[:27])
    assert "cut off" in caplog.text
    assert path.read_bytes() == content


@pytest.mark.parametrize(("compression", "whole"), [(None, 8), ("LZ4", 7), ("BZ2", 6)])
def test_a_cut_off_ros_1_bag_needs_no_index(tmp_path, caplog, compression, whole):
    content = write_bag(tmp_path / "a.bag", FRAMES, compression=compression).read_bytes()
    (path := tmp_path / "a.bag.active").write_bytes(content[: int(0.7 * len(content))])
    count = len(list(open_source(path)))
    assert count >= whole
    assert_reads(path, FRAMES[:count])
    assert "cut off" in caplog.text


def test_a_full_temporary_folder_is_named_as_the_cause(tmp_path):
    folder = write_bag(tmp_path / "bag", FRAMES, compression="FILE")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))  # Writing fails, as it does on a full disk.
    try:
        with pytest.raises(F2MFError, match=r"temporary folder.*TMPDIR"):
            open_source(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_several_image_topics_are_listed_and_one_can_be_chosen(tmp_path):
    path = write_bag(tmp_path / "bag", FRAMES, topics=("/front", "/rear"))
    for wanted in ("", "/side"):
        with pytest.raises(F2MFError, match="/front, /rear"):
            open_source(path, ReadOptions(topic=wanted))
    assert_reads(path, topic="rear")


def test_stamps_of_zero_give_way_to_record_times_which_is_said_once(tmp_path, caplog):
    assert_reads(write_bag(tmp_path / "bag", [Frame(frame.rgb, 0) for frame in FRAMES]))
    assert FRAMES[1].stamp_ns == EPOCH + 100 * MS
    assert caplog.text.count("record times") == 1


def test_a_malformed_frame_costs_that_frame(tmp_path, caplog):
    def spoil(i, message):
        message.encoding = "rainbow" if i == 3 else message.encoding

    assert_reads(write_bag(tmp_path / "bag", FRAMES, change=spoil), FRAMES[:3] + FRAMES[4:])
    assert "rainbow" in caplog.text


@pytest.mark.parametrize("name", ["x.bag", "x.db3", "x.mcap", "x.mcap.zstd", "x.mp4", "x.txt"])
@pytest.mark.parametrize("content", [b"", b"\xff\x00 not a recording" * 50])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(F2MFError, match=name):
        open_source(tmp_path / name)


def test_bags_from_real_recorders(data):
    bags = data / "bags"
    assert [frame.rgb.shape for frame in open_source(bags / "ros2_tiny_images")] == [(2, 2, 3)] * 3
    with pytest.raises(F2MFError, match=r"no image topic.*/topic"):
        open_source(bags / "ros2_no_images_mcap")
    for name in ("raw.bag", "compressed.bag"):
        with pytest.raises(F2MFError, match="several") as refusal:
            open_source(bags / "ros1_cameras" / name)
        topics = [topic for topic in str(refusal.value).partition("from: ")[2].split(", ") if "depth" not in topic]
        assert topics
        assert all(
            next(open_source(bags / "ros1_cameras" / name, ReadOptions(topic))).rgb.std() > 1 for topic in topics
        )
