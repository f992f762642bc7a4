"""Moving a map along a flow."""

import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.ops.constants import constant
from f2mf_ros.ops.sampling import cell_positions, sample

PAPER_VARIANCE = 0.125
TAPS = 16  # the cells around where a cell lands
MANY_CHANNELS = 16  # From here on, a CPU sorts the shares and does not scatter them.


def warp_backward(source: Tensor, flow: Tensor, padding: str = "zeros") -> Tensor:
    """Equation 5: result[q] = source[q + flow[q]], read bilinearly."""
    x, y = (cell_positions(flow) + flow).unbind(1)
    return sample(source, x, y, padding)


def _landings(flow: Tensor, variance: float) -> tuple[Tensor, Tensor]:
    """Bx(TAPS*H*W) each: the cells that the cells land on, and the kernel there, which is zero outside the map."""
    batch, _, height, width = flow.shape
    landing = (cell_positions(flow) + flow).flatten(2)[:, :, None]
    cells = landing.detach().nan_to_num().floor() + torch.arange(-1, 3, device=flow.device)[:, None]
    inside = torch.stack([cells[:, 0].clamp(0, width - 1), cells[:, 1].clamp(0, height - 1)], 1)
    kernel_x, kernel_y = (torch.exp((cells - landing).square() / (-2 * variance)) * (inside == cells)).unbind(1)
    columns, rows = inside.long().unbind(1)
    index = (rows * width)[:, :, None] + columns[:, None]
    return index.reshape(batch, -1), (kernel_y[:, :, None] * kernel_x[:, None]).reshape(batch, -1)


@constant
def _origins(device: torch.device, cells: int) -> Tensor:
    return torch.arange(cells, device=device).repeat(TAPS)


def _deposit(source: Tensor, index: Tensor, kernel: Tensor) -> Tensor:
    batch, channels, height, width = source.shape
    cells = height * width
    if channels < MANY_CHANNELS or source.is_cuda or torch.onnx.is_in_onnx_export():
        shares = (source.flatten(2)[:, :, None] * kernel.view(batch, 1, TAPS, cells)).flatten(2)
        total = shares.new_zeros(batch, channels, cells).scatter_add(2, index[:, None].expand_as(shares), shares)
        return total.view(batch, channels, height, width)
    # Sorted by where they land, the shares are summed without ever being stored. NumPy sorts 16 bits by radix.
    order = torch.from_numpy((index.short() if cells <= 2**15 else index).numpy().argsort(kind="stable"))
    firsts = cells * torch.arange(batch)[:, None]
    counts = (index + firsts).flatten().bincount(minlength=batch * cells)
    origins = (_origins(source.device, cells).index_select(0, order.flatten()).view(batch, -1) + firsts).flatten()
    table, weights = source.permute(0, 2, 3, 1).reshape(-1, channels), kernel.gather(1, order).flatten()
    total = F.embedding_bag(
        origins, table, counts.cumsum(0) - counts, mode="sum", per_sample_weights=weights.to(table.dtype)
    )
    return total.view(batch, height, width, channels).permute(0, 3, 1, 2)


def splat(source: Tensor, flow: Tensor, variance: float) -> Tensor:
    """The sum in equation 8, over the 4x4 cells around where each cell lands."""
    return _deposit(source, *_landings(flow, variance))


def warp_forward(source: Tensor, flow: Tensor) -> Tensor:
    """Equations 8 to 10. A cell fades to zero when nothing lands within two cells of it."""
    index, kernel = _landings(flow, PAPER_VARIANCE)
    arrived = _deposit(torch.ones_like(flow[:, :1]), index, kernel).flatten(1)
    return _deposit(source, index, kernel * arrived.clamp_min(1e-6).reciprocal().gather(1, index))
