"""What comes out of the nodes."""

import subprocess
import sys
import time

import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, RegionOfInterest

from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.io.sources import open_source
from f2mf_ros.msg import Features, Forecast
from f2mf_ros.nodes.support.outputs import FILL
from support.drives import MS, street_frames, write_bag, write_video
from support.ros import Camera, image_of, pixels, stamps, until

FRAMES = street_frames(7, (180, 320))


@pytest.mark.parametrize(
    "executables", [["perception_node"], ["camera_node", "forecaster_node"]], ids=["composed", "split"]
)
def test_frame_by_frame_the_nodes_give_the_pipeline_s_maps(probe, pipeline, executables):
    forecasts, flows = probe.listen("forecast/t540", Forecast), probe.listen("forecast/t180/flow")
    presents, overlays = probe.listen("present/labels"), probe.listen("forecast/t180/overlay")
    for executable in executables:
        probe.start(executable, device="cpu")
    assert probe.status("forecaster", state="no input")["device"].startswith("cpu")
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


@pytest.mark.parametrize("delay_ms", [0, 300])
def test_now_is_for_the_moment_of_its_publication(probe, tiny_weights, delay_ms):
    heard = []
    probe.create_subscription(Forecast, "forecast/now", lambda message: heard.append((time.time_ns(), message)), 100)
    images = [
        probe.listen(topic) for topic in ("forecast/now/labels", "forecast/now/overlay", "forecast/t540/road_users")
    ]
    probe.start("perception_node", weights=tiny_weights)
    Camera(probe).stream(
        FRAMES,
        # With no delay, a fast machine's target is nearest to the frame that it started from, so nothing is scored.
        lambda: len(heard) > 8 and all(images) and (not delay_ms or "now_miou" in probe.statuses["forecaster"][-1]),
        stamp=lambda: time.time_ns() - delay_ms * MS,
    )
    for arrived, message in heard:
        horizon = stamp_ns(message.target_stamp) - stamp_ns(message.header.stamp)
        assert delay_ms * MS < horizon
        assert message.expired or stamp_ns(message.target_stamp) > arrived - 1000 * MS
    misses = [abs(arrived - stamp_ns(message.target_stamp)) for arrived, message in heard]
    assert min(misses) < 100 * MS
    assert [messages[0].encoding for messages in images] == ["mono8", "rgb8", "mono8"]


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
    running = probe.start(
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
    assert len({node._slot.pipeline.engine for node in running.nodes}) == 1


def test_camera_info_matches_the_maps(probe, tiny_weights):
    probe.start("camera_node", "-r", "image:=cam/image_raw", weights=tiny_weights)
    calibration = probe.create_publisher(CameraInfo, "cam/camera_info", 1)
    camera = Camera(probe, "cam/image_raw")
    info = camera.send(image_of(FRAMES[0]))
    assert (info.width, info.height, info.k[0]) == (320, 180, 0)
    k = [500.0, 0.0, 319.5, 0.0, 500.0, 179.5, 0.0, 0.0, 1.0]
    for changes, wanted in (
        ({}, [250, 0, 159.5, 0, 250, 89.5]),
        ({"roi": RegionOfInterest(x_offset=100, y_offset=20, width=320, height=180)}, [500, 0, 219.5, 0, 500, 159.5]),
        ({"roi": RegionOfInterest(width=640, height=360)}, [250, 0, 159.5, 0, 250, 89.5]),
        ({"roi": RegionOfInterest(x_offset=2, width=640, height=360), "binning_x": 2}, [250, 0, 158.5, 0, 250, 89.5]),
    ):
        calibration.publish(CameraInfo(width=640, height=360, k=k, **changes))
        info = until(lambda w=wanted: list((latest := camera.send(image_of(FRAMES[1]))).k[:6]) == w and latest)
        assert (info.width, info.height, stamp_ns(info.header.stamp)) == (320, 180, FRAMES[1].stamp_ns)
        assert (info.binning_x, info.roi) == (0, RegionOfInterest())


def test_label_info_is_latched(probe, tiny_weights):
    messages = pytest.importorskip("vision_msgs.msg", reason="vision_msgs is not installed")
    probe.start("camera_node", weights=tiny_weights)
    heard = probe.listen(
        "label_info", messages.LabelInfo, QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    )
    assert {entry.class_id: entry.class_name for entry in until(lambda: heard)[0].class_map}[3] == "road"


def test_a_forecaster_refuses_foreign_and_malformed_features(probe, tiny_weights):
    probe.start("forecaster_node", weights=tiny_weights)
    publisher = probe.create_publisher(Features, "features", 1)
    message = Features(height=9, width=9, crop=[0.0, 0.0, 1.0, 1.0], segmenter="other")
    for data, words in (([0], "same weights"), ([0, 0, 0], "do not fill its shape")):
        message.tensors = [FILL.make("f2mf_ros/msg/Tensor", name="features", shape=[1, 1, 1, 1], data=data)]
        probe.status("forecaster", words, lambda: publisher.publish(message), state="failed")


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
