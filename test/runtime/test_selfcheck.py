import numpy as np
import pytest

from f2mf_ros.runtime.selfcheck import SelfCheck
from support.drives import MS


def stripes(shift):
    return np.tile((np.arange(64) + shift) // 8 % 2, (4, 1)).astype(np.uint8)


def run(check, frames, lead):
    """The stripes move one cell a frame, so a lead of 2 is the perfect forecast for 0.2 s."""
    for i in frames:
        check.settle(i * 100 * MS, stripes(i), [0.2])
        check.add(0.2, i * 100 * MS, (i + 2) * 100 * MS, stripes(i + lead), stripes(i))
    return check.scores[0.2]


def test_a_perfect_forecast_scores_100_and_copying_less():
    assert run(SelfCheck(2), range(60), lead=2) == (100, pytest.approx(60), False)


def test_it_warns_after_seconds_of_being_worse_than_copying_and_stops_when_better():
    check = SelfCheck(2)
    assert not run(check, range(20), lead=-2).failing
    assert run(check, range(20, 40), lead=-2).failing
    assert not run(check, range(40, 70), lead=2).failing


def test_being_level_with_copying_is_no_fault_and_a_horizon_that_goes_is_forgotten():
    check = SelfCheck(2)
    assert not run(check, range(60), lead=0).failing
    check.settle(6000 * MS, stripes(0), [])
    assert check.scores == {}
