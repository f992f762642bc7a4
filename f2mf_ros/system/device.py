"""Choosing the device that the networks run on."""

import os
import re

import torch

from f2mf_ros.errors import F2MFError


def choose_device(name: str) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N`. Only `auto` ever settles for a CPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise F2MFError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = (
            "no GPU or driver was found" if torch.version.cuda else f"torch {torch.__version__} is built without CUDA"
        )
        raise F2MFError(f"device {name} was asked for, but {cause}: mend that, or use device cpu or auto")
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))  # torchrun gives each process a GPU
    if index >= torch.cuda.device_count():
        raise F2MFError(f"device {name} was asked for, but the last GPU is cuda:{torch.cuda.device_count() - 1}")
    return torch.device("cuda", index)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu ({torch.get_num_threads()} threads)"
