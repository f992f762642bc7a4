from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from f2mf_ros.runtime.history import History
from f2mf_ros.runtime.stamps import Verdict
from support.drives import MS, street_frames

WANTED = (0.33, 0.2, 0.07, 0.0)


def feed(stamps_ms, history=None):
    history = history or History(WANTED)
    return history, [history.push(round(stamp * MS), None) for stamp in stamps_ms]


def kept(history):
    return [stamp // MS for stamp, _ in history.entries]


@pytest.mark.parametrize("rate", [5, 10, 15, 20, 30, 60, 500])
def test_frames_are_chosen_by_age_at_any_rate(rate):
    chosen = [stamp for stamp, _ in feed(np.arange(2 * rate) * 1000 / rate)[0].select()]
    expected = (0.6, 0.4, 0.2, 0) if rate == 5 else WANTED
    assert (chosen[-1] - np.array(chosen)) / 1e9 == pytest.approx(
        expected, abs=0.001 if rate == 5 else max(0.51 / rate, 0.01)
    )


def test_late_and_repeated_frames_stay_out_and_the_history_is_kept():
    history, verdicts = feed([0, 33, 66, 50, 100, 100, 0, 33, 66, 100, 133])
    assert kept(history) == [0, 33, 66, 100, 133]
    assert not any(verdict.reset for verdict in verdicts)


@pytest.mark.parametrize("ahead", [300, 450, 520, 600, 4000])
def test_after_one_stamp_from_the_future_forecasts_are_back_within_a_second_and_without_it(ahead):
    history, _ = feed([*range(0, 1000, 33), 1007 + ahead])
    for stamp in range(1033, 2000, 33):
        if history.push(stamp * MS, None) is not Verdict.LATE:
            assert 1007 + ahead not in kept(history)
    assert history.select()


@pytest.mark.parametrize(("then", "verdict"), [(0, Verdict.REWOUND), (2500, Verdict.GAP)])
def test_a_loop_or_a_gap_resets_once(then, verdict):
    history, _ = feed(range(0, 2000, 100))
    _, verdicts = feed(range(then, then + 300, 100), history)
    assert verdicts == [verdict, Verdict.KEPT, Verdict.KEPT]
    assert history.select() is None


def test_frozen_stamps_are_noticed_and_take_no_memory():
    history, _ = feed([0] * 1000)
    assert (history.frozen, kept(history), history.select()) == (True, [0], None)
    assert not feed([33], history)[0].frozen


STEPS = st.one_of(
    st.integers(1, 120 * MS), st.integers(-600 * MS, 600 * MS), st.sampled_from([0, 1, 10**13, -(10**13)])
)


@settings(max_examples=200)
@given(st.lists(st.tuples(STEPS, st.integers(0, 30)), max_size=200))
def test_any_stamps_leave_it_bounded_ordered_and_unmixed(steps):
    history, stretch, last = History(WANTED), 0, None
    for stamp, (_, dice) in zip(accumulate(step for step, _ in steps), steps, strict=True):
        camera = dice == 0
        stretch += last is not None and (abs(stamp - last[0]) > 500 * MS or camera != last[1])
        if history.push(stamp, stretch, camera) is not Verdict.LATE:
            last = stamp, camera
        assert len(history.entries) <= 36
        assert {item for _, item in history.entries} == {stretch}
        assert all(a < b for (a, _), (b, _) in pairwise(history.entries))
        if chosen := history.select():
            assert len({stamp for stamp, _ in chosen}) == 4
            assert chosen[-1][0] == last[0]


@pytest.mark.parametrize("interval", [33, 67, 100])
@pytest.mark.parametrize("error", [-0.7, -0.4, 0.4, 0.7, 1, 1.3, 1.875, 2, 2.5, 3])
def test_no_rightly_stamped_frame_is_forecast_from_a_wrongly_stamped_one(interval, error):
    history = History(WANTED)
    for i in range(40):
        verdict = history.push(round((i + error * (i == 20)) * interval * MS), i)
        if verdict.kept and i > 20:
            assert 20 not in [item for _, item in history.entries]
    assert history.select()


def test_lost_and_swapped_frames_cost_no_other_frame():
    history, _ = feed([0, 100, 200, 400, 500, 700, 600, 800], History((1.0, 0.0)))
    assert kept(history) == [0, 100, 200, 400, 500, 700, 800]


def test_a_long_fault_ends_the_history_though_the_clock_steps_back_by_as_much():
    history, ms = History((0.1, 0.0)), 1_000_000
    for stamp in (0, 100 * ms):
        history.push(stamp, "before")
    assert [history.pass_over(stamp * ms) for stamp in (200, 700, 800)] == [False, True, False]
    history.push(200 * ms, "after")
    assert history.select() is None


def test_a_cut_starts_the_history_again_though_the_stamps_go_on(pipeline):
    *before, after = street_frames(6)
    assert [pipeline.step(frame.rgb, frame.stamp_ns) for frame in before][-1].forecasts
    pipeline.cut()
    result = pipeline.step(after.rgb, after.stamp_ns)
    assert (result.verdict, result.forecasts) == (Verdict.CUT, [])
