import pytest
import torch

from f2mf_ros.errors import F2MFError
from f2mf_ros.inference.fast import optimise
from f2mf_ros.models.forecasting.architectures import Architecture
from f2mf_ros.models.forecasting.f2mf import F2MF, F2MFConfig
from f2mf_ros.models.segmentation.config import SegmenterConfig
from f2mf_ros.models.segmentation.swiftnet import Encoded, SwiftNet
from f2mf_ros.models.sizing import working_size
from f2mf_ros.ops.deform import DeformConv2d
from f2mf_ros.training.recipes import load_recipe
from f2mf_ros.training.recipes.segmenter import SegmenterRecipe
from support.weights import FORECASTER, SMALL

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
    "time input": {"time_input": True},
    "detail path": {"time_input": True, "detail_width": 8, "squeeze": True},
}
AGES = torch.tensor([[0.3, 0.2, 0.1, 0]] * 2)


def forecast(model, horizons, ages=AGES):
    torch.manual_seed(0)
    history = Encoded(torch.randn(2, 4, 6, 2, 3), torch.randn(2, 4, 6, 16, 24), torch.rand(2, 4, 1, 32, 48))
    return model(history, ages, torch.tensor([horizons] * 2), model.networks_for(horizons), lambda features: features)


@pytest.mark.parametrize(("recipe", "channels"), [("resnet18", 128), ("densenet121", 512), ("default", 96)])
def test_each_preset_has_its_strides_and_survives_folding(recipe, channels):
    torch.manual_seed(0)
    model = SwiftNet(load_recipe(SegmenterRecipe, "segmenter", recipe).model, 19)
    image = torch.rand(2, 3, 64, 96)
    with torch.no_grad():
        model(image)  # moves the batch norms' statistics off their start
        folded, encoded = optimise(model.eval(), half=False), model(image)
        assert [tuple(tensor.shape[1:]) for tensor in encoded] == [(channels, 2, 3), (19, 16, 24), (1, 32, 48)]
        torch.testing.assert_close(folded(image), encoded, atol=1e-3, rtol=1e-3)
        if recipe != "default":
            torch.testing.assert_close(model.decoder(encoded.features), encoded.logits)  # no skips
    assert sum(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules()) < (
        70 if "dense" in recipe else 3
    )


def test_an_unknown_backbone_is_named():
    with pytest.raises(F2MFError, match="resnet19"):
        SwiftNet(SegmenterConfig(backbone="resnet19", pixels=1), 3)


@pytest.mark.parametrize("size", [(360, 640), (375, 1242), (2160, 3840), (1280, 720)])
def test_the_working_size_keeps_the_aspect_ratio_and_the_area(size):
    height, width = working_size(*size, 245760)
    assert width / height == pytest.approx(size[1] / size[0], rel=0.08)
    assert height * width == pytest.approx(245760, rel=0.1)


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


@pytest.mark.parametrize("name", ABLATIONS)
def test_every_ablation_forecasts_and_learns(name):
    config = Architecture(SMALL | ABLATIONS[name]).root
    model = config.build(6, 6)
    future = forecast(model, (0.18, 0.54))
    assert future.logits.shape[:2] == (4, 6)
    assert len(future.features) == (3 if config.f2f and config.f2m else 1)
    sum(part.square().mean() for part in (future.logits, *future.features)).backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("config", [FORECASTER, F2MFConfig(**SMALL)])
def test_a_horizon_s_forecast_does_not_depend_on_the_others(config):
    model = config.build(6, 6).eval()
    torch.testing.assert_close(
        forecast(model, (0.18, 0.54)).logits[1::2], forecast(model, (0.54,)).logits, atol=1e-3, rtol=1e-3
    )


def test_the_offsets_and_the_horizon_are_inputs():
    model = F2MFConfig(time_input=True, **SMALL).build(6, 6).eval()
    base = forecast(model, (0.3,)).logits
    assert not torch.allclose(base, forecast(model, (0.4,)).logits)
    assert not torch.allclose(base, forecast(model, (0.3,), AGES * 2).logits)


@pytest.mark.parametrize(
    ("config", "horizon", "words"),
    [
        (FORECASTER, 1.2, "0.05 to 1 s"),
        (FORECASTER, float("nan"), "nan"),
        (F2MFConfig(**SMALL), 0.3, "0.18 and 0.54 s"),
    ],
)
def test_an_untrained_horizon_is_refused(config, horizon, words):
    with pytest.raises(F2MFError, match=words):
        config.build(6, 6).networks_for([horizon])
