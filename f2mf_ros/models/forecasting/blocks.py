"""Layers that the forecasters share."""

from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.models.segmentation.swiftnet import conv_block
from f2mf_ros.ops.sampling import upsample


def zero_conv(in_channels: int, out_channels: int) -> nn.Conv2d:
    """A 1x1 layer that starts at zero, so that what it corrects starts uncorrected."""
    conv = nn.Conv2d(in_channels, out_channels, 1)
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv


class Hourglass(nn.Module):
    """A 1x1 layer at full resolution, plus wider context from half of it."""

    def __init__(self, in_channels: int, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.entry = conv_block(in_channels, width, 1)
        self.context = nn.ModuleList(conv_block(width, width, 3, dilation) for dilation in dilations)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        fine = self.entry(x)
        coarse = F.avg_pool2d(fine, 2)
        if bias is not None:
            coarse = coarse + upsample(bias, coarse.shape[-2:])
        for layer in self.context:
            coarse = coarse + layer(coarse)
        return fine + upsample(coarse, fine.shape[-2:])
