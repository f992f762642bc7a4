"""Recipes: the YAML files in config/ that say what to train and how."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.config import FlowConfig, ForecasterConfig, SegmenterConfig, Settings, TeacherConfig, first_problem
from f2mf_ros.models.flownet import MULTIPLE
from f2mf_ros.resources import SHARE


class Recipe(Settings):
    seed: NonNegativeInt = 0
    steps: PositiveInt
    batch: PositiveInt
    learning_rate: PositiveFloat
    final_learning_rate: NonNegativeFloat = 1e-6  # reached along a cosine
    warm_up: NonNegativeInt = 0  # steps
    weight_decay: NonNegativeFloat = 1e-4
    # Batch norm keeps its statistics after this share of the steps. Those of a few frames or scenes are noisy.
    settle_norms: float = Field(1.0, ge=0, le=1)
    validate_every: PositiveInt = 500  # steps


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


class ForecasterRecipe(Recipe):
    model: ForecasterConfig
    max_rate: PositiveFloat = 30.0  # faster drives are thinned to this many frames a second
    mirror: bool = True  # also learn from every drive's mirror image
    speed: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)  # the range of playback speeds
    streets: NonNegativeInt = 0  # synthetic drives to add
    feature_loss: NonNegativeFloat = 0.2  # with the detail path: the weight of the paper's three losses
    flow_loss: NonNegativeFloat = 0.5  # and that of the flow that was measured to the future frame
    validation_samples: PositiveInt = 96


class FlowRecipe(Recipe):
    model: FlowConfig = FlowConfig()
    crop: tuple[PositiveInt, PositiveInt] = (192, 256)  # height and width, in multiples of 64
    motion: tuple[PositiveFloat, PositiveFloat] = (0.5, 24.0)  # the range of a generated pair's typical shift
    ease_in: float = Field(0.0, ge=0, le=1)  # over this share of the steps, large motions come in gradually
    generated: float = Field(1.0, ge=0)  # the odds of a generated pair; a pair with true flow has odds of 1
    taught: float = Field(0.0, ge=0)  # and those of a pair from a drive, with DIS as the teacher
    frames_per_drive: PositiveInt = 12
    loss_power: float = Field(1.0, gt=0, le=1)  # under 1, small errors count for more
    match_loss: NonNegativeFloat = 0.0  # the weight of a loss on the pyramid's correlation itself
    validation_samples: PositiveInt = 32

    @field_validator("crop")
    @classmethod
    def _whole_cells(cls, crop: tuple[int, int]) -> tuple[int, int]:
        if any(side % MULTIPLE for side in crop):
            raise ValueError(f"its sides must be multiples of {MULTIPLE}")
        return crop


R = TypeVar("R", bound=Recipe)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


def _read(kind: str, name: str, seen: tuple[Path, ...] = ()) -> tuple[Path, dict[str, Any]]:
    """A recipe's fields, on top of those of the recipe that its `base` names."""
    shipped = SHARE / "config" / kind
    path = Path(name) if Path(name).is_file() else shipped / f"{name}.yaml"
    if not path.is_file():
        names = ", ".join(sorted(file.stem for file in shipped.glob("*.yaml")))
        raise F2MFError(f"the recipe {name!r} is not a file, nor one of: {names}")
    if path in seen:
        raise F2MFError(f"the recipe {path} is its own base")
    try:
        fields = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise F2MFError(f"the recipe {path} is not valid YAML: {error}") from error
    if not isinstance(fields, dict):
        raise F2MFError(f"{path} must hold settings, one `name: value` a line")
    if base := fields.pop("base", None):
        fields = _merged(_read(kind, str(base), (*seen, path))[1], fields)
    return path, fields


def load_recipe(schema: type[R], kind: str, name: str, overrides: Sequence[str] = ()) -> R:
    """The file `name`, or the shipped config/`kind`/`name`.yaml, changed by overrides like `model.width=64`."""
    path, fields = _read(kind, name)
    try:
        for override in overrides:
            key, equals, value = override.partition("=")
            *parents, leaf = key.strip().split(".")
            section: Any = fields
            for parent in parents:
                section = section.setdefault(parent, {}) if isinstance(section, dict) else None
            if not equals or not isinstance(section, dict):
                raise F2MFError(f"cannot apply {override!r}: write it like steps=100 or model.width=64")
            section[leaf] = yaml.safe_load(value)
        return schema.model_validate(fields)
    except yaml.YAMLError as error:
        raise F2MFError(f"an override is not valid YAML: {error}") from error
    except ValidationError as error:
        raise F2MFError(f"in the recipe {path}: {first_problem(error)}") from error
