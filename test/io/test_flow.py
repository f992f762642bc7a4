import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from f2mf_ros.datasets.flow_sets import find_flow_set
from f2mf_ros.errors import F2MFError
from f2mf_ros.io.flow_files import flo_bytes, kitti_bytes, read_flow
from support.drives import street_frames, write_flow_set


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 9))
def test_files_keep_the_flow_and_where_it_is_unknown(tmp_path_factory, seed, height, width):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.getbasetemp()
    flow = rng.uniform(-500, 500, (height, width, 2)).astype(np.float32)
    flow[rng.random((height, width)) < 0.2] = np.nan
    for name, pack, tolerance in (("a.flo", flo_bytes, 0), ("a.png", kitti_bytes, 0.008)):
        (folder / name).write_bytes(pack(flow))
        np.testing.assert_allclose(read_flow(folder / name), flow, atol=tolerance)
    known = ~np.isnan(flow)
    assert np.array_equal(cv2.readOpticalFlow(str(folder / "a.flo"))[known], flow[known])


def test_flow_that_kitti_s_format_cannot_hold_is_unknown_and_not_wrong(tmp_path):
    (tmp_path / "a.png").write_bytes(kitti_bytes(np.array([[[600, 0], [3, -2]]], np.float32)))
    np.testing.assert_array_equal(read_flow(tmp_path / "a.png"), [[[np.nan, np.nan], [3, -2]]])


FLOW = np.ones((8, 8, 2), np.float32)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.flo", b""),
        ("a.flo", flo_bytes(FLOW)[:-3]),
        ("a.flo", b"PIEH" + b"\xff\xff\xff\x7f" * 2),
        ("a.png", kitti_bytes(FLOW)[:-20]),
        ("a.png", cv2.imencode(".png", np.zeros((8, 8, 3), np.uint8))[1].tobytes()),
    ],
    ids=["empty", "cut", "huge", "cut png", "8 bits"],
)
def test_a_damaged_file_is_named(tmp_path, name, data, capfd):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(F2MFError, match=name):
        read_flow(tmp_path / name)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("layout", ["chairs", "sintel", "kitti", "middlebury"])
def test_published_layouts(tmp_path, layout):
    found = find_flow_set(write_flow_set(tmp_path, layout))
    assert len(found) == 3
    assert np.array_equal(found[1].second, street_frames(4)[2].rgb)
    assert found[1].flow.shape == (90, 160, 2)
    found.files[2][1].unlink()
    with pytest.raises(F2MFError, match="lacks a picture"):
        find_flow_set(tmp_path)
