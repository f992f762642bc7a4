import pytest
import torch

from f2mf_ros.errors import F2MFError
from f2mf_ros.inference.fast import optimise
from f2mf_ros.models.forecasting.f2mf import F2MFConfig
from f2mf_ros.models.segmentation.config import SegmenterConfig
from f2mf_ros.models.segmentation.swiftnet import Encoded, SwiftNet
from f2mf_ros.models.sizing import working_size
from f2mf_ros.training.recipes import load_recipe
from f2mf_ros.training.recipes.segmenter import SegmenterRecipe
from support.weights import FORECASTER, SMALL

AGES = torch.tensor([[0.3, 0.2, 0.1, 0]] * 2)


def forecast(model, horizons, ages=AGES):
    torch.manual_seed(0)
    history = Encoded(torch.randn(2, 4, 6, 2, 3), torch.randn(2, 4, 6, 16, 24), torch.rand(2, 4, 1, 32, 48))
    return model(history, ages, torch.tensor([horizons] * 2), model.networks_for(horizons), lambda features: features)


@pytest.mark.parametrize(
    ("recipe", "channels", "outputs"), [("resnet18", 128, 19), ("densenet121", 512, 19), ("default", 96, 20)]
)
def test_each_preset_has_its_strides_and_survives_folding(recipe, channels, outputs):
    torch.manual_seed(0)
    model = SwiftNet(load_recipe(SegmenterRecipe, "segmenter", recipe).model, 19)
    image = torch.rand(2, 3, 64, 96)
    with torch.no_grad():
        model(image)  # moves the batch norms' statistics off their start
        folded, encoded = optimise(model.eval(), half=False), model(image)
        assert [tuple(tensor.shape[1:]) for tensor in encoded] == [(channels, 2, 3), (outputs, 16, 24), (1, 32, 48)]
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
        (FORECASTER, 1.2, "0 to 1 s"),
        (FORECASTER, float("nan"), "nan"),
        (F2MFConfig(**SMALL), 0.3, "0.18 and 0.54 s"),
    ],
)
def test_an_untrained_horizon_is_refused(config, horizon, words):
    with pytest.raises(F2MFError, match=words):
        config.build(6, 6).networks_for([horizon])
