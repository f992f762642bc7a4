"""Geometry in, and objects, grids and obstacles out."""

import math
from dataclasses import replace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from nav_msgs.msg import OccupancyGrid, Odometry
from sensor_msgs.msg import CameraInfo, PointCloud2
from visualization_msgs.msg import MarkerArray

from f2mf_ros.io.transforms import pose_matrix
from f2mf_ros.msg import Forecast, Objects
from f2mf_ros.nodes.support.map_info import camera_info
from f2mf_ros.nodes.support.outputs import FILL, latched
from f2mf_ros.nodes.support.side_outputs import link, odometry
from f2mf_ros.scene import SceneTracker
from support.drives import MS, street, street_frames
from support.ros import Camera, image_of, stamps, until

SIZE = (360, 640)
FRAMES = street_frames(8, SIZE)
METRIC_TOPICS = {
    "objects/markers": MarkerArray,
    "obstacles": PointCloud2,
    "present/grid": OccupancyGrid,
    "forecast/t540/grid": OccupancyGrid,
}


def tf_message():
    return pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs is not installed").TFMessage


def test_nothing_is_tracked_until_somebody_subscribes_and_diagnostics_say_what_metres_need(probe, monkeypatch):
    steps, step = [], SceneTracker.step
    monkeypatch.setattr(SceneTracker, "step", lambda *given, **more: steps.append(1) or step(*given, **more))
    forecasts = probe.listen("forecast/t540", Forecast)
    probe.start("perception_node", device="cpu")
    camera = Camera(probe)
    camera.stream(FRAMES, lambda: forecasts)
    status = probe.status("forecaster")
    assert "no CameraInfo" in status["geometry"]
    assert "metres" not in status["message"]
    assert not steps

    objects, metric = probe.listen("objects", Objects), [probe.listen(*entry) for entry in METRIC_TOPICS.items()]
    assert camera.stream_until_status(FRAMES, "forecaster", "no CameraInfo")["level"] >= DiagnosticStatus.WARN
    info = camera_info(FILL.header(0, "camera"), SIZE, street(SIZE).camera)
    probe.create_publisher(CameraInfo, "camera_info", latched()).publish(info)  # only once
    camera.stream_until_status(FRAMES, "forecaster", "set camera_height")
    state = camera.stream(FRAMES, lambda: objects[-1].objects)[0].states[0]
    assert state.right > state.left
    assert math.isnan(state.x)
    assert not objects[-1].metric
    assert not any(metric)


@pytest.mark.parametrize(
    ("executables", "tf_topic"), [(["perception_node"], "/tf"), (["camera_node", "forecaster_node"], "/tf_static")]
)
def test_camera_info_tf_and_odometry_give_the_pipeline_s_objects_and_grids(probe, pipeline, executables, tf_topic):
    scene, kind = street(SIZE), tf_message()
    lens = replace(scene.camera, vehicle_frame="base_link")
    frame_id = f"camera_{len(executables)}"  # TF is shared by all tests.
    frames = [replace(f, frame_id=frame_id, camera=lens, pose=scene.pose(i / 10)) for i, f in enumerate(FRAMES)]
    info, odom = probe.create_publisher(CameraInfo, "camera_info", 10), probe.create_publisher(Odometry, "wheels", 10)
    tf = probe.create_publisher(kind, tf_topic, latched())
    for executable in executables:
        probe.start(executable, device="cpu", odom="wheels")
    camera = Camera(probe)

    def send_geometry():
        info.publish(camera_info(FILL.header(0, frame_id), SIZE, lens))
        tf.publish(kind(transforms=[link(FILL.header(0, "base_link"), frame_id, lens.pose)]))

    statuses = probe.statuses["forecaster"]
    has_geometry = lambda: statuses and "t180_miou" in statuses[-1] and "geometry" not in statuses[-1]  # noqa: E731
    # Other pictures than those below, which would otherwise count as repeated, depending on where this stream stops.
    mirrored = [replace(frame, rgb=frame.rgb[:, ::-1].copy()) for frame in frames]
    camera.stream(mirrored, lambda: send_geometry() or has_geometry())
    probe.status("forecaster", state="no input")
    objects, heard = probe.listen("objects", Objects), {t: probe.listen(t, k) for t, k in METRIC_TOPICS.items()}
    for frame in frames:  # These stamps are far older, so all starts again.
        odom.publish(odometry(frame.stamp_ns, "base_link", frame.pose))
        probe.settle()
        camera.send(image_of(frame))
        until(lambda frame=frame: stamps(objects[-1:]) == [frame.stamp_ns])
        result = pipeline.process(frame)
        wanted = sorted(tuple(entry.position) for entry in result.objects)
    got = sorted((track.states[0].x, track.states[0].y) for track in objects[-1].objects)
    assert got
    np.testing.assert_allclose(got, wanted, rtol=0.05, atol=0.2)
    assert objects[-1].header.frame_id == "base_link"
    assert [state.horizon for state in objects[-1].objects[0].states] == pytest.approx([0, 0.18, 0.54])
    grids = heard["forecast/t540/grid"]
    until(lambda: stamps(grids[-1:]) == stamps(objects[-1:]))
    assert (np.abs(np.array(grids[-1].data) - result.forecasts[1].grid.cells.ravel()) < 30).mean() > 0.95
    assert heard["obstacles"][-1].width
    assert heard["objects/markers"][-1].markers
    assert probe.status("forecaster")["ego-motion"] == "odometry"


