"""Recipes: the YAML files in config/ that say what to train and how."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from deepmerge import Merger
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.config import Settings, first_problem
from f2mf_ros.system.resources import SHARE


class Recipe(Settings):
    seed: NonNegativeInt = 0
    steps: PositiveInt
    batch: PositiveInt
    learning_rate: PositiveFloat
    final_learning_rate: NonNegativeFloat = 1e-6  # reached along a cosine
    warm_up: NonNegativeInt = 0  # steps
    weight_decay: NonNegativeFloat = 1e-4
    muon: bool = False  # the Muon optimiser for the hidden convolutions, which needs fewer steps than AdamW
    # Batch norm keeps its statistics after this share of the steps. Those of a few frames or scenes are noisy.
    settle_norms: float = Field(1.0, ge=0, le=1)
    mixed_precision: bool = True  # 16-bit arithmetic, on a device that has it
    validate_every: PositiveInt = 500  # steps
    validate_every_s: NonNegativeFloat = 0  # If not 0, it also validates after so many seconds without.


R = TypeVar("R", bound=Recipe)

_MERGER = Merger([(dict, ["merge"])], ["override"], ["override"])  # Sections are merged, and lists replaced.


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
        fields = _MERGER.merge(_read(kind, str(base), (*seen, path))[1], fields)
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
