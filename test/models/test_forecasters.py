"""The motion forecaster and the default forecaster, untrained or with random gains."""

import pytest
import torch

from f2mf_ros.models.forecasting.architectures import Architecture
from f2mf_ros.models.forecasting.detail import DetailConfig
from f2mf_ros.models.forecasting.f2mf import F2MFConfig
from f2mf_ros.models.forecasting.fusion import FusionConfig
from f2mf_ros.models.forecasting.motion import HISTORY, MotionConfig, MotionForecaster, Trajectories, advect
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.ops.grids import cells_per_unit
from f2mf_ros.ops.labels import calibrated
from support.weights import FORECASTER

CELLS = (12, 20)
SCALE = cells_per_unit(torch.empty(CELLS))


def steps_at(velocity, ages):
    """What would be measured if everything moved by `velocity` cells a second."""
    intervals = (ages[:, :-1] - ages[:, 1:])[..., None, None, None]
    flows = (-torch.tensor(velocity).view(2, 1, 1) / SCALE * intervals).expand(-1, -1, -1, *CELLS)
    return torch.cat([flows, torch.full((*flows.shape[:2], 3, *CELLS), 0.3)], 2)


def with_random_gains(model):
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model.eval()


@pytest.mark.parametrize("ages", [HISTORY, (0.9, 0.3, 0.25, 0.0)])
def test_untrained_it_forecasts_constant_velocity_whatever_the_frames_ages(ages):
    ages, horizons = torch.tensor([ages]), torch.tensor([[0, 0.25, 1.0]])
    moved, _ = MotionForecaster(MotionConfig(width=8)).eval()(steps_at((3.0, -1.0), ages), ages, horizons)
    expected = -horizons.view(3, 1, 1, 1) * torch.tensor([3.0, -1]).view(2, 1, 1)
    torch.testing.assert_close(moved.flow * SCALE, expected.expand(-1, -1, *CELLS), atol=1e-2, rtol=0)


def test_a_thing_in_front_arrives_whole_though_it_moves_further_than_its_width():
    coefficients, person = torch.zeros(1, 3, 2, *CELLS), torch.zeros(1, 1, *CELLS)
    coefficients[0, 1, 0, 3:9, 4:6], person[..., 3:9, 4:6] = 8 / SCALE[0], 1
    trajectories = Trajectories(coefficients, torch.ones_like(person), torch.zeros(1, 4, *CELLS), None)
    flow = advect(trajectories.with_foreground(person), torch.ones(1, 1)).flow * SCALE
    assert flow[0, 0, 3:9, 12:14].sub(-8).abs().max() < 0.1
    assert flow[0, 0, :, 16:].abs().max() < 1e-3


def forecast(model, velocity, horizons):
    torch.manual_seed(1)
    ages = torch.tensor([HISTORY])
    frame = Encoded(torch.randn(1, 1, 6, 3, 5), 3 * torch.randn(1, 1, 6, 24, 40), torch.rand(1, 1, 1, 48, 80))
    history = Encoded(*(part.expand(-1, 4, -1, -1, -1) for part in frame))
    future = model(history, ages, torch.tensor([horizons]), (), lambda features: features, steps_at(velocity, ages))
    return future, frame.logits[0, :, :5]


def test_a_still_scene_stays_as_it_is_whatever_was_learnt():
    future, present = forecast(with_random_gains(FORECASTER.build(6, 5)), (0.0, 0.0), [1.0])
    torch.testing.assert_close(future.logits, present, atol=0.02, rtol=0)
    assert future.flow.abs().max() < 1e-2


def test_a_horizon_s_forecast_does_not_depend_on_the_others():
    model = with_random_gains(FORECASTER.build(6, 5))
    (both, _), (alone, _) = (forecast(model, (4.0, 1.0), horizons) for horizons in ([0.1, 0.6], [0.6]))
    torch.testing.assert_close(both.logits[1:], alone.logits, atol=1e-3, rtol=0)
    assert not torch.allclose(both.logits[0], both.logits[1], atol=0.1)
    torch.testing.assert_close(
        calibrated(both.logits, both.calibration)[1],
        calibrated(alone.logits[0], alone.calibration[0]),
        atol=1e-3,
        rtol=0,
    )


@pytest.mark.parametrize(
    ("settings", "family"),
    [
        (FORECASTER.model_dump(), FusionConfig),
        ({"time_input": True, "detail_width": 32}, DetailConfig),
        ({"detail_width": 0}, F2MFConfig),
        ({}, F2MFConfig),
    ],
)
def test_the_settings_tell_the_family(settings, family):
    assert type(Architecture(settings).root) is family
