"""What cameras and clocks do wrong, and what the nodes say about it."""

import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image

from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.msg import Flow, Forecast
from f2mf_ros.nodes.support import publishers
from f2mf_ros.nodes.support.devices import device_worker
from f2mf_ros.nodes.support.node import every
from f2mf_ros.nodes.support.outputs import FILL
from support.drives import MS, street_frames
from support.encoded import number_of, packets
from support.ros import Camera, image_of, pixels, stamps, until
from support.weights import write_tiny_weights

FRAMES = street_frames(7)


def test_states_from_no_input_to_fine_and_through_bad_frames_and_clocks(probe, tiny_weights, capfd):
    forecasts = probe.listen("forecast/t540", Forecast)
    probe.create_publisher(Image, "the_real_camera", 1)
    probe.start("perception_node", weights=tiny_weights)
    assert probe.status("camera", "the_real_camera", state="no input")["level"] == DiagnosticStatus.ERROR

    camera = Camera(probe)
    camera.stream_until_status(FRAMES, "forecaster", "warming up", stamp=lambda: time.time_ns() * 100 % 10**18)
    status = camera.stream_until_status(FRAMES, "forecaster", "fine")
    assert float(status["latency_p50_ms"]) <= float(status["latency_p99_ms"])
    assert float(status["input_rate_hz"]) > 0
    assert status["device"]
    camera.stream(FRAMES, lambda: "t180_miou" in probe.statuses["forecaster"][-1] and not forecasts[-1].expired)

    broken = image_of(FRAMES[0])
    broken.step = 3
    probe.status("camera", "step is 3", lambda: camera.publisher.publish(broken), state="failed")
    log = capfd.readouterr().err
    assert (log.count("step is 3"), log.count("the_real_camera")) == (1, 1)
    camera.stream_until_status(FRAMES, "camera", "fine")

    hours_ago = lambda: time.time_ns() - 3 * 3600_000 * MS  # noqa: E731
    camera.stream_until_status(FRAMES, "camera", "behind this node's clock", stamp=hours_ago)
    camera.stream_until_status(FRAMES, "forecaster", "late: ", stamp=hours_ago)
    camera.stream(FRAMES, lambda: forecasts[-1].expired, stamp=hours_ago)
    camera.stream_until_status(FRAMES, "forecaster", "stamps:=arrival", stamp=lambda: 0)
    assert len(set(stamps(forecasts))) == len(forecasts)  # Nothing was published twice.
    assert 0 not in stamps(forecasts)


@pytest.mark.parametrize("executables", [["perception_node"], ["camera_node", "forecaster_node"]])
def test_a_picture_of_no_use_is_an_error_with_no_result_and_the_nodes_recover(probe, tiny_weights, executables):
    forecasts, presents = probe.listen("forecast/t180", Forecast), probe.listen("present/labels")
    for executable in executables:
        probe.start(executable, weights=tiny_weights)
    camera = Camera(probe)
    white = [replace(FRAMES[0], rgb=np.full_like(FRAMES[0].rgb, 255))]
    for frames, cause in ((white, "white"), (FRAMES[3:4], "frozen")):
        forecasts.clear()
        camera.stream(FRAMES, lambda: forecasts)
        for node in ("camera", "forecaster"):
            status = camera.stream_until_status(frames, node, cause)
            assert (status["state"], status["level"]) == ("failed", DiagnosticStatus.ERROR)
        last = stamps([camera.send(image_of(frames[0], time.time_ns()))])
        until(lambda last=last: stamps(presents[-1:]) == last)
        assert (pixels(presents[-1]) == 255).all()
        assert stamps(forecasts[-1:]) < last
    camera.stream_until_status(FRAMES, "camera", "fine")


def test_two_publishers_are_an_error_and_never_share_a_history(probe, tiny_weights):
    forecasts = probe.listen("forecast/t180", Forecast)
    probe.start("perception_node", weights=tiny_weights)
    first = Camera(probe)
    first.stream(FRAMES, lambda: forecasts)
    changed = time.time_ns()
    second = Camera(probe)
    players = first.player(FRAMES), second.player(FRAMES[::-1])
    status = probe.status("camera", "2 publishers", lambda: [play() for play in players])
    assert status["level"] == DiagnosticStatus.ERROR
    assert f"{probe.get_namespace()}/probe" in status["message"]
    probe.destroy_publisher(first.publisher)
    alone = time.time_ns()
    second.stream(FRAMES, lambda: stamps(forecasts)[-1] > alone)
    for history in ([stamp_ns(stamp) for stamp in message.history_stamps] for message in forecasts):
        assert history[-1] < changed or history[0] > alone


