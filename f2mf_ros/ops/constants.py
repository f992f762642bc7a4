"""Index tables and grids that depend on sizes alone."""

from collections.abc import Callable
from functools import cache, lru_cache, wraps
from typing import Any, TypeVar, cast

import torch

F = TypeVar("F", bound=Callable[..., Any])

KEPT_ON_CPU = 128  # results for each function; one forecast uses a few dozen


def constant(make: F) -> F:
    """Remembers what `make(device, *sizes)` gives, which costs as much as a small layer. Do not change the result.

    A CUDA graph reads these tensors by their address, so on a GPU they are never dropped. They are made in the runs
    that come before a capture. An export makes its own, and folds them.
    """

    def make_plainly(device: torch.device, *sizes: Any) -> Any:
        with torch.inference_mode(False), torch.autocast(device.type, enabled=False):
            return make(device, *sizes)

    on_cpu, on_gpu = lru_cache(KEPT_ON_CPU)(make_plainly), cache(make_plainly)

    @wraps(make)
    def get(device: torch.device, *sizes: Any) -> Any:
        if torch.jit.is_tracing() or torch.compiler.is_compiling():
            return make(device, *sizes)
        return (on_cpu if device.type == "cpu" else on_gpu)(device, *sizes)

    return cast(F, get)
