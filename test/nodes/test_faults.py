"""What cameras, clocks and peers do wrong, and what the nodes say about it."""

import signal
import sys
import threading
import time

import cv2
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import serialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image

from f2mf_ros.msg import Forecast
from f2mf_ros.nodes.base import every
from f2mf_ros.nodes.camera import CameraNode
from f2mf_ros.nodes.outputs import FILL
from f2mf_ros.nodes.worker import Devices, Worker
from support.drives import MS, street_frames
from support.ros import Camera, image_of, stamps, until
from support.weights import write_tiny_weights

FRAMES = street_frames(7)


def test_states_from_no_input_to_fine_and_through_bad_frames_and_clocks(probe, tiny_weights):
    forecasts = probe.listen("forecast/t540", Forecast)
    probe.create_publisher(Image, "the_real_camera", 1)
    process = probe.start("perception_node", weights=tiny_weights)
    assert probe.status("camera", "the_real_camera", state="no input")["level"] == DiagnosticStatus.ERROR
    process.says("the_real_camera")

    camera = Camera(probe)
    camera.stream_until_status(FRAMES[:1], "forecaster", "warming up", stamp=lambda: time.time_ns() * 100 % 10**18)
    status = camera.stream_until_status(FRAMES[:1], "forecaster", "fine")
    assert float(status["latency_p50_ms"]) <= float(status["latency_p99_ms"])
    assert float(status["input_rate_hz"]) > 0
    assert status["device"]
    camera.stream(FRAMES[:1], lambda: "t180_miou" in probe.statuses["forecaster"][-1] and not forecasts[-1].expired)

    broken = image_of(FRAMES[0])
    broken.step = 3
    until(lambda: camera.publisher.publish(broken) or probe.statuses["camera"][-1]["state"] == "failed")
    assert process.log.count("step is 3") == 1
    garbled = serialize_message(image_of(FRAMES[0])).replace(b"camera", b"\xff" * 6)  # a frame id that is not UTF-8
    camera.publisher.publish(garbled)
    camera.stream_until_status(FRAMES[:1], "camera", "fine")

    camera.stream_until_status(
        FRAMES, "camera", "behind this node's clock", stamp=lambda: time.time_ns() - 3 * 3600_000 * MS
    )
    camera.stream_until_status(FRAMES, "forecaster", "late: ", stamp=lambda: time.time_ns() - 3 * 3600_000 * MS)
    assert forecasts[-1].expired
    camera.stream_until_status(FRAMES, "forecaster", "stamps:=arrival", stamp=lambda: 0)
    assert len(set(stamps(forecasts))) == len(forecasts)  # Nothing was published twice.
    assert 0 not in stamps(forecasts)


def test_a_camera_that_comes_back_with_another_type_or_reliability_is_followed(probe, tiny_weights):
    probe.start("camera_node", weights=tiny_weights).says("ready")
    jpeg = CompressedImage(format="jpeg", data=FILL.bytes_of(cv2.imencode(".jpg", FRAMES[0].rgb)[1]))
    for topic, message, qos in (
        ("image", image_of(FRAMES[0]), qos_profile_sensor_data),
        ("image", image_of(FRAMES[0]), 10),
        ("image", jpeg, 10),
        ("image/compressed", jpeg, 10),
    ):
        publisher = probe.create_publisher(type(message), topic, qos)
        wanted = publisher.qos_profile.reliability
        until(
            lambda topic=topic, wanted=wanted: (
                [
                    info.qos_profile.reliability
                    for info in probe.get_subscriptions_info_by_topic(probe.resolve_topic_name(topic))
                ]
                == [wanted]
            )
        )
        labels = probe.heard["present/labels"] if "present/labels" in probe.heard else probe.listen("present/labels")
        time.sleep(0.3)
        labels.clear()
        until(lambda publisher=publisher, message=message, labels=labels: publisher.publish(message) or labels)
        assert labels[0].width == 160
        probe.destroy_publisher(publisher)
        until(lambda topic=topic: not probe.count_publishers(probe.resolve_topic_name(topic)))


def test_frames_can_be_stamped_on_arrival_and_qos_can_be_overridden(probe, tiny_weights):
    forecasts, topic = (
        probe.listen("forecast/t180", Forecast, qos_profile_sensor_data),
        f"{probe.get_namespace()}/forecast/t180",
    )
    probe.start(
        "perception_node",
        weights=tiny_weights,
        stamps="arrival",
        **{f"qos_overrides.{topic}.publisher.reliability": "best_effort"},
    )
    before = time.time_ns()
    Camera(probe).stream(FRAMES, lambda: forecasts, stamp=lambda: 0)
    assert before < stamps(forecasts)[0] < time.time_ns()
    assert probe.get_publishers_info_by_topic(topic)[0].qos_profile.reliability == qos_profile_sensor_data.reliability


def test_diagnostics_go_on_with_no_clock_and_with_a_fast_one(probe, tiny_weights):
    probe.start("perception_node", weights=tiny_weights, use_sim_time=True)
    assert probe.status("camera", "no /clock")["level"] >= DiagnosticStatus.WARN
    clock, seen, started = probe.create_publisher(Clock, "/clock", 1), len(probe.statuses["camera"]), time.monotonic()
    timer = every(
        probe, 0.001, lambda: clock.publish(Clock(clock=FILL.time(round((time.monotonic() - started) * 1e12))))
    )
    until(lambda: len(probe.statuses["camera"]) >= seen + 3)
    timer.cancel()
    assert len(probe.statuses["camera"]) - seen <= time.monotonic() - started + 2
    assert "no /clock" not in probe.statuses["camera"][-1]["message"]


