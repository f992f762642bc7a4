import json
import shutil

import cv2
import numpy as np
import pytest

from f2mf_ros.datasets.synthetic.textures import blotches
from f2mf_ros.errors import F2MFError
from f2mf_ros.io.flow_files import read_flow
from f2mf_ros.io.sources import open_source
from f2mf_ros.models.flow.weights import find_flow_weights
from f2mf_ros.runtime import FlowEstimator
from f2mf_ros.runtime.variational import refined
from support.command import f2mf
from support.drives import street, street_frames, write_bag, write_flow_set, write_picture


@pytest.fixture(scope="module")
def estimate():
    return FlowEstimator("cpu")


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize(("height", "width"), [(64, 64), (65, 333), (301, 97), (375, 1242), (1080, 1920)])
def test_a_shift_is_found_in_the_picture_s_own_pixels(estimate, height, width, refine):
    x, y = 3 + width // 100, -2 - height // 100
    scene = cv2.resize(
        blotches(np.random.default_rng(0), (40 + height // 2, 40 + width // 2)), (width + 80, height + 80)
    )
    flow = estimate(scene[40:-40, 40:-40], scene[40 - y : -40 - y, 40 - x : -40 - x], refine)
    assert (flow.shape, flow.dtype) == ((height, width, 2), np.float32)
    assert np.median(np.linalg.norm(flow - (x, y), axis=2)) < 0.35


def test_the_street_s_flow_and_a_still_picture_s(estimate):
    first, second = (frame.rgb for frame in street_frames(2, (360, 640)))
    truth = street((360, 640)).flow(0, 0.1)
    assert np.linalg.norm(estimate(first, second) - truth, axis=2).mean() < 0.3 * np.linalg.norm(truth, axis=2).mean()
    assert np.abs(estimate(first, first)).mean() < 0.05


def test_refinement_from_coarse_to_fine_mends_an_error_of_several_pixels():
    pictures, truth = [frame.rgb for frame in street_frames(2, (180, 320))], street((180, 320)).flow(0, 0.1)
    rough = cv2.resize(truth, (80, 45)) + np.float32([2.5, -1.5])
    errors = [
        np.median(np.linalg.norm(refined(pictures, rough, (180, 320), 10**6, coarse_to_fine) - truth, axis=2))
        for coarse_to_fine in (True, False)
    ]
    assert errors[0] < 0.3 < 1 < errors[1]


@pytest.mark.parametrize(
    ("shapes", "words"),
    [([(64, 64, 3), (64, 65, 3)], "64x64 and 65x64"), ([(63, 99, 3)] * 2, "64 or more"), ([(64, 64)] * 2, "HxWx3")],
)
def test_bad_pictures_are_explained(estimate, shapes, words):
    with pytest.raises(F2MFError, match=words):
        estimate(*(np.zeros(shape, np.uint8) for shape in shapes))


def test_the_command_on_a_pair(estimate, tmp_path):
    first, second = (write_picture(tmp_path / f"{i}.png", frame.rgb) for i, frame in enumerate(street_frames(2)))
    for name in ("out.flo", "out.png"):
        assert f2mf("flow", first, second, "--out", tmp_path / name) is None
        np.testing.assert_allclose(read_flow(tmp_path / name), estimate(*(f.rgb for f in street_frames(2))), atol=0.01)
    assert "overlaps" in f2mf("flow", first, second, "--out", second, "--overwrite")
    other = write_picture(tmp_path / "other.png", np.zeros((70, 70, 3), np.uint8))
    assert "differ in size" in f2mf("flow", first, other, "--out", tmp_path / "no.flo")


def test_the_command_on_a_drive_leaves_out_a_loop_and_a_change_of_size(tmp_path):
    frames = street_frames(8)
    bag = write_bag(tmp_path / "bag", frames + frames[:2] + street_frames(4, (80, 100))[2:])
    assert f2mf("flow", bag, "--out", tmp_path / "flows") is None
    rows = [line.split(",") for line in (tmp_path / "flows" / "frames.csv").read_text().split()[1:]]
    assert [(int(row[1]), int(row[2])) for row in rows] == [
        (frames[i].stamp_ns, frames[i + 1].stamp_ns) for i in (*range(7), 0, 2)
    ]
    assert f2mf("flow", bag, "--out", tmp_path / "flow.mp4") is None
    assert len(list(open_source(tmp_path / "flow.mp4"))) == 9


def test_evaluate_scores_flow_and_names_a_damaged_file(tmp_path):
    root = write_flow_set(tmp_path / "set", "chairs")
    assert f2mf("evaluate", root, "--json", tmp_path / "scores.json") is None
    methods = json.loads((tmp_path / "scores.json").read_text())["flow"][str(root)]["methods"]
    assert methods["flow"]["endpoint"] < 0.6 * methods["zero flow"]["endpoint"]
    (root / "data" / "00001_flow.flo").write_bytes(b"PIEH")
    assert "00001_flow.flo" in f2mf("evaluate", root)


def test_the_shipped_flow_on_real_pairs(data, tmp_path):
    assert f2mf("evaluate", data / "flow", "--json", tmp_path / "scores.json") is None
    reports = json.loads((tmp_path / "scores.json").read_text())["flow"]
    for name, zero, most in (("middlebury", 4.14, 0.44), ("chairs", 4.97, 4.3), ("kitti", 6.73, 0.63)):
        errors = {method: e["endpoint"] for method, e in reports[str(data / "flow" / name)]["methods"].items()}
        assert errors["zero flow"] == pytest.approx(zero, abs=0.02)
        assert errors["flow"] <= most
        assert name == "chairs" or errors["without refinement"] <= zero / 2


def test_a_folder_with_the_name_of_shipped_weights_is_not_passed_over(tmp_path, monkeypatch):
    (tmp_path / "flownets").mkdir()
    shutil.copy(find_flow_weights("default"), tmp_path / "flownets")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(F2MFError, match=r"write \./flownets"):
        find_flow_weights("flownets")
    assert find_flow_weights("./flownets").resolve().parent == tmp_path / "flownets"


@pytest.mark.parametrize("weights", ["flownets", "flownetc"])
def test_the_paper_s_networks_follow_the_street(weights):
    estimate, truth = FlowEstimator("cpu", weights=weights), street((180, 320)).flow(0, 0.1)
    pictures = [frame.rgb for frame in street_frames(2, (180, 320))]
    alone, refined = (np.linalg.norm(estimate(*pictures, refine) - truth, axis=2).mean() for refine in (False, True))
    assert refined < alone < 0.6 * np.linalg.norm(truth, axis=2).mean()


@pytest.mark.parametrize("weights", ["flownets", "flownetc"])
def test_the_paper_s_networks_on_real_pairs(data, tmp_path, weights):
    assert f2mf("evaluate", data / "flow", "--flow-weights", weights, "--json", tmp_path / "scores.json") is None
    for name, report in json.loads((tmp_path / "scores.json").read_text())["flow"].items():
        errors = {method: e["endpoint"] for method, e in report["methods"].items()}
        assert errors["without refinement"] < (1.5 if name.endswith("middlebury") else errors["zero flow"])
        assert errors["flow"] < 1.5 * errors["DIS medium"]
