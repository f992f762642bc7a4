"""The means of the fast path: folded batch norm, half precision and pinned transfers."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

M = TypeVar("M", bound=nn.Module)
Stage = Callable[..., Sequence[Tensor]]


def optimise(model: M, half: bool) -> M:
    """A channels-last copy in which each batch norm that follows a convolution is folded into it."""
    model = copy.deepcopy(model)
    for parent in list(model.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if (
                isinstance(conv, nn.Conv2d)
                and isinstance(norm, nn.BatchNorm2d)
                and conv.out_channels == norm.num_features
            ):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, getattr(norm, "act", nn.Identity()))  # timm's norms include the activation
    if half:  # Autocast would convert these on every frame.
        for module in model.modules():
            if isinstance(module, nn.Conv2d):
                module.half()
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    if device.type == "cpu":
        return torch.from_numpy(np.require(array, requirements=("C", "W")))
    pinned = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), pin_memory=True)
    np.copyto(pinned.numpy(), array)
    return pinned.to(device, non_blocking=True)


def download(tensor: Tensor) -> np.ndarray:
    if not tensor.is_cuda:
        return tensor.contiguous().numpy()
    # The copy hands the pinned block back for reuse, however long the caller keeps the result.
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor).numpy().copy()
