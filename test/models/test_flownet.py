import pytest
import torch

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.flow.config import FlowConfig
from f2mf_ros.models.flow.flownet import FlowNet
from f2mf_ros.models.flow.weights import PUBLIC_NAMES, build_flow_network, load_flow_network


@pytest.mark.parametrize(("network", "millions"), [("simple", 38.7), ("correlation", 39.2)])
def test_full_width_has_the_paper_s_size(network, millions):
    with torch.device("meta"):
        assert round(sum(p.numel() for p in FlowNet(FlowConfig(network=network)).parameters()) / 1e6, 1) == millions


@pytest.mark.parametrize(("network", "stride"), [("simple", 4), ("correlation", 4), ("pyramid", 2)])
def test_every_weight_gets_a_gradient(network, stride):
    torch.manual_seed(0)
    model = build_flow_network(FlowConfig(network=network, width=0.1, learned_refinement=network == "pyramid"))
    for parameter in model.parameters():
        parameter.data += 0.01
    flows = model(*torch.rand(2, 2, 3, 64, 128)).flows
    assert flows[0].shape == (2, 2, 64 // stride, 128 // stride)
    sum(flow.square().mean() for flow in flows).backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in model.parameters())
    with pytest.raises(ValueError, match="multiples of 64"):
        model(*torch.rand(2, 1, 3, 64, 100))


def test_a_pyramid_gives_the_same_coarse_flow_without_its_learned_refinement():
    model, pair = build_flow_network(FlowConfig(width=0.2, learned_refinement=True)), torch.rand(2, 1, 3, 64, 128)
    torch.testing.assert_close(model(*pair, refine=False).flows, model(*pair).flows[1:])
    with pytest.raises(ValueError, match="only the pyramid"):
        FlowConfig(network="simple", learned_refinement=True)


def as_published(model, biases):
    ours = {name: public for public, name in PUBLIC_NAMES.items()}
    tensors = {}
    for name, tensor in model.state_dict().items():
        layer = next(layer for layer in ours if name.startswith(f"{layer}."))
        if name.endswith("bias") and not biases and not ours[layer].startswith("conv"):
            tensor.zero_()
        else:
            tensors[ours[layer] + ".0" * ours[layer].startswith("deconv") + name.removeprefix(layer)] = tensor
    return tensors


@pytest.mark.parametrize(
    ("config", "extra"),
    [
        (FlowConfig(network="simple", batch_norm=True, mean=(0.411, 0.432, 0.45), flow_scale=10), {"div_flow": 10}),
        (FlowConfig(network="correlation"), {"epoch": 3}),
    ],
    ids=["FlowNetPytorch", "flownet2-pytorch"],
)
def test_a_public_checkpoint_loads_with_its_own_preprocessing(tmp_path, config, extra):
    model = FlowNet(config).eval()
    torch.save({"state_dict": as_published(model, biases=config.mean is None), **extra}, tmp_path / "net.pth.tar")
    loaded, pair = load_flow_network(tmp_path / "net.pth.tar")[0], torch.rand(2, 1, 3, 64, 64)
    assert loaded.config == config
    torch.testing.assert_close(loaded(*pair).flows[0], model(*pair).flows[0])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"state_dict": {"fc.weight": torch.ones(1)}}, "not a FlowNetS"),
        ({"conv1.0.weight": torch.ones(1)}, "do not fit"),
        ({"state_dict": FlowConfig()}, "more than tensors"),
    ],
)
def test_another_file_is_explained(tmp_path, content, words):
    torch.save(content, tmp_path / "net.pth")
    with pytest.raises(F2MFError, match=words):
        load_flow_network(tmp_path / "net.pth")
