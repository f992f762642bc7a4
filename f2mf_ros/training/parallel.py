"""Sums over a batch that is spread over processes, so that its gradients are those of one process with all of it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from f2mf_ros.system import processes


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, part: Tensor) -> Tensor:
        whole = part.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(whole)
        return whole

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return total(gradient)


def total(part: Tensor) -> Tensor:
    """The sum of every process's `part`."""
    return _Total.apply(part) if processes.size() > 1 else part


def mean(values: Tensor) -> Tensor:
    """Over every process's values."""
    whole, count = total(torch.stack([values.float().sum(), values.new_full((), values.numel(), dtype=torch.float32)]))
    return whole / count


def _batch_norm(
    x: Tensor, running_mean: Tensor, running_var: Tensor, weight: Tensor, bias: Tensor, momentum: float, eps: float
) -> Tensor:
    x = x.float()
    count = total(x.new_full((), x[:, 0].numel()))
    centre = total(x.sum((0, 2, 3))) / count
    x = x - centre[:, None, None]
    variance = total(x.square().sum((0, 2, 3))) / count
    running_mean.lerp_(centre.detach(), momentum)
    running_var.lerp_(variance.detach() * count / (count - 1), momentum)
    return x * (weight * (variance + eps).rsqrt())[:, None, None] + bias[:, None, None]


class SharedBatchNorm(TorchFunctionMode):
    """Within it, batch norm takes its statistics from every process. torch's own SyncBatchNorm refuses a CPU."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.batch_norm and kwargs["training"]:
            return _batch_norm(*args, **{name: value for name, value in kwargs.items() if name != "training"})
        return func(*args, **kwargs)
