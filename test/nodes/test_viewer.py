"""RViz's configuration, and the node that feeds it."""

import time

import numpy as np
import pytest
from nav_msgs.msg import OccupancyGrid
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image
from visualization_msgs.msg import MarkerArray

from f2mf_ros.nodes import viewer
from f2mf_ros.nodes.support.drawing import ALARM
from f2mf_ros.nodes.support.outputs import FILL
from f2mf_ros.nodes.support.rviz import Layout, configuration
from support.drives import MS, street_frames
from support.ros import image_of, pixels, until

KINDS = {"Image": Image, "Map": OccupancyGrid, "MarkerArray": MarkerArray}
FRAME = street_frames(1)[0]


def displays(layout, namespace):
    return [
        entry for entry in configuration(layout, namespace)["Visualization Manager"]["Displays"] if "Topic" in entry
    ]


def has_notice(image):
    return image.encoding == "rgb8" and (pixels(image) == ALARM).all(2).any()


def test_every_display_of_the_configuration_gets_messages_that_suit_rviz(probe):
    heard = {}
    for display in displays(Layout([0.1, 0.3], [], True), probe.get_namespace()):
        topic = display["Topic"]
        qos = QoSProfile(
            depth=topic["Depth"],
            reliability=ReliabilityPolicy[topic["Reliability Policy"].upper()],
            durability=DurabilityPolicy[topic["Durability Policy"].upper()],
        )
        heard[display["Name"]] = probe.listen(topic["Value"], KINDS[display["Class"].partition("/")[2]], qos)
    probe.start("viewer_node", horizons=[0.1, 0.3], flow=True)
    probe.start("perception_node", source="street", horizons=[0.1, 0.3], flow=True, device="cpu", rate=0)
    until(lambda: all(heard.values()))
    for name, messages in heard.items():
        if isinstance(messages[0], Image):
            image = until(lambda messages=messages: not has_notice(last := messages[-1]) and last)
            assert image.step * image.height == len(image.data) == pixels(image).nbytes  # RViz ignores `step`
            assert image.encoding in ("rgb8", "mono8")
            assert name == "Legend" or (image.height, image.width) == (360, 640)
    assert {"Now", "In 0.1 s", "In 0.3 s", "Optical flow", "Legend", "Grid in 0.3 s"} <= heard.keys()


@pytest.mark.parametrize("namespace", ["", "/", "car/f2mf"])
def test_the_configuration_follows_the_cameras_and_has_a_place_for_each_panel(namespace):
    layout, prefix = Layout([0.54, 0.18], ["front", "rear"], False), "/car/f2mf" if len(namespace) > 1 else ""
    topics = {display["Name"]: display["Topic"]["Value"] for display in displays(layout, namespace)}
    assert topics["rear: In 0.18 s"] == f"{prefix}/rear/view/forecast/t180/overlay"
    assert not any("optical_flow" in topic for topic in topics.values())
    state = bytes.fromhex(configuration(layout, namespace)["Window Geometry"]["QMainWindow State"])
    places = [state.index(panel.title.encode("utf-16-be")) for panel in [*layout.pictures, layout.legend]]
    assert places == sorted(places)


def test_a_panel_that_stops_or_is_of_another_scene_says_so(probe, monkeypatch):
    shown, grids = probe.listen("view/forecast/t540/overlay"), probe.listen("view/forecast/t540/grid", OccupancyGrid)
    present, forecast = (probe.create_publisher(Image, f"{name}/overlay", 1) for name in ("present", "forecast/t540"))
    grid = probe.create_publisher(OccupancyGrid, "forecast/t540/grid", 1)
    probe.start("viewer_node")
    assert has_notice(until(lambda: shown)[0])

    def send():
        grid.publish(OccupancyGrid(header=FILL.header(FRAME.stamp_ns, "base_link"), data=[0, 100]))
        forecast.publish(image_of(FRAME))
        return grids and list(grids[-1].data) == [0, 100] and np.array_equal(pixels(shown[-1]), FRAME.rgb)

    until(send)
    until(lambda: has_notice(shown[-1]) and list(grids[-1].data) == [-1, -1])
    monkeypatch.setattr(viewer, "STALE_S", 100)  # From here on, only the stamps can make it stale.
    until(send)
    time.sleep(0.2)
    present.publish(image_of(FRAME, FRAME.stamp_ns - 200_000 * MS))
    until(lambda: has_notice(shown[-1]))
