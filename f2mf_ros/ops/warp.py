"""Moving a map along a flow."""

import torch
from torch import Tensor

from f2mf_ros.ops.sampling import cell_positions, sample

PAPER_VARIANCE = 0.125


def warp_backward(source: Tensor, flow: Tensor, padding: str = "zeros") -> Tensor:
    """Equation 5: result[q] = source[q + flow[q]], read bilinearly."""
    x, y = (cell_positions(flow) + flow).unbind(1)
    return sample(source, x, y, padding)


def splat(source: Tensor, flow: Tensor, variance: float) -> Tensor:
    """The sum in equation 8, over the 4x4 cells around where each cell lands."""
    batch, channels, height, width = source.shape
    landing = (cell_positions(flow) + flow).flatten(2)[..., None]
    cells = landing.detach().nan_to_num().floor() + torch.arange(-1, 3, device=flow.device)
    kernel_x, kernel_y = torch.exp((cells - landing).square() / (-2 * variance)).unbind(1)
    # What lands outside goes to a border, which is cut off.
    columns, rows = cells[:, 0].clamp(-1, width) + 1, cells[:, 1].clamp(-1, height) + 1
    index = (rows[..., :, None] * (width + 2) + columns[..., None, :]).long().view(batch, 1, -1)
    kernel = (kernel_y[..., :, None] * kernel_x[..., None, :]).view(batch, 1, height * width, 16)
    shares = (source.flatten(2)[..., None] * kernel).flatten(2)
    total = shares.new_zeros(batch, channels, (height + 2) * (width + 2))
    total = total.scatter_add(2, index.expand_as(shares), shares)
    return total.view(batch, channels, height + 2, width + 2)[..., 1:-1, 1:-1]


def warp_forward(source: Tensor, flow: Tensor, variance: float = PAPER_VARIANCE) -> Tensor:
    """Equations 8 to 10. A cell fades to zero when nothing lands within two cells of it."""
    total = splat(torch.cat([source, torch.ones_like(source[:, :1])], 1), flow, variance)
    return total[:, :-1] / total[:, -1:].clamp_min(1e-6)
