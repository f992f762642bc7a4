"""Parameters, the lifecycle and `f2mf doctor`."""

import ast
import re
import sys
import time
from itertools import cycle
from pathlib import Path

import pytest
import yaml
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.lifecycle import LifecycleNode
from rclpy.parameter import Parameter
from sensor_msgs.msg import CompressedImage

import f2mf_ros.nodes
from f2mf_ros.errors import F2MFError
from f2mf_ros.msg import Forecast
from f2mf_ros.nodes.support.node import every
from f2mf_ros.nodes.support.outputs import FILL
from f2mf_ros.nodes.support.parameters import (
    FIELDS,
    CameraParameters,
    FlowParameters,
    ForecasterParameters,
    markdown_table,
)
from f2mf_ros.system.resources import SHARE
from support.drives import street_frames
from support.encoded import packets
from support.ros import PATIENCE_S, Camera, image_of, pixels

FRAMES = street_frames(7)
OTHER_RELEASES_NAMES = {
    "_set_parameters",
    "_set_parameters_atomically",
    "_parameters_callbacks",
    "_on_set_parameters_callbacks",
    "_pre_set_parameters_callbacks",
    "_post_set_parameters_callbacks",
    "_declare_parameter_common",
    "_logger_service",
    "_type_description_service",
}


def set_parameter(probe, node, name, value):
    return probe.call(
        SetParameters, f"{node}/set_parameters", parameters=[Parameter(name, value=value).to_parameter_msg()]
    ).results[0]


def test_the_parameter_file_and_the_docs_follow_the_declarations():
    listed = yaml.safe_load((SHARE / "config" / "params.yaml").read_text())["/**"]["ros__parameters"]
    declared = CameraParameters().model_dump() | ForecasterParameters().model_dump() | FlowParameters().model_dump()
    assert listed == declared | {"use_sim_time": False, "flow": False}
    assert markdown_table() in (Path(__file__).parents[2] / "docs" / "parameters.md").read_text()


@pytest.mark.parametrize(
    ("executable", "parameters", "words"),
    [
        ("player_node", {"sorce": "x"}, "did you mean source?"),
        ("player_node", {"rate": -1}, "rate cannot be -1"),
        ("player_node", {"source": "nowhere.bag"}, "nowhere.bag does not exist"),
        ("perception_node", {"device": "cuda:99"}, "cuda:99 was asked for"),
        ("forecaster_node", {"weights": "nowhere"}, "one of: default"),
        ("flownet_node", {"flow_weights": "nowhere"}, "flow weights nowhere do not exist"),
        ("perception_node", {"cameras": "[front]"}, "must look like front=/camera/image_raw"),
        ("camera_node", {"labels": "mine", "segmenter": "mine.onnx", "classes": "a,b"}, "not both"),
        ("camera_node", {"segmenter": "external", "classes": "a,b"}, "set labels"),
        ("camera_node", {"road_classes": "road"}, "are for your own segmenter"),
    ],
)
def test_a_bad_setting_is_refused_with_the_cause(probe, executable, parameters, words):
    with pytest.raises(F2MFError, match=re.escape(words)):
        probe.start(executable, **parameters)


