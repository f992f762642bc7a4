"""What the nodes that run a network share: a worker, and a guard around each frame."""

from collections.abc import Callable
from typing import Any, TypeVar

from f2mf_ros.errors import F2MFError
from f2mf_ros.inference.onnx_backend import BUILDING
from f2mf_ros.nodes.base import BaseNode
from f2mf_ros.nodes.health import State
from f2mf_ros.nodes.parameters import DeviceParameters
from f2mf_ros.nodes.worker import Devices, Worker

P = TypeVar("P", bound=DeviceParameters)

STUCK_S = 2.0
DISCOVERY_S = 1.5  # DDS takes this long to find what is there


class WorkingNode(BaseNode[P]):
    def __init__(self, name: str, schema: type[P], devices: Devices, **options: Any) -> None:
        super().__init__(name, schema, **options)
        self.devices, self.lane = devices, ""

    @property
    def worker(self) -> Worker:
        return self.devices.worker(self.settings.device, self.lane)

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
        if BUILDING.locked():
            return State.WARMING_UP, "building an engine for this camera's size, once"
        if (busy := self.worker.busy_for) > STUCK_S:
            return State.FAILED, f"inference has been stuck on one frame for {busy:.0f} s"
        if (error := self.health.recent("error")) and not self.health.has_output:
            return State.FAILED, error
        return None

    def warnings(self) -> list[str]:
        return [error] if (error := self.health.recent("error")) and self.health.has_output else []
