"""Checking a network's outputs, and a back end before it is used."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from f2mf_ros.errors import F2MFError, ModelError
from f2mf_ros.inference.backends import PLAIN, Backend
from f2mf_ros.inference.cuda import is_lost

log = logging.getLogger(__name__)

AGREEMENT = 0.98  # the least share of cells on which the fast path must give the plain path's result


def checked(tensors: Sequence[Tensor], network: str) -> Sequence[Tensor]:
    """On a GPU this waits for the tensors."""
    if not torch.stack([tensor.sum(dtype=torch.float32) for tensor in tensors]).sum().isfinite():
        raise ModelError(
            f"the {network} gave NaN or infinity, so this frame has no result; check the weights and the device"
        )
    return tensors


def proven(backend: Backend, agreement: Callable[[Backend], float]) -> Backend:
    """The back end, unless it fails its check against the plain path: then torch, and last the plain path."""
    if backend.name == PLAIN:
        return backend
    try:
        if (share := agreement(backend)) >= AGREEMENT and not backend.problem:
            return backend
        problem = backend.problem or f"it agrees with the plain path on only {share:.1%} of a test frame"
    except Exception as error:  # The runtimes' errors have no other base class.
        problem = str(error).partition("\n")[0]
        if is_lost(backend.device):
            raise F2MFError(f"{backend.device} has failed ({problem})") from error
    slower = Backend(PLAIN if backend.name == "torch" else "torch", backend.device)
    log.warning("the %s failed its check (%s), so the %s runs", backend.description, problem, slower.description)
    return proven(slower, agreement)
