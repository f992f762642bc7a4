"""The settings for training the teacher and the segmenter."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from f2mf_ros.models.config import Settings
from f2mf_ros.models.segmentation.config import SegmenterConfig, TeacherConfig
from f2mf_ros.training.recipes import Recipe


class Distillation(Settings):
    share: NonNegativeFloat = 0.4  # the odds of a crop from the drives and stills
    interval: PositiveFloat = 0.59  # the least time between two frames that the teacher labels, in seconds
    frames_per_drive: PositiveInt = 50
    threshold: float = Field(default=0.0, ge=0, le=1)  # pixels that the teacher is less sure of stay unlabelled
    mirror: bool = False  # The teacher also labels the mirror image, which is better and takes twice as long.


class SegmentationRecipe(Recipe):
    model: SegmenterConfig | TeacherConfig
    classes: Literal["camvid", "finest"] = "finest"  # `finest` is Cityscapes' 19, if every labelled set has them
    # The odds that a crop comes from each kind of data that is given.
    labels: PositiveFloat = 0.6
    boxes: NonNegativeFloat = 0.4
    regions: NonNegativeFloat = 0.1
    street: NonNegativeFloat = 0.0
    distillation: Distillation = Distillation()
    outlines: str | None = "facebook/sam2.1-hiera-tiny"  # the model that outlines the object in each box
    hold_out: float = Field(0.08, gt=0, le=0.5)  # the share of the labelled frames that chooses the checkpoint
    overlap_loss: NonNegativeFloat = 0.0  # the weight of a soft IoU loss beside cross-entropy
    # By class, how much higher its logit is than training alone would make it. It finds more, and strays more.
    logit_offsets: dict[str, float] = Field(default_factory=dict)
    loss_zoom: PositiveInt = 1  # the loss is taken at this many times the logits' resolution, where poles are whole
    backbone_rate: NonNegativeFloat = 0.25  # the backbone's share of the learning rate and the decay
    scale: tuple[PositiveFloat, PositiveFloat] = (0.5, 2.0)  # of the working size
    crop: PositiveInt  # pixels a side
    rare_crops: float = Field(0.0, ge=0, le=1)  # the share of crops that are centred on a rare class
    paste: float = Field(0.0, ge=0, le=1)  # the share that get a rare class pasted in from another crop
    other_cameras: float = Field(0.0, ge=0, le=1)  # the share that are made to look like another camera's


class TeacherRecipe(SegmentationRecipe):
    model: TeacherConfig = TeacherConfig()
    crop: PositiveInt = 448  # It is rounded down to whole patches.


class SegmenterRecipe(SegmentationRecipe):
    model: SegmenterConfig
    pretrained: bool = True
    frozen: tuple[str, ...] = ()  # modules of the backbone that keep their ImageNet weights
    crop: int = Field(gt=32, multiple_of=32)
