"""The settings for training the forecaster."""

from pydantic import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from f2mf_ros.models.forecasting.architectures import AnyForecasterConfig
from f2mf_ros.training.recipes import Recipe


class ForecasterRecipe(Recipe):
    model: AnyForecasterConfig
    max_rate: PositiveFloat = 30.0  # faster drives are thinned to this many frames a second
    mirror: bool = True  # also learn from every drive's mirror image
    speed: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)  # the range of playback speeds
    streets: NonNegativeInt = 0  # synthetic drives to add
    feature_loss: NonNegativeFloat = 0.2  # with the detail path: the weight of the paper's three losses
    flow_loss: NonNegativeFloat = 0.5  # and that of the flow that was measured to the future frame
    validation_samples: PositiveInt = 96
