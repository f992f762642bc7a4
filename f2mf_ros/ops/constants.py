"""Index tables and grids that depend on sizes alone."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

import torch

F = TypeVar("F", bound=Callable[..., Any])


def constant(make: F) -> F:
    """Remembers what `make(device, *sizes)` gives on a CPU, where it costs as much as a small layer. Do not change it.

    A CUDA graph or an export must own its tensors, and replays or folds their making anyway.
    """
    remembered = lru_cache(32)(torch.inference_mode(False)(make))

    @wraps(make)
    def get(device: torch.device, *sizes: Any) -> Any:
        traced = torch.jit.is_tracing() or torch.compiler.is_compiling()
        return (remembered if device.type == "cpu" and not traced else make)(device, *sizes)

    return cast(F, get)
