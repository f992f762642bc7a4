"""Maps at a network's own resolution: class scores, label ids, and either of them moved along a flow."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Protocol

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.classes import UNLABELLED, Classes
from f2mf_ros.inference.fast import download
from f2mf_ros.ops.labels import ArgmaxOnCpu, ArgmaxOnGpu, argmax, calibrated, favoured
from f2mf_ros.runtime.interfaces import Prediction, Tensors
from f2mf_ros.system.lazy import lazy

Size = tuple[int, ...]  # height and width

FINEST_BORDERS = 2048 * 1200  # pixels. In a larger map a CPU draws the borders between classes in steps of two or more.
PROBABILITY_CELLS = 256 * 144  # the area at which the probabilities of moved labels are worked out
FLOW_SAMPLES = 16  # how many flows around the forecast one are tried for them
# A flow's expected error, if its forecaster gives none: a share of its length, plus picture widths a second.
ERROR_OF_LENGTH, ERROR_PER_SECOND = 0.2, 0.005


class CoarseMap(Protocol):
    """It covers the crop of the camera's picture."""

    def labels(self, size: Size) -> np.ndarray:
        """uint8 ids. The caller may change them."""

    def confidence(self) -> np.ndarray:
        """float32 from 0 to 1 at any resolution: how likely each label is right."""

    def probability(self, ids: Sequence[int]) -> np.ndarray:
        """float32 from 0 to 1 at any resolution: how likely each cell has one of these classes."""

    def thumbnail(self, size: Size) -> Tensor:
        """The labels at a small size, quickly, and without waiting for a GPU."""


