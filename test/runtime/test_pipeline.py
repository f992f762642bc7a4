import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from operator import attrgetter

import cv2
import numpy as np
import pytest
import torch

from f2mf_ros.classes import CAMVID
from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.errors import F2MFError, ModelError
from f2mf_ros.models.checkpoint import Card, save_checkpoint
from f2mf_ros.models.forecasting.f2mf import F2MFConfig
from f2mf_ros.models.segmentation.config import TeacherConfig
from f2mf_ros.models.segmentation.teacher import TeacherNet
from f2mf_ros.models.weights import find_teacher
from f2mf_ros.runtime import Pipeline
from f2mf_ros.runtime.maps import ScoreMap
from f2mf_ros.runtime.observation import Observation
from f2mf_ros.runtime.stamps import Verdict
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


def test_a_stamp_that_is_ahead_is_in_no_later_forecast(tiny):
    frames = list(street_frames(12))
    frames[6] = wrong = replace(frames[6], stamp_ns=frames[6].stamp_ns + 187 * MS)
    later = [forecast for result in run(tiny, frames)[7:] for forecast in result.forecasts]
    assert len(later) == 8
    assert not any(wrong.stamp_ns in forecast.history_stamps for forecast in later)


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


def test_a_change_of_frame_id_or_of_scene_refills_the_history(tiny):
    frames, other = street_frames(14), Street(7, (90, 160))
    frames = [replace(frame, frame_id="rear") for frame in frames[:5]] + frames[5:10]
    frames += [replace(frame, rgb=other.render(3 + i / 10).rgb) for i, frame in enumerate(street_frames(14)[10:])]
    results = [tiny.process(frame) for frame in frames]
    assert [i for i, result in enumerate(results) if result.forecasts] == [3, 4, 8, 9, 13]
    assert (results[5].verdict, results[10].verdict) == (Verdict.CHANGED, Verdict.CUT)


def test_a_repeat_under_a_new_stamp_changes_no_forecast(tiny):
    frames = street_frames(8)
    clean = run(tiny, frames)[-1]
    tiny.reset()
    *_, last, repeat = run(tiny, [replace(f, stamp_ns=f.stamp_ns + late * MS) for f in frames for late in (0, 50)])
    assert np.array_equal(last.forecasts[1].labels, clean.forecasts[1].labels)
    assert (repeat.verdict, repeat.fault, repeat.forecasts) == (Verdict.REPEATED, None, [])
    assert np.array_equal(repeat.labels, last.labels)


def test_a_blind_camera_gives_nothing_here_or_across_features_and_comes_back_by_itself(tiny):
    frames, forecaster = list(street_frames(9)), Pipeline(engine=tiny.engine)
    frames[6] = replace(frames[6], rgb=np.full_like(frames[6].rgb, 255))
    results = []
    for seen in map(tiny.observe, frames):
        header = seen.stamp_ns, seen.frame_id, seen.size, seen.crop, seen.segmenter
        results.append(forecaster.predict(Observation.from_tensors(*header, seen.to_tensors(), tiny.engine.device)))
    blind = results[6]
    assert (blind.fault.kind, blind.forecasts, blind.objects, blind.grid) == ("blind", [], [], None)
    assert (blind.labels.shape, blind.labels.min(), blind.confidence.max()) == ((90, 160), 255, 0)
    assert blind.forecast_at(blind.stamp_ns) is None
    assert results[7].fault is None
    assert frames[6].stamp_ns not in results[7].forecasts[0].history_stamps


def test_the_ego_vehicle_is_unlabelled_and_stays_where_it_is(tiny):
    for frame in street_frames(5):
        seen = tiny.observe(frame)
        logits = seen.tensors["logits"]
        ego = torch.full_like(logits[:, :1], -100)
        ego[:, :, -logits.shape[2] // 4 :] = 100
        result = tiny.predict(replace(seen, tensors=seen.tensors | {"logits": torch.cat([logits, ego], 1)}))
    hidden = result.labels == 255
    assert hidden[70:].all()
    assert not hidden[:65].any()
    for shown in (result.present, *result.forecasts, result.forecast_at(result.stamp_ns + 90 * MS)):
        assert np.array_equal(shown.labels == 255, hidden)
        assert shown.confidence[hidden].max() == shown.probability("road", "car")[hidden].max() == 0
    assert not result.forecasts[1].flow[hidden].any()


def test_probabilities_add_up_and_name_an_unknown_class(tiny):
    result = run(tiny, street_frames(5))[-1]
    for shown in (result.present, result.forecasts[0], result.forecast_at(result.stamp_ns + 90 * MS)):
        people, others = shown.probability("pedestrian", "bicyclist"), shown.probability(*tiny.classes[:9])
        assert (people.shape, people.dtype) == ((90, 160), np.float32)
        assert people + others == pytest.approx(1, abs=0.002)
        assert shown.road_users / 255 == pytest.approx(people + shown.probability("car"), abs=0.01)
    with pytest.raises(F2MFError, match="no class 'person'; the classes are: sky"):
        result.forecasts[0].probability("person")


def test_two_threads_compute_maps_at_once(tiny, monkeypatch):
    both_inside, draw = threading.Barrier(2, timeout=10), ScoreMap.labels
    forecasts = run(tiny, street_frames(5))[-1].forecasts
    monkeypatch.setattr(ScoreMap, "labels", lambda self, size: [both_inside.wait(), draw(self, size)][1])
    with ThreadPoolExecutor(2) as pool:
        assert [labels.shape for labels in pool.map(attrgetter("labels"), forecasts)] == [(90, 160)] * 2


def test_it_leaves_torch_s_random_state_alone(tiny_weights):
    before = torch.get_rng_state()
    run(Pipeline(weights=tiny_weights, backend="torch"), street_frames(5))
    assert torch.equal(torch.get_rng_state(), before)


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


def test_a_teacher_is_a_segmenter_like_any_other(tmp_path):
    config = TeacherConfig(
        backbone="test_vit", pretrained=False, layers=(1,), token_channels=64, pixels=64 * 96, width=8, ego_vehicle=True
    )
    card = Card(kind="teacher", architecture=config.model_dump(), classes=CAMVID)
    save_checkpoint(tmp_path / "teacher.safetensors", TeacherNet(config, len(CAMVID)), card)
    pipeline = Pipeline(weights=tmp_path, fast=False)
    result = run(pipeline, street_frames(5))[-1]
    assert pipeline.classes == CAMVID.names
    assert [forecast.labels.shape for forecast in result.forecasts] == [(90, 160)] * 2
    assert set(np.unique(result.forecasts[0].labels)) <= {*range(len(CAMVID)), 255}
    assert find_teacher("large").is_file()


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
