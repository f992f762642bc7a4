"""What the nodes of a process share: one inference thread for each device, and one copy of each network on it."""

from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from f2mf_ros.nodes.support.worker import Worker, worker_named
from f2mf_ros.system.device import choose_device

T = TypeVar("T")

LOADED: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()  # for as long as a node uses them


def device_worker(device: str, purpose: str = "inference") -> Worker:
    return worker_named(f"{purpose} on {choose_device(device)}")


def shared(files: Iterable[Path], device: str, settings: Hashable, load: Callable[[], T]) -> T:
    """One copy of what `load` makes of these files. A node that is configured after they changed gets a new one."""
    key = (frozenset((path.resolve(), path.stat().st_mtime_ns) for path in files), choose_device(device), settings)
    loaded = LOADED[key] = LOADED.get(key) or load()
    return loaded
