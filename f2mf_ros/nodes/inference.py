"""What the camera and forecaster nodes share: an engine, and a frame's way from one to the other."""

import time
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from f2mf_ros.models.weights import find_weights
from f2mf_ros.nodes.parameters import InferenceParameters
from f2mf_ros.nodes.working import WorkingNode
from f2mf_ros.runtime.engine import Engine
from f2mf_ros.runtime.observation import Observation

P = TypeVar("P", bound=InferenceParameters)


@dataclass
class Stopwatch:
    """The stages of one frame since it arrived."""

    seconds: dict[str, float] = field(default_factory=dict)
    _last: float = field(default_factory=time.monotonic)

    def lap(self, stage: str) -> None:
        now = time.monotonic()
        self.seconds[stage] = self.seconds.get(stage, 0.0) + now - self._last
        self._last = now

    @property
    def total(self) -> float:
        return sum(self.seconds.values()) + time.monotonic() - self._last


@dataclass(frozen=True)
class Handover:
    """A frame on its way from the camera node to the forecaster node."""

    seen: Observation
    rgb: np.ndarray | None
    watch: Stopwatch


class InferenceNode(WorkingNode[P]):
    def open_engine(self) -> None:
        weights, device, backend = self.settings.weights, self.settings.device, self.settings.backend
        files = find_weights(weights).glob("*.safetensors")
        self.engine = self.devices.shared(files, device, backend, lambda: Engine(weights, device, backend))
        self.hardware = self.engine.description
