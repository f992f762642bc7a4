"""One node's jobs on a worker, and what their failures mean for the node."""

from typing import Any

from f2mf_ros.errors import F2MFError
from f2mf_ros.inference.engines import BUILDING
from f2mf_ros.nodes.support.health import State, Status
from f2mf_ros.nodes.support.node import BaseNode, describe_error
from f2mf_ros.nodes.support.worker import Job, Worker

STUCK_S = 2.0
# A CUDA error such as an illegal memory access spoils the process for good, and only a new one clears it.
GIVE_UP_AFTER = 10  # jobs in a row that fail for a cause other than their input


class Jobs:
    def __init__(self, node: BaseNode[Any], worker: Worker) -> None:
        self._node, self._worker = node, worker
        self._failures_in_a_row = 0

    def submit(self, job: Job) -> None:
        """If the last job has not begun yet, its frame is skipped. A job that fails costs its frame alone."""
        self._node.health.counts["frames_skipped"] += self._worker.submit(self, lambda: self._run(job))

    def _run(self, job: Job) -> None:
        if not self._node.active:
            return
        try:
            job()
        except Exception as error:
            self._node.reject(error)
            self._failures_in_a_row += not isinstance(error, F2MFError)
            if self._failures_in_a_row >= GIVE_UP_AFTER:
                self._node.give_up(f"{GIVE_UP_AFTER} frames in a row failed with {describe_error(error)}")
        else:
            self._failures_in_a_row = 0

    def problem(self) -> Status | None:
        if BUILDING.locked():
            return Status(State.WARMING_UP, "building an engine for this camera's size, once")
        if (busy := self._worker.busy_for) > STUCK_S:
            return Status(State.FAILED, f"inference has been stuck on one frame for {busy:.0f} s")
        return None

    def close(self) -> None:
        """Waits for the job that is running."""
        self._worker.finish(self)