def parameter_file(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    return "--params-file", tmp_path / "mine.yaml"


@pytest.mark.parametrize(
    ("key", "setting", "owner"),
    [
        ("forecaster", "horizons: [0.3]", "forecaster"),
        ("/forecaster", "horizons: [0.3]", "forecaster"),
        ("perception_node", "horizons: [0.3]", "forecaster"),
        ("f2mf_ros", "crop: [0, 0, 1, 0.8]", "camera"),
        ("NAMESPACE/camera_node", "device: cpu", "camera"),
        ("NAMESPACE/camera", "horizons: [0.3]", "forecaster"),
        ("NAMESPACE/perception", "weights: rn18", "camera"),
    ],
)
def test_a_key_that_would_not_reach_its_node_is_refused_with_one_that_does(probe, tmp_path, key, setting, owner):
    namespace = probe.get_namespace()
    file = parameter_file(tmp_path, f"{key.replace('NAMESPACE', namespace)}:\n  ros__parameters:\n    {setting}\n")
    with pytest.raises(F2MFError, match=f"mine.yaml sets .* or {namespace}/{owner}$"):
        probe.start("perception_node", *file, autostart=False)


def test_a_file_may_hold_other_nodes_nested_keys_and_whole_numbers_in_lists(probe, tmp_path):
    text = f"""
        camera:  # a driver
          ros__parameters: {{device: /dev/video0, exposure: 3}}
        /elsewhere/forecaster:
          ros__parameters: {{horizons: [0.9]}}
        {probe.get_namespace().strip("/")}:
          camera:
            ros__parameters: {{crop: [0, 0, 1, 0.8], mask: "no", autostart: false}}
        /**/forecaster:
          ros__parameters: {{camera_height: 2, autostart: false}}
    """
    running = probe.start("perception_node", *parameter_file(tmp_path, text), horizons="[0.5, 1]")
    camera, forecaster = running["camera"].settings, running["forecaster"].settings
    assert (camera.crop, camera.mask, camera.device) == ([0, 0, 1, 0.8], "no", "auto")
    assert (forecaster.horizons, forecaster.camera_height) == ([0.5, 1], 2)


def test_a_later_setting_for_all_nodes_wins_over_a_node_s_own_section(probe, tmp_path):
    text = "/**: {ros__parameters: {autostart: false}}\n/**/forecaster: {ros__parameters: {horizons: [0.9], mask: a}}"
    (tmp_path / "launch").write_text("/**:\n  ros__parameters:\n    horizons: !!python/tuple\n    - 0.3\n")
    files = *parameter_file(tmp_path, text), "--params-file", tmp_path / "launch"
    settings = probe.start("forecaster_node", *files, mask="b")["forecaster"].settings
    assert (settings.horizons, settings.mask) == ([0.3], "b")


def test_our_nodes_keep_clear_of_the_names_in_rclpy_s(ros):
    """rclpy's private names differ between releases, so those of Humble and Kilted are listed too."""
    theirs = set(dir(plain := LifecycleNode("plain"))) | OTHER_RELEASES_NAMES
    plain.destroy_node()
    hooks = {"__init__", "on_configure", "on_activate", "on_deactivate", "on_cleanup", "on_shutdown"}
    sources = [*Path(f2mf_ros.nodes.__file__).parent.rglob("*.py")]
    classes = [
        tree for path in sources for tree in ast.walk(ast.parse(path.read_text())) if isinstance(tree, ast.ClassDef)
    ]
    nodes = [tree for tree in classes if any("Node" in ast.unparse(base) for base in tree.bases)]
    assert len(nodes) >= 7
    for tree in nodes:
        ours = {part.name for part in tree.body if isinstance(part, ast.FunctionDef)}
        ours |= {
            part.attr
            for part in ast.walk(tree)
            if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store) and ast.unparse(part.value) == "self"
        }
        assert ours & theirs <= hooks, tree.name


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


def test_doctor_checks_the_machine_and_a_video_topic(probe, tiny_weights):
    topic, encoded = f"{probe.get_namespace()}/image", cycle(packets("h265", count=20))
    publisher = probe.create_publisher(CompressedImage, "image", 100)
    stamped = lambda: CompressedImage(header=FILL.header(time.time_ns(), ""), format="h265", data=next(encoded)[1])  # noqa: E731
    timer = every(probe, 0.05, lambda: publisher.publish(stamped()))
    well = probe.run("f2mf", "doctor", "--topic", topic, "--weights", tiny_weights)
    impatient = "from f2mf_ros.nodes import doctor; doctor.LISTEN_S = 3; from f2mf_ros.cli.main import main; main()"
    ill = probe.run(sys.executable, "-c", impatient, "doctor", "--topic", "/wrong", "--weights", "nowhere")
    assert (well.popen.wait(PATIENCE_S), ill.popen.wait(PATIENCE_S)) == (0, 1)
    timer.cancel()
    checks = [line[5:14].strip() for line in well.log.splitlines() if line[:4] in ("ok  ", "note")]
    assert checks == ["Python", "torch", "CUDA", "weights", "ROS", "DDS", "camera"]
    assert "160x96" in well.log
    assert ill.log.count("FAIL") == 2
    assert f"the image topics are: {topic}" in ill.log
