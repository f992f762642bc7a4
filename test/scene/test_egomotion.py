from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.frame import NS_PER_S
from support.streets import FPS, SIZE, drive, errors, street, track

JUMP = np.array([[0.0, -1, 0, 3], [1, 0, 0, 40], [0, 0, 1, 0], [0, 0, 0, 1]])
NUDGE = np.c_[np.eye(4, 3), (0.8, 0, 0, 1)]


def pose(i):
    return street().pose(i / FPS)


ODOMETRY = {
    "absent": lambda i: None,
    "late": lambda i: pose(i - 3),
    "patchy": lambda i: pose(i) if i % 4 else None,
    "stops": lambda i: pose(i) if i < 15 else None,
    "sticks": lambda i: pose(min(i, 15)),
    "never moves": lambda i: pose(0),
    "slow": lambda i: pose(i // 5 * 5),
    "jumps": lambda i: pose(i) if i < 15 else JUMP @ pose(i),
    "is nudged": lambda i: pose(i) if i < 15 else NUDGE @ pose(i),
}


@pytest.mark.parametrize("fault", ODOMETRY)
def test_bad_odometry_does_no_harm(fault):
    scenes = track([replace(frame, pose=ODOMETRY[fault](i)) for i, frame in enumerate(drive())])
    assert [scene.status.speed for scene in scenes[8:]] == pytest.approx([street().speed] * 28, rel=0.08)
    assert not any(scene.status.error for scene in scenes)
    assert np.median(errors(scenes)[1]) < 0.4
    assert scenes[-2].status.ego_motion == ("odometry" if fault in ("late", "patchy", "jumps", "is nudged") else "flow")


def test_the_movements_add_up_to_the_path():
    scenes = track([replace(frame, pose=None) for frame in drive()])
    ours = reduce(np.matmul, [scene.movement for scene in scenes[6:]])
    true = np.linalg.solve(pose(5), pose(len(scenes) - 1))
    np.testing.assert_allclose(ours[:2, :2], true[:2, :2], atol=0.01)
    np.testing.assert_allclose(ours[:2, 3], true[:2, 3], atol=0.6)


def test_reversing_is_a_negative_speed():
    frames = drive(frames=15)
    scenes = track([replace(b, stamp_ns=a.stamp_ns, pose=None) for a, b in zip(frames, frames[::-1], strict=True)])
    assert scenes[-1].status.speed == pytest.approx(-street().speed, rel=0.08)


def test_the_road_is_found_at_motorway_speed():
    fast = Street(0, SIZE)
    fast.speed = 30.0
    views = [fast.render(i / 20) for i in range(24)]
    first = drive(frames=1)[0]
    frames = [
        replace(first, rgb=view.rgb, labels=view.labels, stamp_ns=i * NS_PER_S // 20, pose=None)
        for i, view in enumerate(views)
    ]
    assert track(frames)[-1].status.speed == pytest.approx(30, rel=0.08)


@pytest.mark.parametrize("moves", [True, False])
def test_a_still_picture_is_frozen_only_if_the_odometry_moves(moves):
    frames, rng = drive(frames=20), np.random.default_rng(0)
    for i in range(8, 16):
        noisy = (frames[7].rgb + rng.normal(0, 1, frames[7].rgb.shape)).clip(0, 255).astype(np.uint8)
        frames[i] = replace(frames[7], rgb=noisy, stamp_ns=frames[i].stamp_ns, pose=pose(i if moves else 7))
    scenes = track(frames if moves else frames[:16])
    assert ["stands still" in scene.status.error for scene in scenes[11:16]] == [moves] * 5
    assert scenes[-1].status.metric
    assert moves or scenes[-1].status.speed == 0
