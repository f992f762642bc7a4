"""Two processes under torchrun give what one does."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from support.command import f2mf, torchrun
from support.drives import street_frames, write_bag, write_camvid, write_video


@pytest.fixture
def fleet(tmp_path):
    for car, count in (("a", 14), ("b", 20), ("c", 16)):
        (tmp_path / "fleet" / car).mkdir(parents=True)
        write_bag(tmp_path / "fleet" / car / "monday", street_frames(count))
    (tmp_path / "fleet" / "broken.bag").write_bytes(b"#ROSBAG V2.0\nnonsense")
    return tmp_path / "fleet"


def test_evaluation_gives_the_same_numbers_and_reports_a_bad_bag(fleet, tiny_weights, tmp_path):
    command = ["evaluate", fleet, "--weights", tiny_weights, "--device", "cpu", "--json"]
    assert "1 of 4 sources failed" in f2mf(*command, tmp_path / "one.json")
    assert torchrun("-m", "f2mf_ros.cli", *command, tmp_path / "two.json").stderr.count("1 of 4 sources failed") == 1
    one, two = (json.loads((tmp_path / name).read_text()) for name in ("one.json", "two.json"))
    assert (one["sources"], one["failed"]) == (two["sources"], two["failed"])
    assert list(one["failed"]) == [str(fleet / "broken.bag")]
    for alone, together in zip(one["horizons"], two["horizons"], strict=True):
        assert alone["frames"] == together["frames"] == 3 + 9 + 5
        for name, scores in alone["methods"].items():  # Fewer threads can round a few pixels the other way.
            assert together["methods"][name]["all"] == pytest.approx(scores["all"], abs=0.05)


def test_forecasting_shares_out_the_bags(fleet, tiny_weights, tmp_path):
    options = ["--out", tmp_path / "out", "--format", "png", "--weights", tiny_weights, "--device", "cpu"]
    assert "broken.bag" in torchrun("-m", "f2mf_ros.cli", "forecast", fleet, *options).stderr
    assert [len(list((tmp_path / "out" / car / "monday" / "present").iterdir())) for car in "abc"] == [14, 20, 16]


def test_a_training_step_gives_the_same_gradients(tiny_weights, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=":")
    write_camvid(tmp_path / "camvid")
    write_video(tmp_path / "drive.mp4", street_frames(40))
    script = [Path(__file__).parent / "support" / "gradients.py", tmp_path, tiny_weights]
    together = torchrun(*script)
    assert together.returncode == 0, together.stderr
    subprocess.run([sys.executable, *script], check=True)
    for kind in ("segmenter", "forecaster", "flow"):
        alone, first, second = (torch.load(tmp_path / f"{kind}-{name}.pt") for name in ("1-0", "2-0", "2-1"))
        torch.testing.assert_close(first, second, atol=0, rtol=0)
        ours, wanted = (torch.cat([gradient.flatten() for gradient in each[0].values()]) for each in (first, alone))
        assert (ours - wanted).norm() < 1e-3 * wanted.norm()
        torch.testing.assert_close(first[1], alone[1], atol=1e-4, rtol=1e-3)
