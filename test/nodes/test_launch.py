import os
import re
import shutil
import signal

import pytest
import yaml

from f2mf_ros.msg import Forecast
from support.drives import street_frames, write_bag
from support.ros import Camera, stamps, until

pytest.importorskip("launch_ros", reason="launch_ros is not installed")
FRAMES = street_frames(12)


@pytest.fixture
def launch(probe, tiny_weights):
    def start(name, **arguments):
        arguments = {"namespace": probe.get_namespace(), "weights": tiny_weights} | arguments
        return probe.run(
            shutil.which("ros2"),
            "launch",
            "--noninteractive",
            "f2mf_ros",
            f"{name}.launch.py",
            *(f"{key}:={value}" for key, value in arguments.items()),
        )

    return start


def test_forecast_when_split_respawns_a_killed_node(probe, launch):
    forecasts = probe.listen("forecast/t300", Forecast)
    process = launch("forecast", image=f"{probe.get_namespace()}/cam", split="true", horizons="[0.3, 1]")
    camera = Camera(probe, "cam")
    camera.stream(FRAMES, lambda: forecasts)
    os.kill(int(re.search(r"forecaster_node-\d\]: process started with pid \[(\d+)", process.log)[1]), signal.SIGKILL)
    until(lambda: "process has died" in process.log)
    forecasts.clear()
    assert camera.stream(FRAMES, lambda: forecasts)


@pytest.mark.parametrize("split", ["false", "true"])
def test_replay(probe, launch, tmp_path, split):
    forecasts = probe.listen("forecast/t180", Forecast)
    flows = probe.listen("optical_flow/color")
    launch("replay", source=write_bag(tmp_path / "my drive: [é]", FRAMES), split=split, keep_stamps="true", flow="true")
    assert until(lambda: flows)[0].encoding == "rgb8"
    assert stamps(until(lambda: forecasts))[0] in [frame.stamp_ns for frame in FRAMES]
    until(lambda: not forecasts[-1].expired)


def test_cameras(probe, launch):
    base, forecasts = probe.get_namespace(), probe.listen("rear/forecast/t180", Forecast)
    launch("cameras", cameras=f"front={base}/a,rear={base}/b@cpu")
    assert Camera(probe, "b", prefix="rear/").stream(FRAMES, lambda: forecasts)


def test_a_bad_setting_ends_the_launch(launch):
    process = launch("replay", source="nowhere", horizon=1)
    process.popen.wait(60)
    assert "did you mean horizons?" in process.log
    assert process.log.count("nowhere does not exist") == 1


def test_rviz_gets_a_configuration_for_the_settings_in_use_and_closing_it_ends_a_replay(
    probe, launch, tmp_path, monkeypatch
):
    """In RViz2's place is a script that keeps its configuration, and ends when a file appears."""
    (index := tmp_path / "share/ament_index/resource_index/packages").mkdir(parents=True)
    (index / "rviz2").touch()
    (program := tmp_path / "lib/rviz2/rviz2").parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\ncd "{tmp_path}"; cp "$2" got.rviz; until [ -e close ]; do sleep 0.1; done\n')
    program.chmod(0o755)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path), prepend=":")
    (tmp_path / "mine.yaml").write_text("/**:\n  ros__parameters:\n    horizons: [0.1, 1]\n")
    shown = probe.listen("view/forecast/t1000/road_users")
    process = launch("replay", rviz="true", params_file=tmp_path / "mine.yaml")
    until(lambda: shown and shown[-1].encoding == "mono8")
    displays = yaml.safe_load((tmp_path / "got.rviz").read_text())["Visualization Manager"]["Displays"]
    topics = {display["Name"]: display.get("Topic", {}).get("Value") for display in displays}
    assert topics["Road users in 1 s"] == f"{probe.get_namespace()}/view/forecast/t1000/road_users"
    (tmp_path / "close").touch()
    assert process.popen.wait(60) == 0
    assert process.log.count("process has finished cleanly") == 3
