"""What comes out of the nodes."""

import subprocess
import sys

import numpy as np
import pytest
import yaml
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo

from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.io.sources import open_source
from f2mf_ros.msg import Features, Forecast
from f2mf_ros.nodes.outputs import FILL
from f2mf_ros.system.resources import SHARE
from support.drives import MS, street_frames, write_bag, write_video
from support.ros import Camera, image_of, pixels, stamps, until

FRAMES = street_frames(7, (180, 320))
RVIZ_ENCODINGS = {"rgb8", "rgba8", "bgr8", "bgra8", "mono8", "mono16", "32FC1"}


@pytest.mark.parametrize(
    "executables", [["perception_node"], ["camera_node", "forecaster_node"]], ids=["composed", "split"]
)
def test_frame_by_frame_the_nodes_give_the_pipeline_s_maps(probe, pipeline, executables):
    forecasts, flows = probe.listen("forecast/t540", Forecast), probe.listen("forecast/t180/flow")
    presents, overlays = probe.listen("present/labels"), probe.listen("forecast/t180/overlay")
    for process in [probe.start(executable, device="cpu") for executable in executables]:
        process.says("running on cpu")
    probe.status("forecaster", state="no input")
    camera = Camera(probe)
    until(lambda: camera.publisher.get_subscription_count() == len(executables))
    for count, frame in enumerate(FRAMES, 1):
        camera.send(image_of(frame))
        if count > 3:
            until(lambda count=count: len(flows) == len(forecasts) == count - 3)
        elif len(executables) > 1:
            probe.status("forecaster", frames_received=str(count))
    until(lambda: len(presents) == 7 and len(overlays) == 4)

    results = [pipeline.step(frame.rgb, frame.stamp_ns) for frame in FRAMES]
    assert stamps(forecasts) == stamps(overlays) == [frame.stamp_ns for frame in FRAMES[3:]]
    assert all(np.array_equal(pixels(image), result.labels) for image, result in zip(presents, results, strict=True))
    for message, flow, result in zip(forecasts, flows, results[3:], strict=True):
        near, far = result.forecasts
        assert np.array_equal(pixels(message.labels), far.labels)
        assert np.array_equal(pixels(message.confidence), far.confidence)
        np.testing.assert_allclose(pixels(flow), near.flow, atol=1e-3)
        assert stamp_ns(message.target_stamp) == result.stamp_ns + 540 * MS
        assert tuple(map(stamp_ns, message.history_stamps)) == far.history_stamps
        assert (tuple(message.class_names), message.header.frame_id) == (pipeline.classes, "camera")
        assert {"decode", "encode", "forecast"} <= set(message.stage_names)
        assert message.latency == pytest.approx(sum(message.stage_seconds), rel=1e-3)
        assert message.expired  # These stamps are from 2023.


def test_with_no_parameters_every_topic_of_the_rviz_configuration_suits_rviz(probe):
    displays = yaml.safe_load((SHARE / "config" / "forecast.rviz").read_text())["Visualization Manager"]["Displays"]
    heard = []
    for topic in (display["Topic"] for display in displays):
        qos = QoSProfile(
            depth=topic["Depth"],
            reliability=ReliabilityPolicy[topic["Reliability Policy"].upper()],
            durability=DurabilityPolicy[topic["Durability Policy"].upper()],
        )
        heard.append(probe.listen(topic["Value"].removeprefix("/f2mf/"), qos=qos))
    probe.start("perception_node")
    probe.start("player_node")
    probe.start("flownet_node")
    until(lambda: all(heard))
    assert len(heard) == 7
    for image in (images[-1] for images in heard):
        assert image.encoding in RVIZ_ENCODINGS
        assert (image.height, image.width) == (360, 640)
        assert image.step * image.height == len(image.data) == pixels(image).nbytes  # RViz ignores `step`
        assert pixels(image).std() > 0
    assert probe.status("player")["state"] == "fine"


