"""Inference off the executor's thread: one worker a device and lane, and one engine a set of weights."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from f2mf_ros.system.device import choose_device

T = TypeVar("T")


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
        self._loaded: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def worker(self, device: str, lane: str = "") -> Worker:
        chosen = f"{choose_device(device)} {lane}"
        if chosen not in self._workers:
            self._workers[chosen] = Worker()
        return self._workers[chosen]

    def shared(self, files: Iterable[Path], device: str, backend: str, load: Callable[[], T]) -> T:
        """One copy of what `load` makes of these files. A node that is configured after they changed gets a new one."""
        key = (frozenset((path.resolve(), path.stat().st_mtime_ns) for path in files), choose_device(device), backend)
        loaded = self._loaded[key] = self._loaded.get(key) or load()
        return loaded
