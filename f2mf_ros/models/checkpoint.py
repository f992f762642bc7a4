"""Checkpoints: safetensors files that say what they are. docs/models.md describes the format."""

import hashlib
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from f2mf_ros.classes import NO_CLASSES, Classes
from f2mf_ros.errors import F2MFError
from f2mf_ros.models.config import Settings, first_problem
from f2mf_ros.system.files import write_whole

FORMAT_VERSION = 1
METADATA_KEY = "f2mf"

# How far building may go beyond a file's own tensors. timm makes a backbone's later stages and classifier, and then
# drops them.
SPARE_WEIGHTS, SPARE_TENSORS = 100_000_000, 2000

M = TypeVar("M", bound=nn.Module)
S = TypeVar("S", bound=BaseModel)
Kind = Literal["teacher", "segmenter", "forecaster", "motion", "flow"]


class Card(Settings):
    """What a checkpoint says about itself."""

    format_version: int = FORMAT_VERSION
    kind: Kind
    architecture: dict[str, Any]  # the settings that build its network, with the preprocessing
    classes: Classes = NO_CLASSES
    training: dict[str, Any] = Field(default_factory=dict)  # the data, the recipe, the steps and the time
    scores: dict[str, float] = Field(default_factory=dict)  # on the data that was held out
    segmenter: str | None = None  # a forecaster's: the fingerprint of the segmenter that it was trained on


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    card: Card
    tensors: dict[str, Tensor]

    @property
    def fingerprint(self) -> str:
        hashed = hashlib.sha256()
        for name, tensor in sorted(self.tensors.items()):
            hashed.update(name.encode() + tensor.reshape(-1).view(torch.uint8).numpy().tobytes())
        return hashed.hexdigest()[:16]

    def architecture(self, schema: type[S]) -> S:
        try:
            return schema.model_validate(self.card.architecture)
        except ValidationError as error:
            raise F2MFError(
                f"{self.path} has an unknown architecture ({first_problem(error)}): update f2mf_ros"
            ) from error

    def build(self, make: Callable[[], M]) -> M:
        """The model that `make` builds from our architecture, with our tensors in it.

        A damaged architecture is refused before it can ask for more memory than the machine has.
        """
        thread, tensors_left = threading.get_ident(), len(self.tensors) + SPARE_TENSORS
        weights_left = sum(tensor.numel() for tensor in self.tensors.values()) + SPARE_WEIGHTS

        def count(_module: nn.Module, _name: str, parameter: Tensor) -> None:  # called before it is initialised
            nonlocal tensors_left, weights_left
            if threading.get_ident() == thread:
                tensors_left, weights_left = tensors_left - 1, weights_left - parameter.numel()
                if min(tensors_left, weights_left) < 0:
                    raise MemoryError

        try:
            with register_module_parameter_registration_hook(count):
                model = make()
        except F2MFError as error:
            raise F2MFError(f"{self.path}: {error}") from error
        except (MemoryError, RuntimeError, ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise self._misfit() from error
        self.fill(model)
        return model

    def _misfit(self) -> F2MFError:
        return F2MFError(f"the tensors in {self.path} do not fit the architecture that it declares")

    def fill(self, model: nn.Module) -> None:
        try:
            model.load_state_dict(self.tensors)
        except RuntimeError as error:
            raise self._misfit() from error


def save_checkpoint(path: Path, model: nn.Module, card: Card) -> None:
    """Stores fp16, except for a tensor that is too large for it."""
    tensors = {}
    for name, tensor in model.state_dict().items():
        fits = tensor.is_floating_point() and bool(tensor.abs().max() < torch.finfo(torch.float16).max)
        tensors[name] = (tensor.half() if fits else tensor).cpu().contiguous()
    write_whole(path, save(tensors, {METADATA_KEY: card.model_dump_json()}))


def load_checkpoint(path: Path, kind: Kind) -> Checkpoint:
    if not path.is_file():
        raise F2MFError(f"{path} is missing: copy it there, or make it with `f2mf train {kind}`")
    try:
        with safe_open(path, "pt") as file:
            fields = json.loads((file.metadata() or {})[METADATA_KEY])
            # Copies, so that replacing the file does not change a running model.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise F2MFError(f"{path} has format {version}, newer than this release's {FORMAT_VERSION}: update f2mf_ros")
        card = Card.model_validate(fields)
    except (SafetensorError, OSError, json.JSONDecodeError, RecursionError) as error:
        raise F2MFError(f"{path} is damaged or cut off ({error}): copy it again") from error
    except (KeyError, TypeError) as error:
        raise F2MFError(f"{path} is not an f2mf_ros checkpoint: use one made by `f2mf train {kind}`") from error
    except ValidationError as error:
        raise F2MFError(f"{path} has a damaged description ({first_problem(error)}): copy it again") from error
    classes = card.classes
    if len(classes.colors) != len(classes) or not {*classes.moving, *classes.road} <= set(range(len(classes))):
        raise F2MFError(f"{path} has a damaged description (its classes do not agree): copy it again")
    if card.kind != kind:
        raise F2MFError(f"{path} holds a {card.kind}, but a {kind} is needed")
    return Checkpoint(path, card, tensors)
