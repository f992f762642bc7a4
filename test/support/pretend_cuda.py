"""A pretend GPU: tensors that say `cuda`, hold CPU data, and go through torch's real CUDA autocast rules.

Call `install()` before importing f2mf_ros, in a process of its own. CUDA graphs are recorded, and replayed operation by
operation into the same buffers. A host sync or a host copy during a capture raises, as does an operation on tensors of
two devices. Autograd cannot run on it, so a training step skips its backward pass and gets made-up gradients.
"""

import contextlib
import warnings
from collections import Counter

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

aten = torch.ops.aten
PRODUCTS = {aten.convolution.default, aten.mm.default, aten.bmm.default, aten.addmm.default}
SYNCS = {"_local_scalar_dense", "nonzero", "masked_select", "bincount", "_unique2", "equal", "repeat_interleave"}
NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view"}

operations = Counter()  # by name, eager or replayed
syncs = Counter()  # the times that the host waited for the GPU, by the operation's name


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class Cuda(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner, device):
        self = torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype, device=device
        )
        self.inner = inner
        return self

    def __repr__(self):
        return f"Cuda({self.inner!r})"

    def __getitem__(self, index):
        def uploaded(part):  # torch would look for a real GPU.
            return torch.as_tensor(part).to(self.device) if isinstance(part, list | np.ndarray) else part

        return super().__getitem__(tuple(map(uploaded, index)) if isinstance(index, tuple) else uploaded(index))

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return dispatch(func, args, kwargs or {})


class Mode(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return dispatch(func, args, kwargs or {})


class Graph:
    capturing = None

    def __init__(self):
        self.calls = []

    def replay(self):
        with _disable_current_modes(), torch.no_grad():
            for func, args, kwargs, out in self.calls:
                operations[func.overloadpacket.__name__] += 1
                for old, new in zip(tensors_in(out), tensors_in(compute(func, args, kwargs)), strict=True):
                    old.copy_(new)


@contextlib.contextmanager
def capture(graph, **_):
    Graph.capturing = graph
    try:
        yield
    finally:
        Graph.capturing = None


def synchronize(*_):
    syncs["synchronize"] += 1


class Stream:
    synchronize = synchronize

    def wait_stream(self, other): ...


class Generator(torch.Generator):
    """It draws on the host, whichever device it names."""

    device = None

    def __new__(cls, device="cpu"):
        self = super().__new__(cls)
        self.device = torch.device(device)
        return self


def compute(func, args, kwargs):
    if func in PRODUCTS:  # fp32 sums, as on tensor cores
        dtypes = {tensor.dtype for tensor in tensors_in(args)}
        if len(dtypes) > 1:
            raise RuntimeError(f"{func} on {dtypes}")
        args = [a.float() if isinstance(a, torch.Tensor) else a for a in args]
        if func is aten.convolution.default and args[-1] == 1:  # TF32, which is cuDNN's default since Ampere
            args[:2] = [((a.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32) for a in args[:2]]
        return func(*args, **kwargs).to(dtypes.pop())
    if func in (aten._softmax.default, aten._log_softmax.default) and args[2]:
        return func(args[0].float(), args[1], False)
    return func(*args, **kwargs)


def dispatch(func, args, kwargs):
    tensors = tensors_in((args, kwargs))
    devices = {tensor.device for tensor in tensors if isinstance(tensor, Cuda) or tensor.dim()}
    on_gpu = [device for device in devices if device.type == "cuda"]
    target = kwargs.get("device") or (on_gpu[0] if on_gpu else None)
    kwargs = {name: value for name, value in kwargs.items() if name != "pin_memory"}
    if not on_gpu and (target is None or target.type != "cuda"):
        return func(*args, **kwargs)
    name, crosses = func.overloadpacket.__name__, len(devices | {target}) > 1
    if crosses and name not in ("_to_copy", "copy_") and "device" not in kwargs:
        raise RuntimeError(f"{func} on tensors of {devices}")
    waits = name in SYNCS or (name == "index" and any(index.dtype == torch.bool for index in tensors[1:]))
    waits |= crosses and name in ("_to_copy", "copy_") and not (kwargs.get("non_blocking") or args[-1] is True)
    if Graph.capturing and (waits or crosses):
        raise RuntimeError(f"{func} is not permitted while a stream is capturing")
    inner_args, inner_kwargs = tree_map(lambda t: t.inner if isinstance(t, Cuda) else t, (args, kwargs))
    if "device" in kwargs:
        inner_kwargs["device"] = torch.device("cpu")
    out = compute(func, inner_args, inner_kwargs)
    if not func.is_view and name not in NO_KERNEL:
        if Graph.capturing:
            Graph.capturing.calls.append((func, inner_args, inner_kwargs, out))
        else:
            operations[name] += 1
            syncs.update([name] * waits)
    if func._schema.is_mutable and name.endswith("_"):
        return args[0] if func._schema.returns else None
    if target.type != "cuda":
        return out
    return tree_map(lambda t: Cuda(t, target) if isinstance(t, torch.Tensor) else t, out)


def made_up_gradients(parameters, *_, **__):
    for parameter in parameters:
        parameter.grad = parameter.detach() * 0.01
    return parameter.grad.norm()


def install(count=2):
    import timm  # noqa: F401  They look for a GPU as they load.

    warnings.filterwarnings("ignore", message=".*NVML.*")
    torch._C._ensureCUDADeviceGuardSet()
    torch.backends.cudnn.enabled = False
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    torch.inference_mode = lambda mode=True: torch.no_grad()  # Wrapper tensors cannot be viewed in inference mode.
    on_host, torch.Generator = torch.tensor, Generator
    torch.tensor = lambda *data, device=None, **options: on_host(*data, **options).to(device)
    torch.Tensor.pin_memory = lambda self, *_, **__: self
    torch.Tensor.backward, torch.nn.utils.clip_grad_norm_ = lambda *_, **__: None, made_up_gradients
    torch.optim.Optimizer._accelerator_graph_capture_health_check = lambda self: None
    cuda = torch.cuda
    answers = {"is_available": True, "device_count": count, "get_device_name": "pretend", "current_device": 0}
    answers |= {"get_device_capability": (9, 0), "is_bf16_supported": True, "current_stream": Stream()}
    answers |= dict.fromkeys(("_lazy_init", "set_device", "set_sync_debug_mode", "graph_pool_handle", "empty_cache"))
    for name, answer in answers.items():
        setattr(cuda, name, lambda *_, answer=answer, **__: answer)
    cuda.is_current_stream_capturing = lambda: Graph.capturing is not None
    cuda.device = cuda.stream = contextlib.nullcontext
    cuda.Stream, cuda.CUDAGraph, cuda.graph, cuda.synchronize = Stream, Graph, capture, synchronize
    Mode().__enter__()
