import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

from f2mf_ros.errors import F2MFError, ModelError
from f2mf_ros.models.forecasting.f2mf import F2MFConfig
from f2mf_ros.runtime import Pipeline
from support.drives import MS, street_frames, write_picture
from support.weights import SMALL, write_tiny_weights


@pytest.fixture(scope="module")
def shared_tiny(tiny_weights):
    return Pipeline(device="cpu", weights=tiny_weights)


@pytest.fixture
def tiny(shared_tiny):
    shared_tiny.reset()
    return shared_tiny


def run(pipeline, frames):
    return [pipeline.step(frame.rgb, frame.stamp_ns) for frame in frames]


@pytest.mark.parametrize("size", [(360, 640), (375, 1242), (320, 180), (2160, 3840), (2, 2), (1, 8192)])
def test_every_map_has_the_camera_s_size(tiny, size):
    rgb = cv2.resize(street_frames(1, (360, 640))[0].rgb, size[::-1])
    results = [tiny.step(rgb, i * 100 * MS) for i in range(4)]
    assert [len(result.forecasts) for result in results] == [0, 0, 0, 2]
    forecast = results[-1].forecasts[1]
    assert (forecast.horizon, forecast.target_stamp, forecast.history_stamps) == (
        0.54,
        840 * MS,
        (0, 100 * MS, 200 * MS, 300 * MS),
    )
    for picture in (results[0].labels, results[0].confidence, forecast.labels, forecast.confidence, forecast.novelty):
        assert (picture.shape, picture.dtype) == (size, np.uint8)
    assert (forecast.flow.shape, forecast.flow.dtype) == ((*size, 2), np.float32)


def test_each_pass_of_a_loop_gives_the_same_maps_and_later_steps_leave_results_alone(tiny):
    frames = street_frames(9)
    first = run(tiny, frames)
    second = run(tiny, frames)
    assert [bool(result.forecasts) for result in second] == [False] * 3 + [True] * 6
    for before, after in zip(first[3:], second[3:], strict=True):
        assert np.array_equal(before.forecasts[0].labels, after.forecasts[0].labels)
        assert np.array_equal(before.forecasts[1].flow, after.forecasts[1].flow)
    assert not np.array_equal(first[3].labels, first[8].labels)


def test_a_late_frame_gets_its_own_labels_and_changes_nothing(tiny):
    frames = street_frames(7)
    clean = run(tiny, frames)
    tiny.reset()
    *_, late, last = run(tiny, [*frames[:6], frames[2], frames[6]])
    assert late.forecasts == []
    assert np.array_equal(late.labels, clean[2].labels)
    assert np.array_equal(last.forecasts[0].labels, clean[6].forecasts[0].labels)


def test_a_change_of_size_refills_the_history(tiny):
    results = run(tiny, street_frames(9)[:5] + street_frames(9, (180, 320))[5:])
    assert [bool(result.forecasts) for result in results] == [False] * 3 + [True] * 2 + [False] * 3 + [True]


def test_the_clock_s_offset_and_the_array_s_layout_change_nothing(tiny):
    reference = run(tiny, street_frames(4))[-1].forecasts[0].labels
    for frame in street_frames(4):
        view = frame.rgb[..., ::-1].copy()[..., ::-1]
        view.flags.writeable = False
        result = tiny.step(view, np.int64(frame.stamp_ns - 3 * 3600 * 1000 * MS))
    assert np.array_equal(result.forecasts[0].labels, reference)


def test_frozen_stamps_give_no_forecast_and_one_error(tiny, caplog):
    assert not any(tiny.step(street_frames(1)[0].rgb, 0).forecasts for _ in range(25))
    assert caplog.text.count("arrival time") == 1


def test_masked_cropped_and_doubtful_pixels_are_255(tiny_weights, tmp_path):
    mask = np.full((10, 10), 255, np.uint8)
    mask[:, :2] = 0
    options = {"crop": (0, 0, 1, 0.8), "mask": write_picture(tmp_path / "mask.png", mask)}
    hidden = np.zeros((90, 160), bool)
    hidden[72:] = hidden[:, :32] = True
    result = run(Pipeline(weights=tiny_weights, **options), street_frames(4))[-1]
    threshold = (np.median(result.confidence[~hidden]) + 0.5) / 255
    doubtful = run(Pipeline(weights=tiny_weights, confidence_threshold=threshold, **options), street_frames(4))[-1]
    for plain, strict in ((result, doubtful), (result.forecasts[0], doubtful.forecasts[0])):
        assert np.array_equal(plain.labels == 255, hidden)
        assert np.array_equal(strict.labels == 255, hidden | (plain.confidence < 255 * threshold))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"horizons": ()}, "at least one"),
        ({"horizons": (0.2, 0.2)}, "differ"),
        ({"horizons": (2,)}, "not for 2 s"),
        ({"device": "gpu"}, "unknown device"),
        ({"device": "cuda:99"}, "cuda:99"),
        ({"crop": (0, 0, 640, 300)}, "shares from 0 to 1"),
        ({"mask": "nowhere.png"}, "nowhere.png"),
        ({"confidence_threshold": 128}, "from 0 to 1"),
    ],
)
def test_bad_settings_are_named(tiny_weights, arguments, words):
    with pytest.raises(F2MFError, match=words):
        Pipeline(weights=tiny_weights, **arguments)


@pytest.mark.parametrize(
    ("rgb", "stamp"),
    [
        (np.zeros((4, 4), np.uint8), 0),
        (np.zeros((4, 4, 3)), 0),
        (None, 0),
        (np.zeros((0, 4, 3), np.uint8), 0),
        (np.zeros((4, 4, 3), np.uint8), 1.5),
    ],
)
def test_a_bad_frame_is_refused_and_the_history_is_kept(tiny, rgb, stamp):
    run(tiny, street_frames(4)[:3])
    with pytest.raises(F2MFError):
        tiny.step(rgb, stamp)
    assert run(tiny, street_frames(4)[3:])[0].forecasts


@pytest.mark.parametrize("network", ["segmenter", "forecaster"])
def test_nan_gives_an_error_and_is_not_kept(tmp_path, network):
    pipeline = Pipeline(weights=write_tiny_weights(tmp_path, spoil=network))
    with pytest.raises(ModelError, match=f"{network} gave NaN"):
        run(pipeline, street_frames(4))
    assert pipeline._history.entries == []


def test_the_paper_s_model_runs_in_the_pipeline(tmp_path):
    weights = write_tiny_weights(tmp_path, forecaster=F2MFConfig(**SMALL))
    pipeline = Pipeline((0.54,), weights=weights)
    (forecast,) = run(pipeline, street_frames(10, interval_ms=60))[-1].forecasts
    assert not pipeline.engine.demoted
    assert np.diff(forecast.history_stamps).tolist() == [180 * MS] * 3
    assert forecast.labels.shape == forecast.flow.shape[:2] == (90, 160)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_auto_says_cpu_and_cuda_is_an_error(tiny_weights, caplog):
    with caplog.at_level("INFO"):
        Pipeline(weights=tiny_weights)
    assert "running on cpu" in caplog.text
    with pytest.raises(F2MFError, match="device cuda was asked for"):
        Pipeline(device="cuda")


def test_it_needs_no_ros():
    script = "import sys; sys.modules['rclpy'] = None;"
    script += "import f2mf_ros.cli.main, f2mf_ros.runtime.sinks, f2mf_ros.training.tasks.forecaster"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
