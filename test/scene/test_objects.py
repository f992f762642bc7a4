import math
from collections import defaultdict
from dataclasses import replace

import cv2
import numpy as np
import pytest

from f2mf_ros.classes import CAMVID, Classes
from f2mf_ros.frame import Camera, Frame
from f2mf_ros.scene import SceneTracker
from f2mf_ros.scene.tracks import overlaps
from support.streets import FPS, SIZE, drive, errors, nearest_point, plain_to_see, street, track
from support.yard import BUILDING, CAR, ROAD, car, person, yard


@pytest.fixture(scope="module")
def scenes():
    return track(drive())


def index_of(box, scene):
    scores = overlaps(box[None], np.array([item.box for item in scene.objects()]))[0]
    assert scores.max() > 0.6
    return scores.argmax()


def test_each_road_user_has_one_id_its_class_and_its_metres(scenes):
    ids = defaultdict(set)
    for i, scene in enumerate(scenes):
        for user, box in plain_to_see(i):
            item = scene.objects()[index_of(box, scene)]
            assert item.class_name == user.class_name
            assert item.class_name != "car" or item.height == pytest.approx(user.height, rel=0.15)
            ids[user.panel].add(item.id)
    assert len(ids) >= 3 and all(len(own) == 1 for own in ids.values())
    ranges, velocities = errors(scenes)
    # One row of pixels is 4% of the range of the car ahead.
    assert np.median(ranges) < 0.05 and ranges.max() < 0.13 and np.median(velocities) < 0.33


def test_the_truth_lies_within_the_uncertainty_which_widens_with_time_and_range(scenes):
    distances, spreads = [], []
    for i, scene in list(enumerate(scenes))[3:]:
        for user, box in plain_to_see(i):
            now, later = (scene.objects(horizon)[index_of(box, scene)] for horizon in (0, 1))
            error = later.position - nearest_point(user) - user.velocity
            distances.append(math.sqrt(error @ np.linalg.solve(later.covariance, error)))
            assert later.id == now.id and later.covariance.trace() > now.covariance.trace()
            spreads.append((np.hypot(*now.position), now.covariance.trace()))
    assert np.mean(np.array(distances) < 2.45) > 0.9
    assert np.corrcoef(np.transpose(spreads))[0, 1] > 0.6


