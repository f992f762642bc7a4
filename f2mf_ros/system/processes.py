"""Working as one of the processes that `torchrun` starts. Without it, this process is the only one."""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed
from tqdm import tqdm

from f2mf_ros.errors import F2MFError

T = TypeVar("T")
R = TypeVar("R")

TIMEOUT = timedelta(days=7)  # One process may have a far longer bag than the others.


def size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if size() > 1 else 0


def leads() -> bool:
    """Whether this is the process that prints and writes what is common to all."""
    return rank() == 0


def progress_bar(items: Iterable[Any] | None, what: str, unit: str, **options: Any) -> Any:
    """Shown by the leader, on a terminal."""
    return tqdm(items, what, unit=unit, disable=None if leads() else True, **options)


def join(device: torch.device) -> None:
    if size() > 1 and not distributed.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)


def gather(value: T) -> list[T]:
    """Every process's value, by rank. All must call it, and it returns when they have."""
    if size() == 1:
        return [value]
    values: list[Any] = [None] * size()
    distributed.all_gather_object(values, value)
    return values


def share_out(work: Callable[[T], R], items: Sequence[T], what: str = "") -> list[R]:
    """`work` on each item, each in one process. All get every result, in order, or else the same error."""
    mine: list[R] | F2MFError
    own = items[rank() :: size()]
    try:
        mine = [work(item) for item in (progress_bar(own, what, "item") if what else own)]
    except F2MFError as error:
        mine = error
    shares = []
    for share in gather(mine):
        if isinstance(share, F2MFError):
            raise share
        shares.append(share)
    return [shares[i % size()][i // size()] for i in range(len(items))]


def by_leader(work: Callable[[], R]) -> R:
    return share_out(lambda _: work(), [None])[0]