def test_nan_is_an_error_and_nothing_is_published(probe, tmp_path):
    heard = probe.listen("forecast/t180", Forecast), probe.listen("present/labels")
    probe.start("perception_node", weights=write_tiny_weights(tmp_path, spoil="segmenter"))
    assert Camera(probe).stream_until_status(FRAMES, "camera", "gave NaN")["state"] == "failed"
    assert not any(heard)


def test_when_split_each_node_reports_the_other_s_death_and_forecasts_come_back(probe, tiny_weights):
    forecasts = probe.listen("forecast/t180", Forecast)
    processes = {name: probe.start(f"{name}_node", weights=tiny_weights) for name in ("camera", "forecaster")}
    camera = Camera(probe)
    camera.stream(FRAMES, lambda: forecasts)
    for victim, witness, words in (
        ("camera", "forecaster", "no camera node"),
        ("forecaster", "camera", "no forecaster node"),
    ):
        processes[victim].stop(signal.SIGKILL)
        camera.stream_until_status(FRAMES, witness, words)
        forecasts.clear()
        probe.start(f"{victim}_node", weights=tiny_weights)
        assert camera.stream(FRAMES, lambda: forecasts)


def test_a_stalled_subscriber_holds_nothing_up(probe, tiny_weights):
    script = (
        "import rclpy; from sensor_msgs.msg import Image; rclpy.init(); node = rclpy.create_node('stalled');"
        f"node.create_subscription(Image, '{probe.get_namespace()}/present/image', lambda _: print('got', "
        "flush=True), 1); rclpy.spin(node)"
    )
    stalled, images, frame = (
        probe.run(sys.executable, "-c", script),
        probe.listen("present/image"),
        street_frames(1, (720, 1280))[0],
    )
    probe.start("camera_node", weights=tiny_weights)
    camera = Camera(probe)
    camera.stream([frame], lambda: "got" in stalled.log)
    stalled.popen.send_signal(signal.SIGSTOP)
    try:
        for i in range(40):  # more than the shared-memory segment holds
            camera.send(image_of(frame, i))
    finally:
        stalled.stop(signal.SIGKILL)
    assert until(lambda: set(range(40)) <= set(stamps(images)))


def test_while_inference_is_stuck_diagnostics_say_so_and_the_newest_frame_waits(probe, tiny_weights):
    labels, release = probe.listen("present/labels"), threading.Event()
    node = CameraNode(
        Devices(),
        lambda _: release.wait(),
        namespace=probe.get_namespace(),
        parameter_overrides=[Parameter("weights", value=str(tiny_weights))],
    )
    node.start()
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    spin_until = lambda condition: until(lambda: executor.spin_once(0.01) or condition())  # noqa: E731
    try:
        node.on_frame(FRAMES[0])
        until(lambda: node.worker.busy_for)
        for frame in (*FRAMES[1:4], FRAMES[6]):
            node.on_frame(frame)
        status = spin_until(lambda: next((s for s in probe.statuses["camera"] if "stuck" in s["message"]), None))
        assert (status["state"], status["frames_skipped"], status["frames_lost"]) == ("failed", "3", "2")
        release.set()
        spin_until(lambda: len(labels) == 2)
        assert stamps(labels) == [FRAMES[0].stamp_ns, FRAMES[6].stamp_ns]
    finally:
        release.set()
        node.trigger_shutdown()
        executor.shutdown()
        node.destroy_node()


def test_cameras_take_turns_on_a_worker():
    worker, release, done = Worker(), threading.Event(), []
    worker.submit("first", release.wait)
    until(lambda: worker.busy_for)
    replaced = [worker.submit(name[0], lambda name=name: done.append(name)) for name in ("a1", "b1", "a2")]
    release.set()
    until(lambda: len(done) == 2)
    assert (replaced, done) == ([False, False, True], ["a2", "b1"])


@pytest.mark.parametrize(
    ("moment", "number"),
    [("loading", signal.SIGTERM), ("loading", signal.SIGINT), ("idle", signal.SIGINT), ("busy", signal.SIGTERM)],
)
def test_a_signal_ends_it_cleanly(probe, moment, number):
    forecasts = probe.listen("forecast/t180", Forecast)
    process = probe.start("perception_node", **({"source": "street"} if moment == "busy" else {}))
    if moment == "loading":
        until(lambda: "libtorch" in open(f"/proc/{process.popen.pid}/maps").read())  # noqa: SIM115
    else:
        until(lambda: forecasts if moment == "busy" else "ready" in process.log)
    assert process.stop(number) == 0


def test_with_our_profile_1080p_at_30_hz_arrives_even_from_a_best_effort_camera(probe, tiny_weights):
    probe.start("camera_node", weights=tiny_weights)
    camera, message = Camera(probe, qos=qos_profile_sensor_data), image_of(street_frames(1, (1080, 1920))[0])
    for _ in range(300):
        message.header.stamp = FILL.time(time.time_ns())
        camera.publisher.publish(message)
        time.sleep(1 / 30 - time.monotonic() % (1 / 30))
    assert int(probe.status("camera", state="no input")["frames_received"]) >= 297
