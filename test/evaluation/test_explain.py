from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.explain import explain, history_at
from f2mf_ros.io.decode import read_picture
from f2mf_ros.models.weights import load_weights
from support.command import f2mf
from support.drives import street_frames, write_bag


def test_the_deciding_pixels_are_near_the_explained_one(pipeline):
    frames, weights = street_frames(8, (180, 320)), load_weights()
    history = history_at(frames, 0.52, pipeline)
    assert history[-1] is frames[5]
    explanation = explain(weights, torch.device("cpu"), history, 0.18, (60, 110))
    pipeline.reset()
    forecast = [pipeline.step(frame.rgb, frame.stamp_ns) for frame in frames[:6]][-1].forecasts[0]
    assert (explanation.labels == forecast.labels)[forecast.labels != 255].mean() > 0.98
    assert explanation.deciding.mean() == pytest.approx(0.001, rel=0.01)
    where = np.argwhere(explanation.deciding)[:, 1:] / explanation.deciding.shape[1:]
    assert np.abs(np.median(where, 0) - (110 / 180, 60 / 320)).max() < 0.15


def test_the_explain_command(tiny_weights, tmp_path):
    command = [
        "explain",
        write_bag(tmp_path / "bag", street_frames(8)),
        "--weights",
        tiny_weights,
        "--out",
        tmp_path / "a.png",
    ]
    assert "outside the 160x90" in f2mf(*command, "--at", 0.5, "--pixel", 160, 0)
    assert "no forecast at 0.1 s" in f2mf(*command, "--at", 0.1, "--pixel", 0, 0)
    assert "last one read is at 0.70 s" in f2mf(*command, "--at", 9, "--pixel", 0, 0)
    assert f2mf(*command, "--at", 0.5, "--pixel", 80, 45) is None
    assert (read_picture(tmp_path / "a.png") == (255, 0, 0)).all(2).any()


def test_released_weights_are_explained(tmp_path):
    released, out = Path(__file__).parents[1] / "stored" / "format_1", tmp_path / "a.png"
    bag = write_bag(tmp_path / "bag", street_frames(8))
    assert f2mf("explain", bag, "--weights", released, "--at", 0.5, "--pixel", 80, 45, "--out", out) is None
    assert (read_picture(out) == (255, 0, 0)).all(2).any()


def test_a_blinded_frame_has_no_explanation(pipeline):
    *frames, last = street_frames(6)
    with pytest.raises(F2MFError, match=r"no forecast at 0\.5 s: .*white"):
        history_at([*frames, replace(last, rgb=np.full_like(last.rgb, 255))], 0.5, pipeline)