@pytest.mark.parametrize("together", [True, False])
def test_the_history_starts_again_with_another_publisher_though_its_frames_follow_on(probe, tiny_weights, together):
    frames, forecasts = street_frames(8), probe.listen("forecast/t180", Forecast)
    flows = probe.listen("optical_flow", Flow)
    probe.start("perception_node", weights=tiny_weights, flow="true")
    first = Camera(probe)
    for frame in frames[:4]:
        first.send(image_of(frame))
    if together:
        second = Camera(probe)
        probe.status("camera", "2 publishers")
        second.publisher.publish(image_of(frames[4]))  # refused
        probe.status("camera", "2 publishers")
    probe.destroy_publisher(first.publisher)
    probe.status("camera", state="no input")
    if not together:
        second = Camera(probe)
    time.sleep(publishers.HOLD_OFF_S)
    for frame in frames[4:]:
        second.send(image_of(frame))
    until(lambda: stamps(forecasts[-1:]) == [frames[7].stamp_ns])
    assert stamps(forecasts) == [frames[3].stamp_ns, frames[7].stamp_ns]  # A forecast takes four frames.
    until(lambda: stamps(flows[-1:]) == [frames[6].stamp_ns])
    assert frames[3].stamp_ns not in stamps(flows)  # A flow has the stamp of its earlier frame.


@pytest.mark.parametrize("executables", [["perception_node"], ["camera_node", "forecaster_node"]])
def test_the_history_starts_again_if_the_stamps_jump_while_inference_is_busy(probe, tiny_weights, executables):
    frames, forecasts = street_frames(8), probe.listen("forecast/t180", Forecast)
    for executable in executables:
        probe.start(executable, weights=tiny_weights)
    camera = Camera(probe)
    for number, frame in enumerate(frames[:4], 1):
        camera.send(image_of(frame))
        probe.status("forecaster", frames_received=str(number))
    until(lambda: forecasts)
    busy, done = threading.Event(), threading.Event()
    device_worker("auto").submit("another camera", lambda: busy.set() or done.wait())
    try:
        until(busy.is_set)
        camera.publisher.publish(image_of(frames[4], frames[4].stamp_ns + 2000 * MS))
        camera.publisher.publish(image_of(frames[4]))  # It takes the other's place, and seems to follow the fourth.
        probe.status("camera", frames_skipped="1")
    finally:
        done.set()
    for number, frame in enumerate(frames[5:], 5):
        probe.status("forecaster", frames_received=str(number))
        camera.send(image_of(frame))
    until(lambda: stamps(forecasts[-1:]) == [frames[7].stamp_ns])
    assert stamps(forecasts) == [frames[3].stamp_ns, frames[7].stamp_ns]


@pytest.mark.parametrize(
    ("process", "name", "silence", "live"),
    [(2, "driver", 1, 1), (2, "other", 1, 2), (1, "driver", 1, 2), (2, "driver", 0, 2)],
)
def test_only_a_driver_that_was_restarted_may_leave_its_old_publisher_behind(monkeypatch, process, name, silence, live):
    def publisher(process, number, name):
        return SimpleNamespace(endpoint_gid=[process] * 12 + [number] * 4, node_namespace="/", node_name=name)

    clock, seen, old = SimpleNamespace(monotonic=lambda: 100.0), publishers.Publishers(), publisher(1, 1, "driver")
    monkeypatch.setattr(publishers, "time", clock)
    seen.update([old])
    assert seen.admit()
    clock.monotonic = lambda: 100.0 + silence
    for _ in range(2):
        seen.update([old, publisher(process, 2, name)])
        assert (len(seen.live), seen.admit()) == (live, live == 1)


