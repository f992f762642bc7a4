"""The flow networks' architectures, as recipes give them and checkpoints record them."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt, model_validator

from f2mf_ros.models.config import Settings


class FlowConfig(Settings):
    network: Literal["pyramid", "simple", "correlation"] = "pyramid"  # ours, FlowNetS or FlowNetC
    width: PositiveFloat = 1.0  # multiplies every layer's channels
    pixels: PositiveInt = 1024 * 512  # a larger picture is shrunk to this area
    passes: PositiveInt = 1  # the pyramid's, on each level but the two finest
    learned_refinement: bool = False  # a light step takes the place of the pyramid's finest level, and of "+v"
    # The rest is for FlowNetS and FlowNetC.
    most_channels: PositiveInt | None = None  # in any layer: a slim network needs its early layers most
    batch_norm: bool = False
    normalise: bool = False  # correlate centred features of unit length
    window: PositiveInt = 21  # FlowNetC compares each cell with this many down and across...
    window_step: PositiveInt = 2  # ...that are this many cells apart.
    mean: tuple[float, float, float] | None = None  # subtracted from RGB in 0..1; by default the pair's own
    flow_scale: PositiveFloat = 20.0  # pixels for one unit of the layers' output

    @model_validator(mode="after")
    def _consistent(self) -> "FlowConfig":
        if self.window % 2 == 0:
            raise ValueError("window must be odd")
        if self.learned_refinement and self.network != "pyramid":
            raise ValueError("only the pyramid has a learned refinement")
        return self
