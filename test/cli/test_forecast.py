import json
import re
import shutil
import signal
import tracemalloc

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from f2mf_ros.frame import Frame
from f2mf_ros.io.bags.writer import BagWriter
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.io.sources import open_source
from f2mf_ros.runtime import Pipeline
from support.command import f2mf
from support.drives import EPOCH, MS, street_frames, write_bag, write_mcap, write_picture, write_video
from support.side_messages import FILL, TYPES, make

FRAMES = street_frames(6)


@pytest.fixture
def bag(tmp_path):
    return write_bag(tmp_path / "my drivé", FRAMES)


@pytest.fixture
def forecast(tiny_weights):
    return lambda source, out, *options: f2mf("forecast", source, "--out", out, "--weights", tiny_weights, *options)


@pytest.fixture(scope="module")
def expected(tiny_weights):
    pipeline = Pipeline(weights=tiny_weights)
    return [pipeline.step(frame.rgb, frame.stamp_ns) for frame in FRAMES]


def test_the_video_has_every_frame_at_its_time(forecast, bag, tmp_path):
    assert forecast(bag, tmp_path / "new folder" / "out.MP4") is None
    frames = list(open_source(tmp_path / "new folder" / "out.MP4"))
    assert [frame.stamp_ns for frame in frames] == [i * 100 * MS for i in range(6)]
    assert frames[0].rgb.shape == (720, 1280, 3)


def test_label_images_are_the_pipeline_s(forecast, bag, tmp_path, expected):
    out = tmp_path / "labels"
    assert forecast(bag, out, "--format", "png") is None
    assert [len(list((out / name).iterdir())) for name in ("present", "t180", "t540")] == [6, 3, 3]
    assert np.array_equal(
        cv2.imread(str(out / "t540" / "000005.png"), cv2.IMREAD_UNCHANGED), expected[5].forecasts[1].labels
    )
    assert (out / "frames.csv").read_text().splitlines()[1] == f"000000.png,{EPOCH}"
    assert json.loads((out / "classes.json").read_text())["names"][3] == "road"


def test_the_bag_describes_itself_and_holds_the_pipeline_s_maps(forecast, bag, tmp_path, expected):
    assert forecast(bag, tmp_path / "out", "--image", "flow", "--image", "overlay") is None
    with AnyReader([tmp_path / "out"]) as reader:
        counts = {topic: info.msgcount for topic, info in reader.topics.items()}
        last = {
            connection.topic: reader.deserialize(data, connection.msgtype) for connection, _, data in reader.messages()
        }
    assert counts == {"/f2mf/present/overlay": 6, "/f2mf/objects": 6} | {
        f"/f2mf/forecast/t{ms}{part}": 3 for ms in (180, 540) for part in ("", "/flow", "/overlay")
    }
    message, ours = last["/f2mf/forecast/t180"], expected[5].forecasts[0]
    assert (stamp_ns(message.header.stamp), stamp_ns(message.target_stamp)) == (EPOCH + 500 * MS, EPOCH + 680 * MS)
    assert np.array_equal(message.labels.data, ours.labels.ravel())
    assert last["/f2mf/forecast/t180/flow"].data.tobytes() == ours.flow.tobytes()


@pytest.mark.parametrize("name", ["out", "out.mp4"])
def test_no_frame_is_dropped_when_stamps_repeat_and_sizes_change(forecast, tmp_path, capsys, name):
    frames = [*FRAMES, FRAMES[2], *street_frames(4, (121, 75))]
    assert forecast(write_bag(tmp_path / "bag", frames), tmp_path / name) is None
    assert "11 frames, 4 of them with forecasts" in capsys.readouterr().out


def test_nothing_is_overwritten_unasked(forecast, bag, tmp_path):
    (video := tmp_path / "out.mp4").write_text("precious")
    (folder := tmp_path / "papers").mkdir()
    (folder / "thesis.txt").write_text("precious")
    assert "exists" in forecast(bag, video)
    assert "does not exist" in forecast(tmp_path / "nowhere", video, "--overwrite")
    assert "not overwritten" in forecast(bag, folder, "--overwrite")
    assert all(
        "overlaps the input" in forecast(bag, out, "--overwrite") for out in (bag, tmp_path, bag / "metadata.yaml")
    )
    assert video.read_text() == (folder / "thesis.txt").read_text() == "precious"
    assert forecast(bag, video, "--overwrite") is None
    assert len(list(open_source(video))) == 6


