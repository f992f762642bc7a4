"""The motion forecaster's weights, which are one file."""

from pathlib import Path

from f2mf_ros.models.checkpoint import Checkpoint, load_checkpoint
from f2mf_ros.models.forecasting.motion import MotionConfig, MotionForecaster
from f2mf_ros.system.resources import SHARE


def load_motion_checkpoint(name: str | Path = "default") -> Checkpoint:
    """`name` is `default`, a file, or the folder that `f2mf train motion` wrote."""
    path = SHARE / "weights" if name == "default" else Path(name).expanduser()
    return load_checkpoint(path / "motion.safetensors" if path.is_dir() else path, "motion")


def load_motion_forecaster(name: str | Path = "default") -> tuple[MotionForecaster, Checkpoint]:
    checkpoint = load_motion_checkpoint(name)
    config = checkpoint.architecture(MotionConfig)
    return checkpoint.build(lambda: MotionForecaster(config)).eval().requires_grad_(False), checkpoint
