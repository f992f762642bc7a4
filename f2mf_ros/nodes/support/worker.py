"""A thread that runs jobs for nodes, so that their executor stays free for messages and diagnostics."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from functools import cache

Job = Callable[[], None]  # must not raise


class Worker:
    """Each owner has at most one job waiting, its newest, and owners take turns.

    A job that is submitted by a job runs before all of those, so a frame is finished before another is begun.
    """

    def __init__(self, name: str) -> None:
        self._waiting: dict[Hashable, Job] = {}
        self._follow_ups: deque[tuple[Hashable, Job]] = deque()
        self._running: tuple[Hashable, float] | None = None  # the owner, and when its job began
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def submit(self, owner: Hashable, job: Job) -> bool:
        """Whether the job took the place of an older one."""
        with self._changed:
            if threading.current_thread() is self._thread:
                self._follow_ups.append((owner, job))
                return False
            replaced = owner in self._waiting
            self._waiting[owner] = job
            self._changed.notify_all()
        return replaced

    def finish(self, owner: Hashable) -> None:
        """Drops the owner's waiting jobs, and returns when none of its jobs is running."""
        with self._changed:
            self._changed.wait_for(lambda: self._running is None or self._running[0] != owner)
            self._waiting.pop(owner, None)
            self._follow_ups = deque(entry for entry in self._follow_ups if entry[0] != owner)

    @property
    def busy_for(self) -> float:
        """Seconds on the current job."""
        running = self._running
        return 0.0 if running is None else time.monotonic() - running[1]

    def _take(self) -> Job:
        with self._changed:
            self._running = None
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._follow_ups or self._waiting)
            if self._follow_ups:
                owner, job = self._follow_ups.popleft()
            else:
                owner = next(iter(self._waiting))
                job = self._waiting.pop(owner)
            self._running = owner, time.monotonic()
            return job

    def _run(self) -> None:
        while True:
            self._take()()


@cache
def worker_named(name: str) -> Worker:
    """It lives as long as the process, so a node that is configured again gets the same one."""
    return Worker(name)
