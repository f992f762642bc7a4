"""The large segmenter, which also teaches the others: DINOv2 with low-rank adapters, under a convolutional head."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.checkpoint import Checkpoint, load_checkpoint
from f2mf_ros.models.segmentation.config import TeacherConfig
from f2mf_ros.models.segmentation.swiftnet import conv_block
from f2mf_ros.models.sizing import IMAGENET_MEAN, IMAGENET_STD
from f2mf_ros.ops.sampling import upsample

BACKBONE_FILE = "model.safetensors"
TOKEN_DROPOUT = 0.1  # of the channels. A few hundred labelled frames are soon learnt by heart.


def backbone_path(config: TeacherConfig) -> Path | None:
    """Where the backbone is on this machine, if it has been fetched. This uses no network."""
    cached = try_to_load_from_cache(f"timm/{config.backbone}", BACKBONE_FILE)
    return Path(cached) if isinstance(cached, str) else None


def fetch_backbone(config: TeacherConfig) -> Path:
    """Downloads the backbone into the model hub's cache, unless it is there."""
    try:
        return backbone_path(config) or Path(hf_hub_download(f"timm/{config.backbone}", BACKBONE_FILE))
    except Exception as error:  # The hub's errors and those of its HTTP library have no common base.
        raise F2MFError(f"cannot download timm/{config.backbone} from huggingface.co: {error}") from error


def _frozen_backbone(config: TeacherConfig) -> Any:
    """Its weights become buffers that are not saved, so that they are neither trained nor part of a checkpoint."""
    import timm  # It is large, and the default segmenter does without it.

    path = backbone_path(config)
    if config.pretrained and path is None:
        raise F2MFError(f"the backbone timm/{config.backbone} is not on this machine: run `f2mf fetch` once")
    try:
        backbone = timm.create_model(
            config.backbone, config.pretrained, pretrained_cfg_overlay={"file": str(path)}, dynamic_img_size=True
        )
    except Exception as error:  # timm passes on what safetensors raises.
        raise F2MFError(f"cannot load the backbone {config.backbone} from {path}: {error}") from error
    for module in backbone.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            delattr(module, name)
            module.register_buffer(name, parameter.data, persistent=False)
    return backbone


class AdaptedLinear(nn.Module):
    """A frozen linear layer plus a learnt change of low rank, which starts at zero (LoRA, Hu et al. 2021)."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + self.up(self.down(x))


class AttentionByHead(TorchFunctionMode):
    """Within it, attention in bf16 on a CPU takes one head at a time, which is twice as fast as torch's own kernel."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not F.scaled_dot_product_attention or not args[0].is_cpu or args[0].dtype != torch.bfloat16:
            return func(*args, **kwargs or {})
        scale = args[0].shape[-1] ** -0.5
        heads = zip(*(tensor.flatten(0, 1).contiguous() for tensor in args[:3]), strict=True)
        attended = [((query * scale) @ key.T).softmax(1) @ value for query, key, value in heads]
        return torch.stack(attended).view(args[0].shape)


def _token_layers(config: TeacherConfig, channels: int, zoom: int) -> list[nn.Module]:
    """From the tokens of the chosen layers to `channels` at `zoom` times their resolution."""
    return [
        nn.Dropout2d(TOKEN_DROPOUT),
        *conv_block(config.token_channels * len(config.layers), config.width, 1),
        *conv_block(config.width, config.width),
        nn.Conv2d(config.width, channels * zoom**2, 1),
        nn.PixelShuffle(zoom),
    ]


class TokenHead(nn.Sequential):
    """Logits from the tokens alone, at twice their resolution."""

    def __init__(self, config: TeacherConfig, channels: int) -> None:
        super().__init__(*_token_layers(config, channels, 2))

    def forward(self, tokens: Tensor, image: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(tokens)


class DetailHead(nn.Module):
    """Logits at four times the tokens' resolution. The picture's own edges put outlines and poles in their place."""

    ZOOM = 4

    def __init__(self, config: TeacherConfig, channels: int) -> None:
        super().__init__()
        width = max(4, config.width // 3)
        self.tokens = nn.Sequential(*_token_layers(config, width, self.ZOOM))
        self.edges = nn.Sequential(
            nn.PixelUnshuffle(4), conv_block(3 * 4 * 4, width // 2), conv_block(width // 2, width // 2)
        )
        self.fuse = nn.Sequential(conv_block(width + width // 2, width), conv_block(width, width))
        self.classify = nn.Conv2d(width, channels, 1)

    def forward(self, tokens: Tensor, image: Tensor) -> Tensor:
        semantics = F.relu(self.tokens(tokens))
        edges = self.edges(upsample(image, tuple(4 * side for side in semantics.shape[-2:])))
        return self.classify(semantics + self.fuse(torch.cat([semantics, edges], 1)))


HEADS = {"tokens": TokenHead, "detail": DetailHead}


class TeacherNet(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, config: TeacherConfig, classes: int) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)
        self.backbone = _frozen_backbone(config)
        self.multiple: int = self.backbone.patch_embed.patch_size[0]  # of a picture's sides
        for parent in list(self.backbone.blocks[: max(config.layers) + 1].modules()):
            for name, child in parent.named_children():
                if config.adapter_rank and isinstance(child, nn.Linear):
                    setattr(parent, name, AdaptedLinear(child, config.adapter_rank))
        self.head = HEADS[config.head](config, classes + config.ego_vehicle)

    def forward(self, image: Tensor) -> Tensor:
        """Bx3xHxW RGB in 0..1, with sides that are multiples of `multiple`, to coarser logits."""
        image = (image - self.mean) / self.std
        with AttentionByHead():
            layers = self.backbone.forward_intermediates(
                image, indices=list(self.config.layers), norm=True, intermediates_only=True
            )
        return self.head(torch.cat(layers, 1), image)


def load_teacher_checkpoint(path: Path) -> Checkpoint:
    checkpoint = load_checkpoint(path, "teacher")
    if "head" in checkpoint.card.architecture:
        return checkpoint
    # The first release stored the head alone.
    return replace(checkpoint, tensors={f"head.{name}": tensor for name, tensor in checkpoint.tensors.items()})


def load_teacher(path: Path) -> tuple[TeacherNet, Checkpoint]:
    """It uses no network: the backbone must have been fetched."""
    checkpoint = load_teacher_checkpoint(path)
    network = TeacherNet(checkpoint.architecture(TeacherConfig), len(checkpoint.card.classes))
    checkpoint.fill(network)
    return network.eval().requires_grad_(False), checkpoint