@pytest.mark.parametrize("format", ["bag", "png"])
def test_only_what_we_wrote_is_overwritten(forecast, bag, tmp_path, format):
    recorded = write_bag(tmp_path / "recorded", FRAMES, topics=("/f2mf/present/image",), storage="MCAP")
    for out in (recorded, recorded / "metadata.yaml", write_bag(tmp_path / "old.bag", FRAMES)):
        assert forecast(bag, out, "--overwrite", "--format", format) is not None
    assert len(list(open_source(recorded))) == len(list(open_source(tmp_path / "old.bag"))) == 6
    for _ in range(2):
        assert forecast(bag, tmp_path / "out", "--overwrite", "--format", format) is None
    (tmp_path / "out" / "notes.txt").touch()
    assert "notes.txt" in forecast(bag, tmp_path / "out", "--overwrite", "--format", format)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_writing_leaves_nothing(forecast, bag, tmp_path, monkeypatch, number):
    monkeypatch.setattr(BagWriter, "write", lambda *_: signal.raise_signal(number))
    before = signal.signal(number, signal.SIG_DFL)  # The tests may run under nohup.
    assert forecast(bag, tmp_path / "out") == 128 + number
    assert signal.signal(number, before) == signal.SIG_DFL
    assert list(tmp_path.iterdir()) == [bag]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--topic", "/x"], "/camera/image"),
        (["--horizon", 5], "not for 5 s"),
        (["--image", "x"], "flow_color"),
        (["--encoding", "x"], "unknown encoding"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(forecast, bag, tmp_path, options, words):
    assert words in forecast(bag, tmp_path / "out", *options)
    assert list(tmp_path.iterdir()) == [bag]


def test_each_drive_of_a_folder_gets_an_output_of_its_own(forecast, tmp_path):
    fleet = tmp_path / "fleet"
    for name in ("clip/0.png", "clip/1.png"):
        write_picture(fleet / name, FRAMES[0].rgb)
    for name in ("a.mp4", "a.mov", "clip/preview.mp4"):
        write_video(fleet / name, FRAMES[:1])
    for number in (0, 1):
        shutil.move(write_bag(tmp_path / f"b_{number}", FRAMES[number : number + 1]) / f"b_{number}.db3", fleet)
    assert forecast(fleet, tmp_path / "out", "--format", "png", "--fps", 10) is None
    written = {str(index.parent.relative_to(tmp_path / "out")) for index in (tmp_path / "out").rglob("frames.csv")}
    assert written == {"a.mp4", "a.mov", "b", "clip/frames", "clip/preview"}
    assert forecast(fleet / "clip", tmp_path / "clip.mp4", "--fps", 10) is None
    assert len(list(open_source(tmp_path / "clip.mp4"))) == 2


def test_frames_of_no_use_are_counted_and_their_cause_is_named(forecast, tmp_path, caplog):
    white = [Frame(np.full_like(frame.rgb, 255), frame.stamp_ns) for frame in FRAMES]
    assert forecast(write_bag(tmp_path / "bag", white), tmp_path / "out") is None
    assert re.search(r"6 frames are of no use.*frame 0: .*white", caplog.text)


def test_a_bag_without_a_grid_says_what_is_missing(forecast, bag, tmp_path, caplog):
    assert forecast(bag, tmp_path / "out") is None
    assert re.search(r"6 frames have no grid.*field.of.view", caplog.text)


def test_a_user_s_labels_are_forecast_under_the_names_in_the_bag(tmp_path):
    names = ("void", "floor", "robot")
    info = make(
        "vision_msgs/msg/LabelInfo",
        FILL.header(0, ""),
        [make("vision_msgs/msg/VisionClass", *entry) for entry in enumerate(names)],
        0,
    )
    topics = {
        "/image": [FILL.image(FILL.header(frame.stamp_ns, ""), frame.rgb) for frame in FRAMES],
        "/mine": [FILL.image(FILL.header(frame.stamp_ns, ""), np.full((9, 16), 2, np.uint8)) for frame in FRAMES[::2]],
        "/label_info": [info],
    }
    stored = {
        (name, messages[0].__msgtype__): [(i, TYPES.serialize_cdr(m, m.__msgtype__)) for i, m in enumerate(messages)]
        for name, messages in topics.items()
    }
    command = "forecast", write_mcap(tmp_path / "a.mcap", stored), "--format", "png", "--labels", "/mine", "--out"
    assert f2mf(*command, out := tmp_path / "out") is None
    assert json.loads((out / "classes.json").read_text())["names"] == list(names)
    assert np.median(cv2.imread(str(out / "t180" / "000005.png"), cv2.IMREAD_UNCHANGED)) == 2
    assert "id 2" in f2mf(*command, tmp_path / "other", "--classes", "floor,robot")


def test_a_longer_bag_takes_no_more_memory(forecast, tmp_path):
    peaks = []
    for count in (1, 14, 42):  # the first warms up
        bag = write_bag(
            tmp_path / f"bag{count}",
            [Frame(np.roll(street_frames(1, (360, 640))[0].rgb, 3 * i, 1), i * 100 * MS + 1) for i in range(count)],
        )
        tracemalloc.start()
        assert forecast(bag, tmp_path / f"out{count}") is None
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2e6  # the longer bag has 19 MB more of pictures
