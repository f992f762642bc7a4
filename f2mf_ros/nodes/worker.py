"""Inference off the executor's thread: one worker a device, and one engine a set of weights."""

import threading
import time
from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

from f2mf_ros.device import choose_device
from f2mf_ros.models.weights import find_weights
from f2mf_ros.runtime.engine import Engine


class Worker:
    """Each owner has at most one job waiting, its newest. Owners take turns."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, Callable[[], None]] = {}
        self._changed = threading.Condition()
        self._started: float | None = None
        threading.Thread(target=self._run, name="inference", daemon=True).start()

    def submit(self, owner: Hashable, job: Callable[[], None]) -> bool:
        """Whether the job took the place of an older one. A job must not raise."""
        with self._changed:
            replaced = owner in self._waiting
            self._waiting[owner] = job
            self._changed.notify()
        return replaced

    @property
    def busy_for(self) -> float:
        """Seconds on the current job."""
        started = self._started
        return 0.0 if started is None else time.monotonic() - started

    def _run(self) -> None:
        while True:
            with self._changed:
                self._started = None
                self._changed.wait_for(lambda: self._waiting)
                job = self._waiting.pop(next(iter(self._waiting)))
                self._started = time.monotonic()
            job()
            del job  # It holds a frame.


class Devices:
    """What the nodes of a process share."""

    def __init__(self) -> None:
        self._workers: dict[str, Worker] = {}
        self._engines: WeakValueDictionary[Hashable, Engine] = WeakValueDictionary()

    def open(self, weights: str, device: str) -> tuple[Engine, Worker]:
        chosen = str(choose_device(device))
        # A node that is configured again after the files changed must get the new ones.
        files = frozenset(
            (path.resolve(), path.stat().st_mtime_ns) for path in find_weights(weights).glob("*.safetensors")
        )
        engine = self._engines[files, chosen] = self._engines.get((files, chosen)) or Engine(weights, device)
        if chosen not in self._workers:
            self._workers[chosen] = Worker()
        return engine, self._workers[chosen]
