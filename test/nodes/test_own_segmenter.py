"""The nodes on a user's label topic or ONNX file."""

import time
from collections import deque

import numpy as np
import onnx.parser
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import Image

from f2mf_ros.classes import CAMVID
from f2mf_ros.msg import Forecast
from f2mf_ros.nodes.support.label_names import label_info
from f2mf_ros.nodes.support.outputs import FILL, latched
from support.drives import EPOCH, MS, street, street_frames, write_picture
from support.ros import Camera, image_of, pixels, stamps, until

SIZE = (180, 320)
FRAMES = street_frames(14, SIZE)
NAMES = CAMVID.names[::-1]  # The user's ids are not ours.


def labels_at(seconds):
    return len(NAMES) - 1 - street(SIZE).render(seconds).labels


def label_message(stamp, labels):
    return FILL.image(FILL.header(stamp, "camera"), labels)


@pytest.mark.parametrize("executables", [["perception_node"], ["camera_node", "forecaster_node"]])
def test_labels_that_are_later_slower_and_smaller_than_the_camera_are_forecast(probe, executables):
    forecasts, topic = probe.listen("forecast/t300", Forecast), probe.create_publisher(Image, "my/labels", 10)
    for executable in executables:
        probe.start(executable, labels="my/labels", classes=",".join(NAMES), horizons=[0.3])
    camera = Camera(probe)
    until(topic.get_subscription_count)
    for index, frame in enumerate(FRAMES):
        camera.send(image_of(frame))
        if index % 3 == 1:  # for every third frame, after the frame that follows it
            topic.publish(label_message(FRAMES[index - 1].stamp_ns, labels_at((index - 1) / 10)[::2, ::2]))
        probe.settle()
    until(lambda: stamps(forecasts[-1:]) == [FRAMES[-1].stamp_ns])
    assert tuple(forecasts[-1].class_names) == NAMES
    truth, last_given = labels_at(1.3 + 0.3), labels_at(1.2)
    assert (pixels(forecasts[-1].labels) == truth).mean() > (last_given == truth).mean()


def test_a_label_info_names_the_classes(probe):
    messages = pytest.importorskip("vision_msgs.msg", reason="vision_msgs is not installed")
    forecasts = probe.listen("forecast/t180", Forecast)
    probe.start("perception_node", labels="my/labels")
    probe.status("camera", "my/label_info", level=DiagnosticStatus.ERROR)
    probe.create_publisher(messages.LabelInfo, "my/label_info", latched()).publish(
        label_info(FILL.header(0, ""), NAMES)
    )
    camera, topic, sent = Camera(probe), probe.create_publisher(Image, "my/labels", 10), deque([0], 1)
    play, labels = camera.player(FRAMES, lambda: sent.append(time.time_ns()) or sent[0]), labels_at(0)
    assert until(lambda: play() or topic.publish(label_message(sent[0], labels)) or forecasts)
    assert tuple(forecasts[0].class_names) == NAMES


def test_labels_that_are_missing_wrong_or_never_match_are_errors_with_the_cause(probe):
    forecasts = probe.listen("forecast/t180", Forecast)
    probe.start("perception_node", labels="my/labels", classes="[road, person]", stamps="arrival")
    camera, sent = Camera(probe), deque([0], 1)
    play = camera.player(FRAMES, lambda: sent.append(sent[0] + 50 * MS) or sent[0])
    probe.status("camera", "nobody publishes images on", play, state="failed")
    topic, good = probe.create_publisher(Image, "my/labels", 10), np.zeros((18, 32), np.uint8)
    for message, words in (
        (lambda: label_message(sent[0], good + 7), "the id 7"),
        (lambda: label_message(sent[0], FRAMES[0].rgb), "must be mono8"),
        (lambda: label_message(EPOCH, good), "no labels match"),
    ):
        probe.status("camera", words, lambda message=message: play() or topic.publish(message()), state="failed")
    assert not forecasts
    assert until(lambda: play() or topic.publish(label_message(sent[0], good)) or forecasts)


@pytest.mark.parametrize("executables", [["perception_node"], ["camera_node", "forecaster_node", "player_node"]])
def test_a_player_brings_a_recording_s_labels(probe, tmp_path, executables):
    for index, frame in enumerate(FRAMES):
        write_picture(tmp_path / "frames" / f"{index:02}.png", frame.rgb)
        write_picture(tmp_path / "labels" / f"{index:02}.png", labels_at(index / 10))
    presents = probe.listen("present/labels")
    for executable in executables:
        folders = {"source": tmp_path / "frames", "labels": tmp_path / "labels"}
        probe.start(executable, **folders, classes=",".join(NAMES), fps=10, keep_stamps=True)
    agreement = lambda image: (pixels(image) == labels_at(stamps([image])[0] % 10**10 / 1e9)).mean()  # noqa: E731
    assert until(lambda: presents and agreement(presents[-1]) > 0.9)


def test_an_onnx_file_is_run_with_its_preprocessing(probe, tmp_path):
    graph = "colours (float[1, 3, 90, 160] image) => (float[1, 3, 90, 160] scores) { scores = Identity(image) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), tmp_path / "mine.onnx")
    presents, forecasts = probe.listen("present/labels"), probe.listen("forecast/t180", Forecast)
    settings = {"classes": "[blue, green, red]", "bgr": True, "input_scale": 255, "input_mean": "[0, 999.5, 0]"}
    probe.start("perception_node", segmenter=tmp_path / "mine.onnx", **settings)
    camera = Camera(probe)
    camera.send(image_of(FRAMES[0]))
    red, _, blue = FRAMES[0].rgb.astype(int).transpose(2, 0, 1)
    clear = np.abs(red - blue) > 20
    assert (pixels(until(lambda: presents)[0]) == 2 * (red > blue))[clear].mean() > 0.95
    assert list(camera.stream(FRAMES, lambda: forecasts)[0].class_names) == ["blue", "green", "red"]
