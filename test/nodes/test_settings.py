"""Parameters, the lifecycle and `f2mf doctor`."""

import os
import time
from pathlib import Path

import pytest
import yaml
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter

from f2mf_ros.msg import Forecast
from f2mf_ros.nodes.parameters import FIELDS, CameraParameters, FlowParameters, ForecasterParameters, markdown_table
from f2mf_ros.system.resources import SHARE
from support.drives import street_frames
from support.ros import Camera, image_of, pixels

FRAMES = street_frames(7)


def set_parameter(probe, node, name, value):
    return probe.call(
        SetParameters, f"{node}/set_parameters", parameters=[Parameter(name, value=value).to_parameter_msg()]
    ).results[0]


def test_the_parameter_file_and_the_docs_follow_the_declarations():
    listed = yaml.safe_load((SHARE / "config" / "params.yaml").read_text())["/**"]["ros__parameters"]
    declared = CameraParameters().model_dump() | ForecasterParameters().model_dump() | FlowParameters().model_dump()
    assert listed == declared | {"use_sim_time": False, "flow": False}
    assert markdown_table() in (Path(__file__).parents[2] / "docs" / "ros.md").read_text()


@pytest.mark.parametrize(
    ("executable", "parameters", "words"),
    [
        ("player_node", {"sorce": "x"}, "did you mean source?"),
        ("player_node", {"rate": -1}, "rate cannot be -1"),
        ("player_node", {"source": "nowhere.bag"}, "nowhere.bag does not exist"),
        ("perception_node", {"device": "cuda:99"}, "cuda:99 was asked for"),
        ("forecaster_node", {"weights": "nowhere"}, "one of: default"),
    ],
)
def test_a_bad_setting_ends_the_process_with_one_line(probe, executable, parameters, words):
    process = probe.start(executable, **parameters)
    assert process.popen.wait(60) == 2
    (line,) = process.log.splitlines()
    assert words in line


def test_horizons_and_the_threshold_change_while_running(probe, tiny_weights):
    forecasts = probe.listen("forecast/t300", Forecast)
    probe.start("perception_node", "--params-file", SHARE / "config" / "params.yaml", weights=tiny_weights)
    camera = Camera(probe)
    assert "not for 3 s" in set_parameter(probe, "forecaster", "horizons", [3.0]).reason
    assert "unconfigured" in set_parameter(probe, "camera", "device", "cpu").reason
    assert not set_parameter(probe, "camera", "confidence_threshold", 2.0).successful
    assert set_parameter(probe, "forecaster", "horizons", [0.3]).successful
    assert not (pixels(camera.stream(FRAMES, lambda: forecasts)[-1].labels) == 255).any()
    assert not probe.count_publishers(probe.resolve_topic_name("forecast/t180"))
    assert set_parameter(probe, "forecaster", "confidence_threshold", 1).successful
    camera.stream(FRAMES, lambda: (pixels(forecasts[-1].labels) == 255).mean() > 0.9)
    (descriptor,) = probe.call(DescribeParameters, "camera/describe_parameters", names=["bit_depth"]).descriptors
    assert (descriptor.description, descriptor.integer_range[0].to_value) == (FIELDS["bit_depth"].description, 16)


def test_a_lifecycle_manager_can_drive_it(probe, tiny_weights):
    def go(*labels):
        return all(
            probe.call(ChangeState, "camera/change_state", transition=Transition(label=label)).success
            for label in labels
        )

    labels = probe.listen("present/labels")
    probe.start("camera_node", autostart=False, weights="nowhere")
    assert probe.call(GetState, "camera/get_state").current_state.label == "unconfigured"
    assert not go("configure")
    probe.status("camera", "nowhere", state="failed")
    assert set_parameter(probe, "camera", "weights", str(tiny_weights)).successful
    assert go("configure", "activate")
    camera = Camera(probe)
    camera.stream(FRAMES, lambda: labels)
    assert go("deactivate")
    probe.status("camera", state="inactive")
    labels.clear()
    camera.publisher.publish(image_of(FRAMES[0]))
    time.sleep(0.5)
    assert not labels
    assert go("cleanup", "configure", "activate")
    assert camera.stream(FRAMES, lambda: labels)


def test_doctor_checks_the_machine_and_a_camera(probe):
    probe.start("player_node")
    topic = f"{probe.get_namespace()}/image"
    well = probe.run("f2mf", "doctor", "--topic", topic)
    assert well.popen.wait(60) == 0
    assert [line[5:14].strip() for line in well.log.splitlines() if line[:4] in ("ok  ", "note")] == [
        "Python",
        "torch",
        "CUDA",
        "weights",
        "ROS",
        "DDS",
        "camera",
    ]
    assert "640x360" in well.log
    ill = probe.run("f2mf", "doctor", "--topic", "/wrong", "--weights", "nowhere")
    assert ill.popen.wait(60) == 1
    assert ill.log.count("FAIL") == 2
    assert f"the image topics are: {topic}" in ill.log


def test_the_executables_find_their_python_when_its_environment_is_not_active(probe, monkeypatch):
    if not os.environ.get("VIRTUAL_ENV"):
        pytest.skip("torch is not in a virtual environment")
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    process = probe.start("camera_node")
    process.says("ready")
    assert "running on" in process.log