@pytest.mark.parametrize("camera", [street().camera, None, Camera(street().camera.k)])
def test_boxes_are_forecast_with_or_without_geometry(camera):
    scenes, ours, still = track([replace(frame, camera=camera, pose=None) for frame in drive()]), [], []
    for i in range(8, len(scenes) - FPS // 2):
        later = {user.panel: box for user, box in plain_to_see(i + FPS // 2)}
        for user, box in plain_to_see(i):
            if user.panel in later:
                forecast = scenes[i].objects(0.5)[index_of(box, scenes[i])]
                ours.append(np.abs(forecast.box - later[user.panel]).mean())
                still.append(np.abs(box - later[user.panel]).mean())
    assert np.mean(ours) < 0.3 * np.mean(still)
    scene = scenes[-1]
    if camera is None or camera.pose is None:
        assert ("lens" if camera is None else "mounting") in scene.status.missing
        assert scene.grid() is None and scene.camera is None and scene.movement is None
        assert all(item.position is None and item.velocity is None for item in scene.objects(0.5))


def test_any_segmenter_will_do_given_its_road_and_moving_classes():
    classes = Classes(("stuff", "lorry park", "thing", "tarmac"), ((0, 0, 0),) * 4, moving=(2,), road=(3,))
    table = np.array([255, 0, 0, 3, 3, 0, 0, 0, 2, 2, 2], np.uint8)
    theirs = track([replace(frame, labels=table[frame.labels[::2, ::2]]) for frame in drive()], classes)
    assert {item.class_name for item in theirs[-1].objects()} == {"thing"}
    assert np.median(errors(theirs)[0]) < 0.06


@pytest.mark.parametrize(
    ("shapes", "nearest"),
    [
        ([person(9, 1), person(9, 1.5), person(9, 2)], [(9, 1), (9, 1.5), (9, 2)]),
        ([car(13, -3.5), car(7.5, -3.5)], [(13, -2.6), (7.5, -2.6)]),
        ([car(12, 1), car(12, -0.8)], [(12, 0.1), (12, 0)]),
        ([car(8, -3.5)], [(8, -2.6)]),
    ],
    ids=["side by side", "parked in a row", "abreast", "one car stays whole"],
)
def test_touching_road_users_come_apart(shapes, nearest):
    frame = yard(0, *shapes)
    assert cv2.connectedComponents((frame.labels >= CAR).astype(np.uint8))[0] == 2
    positions = np.array([item.position for item in track([frame])[0].objects()])
    assert len(positions) == len(nearest)
    assert np.linalg.norm(positions[:, None] - nearest, axis=2).min(0).max() < 1.2


def test_someone_who_passes_behind_a_kiosk_keeps_their_id_and_stays_in_the_forecast():
    kiosk = BUILDING, [(9, y, z) for y in (-0.6, 0.6) for z in (0, 2.5)]
    scenes = track([yard(i, person(12, 3 - 0.15 * i), kiosk) for i in range(36)])
    assert {item.id for scene in scenes for item in scene.objects(1.0)} == {1}
    assert all(len(scene.objects(1.0)) == 1 for scene in scenes)
    hidden = scenes[20].objects()[0]
    assert not hidden.visible and hidden.position == pytest.approx((12, 0), abs=0.6)
    assert scenes[-1].objects()[0].visible


def test_what_vanishes_in_plain_view_is_soon_dropped():
    scenes = track([yard(i, *[person(9, 0)] * (i < 10)) for i in range(16)])
    assert [len(scene.objects()) for scene in scenes[9:]] == [1, 1, 1, 1, 0, 0, 0]


def test_time_to_contact_is_finite_only_on_a_collision_course():
    scene = track([yard(i, car(20 - 0.5 * i, 0), car(20 - 0.5 * i, 5)) for i in range(16)])[-1]
    ahead, beside = np.argsort([item.position[1] for item in scene.objects()])
    assert scene.objects()[ahead].time_to_contact == pytest.approx(12.5 / 5, rel=0.12)
    assert scene.objects(1.0)[ahead].time_to_contact == pytest.approx(scene.objects()[ahead].time_to_contact - 1)
    assert scene.objects()[beside].time_to_contact == math.inf


def test_a_gap_or_a_rewind_starts_afresh_and_no_id_is_used_again():
    frames = drive(frames=20)
    scenes = track([*frames[:3], *frames[17:], *frames[:3]])
    ids = [{item.id for item in scenes[i].objects()} for i in (2, 3, 6)]
    assert all(ids) and len(set.union(*ids)) == sum(map(len, ids))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(6))
def test_any_label_map_at_any_size_gives_finite_results(seed):
    rng, tracker = np.random.default_rng(seed), SceneTracker(CAMVID)
    size = [(1, 2), (2, 300), (300, 3), (97, 131), (720, 1280), SIZE][seed]
    camera = replace(street().camera, model=("plumb_bob", "equidistant")[seed % 2])
    for i, grain in enumerate((1, 1, 3, 9, 9, 30, 200, 1)):
        coarse = rng.choice([*range(11), ROAD, ROAD, CAR, 255], (grain, grain)).astype(np.uint8)
        upper = coarse[: grain // 2]
        upper[np.isin(upper, CAMVID.road)] = CAR
        labels = cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_NEAREST)
        rgb = rng.integers(0, 256 if i % 3 else 1, (*size, 3), np.uint8)
        scene = tracker.step(Frame(rgb, i * 50_000_000, camera=camera), labels)
        for item in scene.objects() + scene.objects(1.0):
            left, top, right, bottom = np.round(item.box, 6)
            assert 0 <= left <= right <= size[1] and 0 <= top <= bottom <= size[0]
            assert not scene.status.metric or np.isfinite([*item.position, *item.velocity, *item.covariance.flat]).all()
        if scene.status.metric:
            assert scene.grid(1.0).cells.min() >= -1 and scene.grid(1.0).cells.max() <= 100
            assert np.isfinite(scene.obstacles([1.0])).all() and np.isfinite(scene.free_space()).all()
