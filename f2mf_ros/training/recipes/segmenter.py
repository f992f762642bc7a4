"""The settings for training the teacher and the segmenter."""

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

from f2mf_ros.models.config import Settings
from f2mf_ros.models.segmentation.config import SegmenterConfig, TeacherConfig
from f2mf_ros.training.recipes import Recipe


class LabelledRecipe(Recipe):
    hold_out: float = Field(0.08, gt=0, le=0.5)  # the share of the labelled frames that chooses the checkpoint
    overlap_loss: NonNegativeFloat = 0.0  # the weight of a soft IoU loss beside cross-entropy


class TeacherRecipe(LabelledRecipe):
    model: TeacherConfig = TeacherConfig()


class Distillation(Settings):
    share: float = Field(default=0.4, ge=0, lt=1)  # of the crops
    interval: PositiveFloat = 0.59  # the least time between two frames that the teacher labels, in seconds
    frames_per_drive: PositiveInt = 50
    threshold: float = Field(default=0.5, ge=0, le=1)  # pixels that the teacher is less sure of stay unlabelled
    # File-name patterns, each with the parts that show the car itself: left, top, right, bottom in 0..1.
    masks: dict[str, list[tuple[float, float, float, float]]] = Field(default_factory=dict)


class SegmenterRecipe(LabelledRecipe):
    model: SegmenterConfig
    pretrained: bool = True
    backbone_rate: NonNegativeFloat = 0.25  # the backbone's share of the learning rate and the decay
    frozen: tuple[str, ...] = ()  # modules of the backbone that keep their ImageNet weights
    loss_zoom: PositiveInt = 1  # the loss is taken at this many times the logits' resolution, where poles are whole
    crop: int = Field(gt=32, multiple_of=32)
    scale: tuple[PositiveFloat, PositiveFloat] = (0.5, 2.0)  # of the working size
    rare_crops: float = Field(0.0, ge=0, le=1)  # the share of crops that are centred on a rare class
    paste: float = Field(0.0, ge=0, le=1)  # the share that get a rare class pasted in from another crop
    other_cameras: float = Field(0.0, ge=0, le=1)  # the share that are made to look like another camera's
    street: float = Field(0.0, ge=0, lt=1)  # the share that come from the synthetic street
    distillation: Distillation = Distillation()