def test_the_player_publishes_the_street_s_geometry_with_the_stamps_of_its_pictures(probe):
    infos, poses = probe.listen("camera_info", CameraInfo), probe.listen("wheels", Odometry)
    probe.start("player_node", odom="wheels")
    images = probe.listen("image")
    until(lambda: len(images) > 5)
    assert set(stamps(images[2:5])) <= set(stamps(infos)) & set(stamps(poses))
    assert infos[0].k[0] > 0
    assert poses[-1].pose.pose.position.x > poses[0].pose.pose.position.x


def test_the_player_replays_a_bag_s_geometry_on_the_pictures_timeline(probe, data):
    kind = tf_message()
    infos, poses = probe.listen("camera_info", CameraInfo), probe.listen("/odom", Odometry)
    moving, static = probe.listen("/tf", kind), probe.listen("/tf_static", kind, latched(10))
    probe.start("player_node", source=data / "odometry" / "kitti_0005", rate=2)
    images = probe.listen("image")
    until(lambda: len(images) > 8)
    assert set(stamps(images[2:6])) <= set(stamps(infos))
    for heard in (stamps(poses), [stamp for message in moving for stamp in stamps(message.transforms)]):
        assert all(any(0 < other - stamp < 10 * MS for other in heard) for stamp in stamps(images[2:6]))
    assert images[0].header.frame_id in {entry.child_frame_id for entry in static[-1].transforms}


def test_a_real_drive_is_forecast_through_the_nodes(probe, data):
    forecasts, objects = probe.listen("forecast/t540", Forecast), probe.listen("objects", Objects)
    probe.start("perception_node", source=data / "odometry" / "kitti_0005", rate=0, use_sim_time=True, device="cpu")
    until(lambda: len(forecasts) > 10)
    status = probe.status("forecaster")
    assert float(status["t540_miou"]) > float(status["t540_copy_miou"])
    assert (status["geometry"], status["ego-motion"]) == ("known", "odometry")
    assert any(track.class_name == "bicyclist" and 4 < track.states[0].x < 12 for track in objects[8].objects)


@pytest.mark.parametrize("angle", [0, 1e-9, 0.3, 2.5, math.pi])
def test_a_pose_survives_its_message(angle):
    pose = street().camera.pose @ np.array(
        [
            [math.cos(angle), -math.sin(angle), 0, 1],
            [math.sin(angle), math.cos(angle), 0, 2],
            [0, 0, 1, 3],
            [0, 0, 0, 1],
        ]
    )
    transform = link(FILL.header(0, "a"), "b", pose).transform
    np.testing.assert_allclose(pose_matrix(transform.translation, transform.rotation), pose, atol=1e-5)
