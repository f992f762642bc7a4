"""Loading a flow network: ours, or a public FlowNetS or FlowNetC."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.checkpoint import Card, Checkpoint, load_checkpoint
from f2mf_ros.models.flow.config import FlowConfig
from f2mf_ros.models.flow.flownet import FlowNet
from f2mf_ros.models.flow.pyramid import PyramidFlowNet
from f2mf_ros.system.resources import SHARE

FlowNetwork = FlowNet | PyramidFlowNet

# Files in weights/, by name.
SHIPPED = {"default": "flow.safetensors", "flownets": "flownets.safetensors", "flownetc": "flownetc.safetensors"}
FLOWNETPYTORCH_MEAN = (0.411, 0.432, 0.45)
# Both public layouts keep the layer names of the original Caffe model.
PUBLIC_NAMES = {
    **{f"conv{i + 1}": f"stem.{i}" for i in range(3)},
    "conv_redir": "redirect",
    "conv3_1": "join",
    **{f"conv{i + 4}{ending}": f"stages.{i}.{j}" for i in range(3) for j, ending in enumerate(("", "_1"))},
    **{f"predict_flow{6 - i}": f"decoder.{i}.predict" for i in range(4)},
    **{f"deconv{5 - i}": f"decoder.{i}.features" for i in range(4)},
    **{f"upsampled_flow{6 - i}_to_{5 - i}": f"decoder.{i}.flow" for i in range(4)},
    "predict_flow2": "predict",
}


def build_flow_network(config: FlowConfig) -> FlowNetwork:
    return PyramidFlowNet(config) if config.network == "pyramid" else FlowNet(config)


def _public_checkpoint(path: Path) -> Checkpoint:
    try:
        stored: Any = torch.load(path, "cpu", weights_only=True)
        public: dict[str, Tensor] = {
            name.removeprefix("module."): tensor for name, tensor in stored.get("state_dict", stored).items()
        }
    except Exception as error:  # torch raises many kinds
        raise F2MFError(f"{path} is damaged, or holds more than tensors and numbers, so it is not loaded") from error
    if "conv1.0.weight" not in public or any(name.partition(".")[0] not in PUBLIC_NAMES for name in public):
        raise F2MFError(f"{path} is not a FlowNetS or FlowNetC from FlowNetPytorch or flownet2-pytorch")
    config = FlowConfig(
        network="correlation" if "conv_redir.0.weight" in public else "simple",
        batch_norm="conv1.1.running_mean" in public,
        # Only flownet2-pytorch's flow layers have a bias. It subtracts each pair's own mean.
        mean=None if "predict_flow2.bias" in public else FLOWNETPYTORCH_MEAN,
        flow_scale=float(stored.get("div_flow", 20)),
    )
    with torch.device("meta"):
        shapes = FlowNet(config).state_dict()
    # What a layout leaves out is zero.
    tensors = {
        name: torch.zeros(like.shape, dtype=like.dtype)
        for name, like in shapes.items()
        if name.endswith(("bias", "num_batches_tracked"))
    }
    for name, tensor in public.items():
        layer, _, rest = name.partition(".")
        tensors[f"{PUBLIC_NAMES[layer]}.{rest.removeprefix('0.') if layer.startswith('deconv') else rest}"] = tensor
    return Checkpoint(path, Card(kind="flow", architecture=config.model_dump()), tensors)


def find_flow_weights(name: str | Path) -> Path:
    """The file that `name` means: a shipped one, a folder made by `f2mf train flow`, or a checkpoint."""
    if name in SHIPPED and Path(name, "flow.safetensors").exists():
        raise F2MFError(f"{name} names both shipped flow weights and a folder here: write ./{name}, or rename it")
    path = SHARE / "weights" / SHIPPED[str(name)] if name in SHIPPED else Path(name).expanduser()
    if not path.exists():
        raise F2MFError(f"the flow weights {name} do not exist: give {', '.join(SHIPPED)}, a checkpoint or its folder")
    return path / "flow.safetensors" if path.is_dir() else path


def load_flow_checkpoint(name: str | Path) -> Checkpoint:
    path = find_flow_weights(name)
    return load_checkpoint(path, "flow") if path.suffix == ".safetensors" else _public_checkpoint(path)


def load_flow_network(name: str | Path) -> tuple[FlowNetwork, Checkpoint]:
    checkpoint = load_flow_checkpoint(name)
    config = checkpoint.architecture(FlowConfig)
    network = checkpoint.build(lambda: build_flow_network(config))
    return network.eval().requires_grad_(False), checkpoint
