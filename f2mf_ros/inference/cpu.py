"""What the processor can do, and sharing its cores between libraries."""

import ctypes
from functools import cache
from pathlib import Path

import torch

import f2mf_ros

OMP_PAUSE_SOFT = 1


@cache
def has_bf16() -> bool:
    """Natively. Emulated bf16 is slower than fp32."""
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and "avx512_bf16" in cpu.read_text()


@cache
def _pause() -> "ctypes._FuncPointer | None":
    """From the OpenMP library that torch is linked to, if that is recent enough to have it."""
    return getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)


def free_cores() -> None:
    """Call it before work that runs on another library's threads.

    If torch was imported before this package, it is too late to shorten the time for which its idle threads spin.
    They are ended instead, and torch starts new ones when it needs them.
    """
    if f2mf_ros.TORCH_CAME_FIRST and (pause := _pause()):
        pause(OMP_PAUSE_SOFT)
