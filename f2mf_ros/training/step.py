"""One optimiser step: mixed precision, gradients averaged over processes, and replay as a CUDA graph.

Nothing here waits for the GPU, so the host prepares the next batch while this one is computed.
"""

import logging
import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

from f2mf_ros.inference.cpu import has_bf16
from f2mf_ros.system import processes
from f2mf_ros.training.parallel import SharedBatchNorm
from f2mf_ros.training.task import Batch, Task

log = logging.getLogger(__name__)

AMPERE = (8, 0)  # the first GPUs with bf16
MAX_GRADIENT_NORM = 5.0  # Only the rare outlier is above it.
STEPS_BEFORE_CAPTURE = 3  # The optimiser's state and cuDNN's plans must exist before a step can be recorded.


def low_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that `device` computes natively. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= AMPERE else torch.float16
    return torch.bfloat16 if has_bf16() else None


class _DepthwiseInFp32(TorchFunctionMode):
    """On a CPU, the gradient of a depthwise convolution takes up to fifty times as long in bf16 as in fp32."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and args[0].shape[1] > args[1].shape[1] == 1:
            with torch.autocast("cpu", enabled=False):
                return func(args[0].float(), *args[1:], **kwargs or {}).to(args[0].dtype)
        return func(*args, **kwargs or {})


class _Loss(nn.Module):
    """A task's loss as a module, which is what DistributedDataParallel wraps."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.model, self._loss = task.model, task.loss

    def forward(self, batch: Batch) -> Tensor:
        return self._loss(batch)


class _Replayed:
    """Records `step` as a CUDA graph, once for each shape of batch, and then replays it in one launch."""

    def __init__(self, step: Callable[[Batch], Tensor], task: Task) -> None:
        self._step, self._task, self._stream = step, task, torch.cuda.Stream()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Batch, Tensor]] = {}
        self._rehearsals: Counter[Hashable] = Counter()
        self._waits_at = ""  # the line at which the last rehearsal waited for the GPU

    def _rehearse(self, batch: Batch) -> Tensor:
        """An ordinary step on the recording stream. It notes whether the step waits for the GPU: no graph can."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                loss = self._step(batch)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        torch.cuda.current_stream().wait_stream(self._stream)
        waits = [warning for warning in caught if "called a synchronizing" in str(warning.message)]
        self._waits_at = f"{waits[0].filename}:{waits[0].lineno}" if waits else ""
        return loss

    def __call__(self, batch: Batch) -> Tensor:
        key = (self._task.phase, self._task.model.training, *((name, tensor.shape) for name, tensor in batch.items()))
        if key not in self._graphs:
            self._rehearsals[key] += 1
            if self._rehearsals[key] <= STEPS_BEFORE_CAPTURE:
                return self._rehearse(batch)
            if self._waits_at:
                if self._rehearsals[key] == STEPS_BEFORE_CAPTURE + 1:
                    log.warning("training without a CUDA graph, because %s waits for the GPU", self._waits_at)
                return self._step(batch)
            graph, inputs = torch.cuda.CUDAGraph(), {name: tensor.clone() for name, tensor in batch.items()}
            # The data loader's thread pins memory meanwhile, which the default mode forbids.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._graphs[key] = graph, inputs, self._step(inputs)
        graph, inputs, loss = self._graphs[key]
        for name, tensor in batch.items():
            inputs[name].copy_(tensor)
        graph.replay()
        return loss


class Step:
    """Moves a task to `device`, and owns its optimiser."""

    def __init__(self, task: Task, device: torch.device) -> None:
        if device.type == "cuda":
            torch.cuda.set_device(device)  # Streams and random numbers are those of the current device.
        task.to(device)
        self._device = device
        self._dtype = low_precision(device) if task.recipe.mixed_precision else None
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._dtype == torch.float16)
        captured = task.capturable and device.type == "cuda" and processes.size() == 1 and self._dtype != torch.float16
        groups = [
            {
                "params": parameters,
                "share": share,
                "weight_decay": task.recipe.weight_decay * share,
                "lr": torch.zeros((), device=device) if captured else 0.0,  # A graph would record a number for good.
            }
            for parameters, share in task.parameter_groups()
        ]
        self._optimizer = task.optimizer(groups)
        self._parameters = [parameter for group in self._optimizer.param_groups for parameter in group["params"]]
        self._loss: nn.Module = _Loss(task)
        if processes.size() > 1:
            self._loss = DistributedDataParallel(self._loss, broadcast_buffers=False, find_unused_parameters=True)
        self._run: Callable[[Batch], Tensor] = _Replayed(self._descend, task) if captured else self._descend

    def _descend(self, batch: Batch) -> Tensor:
        self._optimizer.zero_grad()
        norms = SharedBatchNorm() if processes.size() > 1 else nullcontext()
        depthwise = _DepthwiseInFp32() if self._dtype and self._device.type == "cpu" else nullcontext()
        precision = torch.autocast(self._device.type, self._dtype, self._dtype is not None, cache_enabled=False)
        with precision, norms, depthwise:
            loss = self._loss(batch)
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        norm = nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True)
        if self._device.type == "cuda" and not self._scaler.is_enabled():
            # The fused optimiser then skips a step whose gradient is not finite, as it does under a scaler.
            self._optimizer.found_inf = (~norm.isfinite()).float()  # type: ignore[attr-defined]
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return loss.detach()

    def __call__(self, batch: Batch, learning_rate: float) -> Tensor:
        """The loss, still on the device. The next step may overwrite it."""
        for group in self._optimizer.param_groups:
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(learning_rate * group["share"])
            else:
                group["lr"] = learning_rate * group["share"]
        return self._run({name: tensor.to(self._device, non_blocking=True) for name, tensor in batch.items()})

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self._optimizer.state_dict()["state"], "scaler": self._scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The optimiser keeps its own settings, so that a run can go on with another kind of device."""
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state["optimizer"]})
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
