"""The flow networks' architectures, as recipes give them and checkpoints record them."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from f2mf_ros.models.config import Settings


class FlowConfig(Settings):
    network: Literal["pyramid", "simple", "correlation"] = "pyramid"  # ours, FlowNetS or FlowNetC
    width: PositiveFloat = 1.0  # multiplies every layer's channels
    pixels: PositiveInt = 1024 * 512  # a larger picture is shrunk to this area
    passes: PositiveInt = 1  # the pyramid's, on each level but the two finest
    # The rest is for FlowNetS and FlowNetC.
    batch_norm: bool = False
    normalise: bool = False  # correlate centred features of unit length
    mean: tuple[float, float, float] | None = None  # subtracted from RGB in 0..1; by default the pair's own
    flow_scale: PositiveFloat = 20.0  # pixels for one unit of the layers' output
