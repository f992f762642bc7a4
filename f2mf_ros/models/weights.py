"""A set of weights: a folder with a segmenter, and a forecaster that was trained on it."""

from dataclasses import dataclass
from pathlib import Path

from f2mf_ros.classes import Classes
from f2mf_ros.errors import F2MFError
from f2mf_ros.models.checkpoint import Checkpoint, load_checkpoint
from f2mf_ros.models.forecasting.architectures import Architecture
from f2mf_ros.models.forecasting.forecaster import Forecaster
from f2mf_ros.models.segmentation.config import SegmenterConfig
from f2mf_ros.models.segmentation.swiftnet import SwiftNet
from f2mf_ros.system.resources import SHARE

LARGE = "large"  # the name of the shipped teacher, as a segmenter
TEACHER_FILE = "teacher.safetensors"


@dataclass(frozen=True)
class Weights:
    segmenter: SwiftNet
    forecaster: Forecaster
    classes: Classes
    fingerprint: str  # the segmenter's
    forecaster_fingerprint: str


def find_teacher(name: str | Path) -> Path | None:
    """The teacher's checkpoint, if `name` means one: `large`, the file, or a folder that has no other segmenter."""
    if name == LARGE:
        return SHARE / "weights" / TEACHER_FILE
    path = Path(name).expanduser()
    if name in _shipped() or (path / "segmenter.safetensors").exists():
        return None
    return next((file for file in (path / TEACHER_FILE, path) if file.name == TEACHER_FILE and file.is_file()), None)


def _shipped() -> dict[str, Path]:
    return {path.name: path for path in sorted((SHARE / "weights").iterdir()) if path.is_dir()}


def find_weights(name: str | Path) -> Path:
    """The folder that `name` means: a shipped set, a folder, or the folder of a checkpoint file."""
    shipped, path = _shipped(), Path(name).expanduser()
    if teacher := find_teacher(name):
        return teacher.parent
    if name in shipped:
        return shipped[str(name)]
    if path.is_file() and path.name not in ("segmenter.safetensors", "forecaster.safetensors"):
        raise F2MFError(f"{name} is a file: give a folder that holds segmenter.safetensors and forecaster.safetensors")
    if not path.exists():
        raise F2MFError(
            f"the weights {name} do not exist: give a folder made by `f2mf train`, or one of: "
            + ", ".join([*shipped, LARGE])
        )
    return path.parent if path.is_file() else path


def load_segmenter(folder: Path) -> tuple[SwiftNet, Checkpoint]:
    checkpoint = load_checkpoint(folder / "segmenter.safetensors", "segmenter")
    config = checkpoint.architecture(SegmenterConfig)
    segmenter = checkpoint.build(lambda: SwiftNet(config, len(checkpoint.card.classes)))
    return segmenter.eval().requires_grad_(False), checkpoint


def load_weights(name: str | Path = "default") -> Weights:
    if find_teacher(name):
        raise F2MFError(f"the weights {name} are a segmenter alone, with no forecaster of its own: use other ones here")
    folder = find_weights(name)
    segmenter, first = load_segmenter(folder)
    second, fingerprint = load_checkpoint(folder / "forecaster.safetensors", "forecaster"), first.fingerprint
    if second.card.segmenter != fingerprint:
        raise F2MFError(
            f"{second.path} was trained on segmenter {second.card.segmenter}, but the one beside it is {fingerprint}: "
            "put the pair back together, or run `f2mf train forecaster` on this segmenter"
        )
    classes = first.card.classes
    config = second.architecture(Architecture).root
    forecaster = second.build(lambda: config.build(segmenter.config.feature_width, len(classes)))
    return Weights(segmenter, forecaster.eval().requires_grad_(False), classes, fingerprint, second.fingerprint)
