"""The executables as processes: starting, stopping, dying, and DDS between them."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import cv2
import pytest
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage

from f2mf_ros.msg import Forecast
from f2mf_ros.nodes.main import Exit
from f2mf_ros.nodes.support.outputs import FILL
from f2mf_ros.system.dds import LOOPBACK_PROFILE, VARIABLES
from support.drives import street_frames
from support.ros import PATIENCE_S, Camera, image_of, stamps, until

FRAMES = street_frames(7)


def altered(probe, change, executable, *arguments, **parameters):
    """Runs the executable after a line of Python."""
    script = f"{change}; from f2mf_ros.nodes.main import main; main()"
    return probe.run(sys.executable, "-c", script, executable, *probe.arguments(*arguments, **parameters))


def test_a_camera_node_among_other_processes(probe, tiny_weights, monkeypatch):
    """One process serves all that needs a camera node outside this one."""
    forecasts, images = probe.listen("forecast/t180", Forecast), probe.listen("present/image")
    with monkeypatch.context() as patch:  # It must find its Python when that environment is not active.
        if os.environ.get("VIRTUAL_ENV"):
            patch.delenv("VIRTUAL_ENV")
            patch.setenv("PATH", "/usr/bin:/bin")
        process = probe.spawn("camera_node", weights=tiny_weights)
    forecaster = probe.start("forecaster_node", weights=tiny_weights)
    process.says("ready")
    assert "running on" in process.log
    camera = Camera(probe, qos=qos_profile_sensor_data)

    # With our profile, 1080p at 30 Hz arrives even from a best-effort camera.
    message = image_of(street_frames(1, (1080, 1920))[0])
    totals = [0]

    def received_of_100():
        for _ in range(100):
            message.header.stamp = FILL.time(time.time_ns())
            camera.publisher.publish(message)
            time.sleep(1 / 30 - time.monotonic() % (1 / 30))
        totals.append(int(probe.status("camera", state="no input")["frames_received"]))
        return totals[-1] - totals[-2]

    # Other tests can starve the node for a moment. Without the profile, every burst loses a sixth or more.
    assert any(received_of_100() >= 98 for _ in range(3)), totals

    # A subscriber that has stalled holds nothing up.
    script = (
        "import rclpy; from sensor_msgs.msg import Image; rclpy.init(); node = rclpy.create_node('stalled');"
        f"node.create_subscription(Image, '{probe.get_namespace()}/present/image', lambda _: print('got', "
        "flush=True), 1); rclpy.spin(node)"
    )
    stalled, frame = probe.run(sys.executable, "-c", script), street_frames(1, (720, 1280))[0]
    camera.stream([frame], lambda: "got" in stalled.log)
    stalled.popen.send_signal(signal.SIGSTOP)
    try:
        for i in range(40):  # more than the shared-memory segment holds
            camera.publisher.publish(image_of(frame, i))
            until(lambda i=i: i in stamps(images))
    finally:
        stalled.stop(signal.SIGKILL)

    # A frame id that is not UTF-8 costs that message alone.
    camera.publisher.publish(serialize_message(image_of(FRAMES[0])).replace(b"camera", b"\xff" * 6))
    forecasts.clear()
    camera.stream(FRAMES, lambda: forecasts)

    # The camera comes back with another type on the same topic.
    probe.destroy_publisher(camera.publisher)
    forecaster.stop()
    camera = Camera(probe, kind=CompressedImage)
    jpeg = FILL.bytes_of(cv2.imencode(".jpg", FRAMES[0].rgb)[1])
    camera.send(CompressedImage(header=FILL.header(7777, "camera"), format="jpeg", data=jpeg))
    probe.status("camera", "no forecaster node")

    probe.start("forecaster_node", weights=tiny_weights)
    probe.status("forecaster", "sends no features")
    process.stop(signal.SIGKILL)
    probe.status("forecaster", "no camera node")
    probe.destroy_publisher(camera.publisher)
    forecasts.clear()
    probe.start("camera_node", "-r", "image:=other", weights=tiny_weights)
    assert Camera(probe, "other").stream(FRAMES, lambda: forecasts)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_while_it_loads(probe, number):
    process = probe.spawn("perception_node")
    until(lambda: "libtorch" in Path(f"/proc/{process.popen.pid}/maps").read_text())
    assert process.stop(number) == Exit.STOPPED


@pytest.mark.parametrize(
    ("executable", "number"), [("viewer_node", signal.SIGINT), ("perception_node", signal.SIGTERM)]
)
def test_a_signal_ends_it_cleanly_when_idle_or_busy(probe, executable, number):
    forecasts = probe.listen("forecast/t180", Forecast)
    process = probe.spawn(executable, source="street")
    process.says("ready")
    until(lambda: forecasts or executable == "viewer_node")
    assert process.stop(number) == Exit.STOPPED


def test_a_node_that_hangs_as_it_closes_is_told_from_one_that_stops(probe):
    change = (
        "import time; from f2mf_ros.nodes import main, player; main.STOP_WITHIN_S = 0.2;"
        "player.PlayerNode.close = lambda _: time.sleep(100)"
    )
    process = altered(probe, change, "player_node")
    process.says("ready")
    assert process.stop() == Exit.HUNG
    assert "did not stop" in process.log


def test_an_error_that_will_not_clear_ends_the_process_so_that_launch_starts_it_again(probe, tiny_weights):
    change = (
        "from f2mf_ros.runtime import Pipeline\n"
        "def spoilt(*_): raise RuntimeError('CUDA error: an illegal memory access was encountered')\n"
        "Pipeline.observe = spoilt"
    )
    process = altered(probe, change, "perception_node", source="street", weights=tiny_weights)
    assert process.popen.wait(PATIENCE_S) == Exit.FAILED
    assert "illegal memory access was encountered, so this process ends" in process.log


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["-p", "source:=nowhere.bag"], "nowhere.bag does not exist"), (["--params-file", "none.yaml"], "none.yaml")],
)
def test_a_bad_setting_ends_the_process_with_one_line(probe, arguments, words):
    process = probe.spawn("player_node", *arguments)
    assert process.popen.wait(PATIENCE_S) == Exit.BAD_SETTINGS
    (line,) = process.log.splitlines()
    assert words in line


def test_it_runs_with_a_home_that_cannot_be_written(probe, monkeypatch, tmp_path):
    (home := tmp_path / "home").touch()  # Root could write to any folder, but not below a file.
    for name in ("ROS_HOME", "ROS_LOG_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    running = probe.spawn("player_node")
    monkeypatch.setenv("ROS_LOG_DIR", str(home / "log"))
    refused = probe.spawn("player_node")
    running.says("ready")
    assert refused.popen.wait(PATIENCE_S) == Exit.BAD_SETTINGS
    assert "set ROS_LOG_DIR" in refused.log


def test_a_camera_is_found_through_a_discovery_server(probe, monkeypatch, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    profile = LOOPBACK_PROFILE.read_text()
    profile = profile.replace("<rtps>", "<rtps><prefix>44.53.00.5f.45.50.52.4f.53.49.4d.41</prefix>")
    profile = profile.replace("<discovery_config>", "<discovery_config><discoveryProtocol>SERVER</discoveryProtocol>")
    locator = f"<locator><udpv4><address>127.0.0.1</address><port>{port}</port></udpv4></locator>"
    profile = profile.replace(
        "</builtin>", f"<metatrafficUnicastLocatorList>{locator}</metatrafficUnicastLocatorList></builtin>"
    )
    (tmp_path / "server.xml").write_text(profile)
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SYSTEM_DEFAULT")  # as the profiles say, which is loopback
    server = {name: str(tmp_path / "server.xml") for name in VARIABLES if name in os.environ}
    serve = "import os, signal, rclpy; rclpy.init(); node = rclpy.create_node('server'); signal.signal(2, lambda *_: os._exit(0)); signal.pause()"  # noqa: E501
    probe.run(sys.executable, "-c", serve, env=os.environ | server)
    monkeypatch.setenv("ROS_DISCOVERY_SERVER", f"127.0.0.1:{port}")
    probe.spawn("player_node")
    listen = "from f2mf_ros.nodes.doctor import describe_camera as d; import sys; print(d(sys.argv[1]))"
    probe.run(sys.executable, "-c", listen, f"{probe.get_namespace()}/image").says("640x360")
    assert not probe.statuses  # This process is no client of the server, so the two really went through it.


@pytest.mark.parametrize("middleware", ["rmw_cyclonedds_cpp", "rmw_zenoh_cpp"])
def test_the_demo_and_the_tests_run_on_the_loopback_profile_whatever_the_user_s_middleware(middleware):
    script = (
        "from f2mf_ros.system.dds import isolate, users_profile; isolate();"
        "from rclpy.utilities import get_rmw_implementation_identifier as rmw; print(rmw(), users_profile())"
    )
    environment = os.environ | dict.fromkeys(VARIABLES, "theirs.xml") | {"RMW_IMPLEMENTATION": middleware}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == f"rmw_fastrtps_cpp {LOOPBACK_PROFILE}\n"


def test_the_messages_and_what_launch_imports_need_none_of_our_requirements():
    script = (
        "import sys, f2mf_ros.msg, f2mf_ros.nodes.support.rviz, f2mf_ros.nodes.support.parameter_files;"
        "print(*{'torch', 'cv2', 'pydantic', 'av', 'rosbags', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"
