"""What the camera and forecaster nodes share: an engine, a worker, and a guard around each frame."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.nodes.base import BaseNode
from f2mf_ros.nodes.health import State
from f2mf_ros.nodes.parameters import InferenceParameters
from f2mf_ros.nodes.worker import Devices
from f2mf_ros.runtime.region import Mask
from f2mf_ros.runtime.results import SemanticMap
from f2mf_ros.runtime.stages import Observation

P = TypeVar("P", bound=InferenceParameters)

STUCK_S = 2.0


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


class InferenceNode(BaseNode[P]):
    def __init__(self, name: str, schema: type[P], devices: Devices, **options: Any) -> None:
        super().__init__(name, schema, **options)
        self._devices = devices

    def open_engine(self) -> None:
        self._mask = Mask(self.settings.mask)
        self.engine, self.worker = self._devices.open(self.settings.weights, self.settings.device)
        self.hardware = self.engine.description

    def present(self, seen: Observation) -> SemanticMap:
        return seen.present(self._mask, self.settings.confidence_threshold)

    def submit(self, job: Callable[[], None]) -> None:
        self.health.counts["frames_skipped"] += self.worker.submit(self, lambda: self.guarded(job))

    def guarded(self, job: Callable[[], None]) -> None:
        """Whatever goes wrong costs that frame alone."""
        try:
            if self.active:
                job()
        except Exception as error:
            if self.active:
                cause = (
                    str(error)
                    if isinstance(error, F2MFError)
                    else f"{type(error).__name__}: {error}".partition("\n")[0]
                )
                self.health.counts["frames_rejected"] += 1
                self.health.note("error", f"dropped a frame: {cause}")
                self.report(self.health.recent("error"), error=True)

    def failure(self) -> tuple[State, str] | None:
        if (busy := self.worker.busy_for) > STUCK_S:
            return State.FAILED, f"inference has been stuck on one frame for {busy:.0f} s"
        if (error := self.health.recent("error")) and not self.health.has_output:
            return State.FAILED, error
        return None

    def warnings(self) -> list[str]:
        return [error] if (error := self.health.recent("error")) and self.health.has_output else []
