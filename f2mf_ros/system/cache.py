"""A disk cache for what is slow to compute and the same in every run."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from f2mf_ros.system.files import staged

CACHE = user_cache_path("f2mf")


def digest(*parts: str | bytes) -> str:
    """A name that changes when any of the parts does."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return hashed.hexdigest()[:32]


def cached_array(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The array stored at `path`, mapped into memory. It is computed first if it is not there."""
    if not path.exists():
        with staged(path) as draft:
            np.save(draft, compute())
    return np.load(path, mmap_mode="r")
