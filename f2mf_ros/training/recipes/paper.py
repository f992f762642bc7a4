"""The settings for training the paper's F2MF."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from f2mf_ros.models.forecasting.f2mf import F2MFConfig
from f2mf_ros.training.recipes import Recipe


class PaperRecipe(Recipe):
    model: F2MFConfig
    aspect: PositiveFloat = 2.0  # Every picture is cropped to this width over height, so that examples stack.
    max_rate: PositiveFloat = 20.0  # Faster drives are thinned to this many frames a second.
    views: PositiveInt = 2  # of each drive: itself, its mirror image, and then both at random zooms and tints
    speed: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)  # the range of playback speeds
    backwards: bool = False  # Every clip is also played backwards, so that motion cannot be guessed from the scene.
    memory: PositiveFloat = 12.0  # gigabytes on the device for the drives' features, and as many for the stills
    still_share: float = Field(0.5, ge=0, lt=1)  # of each batch, if there are stills
    still_clips: PositiveInt = 32  # This many clips are made from stills...
    still_interval: PositiveInt = 25  # ...once in this many steps...
    still_rounds: PositiveInt = 160  # ...and each stays in use for this many such rounds.
    # Until this share of the run, the deformable layers keep their taps at rest, which is several times as fast.
    rigid_until: float = Field(0.0, ge=0, le=1)
    tied: bool = False  # The horizons' networks differ only in their heads, so that a step is nearly twice as fast.
    near_start: bool = False  # At first, the correlations of near cells count for more than the other inputs.
    flow_loss: NonNegativeFloat = 0.0  # the weight of F2M's flows against the measured or known ones
    label_loss: NonNegativeFloat = 0.0  # and that of the decoded forecast against the future's map, once not rigid
    label_examples: NonNegativeInt = 8  # of each batch have that loss, because decoding costs more than forecasting
    validation_samples: PositiveInt = 256

    @field_validator("model")
    @classmethod
    def _fixed_horizons(cls, model: F2MFConfig) -> F2MFConfig:
        if model.time_input:
            raise ValueError("the paper's model has one network for each horizon: leave time_input off")
        return model
