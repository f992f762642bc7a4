"""The teacher: a frozen DINOv2 under a small trained head. Slow, but at home on any camera."""

from functools import cached_property
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.segmentation.config import TeacherConfig
from f2mf_ros.models.sizing import IMAGENET_MEAN, IMAGENET_STD, resize_picture, working_size


class TokenEncoder:
    """The frozen vision transformer. It comes from the model hub and is in no checkpoint of ours."""

    def __init__(self, config: TeacherConfig, device: torch.device) -> None:
        self.config, self.device = config, device

    def installed(self) -> bool:
        cached = try_to_load_from_cache(f"timm/{self.config.backbone}", "model.safetensors")
        return isinstance(cached, str) or not self.config.pretrained

    @cached_property
    def _network(self) -> Any:
        try:
            network = timm.create_model(self.config.backbone, self.config.pretrained, dynamic_img_size=True)
        except (RuntimeError, OSError) as error:
            raise F2MFError(
                f"the teacher needs timm/{self.config.backbone} from huggingface.co, once, and cannot get it: {error}"
            ) from error
        return network.eval().to(self.device)

    @torch.no_grad()
    def __call__(self, rgb: Tensor) -> Tensor:
        """HxWx3 uint8 to the patch tokens of the chosen layers, Cxhxw fp16."""
        patch = self._network.patch_embed.patch_size[0]
        image = resize_picture(rgb, working_size(rgb.shape[0], rgb.shape[1], self.config.pixels, patch))
        mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD]).view(2, 3, 1, 1)
        layers = self._network.forward_intermediates(
            ((image - mean) / std).to(self.device), indices=list(self.config.layers), norm=True, intermediates_only=True
        )
        return torch.cat(layers, 1)[0].half().cpu()


class TeacherHead(nn.Sequential):
    """Patch tokens to class logits, at twice the tokens' resolution."""

    def __init__(self, config: TeacherConfig, classes: int) -> None:
        width = config.width
        super().__init__(
            nn.Dropout2d(0.1),
            nn.Conv2d(config.token_channels * len(config.layers), width, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, 4 * classes, 1),
            nn.PixelShuffle(2),
        )
