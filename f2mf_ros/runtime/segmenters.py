"""The segmenters that are networks: ours, and a user's ONNX file."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Frame
from f2mf_ros.inference.backends import PLAIN, Backend
from f2mf_ros.inference.cpu import free_cores, has_bf16
from f2mf_ros.inference.fast import upload
from f2mf_ros.inference.graphs import SegmenterGraph
from f2mf_ros.inference.onnx_backend import open_session
from f2mf_ros.io.decode import check_size
from f2mf_ros.models.segmentation.swiftnet import Encoded, SwiftNet
from f2mf_ros.models.segmentation.teacher import TeacherNet
from f2mf_ros.models.sizing import resize_picture, working_size
from f2mf_ros.runtime.external import check_labels
from f2mf_ros.runtime.interfaces import Tensors
from f2mf_ros.runtime.maps import size_within

ONNX_PIXELS = 1024 * 512  # the area at which a model of no fixed size sees a larger picture, as is usual for Cityscapes
MOST_SCORE_CELLS = 512 * 256  # Finer scores are averaged down. Borders are still drawn between the cells.
ONNX_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
LEAST_PROBABILITY = 1e-7  # keeps the logarithm of a model's softmax finite


class SwiftNetSegmenter:
    def __init__(self, segmenter: SwiftNet, fingerprint: str, backend: Backend, pixels: int | None = None) -> None:
        self.device, self.pixels = backend.device, pixels or segmenter.config.pixels
        self._run = backend.stage(SegmenterGraph(segmenter), fingerprint)

    @torch.inference_mode()
    def encode(self, rgb: np.ndarray) -> Encoded:
        """The picture's features, logits and grey copy: fp16, each with a batch axis of one."""
        image = resize_picture(upload(rgb, self.device), working_size(rgb.shape[0], rgb.shape[1], self.pixels))
        # With whole channels, which all that reads them is fastest with.
        return Encoded(*(maps.to(torch.half, memory_format=torch.contiguous_format) for maps in self._run(image)))

    def __call__(self, frame: Frame) -> Tensors:
        return self.encode(frame.rgb)._asdict()


class LargeSegmenter:
    """The teacher. It always runs in torch, in half precision where the device has that."""

    def __init__(self, network: TeacherNet, backend: Backend) -> None:
        self._network, self._device = network.to(backend.device), backend.device
        on_gpu = backend.device.type == "cuda"
        self._dtype = torch.float16 if on_gpu else torch.bfloat16
        self._in_half = backend.name != PLAIN and (on_gpu or has_bf16())

    @torch.inference_mode()
    def __call__(self, frame: Frame) -> Tensors:
        size = working_size(frame.rgb.shape[0], frame.rgb.shape[1], self._network.config.pixels, self._network.multiple)
        image = resize_picture(upload(frame.rgb, self._device), size)
        with torch.autocast(self._device.type, self._dtype, enabled=self._in_half):
            return {"logits": self._network(image).half()}


@dataclass(frozen=True)
class Preprocessing:
    """How a picture becomes a model's input: (value from 0 to `scale`, minus `mean`) / `std`."""

    size: tuple[int, int] | None = None  # width and height, for a model whose input has no fixed size
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)  # in the model's order of channels
    std: tuple[float, float, float] = (1.0, 1.0, 1.0)
    scale: float = 1.0  # the value of white
    bgr: bool = False

    def __post_init__(self) -> None:
        if len(self.mean) != 3 or not all(map(math.isfinite, self.mean)):
            raise F2MFError(f"the input's mean must be three numbers, not {list(self.mean)}")
        if len(self.std) != 3 or not all(0 < value < math.inf for value in self.std):
            raise F2MFError(f"the input's std must be three numbers above 0, not {list(self.std)}")
        if not 0 < self.scale < math.inf:
            raise F2MFError(f"the input's scale is the value of white, such as 1 or 255, not {self.scale}")
        if self.size is not None:
            if len(self.size) != 2:
                raise F2MFError(f"the input's size must be a width and a height, not {list(self.size)}")
            check_size(*self.size)


def _shape_text(shape: Any) -> str:
    return "x".join(str(side) if isinstance(side, int) else "?" for side in shape) or "a single number"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


