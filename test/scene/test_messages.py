from dataclasses import replace

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from f2mf_ros.classes import CAMVID
from f2mf_ros.io.bags.writer import BagWriter
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.scene.drawing import FREE, draw_from_above, draw_objects
from f2mf_ros.scene.messages import SceneMessages
from support.streets import SIZE, track
from support.yard import car, person, yard

HORIZONS = (0.18, 0.54)
COLORS = dict(zip(CAMVID.names, CAMVID.colors, strict=True))


@pytest.fixture(scope="module")
def frames():
    return [yard(i, car(16 - 0.4 * i, 0), person(9, 4)) for i in range(8)]


def through_a_bag(scene, path):
    writer = BagWriter(path / "bag")
    messages = SceneMessages(writer.filler, COLORS)
    for topic, kind in messages.topics(HORIZONS).items():
        if (message := messages.make(topic, scene, HORIZONS)) is not None:
            assert message.__msgtype__ == kind
            writer.write(topic, scene.stamp_ns, message)
    writer.close()
    with AnyReader([path / "bag"]) as reader:
        return {source.topic: reader.deserialize(data, source.msgtype) for source, _, data in reader.messages()}


def test_the_messages_hold_the_scene(frames, tmp_path):
    scene = track(frames)[-1]
    read = through_a_bag(scene, tmp_path)
    objects, grid, cloud = read["objects"], read["forecast/t540/grid"], read["obstacles"]
    assert {(stamp_ns(m.header.stamp), m.header.frame_id) for m in (objects, grid, cloud)} == {
        (scene.stamp_ns, "base_link")
    }
    assert objects.metric and len(objects.objects) == 2
    for message, item in zip(objects.objects, scene.objects(0.54), strict=True):
        state = message.states[-1]
        assert [state.horizon for state in message.states] == pytest.approx((0, *HORIZONS))
        assert (message.id, message.class_name) == (item.id, item.class_name)
        ours = (state.left, state.top, state.right, state.bottom, state.x, state.y, message.vx, message.vy, state.var_y)
        assert ours == pytest.approx((*item.box, *item.position, *item.velocity, item.covariance[1, 1]), rel=1e-5)

    np.testing.assert_array_equal(grid.data.reshape(grid.info.height, grid.info.width), scene.grid(0.54).cells)
    assert (grid.info.origin.position.x, grid.info.origin.position.y) == scene.grid(0.54).origin
    assert stamp_ns(grid.info.map_load_time) == scene.stamp_ns + 540_000_000
    np.testing.assert_array_equal(cloud.data.view(np.float32).reshape(cloud.width, 3), scene.obstacles(HORIZONS))

    clear, *markers = read["objects/markers"].markers
    assert clear.action == clear.DELETEALL
    assert {marker.ns for marker in markers} == {"vehicle", "car", "pedestrian", "captions"}
    assert any(marker.text.startswith("car") and marker.text.endswith(" s") for marker in markers)


def test_with_no_geometry_only_boxes_are_published(frames, tmp_path):
    read = through_a_bag(track([replace(frame, camera=None) for frame in frames])[-1], tmp_path)
    assert list(read) == ["objects"] and not read["objects"].metric
    state = read["objects"].objects[0].states[0]
    assert read["objects"].header.frame_id == "camera" and state.right > state.left and np.isnan(state.x)


def test_the_drawings_show_the_objects_where_they_are(frames):
    scene = track(frames)[-1]
    changed = (draw_objects(frames[-1].rgb, scene, 0.54, COLORS) != frames[-1].rgb).any(2)
    assert all(changed[int(item.box[3]), int(item.box[0])] for item in scene.objects()) and changed.mean() < 0.1
    above = draw_from_above(scene, 0.54, COLORS, (360, 360))
    rows, columns = np.nonzero((above[..., 0] > 200) & (above[..., 2] < 80))
    assert (above == FREE).all(2).mean() > 0.2
    # At 10 pixels a metre, the car is straight ahead, and the person is nearer and 4 m to the left.
    assert columns.min() == pytest.approx(140, abs=6) and rows[columns < 150].mean() > rows[columns > 160].mean()
    blind = track([replace(frames[0], camera=None)])[0]
    assert draw_from_above(blind, 0.54, COLORS, SIZE).max() > 200  # the reason, in words
