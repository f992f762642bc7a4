"""Maps of the present and the future. Each is brought to the camera's size when it is first read."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from torch import Tensor

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.inference.fast import download
from f2mf_ros.ops.labels import upsampled_argmax
from f2mf_ros.runtime.region import Mask, window

FINEST_BORDERS = 2048 * 1200  # pixels. In a larger map a CPU draws the borders between classes in steps of two or more.


@dataclass(frozen=True)
class Canvas:
    """Where the networks' maps go in the camera's picture."""

    size: tuple[int, int]  # the camera's height and width
    crop: tuple[float, ...]
    mask: Mask
    threshold: float  # pixels of a lower confidence are unlabelled

    @property
    def inner_size(self) -> tuple[int, int]:
        rows, columns = window(self.crop, self.size)
        return rows.stop - rows.start, columns.stop - columns.start

    def place(self, inner: np.ndarray, fill: int = 0) -> np.ndarray:
        """The crop's map in the whole picture, with `fill` outside the crop and under the mask."""
        whole = inner
        if inner.shape[:2] != self.size:
            whole = np.full((*self.size, *inner.shape[2:]), fill, inner.dtype)
            whole[window(self.crop, self.size)] = inner
        if (hidden := self.mask.hidden(self.size)) is not None:
            whole[hidden] = fill
        return whole

    def enlarge(self, coarse: np.ndarray) -> np.ndarray:
        return self.place(cv2.resize(coarse, self.inner_size[::-1], interpolation=cv2.INTER_LINEAR))

    def enlarge_shares(self, shares: Tensor) -> np.ndarray:
        """1xhxw values in 0..1 as a uint8 map."""
        return self.enlarge(download((shares[0] * 255).round().to(torch.uint8)))


class SemanticMap:
    def __init__(self, canvas: Canvas, logits: Tensor, confidence: Tensor | None = None) -> None:
        self.canvas, self._logits, self._confidence = canvas, logits, confidence

    @cached_property
    def labels(self) -> np.ndarray:
        """HxW uint8 class ids; 255 where masked, or under the confidence threshold."""
        height, width = self.canvas.inner_size
        step = 1 if self._logits.is_cuda else math.ceil(math.sqrt(height * width / FINEST_BORDERS))
        labels = download(upsampled_argmax(self._logits, (math.ceil(height / step), math.ceil(width / step))))
        if step > 1:
            labels = cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        labels = self.canvas.place(labels, UNLABELLED)
        if self.canvas.threshold:
            labels[self.confidence < self.canvas.threshold * 255] = UNLABELLED
        return labels

    @cached_property
    def confidence(self) -> np.ndarray:
        """HxW uint8; 255 is certain."""
        known = self._confidence
        return self.canvas.enlarge_shares(
            self._logits.float().softmax(0).amax(0, keepdim=True) if known is None else known
        )

    @cached_property
    def thumbnail(self) -> np.ndarray:
        """A small label map of the crop, for cheap comparisons."""
        step = max(1, self._logits.shape[1] // 48)
        return download(self._logits[:, step // 2 :: step, step // 2 :: step].float()).argmax(0).astype(np.uint8)


class Forecast(SemanticMap):
    def __init__(
        self,
        canvas: Canvas,
        horizon: float,
        history_stamps: tuple[int, ...],
        logits: Tensor,
        confidence: Tensor,
        flow: Tensor,
        novelty: Tensor,
    ) -> None:
        super().__init__(canvas, logits, confidence)
        self.horizon = horizon  # seconds
        self.history_stamps = history_stamps  # nanoseconds, oldest first; the last is the frame's own
        self.target_stamp = history_stamps[-1] + round(horizon * NS_PER_S)
        self._flow, self._novelty = flow, novelty

    @cached_property
    def coarse_flow(self) -> np.ndarray:
        """`flow` on the network's own grid, but in the camera's pixels."""
        scale = np.divide(self.canvas.inner_size, self._flow.shape[1:])[::-1].astype(np.float32)
        return download(self._flow.float().permute(1, 2, 0)) * scale

    @cached_property
    def flow(self) -> np.ndarray:
        """HxWx2 float32 pixels (x, y), from each future pixel to where it is now."""
        return self.canvas.enlarge(self.coarse_flow)

    @cached_property
    def novelty(self) -> np.ndarray:
        """HxW uint8: the F2F weight. 255 is wholly imagined, 0 is wholly carried over from what was seen."""
        return self.canvas.enlarge_shares(self._novelty)