class OnnxSegmenter:
    """A user's model, from a 1x3xHxW picture to 1xKxhxw logits or probabilities, or to 1xhxw class ids."""

    def __init__(self, path: Path, classes: int, preprocessing: Preprocessing, device: torch.device) -> None:
        self._path, self._classes, self._preprocessing = path, classes, preprocessing
        try:
            self._session = open_session(path, device)
        except Exception as error:  # ONNX Runtime's errors have no other base class.
            raise F2MFError(f"ONNX Runtime cannot load {path}: {_first_line(error)}") from error
        inputs = self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 else ()
        fixed = [side if isinstance(side, int) and side > 0 else None for side in shape]
        if len(fixed) != 4 or fixed[0] not in (1, None) or fixed[1] not in (3, None) or fixed[3] == 3:
            takes = " and ".join(_shape_text(given.shape) for given in inputs) or "nothing"
            raise F2MFError(f"{path} takes {takes}, but a segmenter must take one picture of 1x3xHxW")
        if inputs[0].type not in ONNX_DTYPES:
            raise F2MFError(f"{path} takes a {inputs[0].type}, but a segmenter must take float32, float16 or uint8")
        self._input, self._dtype, self._fixed_size = inputs[0].name, ONNX_DTYPES[inputs[0].type], fixed[2:]
        wanted = preprocessing.size
        if wanted and any(side not in (None, given) for side, given in zip(fixed[:1:-1], wanted, strict=True)):
            raise F2MFError(f"{path} takes {_shape_text(shape)}, so its input's size cannot be {wanted[0]}x{wanted[1]}")
        outputs = self._session.get_outputs()  # A model can have other heads, such as one for boxes.
        self._output = next(
            (out for out in outputs if len(out.shape) == 4 and out.shape[1] == classes), outputs[0]
        ).name
        self(Frame(np.full((288, 512, 3), 128, np.uint8), 0))  # A wrong output is refused now, not on the road.

    def _prepare(self, rgb: np.ndarray) -> np.ndarray:
        settings, (height, width) = self._preprocessing, rgb.shape[:2]
        free = settings.size[::-1] if settings.size else working_size(height, width, min(height * width, ONNX_PIXELS))
        size = self._fixed_size[0] or free[0], self._fixed_size[1] or free[1]
        image = resize_picture(upload(rgb, torch.device("cpu")), size).numpy()[:, :: -1 if settings.bgr else 1]
        if self._dtype is np.uint8:
            return np.ascontiguousarray((image * 255).round(), np.uint8)
        mean, std = np.array([settings.mean, settings.std], np.float32).reshape(2, 3, 1, 1)
        return ((np.ascontiguousarray(image) * settings.scale - mean) / std).astype(self._dtype, copy=False)

    def __call__(self, frame: Frame) -> Tensors:
        image = self._prepare(frame.rgb)
        free_cores()
        try:
            output = np.asarray(self._session.run([self._output], {self._input: image})[0])
        except Exception as error:
            raise F2MFError(
                f"{self._path} fails on an input of {_shape_text(image.shape)}; set the input's size to the one that "
                f"it was exported for ({_first_line(error)})"
            ) from error
        if output.dtype.kind in "iu" and output.shape[:-2] in ((1,), (1, 1)):
            labels = check_labels(output.reshape(output.shape[-2:]), self._classes)
            return {"labels": torch.from_numpy(labels)[None, None]}
        if output.dtype.kind != "f" or output.ndim != 4 or output.shape[:2] != (1, self._classes) or not output.size:
            raise F2MFError(
                f"{self._path} gives {_shape_text(output.shape)} {output.dtype}, but with {self._classes} classes a "
                f"segmenter must give scores of 1x{self._classes}xHxW: name all of its classes, in order"
            )
        return {"logits": _as_logits(torch.from_numpy(output).float())}


def _as_logits(scores: Tensor) -> Tensor:
    if (size := size_within((scores.shape[2], scores.shape[3]), MOST_SCORE_CELLS)) != scores.shape[2:]:
        scores = F.interpolate(scores, size, mode="bilinear")
    if scores.min() >= 0 and (scores.sum(1) - 1).abs().max() < 0.01:  # The model ends in a softmax.
        scores = scores.clamp_min(LEAST_PROBABILITY).log()
    # With the best score at zero, fp16 keeps the differences that matter at any scale.
    return (scores - scores.amax(1, keepdim=True)).clamp_min(torch.finfo(torch.float16).min).half()
