from dataclasses import replace

import cv2
import numpy as np
import pytest

from f2mf_ros.classes import CAMVID
from f2mf_ros.frame import Camera
from f2mf_ros.scene import SceneTracker
from f2mf_ros.scene.lens import NOWHERE, Lens
from support.streets import SIZE, drive, errors, remapped, street, track

K = np.array([[330.0, 0, 190], [0, 325, 115], [0, 0, 1]])
LENSES = [
    ("plumb_bob", (-0.3, 0.1, 0.002, -0.001, -0.01)),
    ("rational_polynomial", (0.4, 0.05, 0.001, 0.001, 0.0, 0.7, 0.1, 0.01)),
    ("equidistant", (-0.03, 0.01, -0.002, 0.0)),
]
PIXELS = np.indices(SIZE)[::-1].transpose(1, 2, 0).astype(float)


@pytest.mark.parametrize(("model", "distortion"), LENSES)
def test_a_lens_projects_as_opencv_does_and_back(model, distortion):
    rays = np.c_[np.random.default_rng(0).uniform(-0.7, 0.7, (200, 2)), np.ones(200)]
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    pixels = project(rays[:, None], np.zeros(3), np.zeros(3), K, np.array(distortion))[0][:, 0]
    lens = Lens(Camera(K, distortion=distortion, model=model))
    np.testing.assert_allclose(lens.pixels(rays), pixels, atol=0.01)
    np.testing.assert_allclose(lens.rays(pixels), rays / np.linalg.norm(rays, axis=1, keepdims=True), atol=2e-4)


def test_rays_outside_a_lens_do_not_fold_back_into_the_picture():
    barrel, fisheye = Lens(Camera(K, distortion=(-0.3, 0, 0, 0))), Lens(Camera(K, model="equidistant"))
    assert (barrel.pixels(np.array([[1.8, 0, 1], [0, 0, -1]])) == NOWHERE).all()
    assert fisheye.pixels(np.array([1.0, 0, 0]))[0] == pytest.approx(190 + 330 * np.pi / 2, abs=0.01)


@pytest.mark.parametrize(("model", "distortion"), [LENSES[0], LENSES[2]])
def test_metres_are_right_through_a_distorting_lens(model, distortion):
    undistort = cv2.fisheye.undistortPoints if model == "equidistant" else cv2.undistortPoints
    places = undistort(PIXELS.reshape(-1, 1, 2), K, np.array(distortion), P=street().camera.k).reshape(*SIZE, 2)
    camera = replace(street().camera, k=K, distortion=distortion, model=model)
    scenes = track([remapped(frame, places, camera=camera, pose=None) for frame in drive()])
    ranges, velocities = errors(scenes)
    assert np.median(ranges) < 0.04 and np.median(velocities) < 0.1 * street().speed
    assert scenes[-1].status.speed == pytest.approx(street().speed, rel=0.08)


def test_pitch_and_yaw_are_learnt_from_the_height_alone():
    pitch, yaw = 7, -5
    scenes = track([replace(frame, pose=None) for frame in drive(pitch, yaw, 70, pose=None, height=1.5)])
    assert "being learnt" in scenes[3].status.missing
    assert scenes[3].grid() is None and all(item.position is None for item in scenes[3].objects())
    status = scenes[-1].status
    assert scenes[20].status.metric and status.speed == pytest.approx(street().speed, rel=0.08)
    assert (status.pitch, status.yaw) == pytest.approx((pitch, yaw), abs=0.3)
    np.testing.assert_allclose(scenes[-1].camera.pose, street(pitch, yaw).camera.pose, atol=0.006)


def pitched(degrees):
    k = street().camera.k
    homography = k @ cv2.Rodrigues(np.radians([-degrees, 0, 0]))[0] @ np.linalg.inv(k)
    return cv2.perspectiveTransform(PIXELS, homography)


@pytest.mark.parametrize("degrees", [lambda i: 1.5 * np.sin(0.7 * i), lambda i: 2.0], ids=["pitching", "slope"])
def test_a_road_that_tilts_against_the_mounting_is_followed(degrees):
    """On a level plane, two degrees would put a car at 15 m off by half its range."""
    ranges, _ = errors(track([remapped(frame, pitched(degrees(i))) for i, frame in enumerate(drive())]))
    assert np.median(ranges) < 0.05


def test_a_rolled_camera_needs_only_its_height_too():
    places = cv2.transform(PIXELS, cv2.getRotationMatrix2D(tuple(street().camera.k[:2, 2]), 5, 1))
    scenes = track([remapped(frame, places, pose=None) for frame in drive(pose=None, height=1.5)])
    assert np.median(errors(scenes, start=22)[0]) < 0.06


def mounted(*degrees, height=1.5):
    pose = street().camera.pose.copy()
    pose[:3, :3], pose[2, 3] = cv2.Rodrigues(np.radians(degrees))[0] @ pose[:3, :3], height
    return pose


@pytest.mark.parametrize(
    ("pose", "cause", "by"),
    [
        (mounted(0, 5, 0), "in pitch", 25),
        (mounted(0, 0, 8), "in yaw", 25),
        (mounted(0, 0, 180), "in yaw", 20),
        (mounted(0, 0, 90), "contradicts", 20),
        (mounted(20, 0, 0), "roll", 25),
        (mounted(180, 0, 0), "above the horizon", 0),
        (np.c_[np.eye(4, 3), (0, 0, 1.5, 1)], "above the horizon", 0),
        (mounted(0, 0, 0, height=3.0), "1.5 m above the ground, not 3.00 m", 35),
        (mounted(0, 0, 0, height=0.0), "origin on the ground", 0),
    ],
    ids=["pitch", "yaw", "backwards", "sideways", "roll", "upside down", "no optical frame", "height", "no height"],
)
def test_a_wrong_mounting_is_an_error_and_gives_no_metres(pose, cause, by):
    for scene in track(drive(pose=pose))[by:]:
        assert cause in scene.status.error
        assert scene.grid() is None and scene.obstacles([0.5]) is None
        assert all(item.position is None for item in scene.objects())


def test_a_crop_changes_neither_boxes_nor_metres():
    frames, window, tracker = drive(frames=12), np.s_[40:220, 30:360], SceneTracker(CAMVID)
    cropped = [tracker.step(frame, frame.labels[window], window) for frame in frames][-1]
    whole, part = (min(s.objects(), key=lambda item: abs(item.position[1])) for s in (track(frames)[-1], cropped))
    assert part.box == pytest.approx(whole.box, abs=0.01)
    assert part.position == pytest.approx(whole.position, rel=0.04, abs=0.3)
