import copy
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.frame import Frame
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.sources import open_source
from f2mf_ros.runtime.picture_check import PictureCheck
from support.drives import MS, street_frames, write_video

SIZE = (180, 320)
DRIVE = street_frames(12, SIZE)
SCENE = DRIVE[0].rgb


def noisy(values, sigma, seed=0):
    return (values + np.random.default_rng(seed).normal(0, sigma, (*SIZE, 3))).round().clip(0, 255).astype(np.uint8)


def blurred(sigma):
    return cv2.GaussianBlur(SCENE, (0, 0), sigma)


def with_time_printed(rgb):
    return cv2.putText(rgb, "2026/03/01 12:00:07", (8, 174), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255))


def findings(frames):
    return list(map(PictureCheck(), frames))


def stamped(pictures, interval_ms=100):
    return [Frame(rgb, i * interval_ms * MS) for i, rgb in enumerate(pictures)]


def kinds(frames):
    return [finding.fault and finding.fault.kind for finding in findings(frames)]


def driven(frames, metres):
    poses = np.tile(np.eye(4), (len(frames), 1, 1))
    poses[:, 0, 3] = metres
    return [replace(frame, pose=pose) for frame, pose in zip(frames, poses, strict=True)]


BAD = {
    "white": (noisy(255, 0), "blind", "white"),
    "black": (noisy(0, 0), "blind", "black"),
    "black, with a sensor's noise": (noisy(8, 5), "blind", "black"),
    "black, with the time printed": (with_time_printed(noisy(0, 0)), "blind", "black"),
    "green": (noisy(np.array([0, 135, 0]), 0), "blind", "flat"),
    "a hand over the lens": (noisy(blurred(30) * (0.5, 0.1, 0.1), 3), "covered", "covered"),
    "a gradient": (noisy(np.linspace(80, 250, SIZE[1])[:, None], 0), "frosted", "no sharp edges"),
    "frost": (noisy(blurred(6) * 0.6 + 90, 2), "frosted", "frosted"),
    "uniform noise": (np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8), "noise", "noise"),
    "compressed noise": (cv2.imdecode(cv2.imencode(".jpg", noisy(128, 60))[1], cv2.IMREAD_COLOR), "noise", "noise"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_picture_of_no_use_is_named_at_once_and_the_next_good_one_passes(name):
    rgb, kind, words = BAD[name]
    before, bad, after = findings(stamped([SCENE, rgb, DRIVE[2].rgb]))
    assert (before.fault, bad.fault.kind, after.fault) == (None, kind, None)
    assert words in bad.fault
    assert copy.deepcopy(bad.fault).kind == kind


@pytest.mark.parametrize(
    "rgb",
    [noisy(SCENE * 0.15 + 180, 1), noisy(SCENE * 0.15, 3), noisy(SCENE, 25), noisy(SCENE * 2.0, 0), blurred(1)],
    ids=["fog", "night", "high gain", "a tunnel's exit", "a soft lens"],
)
def test_a_hard_picture_is_no_fault(rgb):
    assert kinds(stamped([SCENE, rgb])) == [None, None]


@pytest.mark.parametrize("interval_ms", [16, 33, 100, 200])
def test_a_freeze_is_found_within_half_a_second_and_ends_by_itself(interval_ms):
    held = 500 // interval_ms
    found = findings(stamped([f.rgb for f in (*DRIVE[:4], *[DRIVE[3]] * held, *DRIVE[4:6])], interval_ms))
    assert [finding.repeated for finding in found] == [False] * 4 + [True] * held + [False] * 2
    assert (found[-3].fault.kind, found[-2].fault) == ("frozen", None)


def test_a_freeze_and_doubled_frames_are_found_through_a_video_codec(tmp_path):
    frames = stamped([frame.rgb for frame in DRIVE[:6] for _ in range(2)] + [DRIVE[5].rgb] * 10, 50)
    found = findings(open_source(write_video(tmp_path / "drive.mp4", frames)))
    assert [finding.repeated for finding in found[4:12]] == [False, True] * 4
    assert not any(finding.fault for finding in found[:12])
    assert found[-1].fault.kind == "frozen"


@pytest.mark.parametrize("copies", [2, 3])
def test_frames_that_are_sent_several_times_are_repeats_from_the_second_frame_on(copies):
    found = findings(stamped([frame.rgb for frame in DRIVE[:5] for _ in range(copies)], 100 // copies))
    assert [finding.repeated for finding in found[copies:]] == ([False] + [True] * (copies - 1)) * 4
    assert not any(finding.fault for finding in found)


def test_a_key_frame_neither_ends_a_freeze_nor_starts_one():
    def compressed(rgb):
        return cv2.imdecode(cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], cv2.IMREAD_COLOR)

    held = [DRIVE[4].rgb] * 12 + [compressed(DRIVE[4].rgb)] * 12
    assert kinds(stamped([frame.rgb for frame in DRIVE[:4]] + held))[7:] == ["frozen"] * 21
    assert not any(kinds(stamped(held + held)))


def test_a_car_that_stops_and_a_simulator_that_never_moved_are_no_faults():
    stop = [noisy(DRIVE[min(i, 3)].rgb, 1, i) for i in range(15)]
    assert not any(kinds(stamped([SCENE] * 5 + [DRIVE[9].rgb] * 15)))  # It was put elsewhere once.
    for pictures in (stop, [SCENE] * 15):
        assert not any(finding.fault or finding.repeated for finding in findings(stamped(pictures)))


def test_a_still_picture_is_frozen_if_the_odometry_moves_but_not_if_it_jumps_or_jitters():
    for pictures in ([SCENE] * 12, [noisy(SCENE, 2, i) for i in range(12)]):
        frames = stamped(pictures)
        assert kinds(driven(frames, np.arange(12) * 0.5))[5:] == ["frozen"] * 7
        assert not any(kinds(driven(frames, (np.arange(12) > 4) * 30 + np.arange(12) % 2 * 0.05)))
    assert not any(kinds(driven(DRIVE, np.arange(12))))


@pytest.mark.parametrize("lag_ms", [-50, 0, 250, 10**6])
def test_two_publishers_are_named_and_the_fault_ends_when_one_stops(lag_ms):
    other = Street(7, SIZE)
    frames = list(DRIVE[:3])
    for i, frame in enumerate(DRIVE[3:7]):
        frames += [frame, Frame(other.render(3 + i / 10).rgb, frame.stamp_ns - lag_ms * MS)]
    frames += street_frames(20, SIZE)[7:]
    found = kinds(frames)
    assert (found[:4], found[7:11], found[-2:]) == ([None] * 4, ["mixed"] * 4, [None] * 2)


def test_two_frame_ids_in_turn_are_two_publishers():
    assert kinds([replace(frame, frame_id="lr"[i % 2]) for i, frame in enumerate(DRIVE)])[5:] == ["mixed"] * 7


def test_a_cut_starts_a_new_shot_and_playing_backwards_does_not():
    other = Street(7, SIZE).render(3).rgb
    found = findings(stamped([frame.rgb for frame in (*DRIVE, *DRIVE[-2::-1])] + [other]))
    assert [finding.shot for finding in found] == [0] * 23 + [1]
    assert not any(finding.fault for finding in found)


@given(st.lists(st.tuples(st.integers(1, 70), st.integers(1, 300), st.integers(-(10**9), 10**9)), max_size=6))
def test_any_sizes_and_stamps_are_judged(frames):
    found = findings(Frame(cv2.resize(SCENE, (width, height)), stamp) for height, width, stamp in frames)
    assert all(0 <= finding.shot < 256 for finding in found)


def test_real_nights_rain_and_wipers_are_no_faults(data):
    stills = map(read_picture, sorted((data / "bdd/val").iterdir()))
    assert np.mean([kind is not None for kind in kinds(stamped(stills))]) < 0.01
    assert not any(kinds(islice(open_source(data / "drives/train/jaad_0162.mp4"), 60)))


def test_a_freeze_that_follows_a_glitch_is_found():
    moving, check = [frame.rgb for frame in street_frames(7)], PictureCheck()
    pictures = [*moving[:6], np.zeros_like(moving[0]), *[moving[6]] * 10]
    faults = [check(Frame(rgb, i * 50_000_000)).fault for i, rgb in enumerate(pictures)]
    assert "frozen" in str(faults[-1])
