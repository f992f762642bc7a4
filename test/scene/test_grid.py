from dataclasses import replace

import numpy as np
import pytest

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.scene.grid import OCCUPIED
from support.streets import FPS, drive, nearest_point, plain_to_see, street, track
from support.yard import BUILDING, car, person, project, row_at, yard


def distances(points, to):
    return np.hypot(*(points[:, :2] - to).T)


def test_only_ground_that_is_seen_is_free():
    wall = BUILDING, [(10, y, z) for y in (3, 5) for z in (0, 3)]
    frames = [yard(i, car(10, -3), wall) for i in range(4)]
    for frame in frames:
        frame.labels[row_at(6) :] = UNLABELLED
    scene = track(frames)[-1]
    for grid in (scene.grid(), scene.grid(1.0)):
        assert grid.cells.dtype == np.int8 and grid.at(8, 1.5) == grid.at(25, 1) == 0
        assert grid.at(10.5, -3) == 100 and max(grid.at(x, 4) for x in (9.8, 10, 10.2)) == 100
        hidden, out_of_view, under_the_bonnet = [(20, -6), (15, 6)], [(6, 8), (-2, 0), (99, 0)], [(5.3, 0)]
        assert {grid.at(*point) for point in hidden + out_of_view + under_the_bonnet} == {-1}
        assert not ((scene.grid().cells == -1) & (grid.cells >= 0) & (grid.cells < OCCUPIED)).any()


def test_a_walker_is_marked_where_they_go_and_more_widely_the_later_and_the_farther():
    near, far = (track([yard(i, person(x, 3 - 0.15 * i)) for i in range(11)])[-1] for x in (9, 20))
    assert near.grid().at(8.9, 1.5) == near.grid(1.0).at(8.9, 0) == 100
    assert near.grid().at(9, 0) == 0 and near.grid(1.0).at(9, 1.7) < OCCUPIED
    areas = [((grid.cells > 0) & (grid.cells < 100)).sum() for grid in (near.grid(), near.grid(1.0), far.grid())]
    assert areas[0] < min(areas[1:])
    cloud = near.obstacles([0.5, 1.0])
    assert max(distances(cloud, (9.1, y)).min() for y in np.linspace(0, 1.5, 7)) < 0.25
    assert distances(cloud, (9, 1)).max() < 2.5


def test_free_space_ends_at_the_first_obstacle():
    points = track([yard(0, car(10, 0))])[0].free_space()
    bearings = np.abs(points[:, 1] / points[:, 0])
    assert points[bearings < 0.08, 0] == pytest.approx(10, abs=0.4)
    assert distances(points[bearings > 0.12], (0, 0)).min() > 30


def test_on_the_street_road_users_are_marked_and_our_own_path_is_not():
    marked = []
    for i, scene in list(enumerate(track(drive())))[5:]:
        grid, then = scene.grid(1.0), np.linalg.solve(street().pose(i / FPS), street().pose(i / FPS + 1))
        assert all(grid.at(*then[:2, 3] + (x, y)) < OCCUPIED for x in (-1, 0, 1, 2) for y in (-0.8, 0, 0.8))
        cells = (np.argwhere(grid.cells >= OCCUPIED)[:, ::-1] + 0.5) * grid.resolution + grid.origin
        marked += [distances(cells, nearest_point(user) + user.velocity).min() < 0.5 for user, _ in plain_to_see(i)]
    assert np.mean(marked) > 0.95


def test_metres_are_in_the_vehicles_frame_wherever_the_camera_sits_and_looks():
    rear = np.c_[np.diag([-1, -1, 1, 1])[:, :3], (-1, 0.5, 0, 1)] @ street().camera.pose
    frames = [replace(yard(i, person(9, 2)), camera=replace(street().camera, pose=rear)) for i in range(3)]
    scene = track(frames)[-1]
    assert scene.objects()[0].position == pytest.approx((-10, -1.5), abs=0.3)
    assert (scene.grid().at(-10.1, -1.5), scene.grid().at(-10, 2), scene.grid().at(5, 0)) == (100, 0, -1)
    feet, sky = scene.ground_points(project([(9, 2, 0), (9, 2, 3)]))
    assert feet == pytest.approx((-10, -1.5), abs=0.2) and np.isnan(sky).all()


def test_a_later_step_changes_no_scene():
    alone, followed = track(drive(frames=6))[5], track(drive(frames=12))[5]
    np.testing.assert_array_equal(followed.grid(0.5).cells, alone.grid(0.5).cells)
    assert [item.box for item in followed.objects(0.5)] == [item.box for item in alone.objects(0.5)]
