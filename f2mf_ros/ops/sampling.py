"""Reading a map between its cells. Positions are fp32 (x, y) with cell centres at whole numbers."""

import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.ops.constants import constant


@constant
def _positions(device: torch.device, height: int, width: int, dtype: torch.dtype) -> Tensor:
    xs = torch.arange(width, device=device, dtype=dtype).expand(height, width)
    ys = torch.arange(height, device=device, dtype=dtype)[:, None].expand(height, width)
    return torch.stack([xs, ys])[None]


def cell_positions(like: Tensor) -> Tensor:
    """1x2xHxW: the position of every cell of the map `like`."""
    return _positions(like.device, like.shape[-2], like.shape[-1], torch.promote_types(like.dtype, torch.float32))


def corner_weights(fx: Tensor, fy: Tensor) -> Tensor:
    """Bilinear shares of the top left, top right, bottom left and bottom right cell, along a new last axis."""
    both = fx * fy
    right = fx - both
    return torch.stack([1 - fy - right, right, fy - both, both], -1)


def sample(source: Tensor, x: Tensor, y: Tensor, padding: str = "zeros") -> Tensor:
    """BxCxHxW at the BxMxN positions, bilinearly: BxCxMxN."""
    height, width = source.shape[-2:]
    grid = torch.stack([x * (2 / width) + (1 / width - 1), y * (2 / height) + (1 / height - 1)], -1)
    return F.grid_sample(source.to(grid.dtype), grid, padding_mode=padding, align_corners=False)


def gather(source: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The same values as `sample`, as BxMxNxC. On a CPU it is far faster for maps of many channels."""
    batch, channels, height, width = source.shape
    # A border of zeros stands for everything outside the map.
    table = F.pad(source.permute(0, 2, 3, 1), (0, 0, 1, 2, 1, 2)).reshape(-1, channels)
    pitch = width + 3
    x, y = x.nan_to_num().clamp(-1, width), y.nan_to_num().clamp(-1, height)
    left, top = x.floor(), y.floor()
    fx, fy = x - left, y - top
    starts = torch.arange(batch, device=x.device, dtype=torch.int32).view(-1, 1, 1) * ((height + 3) * pitch) + pitch + 1
    corner = left.add(top, alpha=pitch).int() + starts
    index = torch.stack([corner, corner + 1, corner + pitch, corner + (pitch + 1)], -1)
    weights = corner_weights(fx, fy).to(table.dtype)
    index, weights = index.reshape(-1, 4), weights.reshape(-1, 4)
    if torch.onnx.is_in_onnx_export():  # embedding_bag would be exported as a slow loop
        values = weights[:, None] @ F.embedding(index, table)
    else:
        if weights.requires_grad and not table.requires_grad and torch.__version__ < "2.7":
            table.requires_grad_()  # Older torch fails if only the weights need a gradient.
        values = F.embedding_bag(index, table, per_sample_weights=weights, mode="sum")
    return values.view(*x.shape, channels)


def join(*maps: Tensor) -> Tensor:
    """The maps' channels side by side, channels-last."""
    return torch.cat([part.permute(0, 2, 3, 1) for part in maps], 3).permute(0, 3, 1, 2)


def upsample(source: Tensor, size: tuple[int, ...] | torch.Size) -> Tensor:
    return F.interpolate(source, tuple(size), mode="bilinear")


@constant
def _bin_shares(device: torch.device, before: int, after: int, dtype: torch.dtype) -> Tensor:
    cells, bins = torch.arange(before, device=device), torch.arange(after, device=device)[:, None]
    inside = (((cells + 1) * after > bins * before) & (cells * after < (bins + 1) * before)).to(dtype)
    return inside / inside.sum(1, keepdim=True)


def pool(source: Tensor, size: tuple[int, int]) -> Tensor:
    """Adaptive average pooling as two matrix products, which ONNX can express for any size."""
    sides = zip(source.shape[-2:], size, strict=True)
    down, across = (_bin_shares(source.device, before, after, source.dtype) for before, after in sides)
    return down @ source @ across.T


def resize_flow(flow: Tensor, size: tuple[int, ...] | torch.Size) -> Tensor:
    """The same motion on a grid of another size, in that grid's cells."""
    x, y = flow.split(1, 1)
    return upsample(torch.cat([x * (size[1] / flow.shape[-1]), y * (size[0] / flow.shape[-2])], 1), size)
