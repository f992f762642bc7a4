"""Objects and grids through `Pipeline`. test/scene/ has the tests of their accuracy."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from f2mf_ros.errors import F2MFError
from f2mf_ros.runtime import Camera, Pipeline
from f2mf_ros.runtime.sinks import BagSink
from f2mf_ros.scene import SceneTracker
from support.drives import MS, street, street_frames

SIZE = (180, 320)


def drive(pipeline, count):
    for i, frame in enumerate(street_frames(count, SIZE)):
        yield pipeline.step(frame.rgb, frame.stamp_ns, pose=street(SIZE).pose(i / 10))


def with_camera(pipeline):
    return Pipeline(engine=pipeline.engine, camera=Camera(k=street(SIZE).camera.k, pose=street(SIZE).camera.pose))


def test_objects_keep_their_ids_and_are_in_metres_with_a_camera(pipeline):
    result = list(drive(with_camera(pipeline), 8))[-1]
    forecast, truth = result.forecasts[1], np.array([o.position for o in street(SIZE).objects(0.7)])
    assert [o.id for o in forecast.objects] == [o.id for o in result.objects]
    nearest = min(result.objects, key=lambda o: np.hypot(*o.position))
    assert np.linalg.norm(truth - nearest.position, axis=1).min() < 2
    assert {-1, 0} < set(np.unique(forecast.grid.cells))
    assert result.grid.cells.shape == forecast.grid.cells.shape


def test_without_a_camera_there_are_boxes_and_no_metres(pipeline):
    result = list(drive(pipeline, 5))[-1]
    assert result.objects
    assert (result.objects[0].position, result.forecasts[0].grid) == (None, None)


def test_camera_height_completes_a_camera_that_has_no_pose(pipeline):
    camera = street(SIZE).camera
    lens, height = Camera(camera.k), camera.pose[2, 3]
    scene = list(drive(Pipeline(engine=pipeline.engine, camera=lens, camera_height=height), 18))[-1].scene
    assert scene.camera.pose[2, 3] == pytest.approx(height)
    with pytest.raises(F2MFError, match="camera_height"):
        Pipeline(engine=pipeline.engine, camera_height=-1)
    with pytest.raises(F2MFError, match="must be a Camera"):
        Pipeline(engine=pipeline.engine, camera=camera.k)


def test_objects_do_not_depend_on_when_they_are_read(pipeline):
    at_once = [[(o.id, o.box) for o in result.objects] for result in drive(pipeline, 14)]
    pipeline.reset()
    backwards = list(drive(pipeline, 14))[::-1]
    assert [[(o.id, o.box) for o in result.objects] for result in backwards] == at_once[::-1]


def test_the_tracker_runs_only_for_a_reader_and_catches_up_on_one_second(pipeline, monkeypatch):
    stamps, step = [], SceneTracker.step
    monkeypatch.setattr(
        SceneTracker, "step", lambda self, frame, *a, **k: stamps.append(frame.stamp_ns) or step(self, frame, *a, **k)
    )
    for result in drive(pipeline, 14):
        assert result.labels.any()
    assert stamps == []
    assert result.objects
    assert stamps == [result.stamp_ns - age * 100 * MS for age in range(10, -1, -1)]


def test_a_repeated_frame_shows_the_objects_of_the_frame_that_it_repeats(pipeline):
    result, frame = list(drive(pipeline, 5))[-1], street_frames(5, SIZE)[-1]
    assert pipeline.process(replace(frame, stamp_ns=frame.stamp_ns + 50 * MS)).objects is result.objects


def test_a_written_bag_has_the_objects_and_the_grids(pipeline, tmp_path):
    pipeline = with_camera(pipeline)
    with closing(BagSink(tmp_path / "bag", pipeline, ())) as sink:
        for frame, result in zip(street_frames(5, SIZE), drive(pipeline, 5), strict=True):
            sink.write(frame, result)
    with AnyReader([tmp_path / "bag"]) as reader:
        last = {link.topic: reader.deserialize(data, link.msgtype) for link, _, data in reader.messages()}
    assert [track.id for track in last["/f2mf/objects"].objects] == [o.id for o in result.objects]
    assert np.array_equal(last["/f2mf/forecast/t540/grid"].data, result.forecasts[1].grid.cells.ravel())
    assert {"/f2mf/present/grid", "/f2mf/obstacles", "/f2mf/objects/markers"} < set(last)