def test_a_camera_that_comes_back_with_another_type_or_reliability_is_followed(probe, tiny_weights):
    probe.start("camera_node", weights=tiny_weights)
    labels = probe.listen("present/labels")
    jpeg = CompressedImage(format="jpeg", data=FILL.bytes_of(cv2.imencode(".jpg", FRAMES[0].rgb)[1]))
    for topic, message, qos in (
        ("image", image_of(FRAMES[0]), qos_profile_sensor_data),
        ("image", image_of(FRAMES[0]), 10),
        ("image/compressed", jpeg, 10),
    ):
        publisher, topic = probe.create_publisher(type(message), topic, qos), probe.resolve_topic_name(topic)
        wanted = [publisher.qos_profile.reliability]
        until(
            lambda t=topic, w=wanted: [i.qos_profile.reliability for i in probe.get_subscriptions_info_by_topic(t)] == w
        )
        time.sleep(0.1)
        labels.clear()
        until(lambda publisher=publisher, message=message: publisher.publish(message) or labels)
        assert labels[0].width == 160
        probe.destroy_publisher(publisher)


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_every_packet_of_a_video_topic_is_decoded_though_frames_are_skipped(probe, tiny_weights, codec):
    images = probe.listen("present/image")
    probe.start("camera_node", weights=tiny_weights)
    camera, start = Camera(probe, kind=CompressedImage, qos=100), time.time_ns()
    messages = [
        CompressedImage(header=FILL.header(start + 33 * MS * number, "camera"), format=codec, data=data)
        for number, data in packets(codec)
    ]
    for message in messages[3:6]:  # It joins between two key frames.
        camera.publisher.publish(message)
    probe.status("camera", "key frame")
    for message in messages[6:]:
        camera.publisher.publish(message)
    until(lambda: images and number_of(pixels(images[-1])) >= len(messages) - 2)
    assert [start + 33 * MS * number_of(pixels(image)) for image in images] == stamps(images)
    assert int(probe.status("camera")["frames_skipped"]) > 0


def test_frames_can_be_stamped_on_arrival_and_qos_can_be_overridden(probe, tiny_weights):
    forecasts = probe.listen("forecast/t180", Forecast, qos_profile_sensor_data)
    topic = f"{probe.get_namespace()}/forecast/t180"
    best_effort = {f"qos_overrides.{topic}.publisher.reliability": "best_effort"}
    probe.start("perception_node", weights=tiny_weights, stamps="arrival", **best_effort)
    before = time.time_ns()
    Camera(probe).stream(FRAMES, lambda: forecasts, stamp=lambda: 0)
    assert before < stamps(forecasts)[0] < time.time_ns()
    assert probe.get_publishers_info_by_topic(topic)[0].qos_profile.reliability == qos_profile_sensor_data.reliability


def test_diagnostics_go_on_with_no_clock_and_with_a_fast_one(probe, tiny_weights):
    probe.start("camera_node", weights=tiny_weights, use_sim_time=True)
    assert probe.status("camera", "no /clock")["level"] >= DiagnosticStatus.WARN
    clock, seen, started = probe.create_publisher(Clock, "/clock", 1), len(probe.statuses["camera"]), time.monotonic()
    timer = every(
        probe, 0.005, lambda: clock.publish(Clock(clock=FILL.time(round((time.monotonic() - started) * 1e12))))
    )
    until(lambda: len(probe.statuses["camera"]) >= seen + 6)
    timer.cancel()
    assert len(probe.statuses["camera"]) - seen <= 6 * (time.monotonic() - started) + 3
    assert "no /clock" not in probe.statuses["camera"][-1]["message"]


def test_a_frame_that_comes_before_its_clock_as_a_bag_loops_is_no_cause_for_a_warning(probe, tiny_weights, capfd):
    running = probe.start("camera_node", weights=tiny_weights, use_sim_time=True)
    clock, camera = probe.create_publisher(Clock, "/clock", 1), Camera(probe)
    for frame, ahead in ((FRAMES[0], 15_000 * MS), (FRAMES[1], 0)):
        now = frame.stamp_ns + ahead
        until(
            lambda now=now: (
                clock.publish(Clock(clock=FILL.time(now))) or running["camera"].get_clock().now().nanoseconds == now
            )
        )
        camera.send(image_of(frame))
    probe.status("camera", frames_processed="2")
    assert "this node's clock" not in capfd.readouterr().err


def test_nan_is_an_error_and_nothing_is_published(probe, tmp_path):
    heard = probe.listen("forecast/t180", Forecast), probe.listen("present/labels")
    probe.start("perception_node", weights=write_tiny_weights(tmp_path, spoil="segmenter"), backend="torch")
    assert Camera(probe).stream_until_status(FRAMES, "camera", "gave NaN")["state"] == "failed"
    assert not any(heard)
