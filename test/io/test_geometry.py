import math
from types import SimpleNamespace as Message

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Camera
from f2mf_ros.io.geometry import OPTICAL_IN_BODY, Geometry, is_rectified
from support.drives import EPOCH, MS
from support.side_messages import OPTICAL, K, camera_info, link, odometry, transforms

SIZE = (90, 160)


def test_cameras_are_equal_by_value_and_cannot_be_changed():
    camera = Camera(k=K.tolist(), pose=np.eye(4), distortion=[0.1, 0])
    assert camera == Camera(K, np.eye(4), distortion=(0.1, 0, 0, 0, 0)) != Camera(K)
    assert camera.distortion == (0.1, 0, 0, 0)
    assert not camera.k.flags.writeable


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"k": np.eye(4)}, "3x3"),
        ({"k": K.T}, "fx, 0, cx"),
        ({"k": K * np.nan}, "finite"),
        ({"pose": np.diag([1, 1, -1, 1])}, "not a rotation"),
        ({"pose": (np.eye(4) + np.eye(4, k=3)).T}, "transposed"),
        ({"height": -1}, "height"),
        ({"model": "omni", "distortion": [1]}, "omni"),
        ({"model": "fisheye", "distortion": [1] * 5}, "5 coefficients"),
    ],
)
def test_a_bad_camera_is_refused_with_the_cause(fields, words):
    with pytest.raises(F2MFError, match=words):
        Camera(**{"k": K} | fields)


@given(st.integers(1, 4000), st.integers(1, 4000))
def test_scaling_keeps_the_rays_through_the_corners(height, width):
    camera = Camera(K, size=SIZE)
    corner = np.linalg.solve(camera.scaled((height, width)).k, (width - 0.5, height - 0.5, 1))
    assert corner == pytest.approx(np.linalg.solve(K, (159.5, 89.5, 1)))


def test_a_field_of_view_reaches_from_edge_to_edge():
    assert np.linalg.solve(Camera.from_field_of_view(90, SIZE).k, (-0.5, 44.5, 1)) == pytest.approx((-1, 0, 1))


def test_the_region_of_interest_and_binning_are_applied():
    info = camera_info(roi=(20, 10, 120, 60), binning=2)
    camera = Camera.from_info(info)
    assert camera.size == (30, 60)
    assert np.linalg.solve(camera.k, (-0.5, -0.5, 1)) == pytest.approx(np.linalg.solve(K, (19.5, 9.5, 1)))
    whole = Camera.from_info(camera_info(roi=(0, 0, 160, 90)))
    assert whole.scaled((45, 80)) == Camera.from_info(camera_info()).scaled((45, 80))


def test_a_rectified_topic_is_described_by_p():
    info = camera_info(model="equidistant", distortion=(0.1, 0, 0, 0))
    info.p[0] = 50
    assert Camera.from_info(info).fisheye
    assert (Camera.from_info(info, rectified=True).k[0, 0], Camera.from_info(info, True).distortion) == (50, ())
    assert [is_rectified(topic) for topic in ("/a/image_rect_color/compressed", "/direct/image_raw")] == [True, False]


def geometry_with(*links, **settings):
    geometry = Geometry(**settings)
    geometry.add_info(camera_info())
    geometry.add_transforms(transforms(*links))
    return geometry


def test_the_mounting_is_followed_through_tf_down_to_the_ground():
    geometry = geometry_with(
        link("car/base_link", "/camera_link", (2, 0, 1)),
        link("camera_link", "camera", rotation=OPTICAL),
        link("car/base_link", "car/base_footprint", (0, 0, -0.3)),
        link("odom", "car/base_link", (50, 0, 0)),
        link("odom", "other/base_footprint"),
    )
    camera = geometry.camera("camera", (180, 320))
    assert (camera.vehicle_frame, camera.k[0, 0], geometry.missing("camera")) == ("car/base_footprint", 200, "")
    assert camera.pose[:3, 3] == pytest.approx((2, 0, 1.3))
    assert geometry.camera("camera", (180, 320)) is camera
    assert geometry.camera("camera_link", (180, 320)) == camera  # a driver that names the body frame
    assert camera.pose[:3, :3] == pytest.approx(OPTICAL_IN_BODY[:3, :3])


def test_what_is_missing_is_named_and_settings_make_up_for_it():
    assert Geometry().camera("camera", SIZE) is None
    assert "field_of_view" in Geometry().missing("camera")
    assert Geometry(1.4, 90).camera("camera", SIZE) == Camera.from_field_of_view(90, SIZE, 1.4)
    loop = geometry_with(link("a", "camera"), link("camera", "a"))
    assert "TF does not join camera to base_link" in loop.missing("camera")
    placeholder = link("base_link", "camera", rotation=OPTICAL)
    assert geometry_with(placeholder).camera("camera", SIZE).pose is None
    assert "0.00 m above base_link" in geometry_with(placeholder).missing("camera")
    assert geometry_with(placeholder, camera_height=1.5).camera("camera", SIZE).pose[2, 3] == 1.5


def test_a_camera_info_of_no_use_gives_no_camera():
    geometry = Geometry()
    for info, words in ((camera_info(k=0 * K), "not calibrated"), (camera_info(model="x", distortion=[1]), "'x'")):
        geometry.add_info(info)
        assert geometry.camera("camera", SIZE) is None
        assert words in geometry.missing("camera")


def driven(times_ms, jump_at=math.inf, child="base_link"):
    """At 10 m/s along x, turning at 0.5 rad/s."""
    geometry = geometry_with(link("base_link", "imu", (1, 0, 0)))
    for ms in times_ms:
        geometry.add_odometry(odometry(EPOCH + ms * MS, ms / 100 + 500 * (ms >= jump_at), ms / 2000, child))
    return geometry


@pytest.mark.parametrize("ms", [-20, 0, 37, 100, 250, 400])
def test_odometry_is_interpolated_and_briefly_extrapolated(ms):
    pose = driven([0, 200, 100, 100, 300]).pose(EPOCH + ms * MS)
    assert (pose[0, 3], math.atan2(pose[1, 0], pose[0, 0])) == pytest.approx((ms / 100, ms / 2000))


def test_odometry_that_stops_jumps_or_starts_again_gives_no_pose():
    assert driven([0, 100]).pose(EPOCH + 400 * MS) is None
    assert driven([0, 100, 2000]).pose(EPOCH + 1000 * MS) is None
    assert driven([0, 100, 200, 300], jump_at=200).pose(EPOCH + 150 * MS) is None
    assert driven([5000, 5100, 0, 100]).pose(EPOCH + 5050 * MS) is None


def test_odometry_of_another_frame_is_moved_to_the_vehicle_s():
    assert driven([0, 100], child="imu").pose(EPOCH)[:3, 3] == pytest.approx((-1, 0, 0))


def test_odometry_with_only_a_twist_does_not_pass_for_standing_still():
    geometry = Geometry()
    for ms in (0, 100, 200):
        message = odometry(EPOCH + ms * MS, 0, 0)
        message.twist.twist.linear = Message(x=10, y=0)
        geometry.add_odometry(message)
    assert geometry.pose(EPOCH + 100 * MS) is None