def test_a_player_in_the_process_can_wait_for_each_result(probe, tiny_weights, tmp_path):
    forecasts, images = probe.listen("forecast/t180", Forecast), probe.listen("image")
    probe.start(
        "perception_node", source=write_bag(tmp_path / "bag", FRAMES), rate=0, use_sim_time=True, weights=tiny_weights
    )
    until(lambda: len(forecasts) > 12)
    assert set(stamps(forecasts)) == {frame.stamp_ns for frame in FRAMES[3:]}
    assert (
        len({(stamp, bytes(message.labels.data)) for stamp, message in zip(stamps(forecasts), forecasts, strict=True)})
        == 4
    )
    assert np.array_equal(pixels(images[stamps(images).index(FRAMES[2].stamp_ns)]), FRAMES[2].rgb)
    assert probe.status("camera")["frames_skipped"] == "0"


def test_several_cameras_share_the_weights_and_not_their_histories(probe, tiny_weights):
    base = probe.get_namespace()
    heard = {name: probe.listen(f"{name}/forecast/t180", Forecast) for name in ("front", "rear")}
    process = probe.start(
        "perception_node",
        weights=tiny_weights,
        device="cpu",
        cameras=f"[front={base}/a/image, rear={base}/b/image@cpu]",
    )
    front, rear = Camera(probe, "a/image", prefix="front/"), Camera(probe, "b/image", prefix="rear/")
    for big, small in zip(FRAMES[:4], street_frames(4), strict=True):
        front.send(image_of(big))
        rear.send(image_of(small))
    until(lambda: all(heard.values()))
    assert [messages[0].labels.width for messages in heard.values()] == [320, 160]
    assert process.log.count("running on") == 1


def test_camera_info_matches_the_maps(probe, tiny_weights):
    probe.start("camera_node", "-r", "image:=cam/image_raw", weights=tiny_weights)
    calibration = probe.create_publisher(CameraInfo, "cam/camera_info", 1)
    camera = Camera(probe, "cam/image_raw")
    info = camera.send(image_of(FRAMES[0]))
    assert (info.width, info.height, info.k[0]) == (320, 180, 0)
    calibration.publish(CameraInfo(width=640, height=360, k=[500.0, 0.0, 319.5, 0.0, 500.0, 179.5, 0.0, 0.0, 1.0]))
    info = until(lambda: (latest := camera.send(image_of(FRAMES[1]))).k[0] and latest)
    assert (info.width, info.height, stamp_ns(info.header.stamp)) == (320, 180, FRAMES[1].stamp_ns)
    assert list(info.k) == [250, 0, 159.5, 0, 250, 89.5, 0, 0, 1]


def test_label_info_is_latched(probe, tiny_weights):
    messages = pytest.importorskip("vision_msgs.msg", reason="vision_msgs is not installed")
    probe.start("camera_node", weights=tiny_weights).says("ready")
    heard = probe.listen(
        "label_info", messages.LabelInfo, QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    )
    assert {entry.class_id: entry.class_name for entry in until(lambda: heard)[0].class_map}[3] == "road"


def test_a_forecaster_refuses_foreign_and_malformed_features(probe, tiny_weights):
    process = probe.start("forecaster_node", weights=tiny_weights)
    publisher = probe.create_publisher(Features, "features", 1)
    message = Features(height=9, width=9, crop=[0.0, 0.0, 1.0, 1.0], segmenter="other")
    until(lambda: publisher.publish(message) or "is missing" in process.log)
    message.tensors = [
        FILL.make("f2mf_ros/msg/Tensor", name=name, shape=[1, 1, 1, 1], data=[0, 0])
        for name in ("features", "logits", "grey")
    ]
    until(lambda: publisher.publish(message) or "same weights" in process.log)
    assert probe.status("forecaster")["state"] == "failed"


def test_the_demo_films_every_frame_and_beats_copying(tmp_path):
    command = [sys.executable, "-m", "f2mf_ros.nodes.demo", tmp_path / "demo.mp4"]
    done = subprocess.run(
        [*command, write_video(tmp_path / "a drive.mp4", street_frames(14, (360, 640)))],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert len(list(open_source(tmp_path / "demo.mp4"))) == 14
    near, near_copy, far, far_copy = (
        float(line.split()[-2]) for line in done.stdout.splitlines() if line.startswith("0.")
    )
    assert near > near_copy
    assert far > far_copy
    done = subprocess.run([*command, "nowhere.mp4"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (1, "demo: nowhere.mp4 does not exist\n")


def test_the_messages_import_without_torch():
    assert (
        subprocess.run([sys.executable, "-c", "import sys, f2mf_ros.msg; sys.exit('torch' in sys.modules)"]).returncode
        == 0
    )
