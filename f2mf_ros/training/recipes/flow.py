"""The settings for training the flow networks."""

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from f2mf_ros.models.flow.config import FlowConfig
from f2mf_ros.models.flow.flownet import MULTIPLE
from f2mf_ros.training.recipes import Recipe


class FlowRecipe(Recipe):
    model: FlowConfig = FlowConfig()
    crop: tuple[PositiveInt, PositiveInt] = (192, 256)  # height and width, in multiples of 64
    motion: tuple[PositiveFloat, PositiveFloat] = (0.5, 24.0)  # the range of a generated pair's typical shift
    ease_in: float = Field(0.0, ge=0, le=1)  # over this share of the steps, large motions come in gradually
    generated: float = Field(1.0, ge=0)  # the odds of a generated pair; a pair with true flow has odds of 1
    taught: float = Field(0.0, ge=0)  # and those of a pair from a drive, with DIS as the teacher
    # If not 0, so many pairs are generated once, at 1.1 MB each, and then cropped. On a CPU that is much faster.
    rendered: NonNegativeInt = 0
    frames_per_drive: PositiveInt = 12
    loss_power: float = Field(1.0, gt=0, le=1)  # under 1, small errors count for more
    match_loss: NonNegativeFloat = 0.0  # the weight of a loss on the correlation itself, if its window has steps of 1
    validation_samples: PositiveInt = 32

    @field_validator("crop")
    @classmethod
    def _whole_cells(cls, crop: tuple[int, int]) -> tuple[int, int]:
        if any(side % MULTIPLE for side in crop):
            raise ValueError(f"its sides must be multiples of {MULTIPLE}")
        return crop
