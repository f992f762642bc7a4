"""What the shipped weights must get right, against the synthetic street's exact truth and CamVid's human labels."""

import numpy as np
import pytest
import torch

from f2mf_ros.evaluation.scoring import evaluate
from f2mf_ros.evaluation.sequences import open_material
from f2mf_ros.frame import ReadOptions
from f2mf_ros.inference.backends import Backend
from f2mf_ros.inference.fast import optimise
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime import Pipeline
from f2mf_ros.runtime.engine import Engine
from support.drives import MS, street, street_frames

SIZE = (360, 640)
# The measured mIoU of the present and of each horizon. A test fails one point lower, and prints what it measured.
STREET_MIOU = {"default": (83.7, 75.2, 64.4), "rn18": (73.0, 67.4, 57.4)}
CAMVID_VAL_MIOU, CAMVID_TEST_MIOU = (72.0, 68.0, 58.1), 68.8


def last(pipeline, frames):
    return [pipeline.step(frame.rgb, frame.stamp_ns) for frame in frames][-1]


def assert_within_a_point(scores, measured):
    figures = tuple(round(score, 1) for score in scores)
    assert min(np.subtract(figures, measured)) > -1, f"measured {figures}"


@pytest.mark.parametrize("weights", STREET_MIOU)
def test_the_weights_keep_their_scores_on_the_street(pipeline, weights):
    pipeline = pipeline if weights == "default" else Pipeline(weights=weights, device="cpu", fast=False)
    frames, scores = street_frames(10, SIZE, 180), [Confusion(11) for _ in range(3)]
    truth = [street(SIZE).render(0.18 * i).labels for i in range(len(frames))]
    for i, frame in enumerate(frames[:7]):
        result = pipeline.process(frame)
        if i >= 3:
            for score, ahead, shown in zip(scores, (0, 1, 3), (result, *result.forecasts), strict=True):
                score.add(truth[i + ahead], shown.labels)
    assert_within_a_point([score.miou() for score in scores], STREET_MIOU[weights])


def test_the_default_segmenter_keeps_its_score_on_camvid_test(pipeline, data):
    report = evaluate(pipeline, open_material(str(data / "camvid/test"), ReadOptions()))
    assert_within_a_point([report["present"]["all"]], [CAMVID_TEST_MIOU])


def test_the_default_weights_keep_their_scores_and_their_lead_on_camvid_val(pipeline, data):
    material = open_material(str(data / "camvid/val"), ReadOptions(fps=15))
    near, far = evaluate(Pipeline((0.2, 0.533), engine=pipeline.engine), material)["horizons"]
    scores = near["methods"]["oracle"], near["methods"]["forecast"], far["methods"]["forecast"]
    assert_within_a_point([score["all"] for score in scores], CAMVID_VAL_MIOU)
    for horizon, margin in ((near, 5), (far, 3)):
        methods = horizon["methods"]
        assert horizon["frames"] == 84
        assert methods["forecast"]["all"] > methods["flow warp"]["all"]
        assert all(methods["forecast"][group] >= methods["copy last"][group] + margin for group in ("all", "moving"))
        assert horizon["calibration_error"] == pytest.approx(0, abs=0.05)


def test_maps_and_flow_are_right_on_the_street(pipeline):
    result, scene = last(pipeline, street_frames(5, SIZE)), street(SIZE)
    assert (result.labels == scene.render(0.4).labels).mean() > 0.9
    for forecast in result.forecasts:
        future = scene.render(0.4 + forecast.horizon).labels
        assert Confusion(11).add(future, forecast.labels).miou() > Confusion(11).add(future, result.labels).miou() + 3
        truth = scene.flow(0.4 + forecast.horizon, 0.4)
        assert np.linalg.norm(forecast.flow - truth, axis=2).mean() < 0.5 * np.linalg.norm(truth, axis=2).mean()
        right = forecast.labels == future
        assert forecast.confidence[right].mean() > forecast.confidence[~right].mean() + 30


def test_a_forecast_for_any_moment_is_nearer_to_it_than_the_present_is(pipeline):
    scene = street(SIZE)
    for i, frame in enumerate(street_frames(9, SIZE)):
        result = pipeline.step(frame.rgb, frame.stamp_ns)
        if now := result.forecast_at(result.stamp_ns + (85 + 4 * i) * MS):
            pipeline.check_now(result, now)
    assert pipeline.scores["now"].forecast > pipeline.scores["now"].copy
    assert np.array_equal(result.forecast_at(result.stamp_ns - MS).labels, result.labels)
    for delay_ms in (110, 350, 700):
        forecast, future = result.forecast_at(result.stamp_ns + delay_ms * MS), scene.render(0.8 + delay_ms / 1000)
        assert forecast.target_stamp == result.stamp_ns + delay_ms * MS
        assert (forecast.labels != future.labels).mean() < 0.9 * (result.labels != future.labels).mean()


def test_at_one_second_people_are_labelled_wherever_they_are_likely_enough(pipeline):
    near, far = last(Pipeline((0.54, 1.0), engine=pipeline.engine), street_frames(5, SIZE)).forecasts

    def share_labelled(forecast):
        likely = forecast.probability("pedestrian", "bicyclist")
        return np.isin(forecast.labels, pipeline.engine.classes.people)[(likely > 0.12) & (likely < 0.25)].mean()

    assert share_labelled(far) > 0.95 > share_labelled(near)


def test_a_still_scene_is_forecast_to_stay(pipeline):
    rng, rgb = np.random.default_rng(0), street_frames(5, SIZE)[0].rgb
    for i in range(5):
        result = pipeline.step((rgb + rng.normal(0, 1, rgb.shape)).clip(0, 255).astype(np.uint8), i * 100 * MS)
    assert min((forecast.labels == result.labels).mean() for forecast in result.forecasts) >= 0.99


def test_the_fast_path_gives_the_plain_path_s_maps(pipeline):
    assert not pipeline.engine.demoted
    fast, plain = (last(each, street_frames(4, SIZE)) for each in (pipeline, Pipeline(device="cpu", fast=False)))
    assert (fast.labels == plain.labels).mean() > 0.995  # Where the processor has bf16, the fast path uses it.
    assert (fast.forecasts[1].labels == plain.forecasts[1].labels).mean() > 0.995


def test_the_weights_hold_up_in_half_precision():
    """The arithmetic of the CUDA path, as far as a CPU can do it."""

    class Half(Backend):
        def stage(self, graph, fingerprint):
            return torch.autocast("cpu", torch.float16)(optimise(graph, half=True).forward)

    maps = []
    for kind in (Backend, Half):
        engine = Engine(backend=kind("torch", torch.device("cpu")), pixels=128 * 192)
        maps.append(last(Pipeline(engine=engine), street_frames(5, SIZE)).forecasts[1].labels)
    assert (maps[0] == maps[1]).mean() > 0.99
