"""Brings what every frame needs from the device in one transfer, since each transfer waits for the GPU."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from f2mf_ros.inference.checks import checked
from f2mf_ros.inference.fast import download


def _on_host(tensors: Sequence[Tensor]) -> list[Tensor]:
    if not (on_gpu := [tensor for tensor in tensors if tensor.is_cuda]):
        return list(tensors)
    joined = torch.from_numpy(download(torch.cat([tensor.flatten() for tensor in on_gpu])))
    parts = iter(joined.split([tensor.numel() for tensor in on_gpu]))
    return [next(parts).view(tensor.shape) if tensor.is_cuda else tensor for tensor in tensors]


def download_checked(thumbnails: Sequence[Tensor], **outputs: Iterable[Tensor]) -> list[np.ndarray]:
    """The thumbnails as uint8 arrays. Raises ModelError unless the outputs of each named network are finite."""
    sums = {
        network: [tensor.sum(dtype=torch.float32) for tensor in tensors if tensor.is_floating_point()]
        for network, tensors in outputs.items()
    }
    arrived = iter(_on_host([*(total for totals in sums.values() for total in totals), *thumbnails]))
    for network, totals in sums.items():
        if totals:
            checked([next(arrived) for _ in totals], network)
    return [thumbnail.numpy().astype(np.uint8) for thumbnail in arrived]
