"""The settings for training the motion forecaster, and the default forecaster."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from f2mf_ros.models.config import Settings
from f2mf_ros.models.forecasting.fusion import FusionConfig
from f2mf_ros.models.forecasting.motion import MotionConfig
from f2mf_ros.training.recipes import Recipe

Share = Annotated[float, Field(ge=0, le=1)]


class Augmentation(Settings):
    """Shares of the examples. They add the kinds of motion and light that the drives lack."""

    stills: Share = 0.1  # a still picture that a camera drives into
    other_speed: Share = 0.5  # played within `speeds`
    speeds: tuple[PositiveFloat, PositiveFloat] = (0.4, 2.0)
    reverse: Share = 0.05
    zoom: Share = 0.6  # a longer lens, looking at a part of the picture
    turn: Share = 0.15
    shake: Share = 0.2
    night: Share = 0.2
    sprites: Share = 0.0  # with generated people, poles and cars in front, whose flow is known exactly


class DriveRecipe(Recipe):
    augmentation: Augmentation = Augmentation()
    aspect: PositiveFloat = 16 / 9  # drives are cropped to it
    max_rate: PositiveFloat = 30.0  # faster drives are thinned to this many frames a second
    memory: PositiveFloat = 8.0  # GB of frames that are read, at most
    # Making an example costs several times as much as learning from it. So `kept_batches` are used `reuse` times each.
    kept_batches: PositiveInt = 32
    reuse: PositiveInt = 4
    validation_samples: PositiveInt = 96


class MotionRecipe(DriveRecipe):
    model: MotionConfig = MotionConfig()
    photometric_loss: NonNegativeFloat = 3.0


class ForecasterRecipe(DriveRecipe):
    model: FusionConfig
    area: PositiveFloat = 1.0  # of the examples, as a share of the working size's. Less gives a CPU more examples.
    motion_rate: NonNegativeFloat = 0.4  # the motion network's share of the learning rate, as it starts trained
    flow_loss: NonNegativeFloat = 0.5
    feature_loss: NonNegativeFloat = 0.2  # the weight of the paper's three losses
    overlap_loss: NonNegativeFloat = 2.0
    # To miss a pixel of these classes costs `miss_cost` times as much as to mark one too many, at the longest horizon.
    # The exponent grows with the square of the horizon, as does the area in which someone may then be.
    protected: tuple[str, ...] = ("pedestrian", "bicyclist", "person", "rider")
    miss_cost: PositiveFloat = 12.0