def resized(values: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(values, size[::-1], interpolation=cv2.INTER_LINEAR)


def resized_labels(labels: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(labels, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def size_within(size: Size, cells: int) -> Size:
    """`size`, or the size of that shape whose area is about `cells` if that is smaller."""
    scale = min(1.0, math.sqrt(cells / (size[0] * size[1])))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _drawn_in_steps(draw: Callable[[Size], np.ndarray], size: Size) -> np.ndarray:
    step = math.ceil(math.sqrt(size[0] * size[1] / FINEST_BORDERS))
    labels = draw((math.ceil(size[0] / step), math.ceil(size[1] / step)))
    return labels if step == 1 else resized_labels(labels, size)


class ScoreMap:
    def __init__(
        self,
        logits: Tensor,
        classes: int,
        confidence: Tensor | None = None,
        calibration: Tensor | None = None,
        favour: tuple[Sequence[int], float] | None = None,
    ) -> None:
        """Kxhxw logits. A channel after the classes is the ego vehicle's. The next two each correct the softmax.

        `favour` names classes, and the probability from which they get the label.
        """
        self._logits, self._classes, self._confidence = logits, classes, confidence
        self._calibration, self._favour = calibration, favour

    @lazy
    def ego_margin(self) -> np.ndarray | None:
        """By how much the ego vehicle's score leads the best class's; None if it leads nowhere."""
        if len(self._logits) == self._classes:
            return None
        margin = download((self._logits[self._classes] - self._logits[: self._classes].amax(0)).float())
        return margin if margin.max() > 0 else None

    @lazy
    def _argmax(self) -> ArgmaxOnCpu | ArgmaxOnGpu:
        logits = self._logits[: self._classes]
        return argmax(favoured(logits, self._softmax, *self._favour) if self._favour else logits)

    def labels(self, size: Size) -> np.ndarray:
        def draw(at: Size) -> np.ndarray:
            return download(self._argmax.upsampled((at[0], at[1])))

        return draw(size) if self._logits.is_cuda else _drawn_in_steps(draw, size)

    @lazy
    def _softmax(self) -> Tensor:
        return calibrated(self._logits, self._calibration)[: self._classes]

    def confidence(self) -> np.ndarray:
        if self._calibration is not None:  # The label need not be the likeliest class.
            return download(self._softmax.gather(0, self._argmax.coarse[None].long())[0])
        return download(self._softmax.amax(0) if self._confidence is None else self._confidence[0].float())

    def probability(self, ids: Sequence[int]) -> np.ndarray:
        shares = self._softmax
        total = shares[list(ids)].sum(0)
        if self._confidence is None:
            return download(total)
        # The best class gets the forecaster's confidence, and the others share the rest as they did before.
        best = shares.amax(0)
        confidence = F.interpolate(self._confidence[None].float(), best.shape, mode="bilinear")[0, 0]
        has_best = shares[list(ids)].amax(0) == best
        others = ((total - has_best * best) / (1 - best).clamp_min(1e-6)).clamp(0, 1)
        return download(has_best * confidence + (1 - confidence) * others)

    def thumbnail(self, size: Size) -> Tensor:
        return argmax(F.interpolate(self._logits[None], size, mode="nearest-exact")[0]).coarse


class LabelMap:
    """Labels that come with no scores, and so count as certain."""

    def __init__(self, labels: np.ndarray) -> None:
        self._labels = labels

    def labels(self, size: Size) -> np.ndarray:
        return resized_labels(self._labels, size)

    def confidence(self) -> np.ndarray:
        return self.probability(range(UNLABELLED))

    def probability(self, ids: Sequence[int]) -> np.ndarray:
        labels = self.labels(size_within((self._labels.shape[0], self._labels.shape[1]), FINEST_BORDERS))
        return cv2.LUT(labels, np.isin(np.arange(256), ids).astype(np.float32))

    def thumbnail(self, size: Size) -> Tensor:
        return torch.from_numpy(self.labels(size))


@lru_cache(8)
def _cell_positions(size: Size) -> np.ndarray:
    return np.ascontiguousarray(np.indices(size, np.float32)[::-1].transpose(1, 2, 0))


def sources(flow: np.ndarray, size: Size) -> np.ndarray:
    """On a grid of `size`, the x and y that each cell comes from. `flow` is hxwx2, in its own cells."""
    scale = np.divide(size, flow.shape[:2])[::-1].astype(np.float32)
    positions = resized(flow * scale, size)
    positions += _cell_positions(size)
    return positions


def sampled(values: np.ndarray, positions: np.ndarray, interpolation: int = cv2.INTER_NEAREST) -> np.ndarray:
    return cv2.remap(values, positions, None, interpolation, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def _error_samples() -> np.ndarray:
    """Nx2 errors with a mean length of about 1, on a spiral. Their lengths are exponentially distributed."""
    index = np.arange(FLOW_SAMPLES)
    length, angle = -np.log(1 - (index + 0.5) / FLOW_SAMPLES), index * np.pi * (3 - math.sqrt(5))
    return np.stack([length * np.cos(angle), length * np.sin(angle)], 1).astype(np.float32)


class MovedMap:
    """Another map, moved along a flow. Its time does not depend on the number of classes.

    Its probabilities are the mean over flows that are off by as much as this one is expected to be.
    """

    def __init__(self, source: CoarseMap, flow: np.ndarray, error: np.ndarray) -> None:
        """`flow` is hxwx2, from each cell to its place in `source`. `error` is in the same cells."""
        self._source, self._flow, self._error = source, flow, error

    def labels(self, size: Size) -> np.ndarray:
        return _drawn_in_steps(lambda at: sampled(self._source.labels(at), sources(self._flow, at)), size)

    @lazy
    def _possible_sources(self) -> tuple[np.ndarray, list[np.ndarray]]:
        scale = math.sqrt(PROBABILITY_CELLS / self._flow[..., 0].size)
        size = round(self._flow.shape[0] * scale), round(self._flow.shape[1] * scale)
        expected, error = sources(self._flow, size), resized(self._error * scale, size)
        return expected, [expected + cv2.merge([error * x, error * y]) for x, y in _error_samples()]

    def confidence(self) -> np.ndarray:
        expected, possible = self._possible_sources
        labels = self._source.labels(expected.shape[:2])
        chosen = sampled(labels, expected)
        agreeing = np.mean([sampled(labels, positions) == chosen for positions in possible], 0, np.float32)
        return agreeing * sampled(resized(self._source.confidence(), labels.shape), expected)

    def probability(self, ids: Sequence[int]) -> np.ndarray:
        expected, possible = self._possible_sources
        shares = cv2.resize(self._source.probability(ids), expected.shape[1::-1], interpolation=cv2.INTER_AREA)
        return np.mean([sampled(shares, positions, cv2.INTER_LINEAR) for positions in possible], 0)

    def thumbnail(self, size: Size) -> Tensor:
        finer = 2 * size[0], 2 * size[1]  # so that a movement of less than a cell shows
        labels = download(self._source.thumbnail(finer)).astype(np.uint8)
        return torch.from_numpy(sampled(labels, 2 * sources(self._flow, size) + 0.5))


def flow_array(flow: Tensor) -> np.ndarray:
    return download(flow.float().permute(1, 2, 0))


def typical_error(flow: np.ndarray, seconds: float) -> np.ndarray:
    length = cv2.blur(np.hypot(flow[..., 0], flow[..., 1]), (3, 3))
    return ERROR_OF_LENGTH * length + ERROR_PER_SECOND * seconds * flow.shape[1]


def present_map(tensors: Tensors, classes: int) -> CoarseMap:
    """From what a segmenter gave. With nothing, as for a picture that is of no use, it is all unlabelled."""
    if "logits" in tensors:
        return ScoreMap(tensors["logits"][0], classes)
    if "labels" not in tensors:
        return LabelMap(np.full((1, 1), UNLABELLED, np.uint8))
    labels = LabelMap(download(tensors["labels"][0, 0]))
    if "label_flow" not in tensors:
        return labels
    flow = flow_array(tensors["label_flow"][0])
    return MovedMap(labels, flow, typical_error(flow, 0) / 2)  # A measured flow is better than a forecast one.


def forecast_map(prediction: Prediction, present: CoarseMap, horizon: float, classes: Classes) -> CoarseMap:
    if prediction.logits is not None:
        count, threshold = len(classes), prediction.person_threshold
        favour = (people, threshold) if threshold and (people := classes.people) else None
        return ScoreMap(prediction.logits[:count], count, prediction.confidence, prediction.calibration, favour)
    flow, error = flow_array(prediction.flow), prediction.flow_error
    return MovedMap(present, flow, typical_error(flow, horizon) if error is None else download(error[0].float()))
