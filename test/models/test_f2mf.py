import pytest
import torch

from f2mf_ros.models.forecasting.f2mf import F2MF, F2MFConfig
from f2mf_ros.ops.deform import DeformConv2d
from f2mf_ros.ops.sampling import upsample
from support.weights import SMALL

ABLATIONS = {
    **{
        f"table 3: f2f {a}, f2m {b}, correlation {c}": {"f2f": a, "f2m": b, "correlation": c}
        for a, b in ((0, 1), (1, 0), (1, 1))
        for c in (0, 1)
    },
    "table 4: forward": {"f2f": False, "warp": "forward"},
    "table 4: backward, limited": {"f2f": False, "deformable": False, "shared_layers": 1},
    "table 4: forward, limited": {"f2f": False, "warp": "forward", "deformable": False, "shared_layers": 1},
    "table 5": {"normalise": False},
}


def test_the_paper_s_module_has_one_fusion_layer_six_shared_and_one_a_head():
    model = F2MF(F2MFConfig(), 128, 4 * 128 + 3 * 81)
    assert sum(isinstance(layer, DeformConv2d) for layer in model.shared) == 7
    assert (type(model.f2f), type(model.f2m)) == (DeformConv2d, DeformConv2d)


def test_the_blend_is_equation_11():
    model, features = F2MF(F2MFConfig(**SMALL), 6, 5).eval(), torch.randn(1, 4, 6, 3, 5)
    scores = torch.randn(5)
    with torch.no_grad():
        model.f2m.bias.copy_(torch.cat([torch.tensor([1.0, 0] * 4), scores]))
        result = model(features, torch.randn(1, 5, 3, 5))
    weights, moved = scores.softmax(0), torch.nn.functional.pad(features[..., 1:], (0, 1))
    torch.testing.assert_close(
        result.blend, weights[4] * result.parts[1] + sum(weights[t] * moved[:, t] for t in range(4))
    )
    torch.testing.assert_close(result.novelty, weights[4].expand(1, 1, 3, 5))


def sliding(count):
    """Two frames of smooth noise that moves right by one cell a frame, and the third."""
    strip = upsample(torch.randn(count, 1, 1, 9), (1, 18))
    frames = torch.stack([strip[..., 2 - time : 18 - time] for time in range(3)], 1)
    return frames[:, :2], frames[:, 2]


@pytest.mark.parametrize("name", ABLATIONS)
def test_every_ablation_learns_to_beat_copying(name):
    torch.manual_seed(0)
    model = F2MFConfig(history=(0.18, 0), horizons=(0.18,), **SMALL | {"shared_layers": 0} | ABLATIONS[name]).build(
        1, 1
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.03, betas=(0.8, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 50)  # so that batch norm's statistics catch up
    for _ in range(50):
        history, future = sliding(16)
        forecast = model.at_fixed_horizons(history, [0])
        optimizer.zero_grad()
        sum((part - future).square().mean() for part in (forecast.blend, *forecast.parts)).backward()
        optimizer.step()
        schedule.step()
    assert all(parameter.grad is not None for parameter in model.parameters())
    history, future = sliding(64)
    error = (model.eval().at_fixed_horizons(history, [0]).blend - future).square().mean()
    assert error < 0.7 * (history[:, -1] - future).square().mean()
