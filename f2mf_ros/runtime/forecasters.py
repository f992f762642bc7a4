"""The forecasters that a `Pipeline` can run, on a back end."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.inference.backends import Backend
from f2mf_ros.inference.fast import Stage, upload
from f2mf_ros.inference.graphs import ForecasterGraph, MotionGraph
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.models.weights import Weights, load_weights
from f2mf_ros.runtime.interfaces import Forecaster, Prediction, Tensors
from f2mf_ros.runtime.segmenters import SwiftNetSegmenter


class _ClassChannels(nn.Module):
    """Drops the ego vehicle's channel, which is not forecast."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def forward(self, logits: Tensor) -> Tensor:
        return logits[:, : self.classes]


class FeatureForecaster:
    """A forecaster that was trained on one SwiftNet's features."""

    def __init__(self, weights: Weights, backend: Backend) -> None:
        self.history_ages = weights.forecaster.config.history
        self.trained_horizons = weights.forecaster.config.horizons
        self.inputs: tuple[str, ...] = Encoded._fields if weights.forecaster.measure_motion else ("features",)
        self._weights, self._backend = weights, backend
        self._measure = backend.stage(MotionGraph(), "")
        self._stages: dict[tuple[int, ...], Stage] = {}

    def check_horizons(self, horizons: Sequence[float]) -> None:
        self._weights.forecaster.networks_for(horizons)

    def encode(self, rgb: np.ndarray) -> Tensors:
        return {}

    def _stage(self, horizons: Sequence[float]) -> Stage:
        weights = self._weights
        slots = weights.forecaster.networks_for(horizons)
        if slots not in self._stages:
            decoder = nn.Sequential(weights.segmenter.decoder, _ClassChannels(len(weights.classes)))
            graph = ForecasterGraph(weights.forecaster, decoder, slots)
            self._stages[slots] = self._backend.stage(graph, weights.forecaster_fingerprint + weights.fingerprint)
        return self._stages[slots]

    def _motion(self, stamps: Sequence[int], grey: Tensor, measured: dict[tuple[int, int], Tensor]) -> Tensor:
        """From each frame to the one before. Only the pairs that no earlier history had are measured."""
        pairs = list(pairwise(stamps))
        first_new = next(i for i, pair in enumerate(pairs) if pair not in measured)
        for old in [pair for pair in measured if pair[0] < stamps[0]]:
            del measured[old]
        measured.update(zip(pairs[first_new:], self._measure(grey[:, first_new:])[0].unbind(1), strict=True))
        return torch.stack([measured[pair] for pair in pairs], 1)

    @torch.inference_mode()
    def __call__(
        self, history: Sequence[tuple[int, Tensors]], horizons: Sequence[float], memory: dict[Any, Any]
    ) -> list[Prediction]:
        stamps = [stamp for stamp, _ in history]
        inputs = [torch.stack([tensors[name] for _, tensors in history], 1) for name in self.inputs]
        if len(inputs) > 1:
            features, logits, grey = inputs
            inputs = [features, logits[:, :, : len(self._weights.classes)], grey, self._motion(stamps, grey, memory)]
        ages = [(stamps[-1] - stamp) / NS_PER_S for stamp in stamps]
        times = upload(np.array([*ages, *horizons], np.float32), self._backend.device)
        maps = zip(*self._stage(horizons)(times, *inputs), strict=True)
        return [Prediction(flow, logits, confidence, novelty) for logits, confidence, flow, novelty in maps]


class FlowForecaster(FeatureForecaster):
    """The flow alone of the default forecaster, which runs its own segmenter for it."""

    def __init__(self, weights: Weights, backend: Backend) -> None:
        super().__init__(weights, backend)
        self._segmenter = SwiftNetSegmenter(weights.segmenter, weights.fingerprint, backend)
        self.inputs = ("features", "own_logits", "grey")

    def encode(self, rgb: np.ndarray) -> Tensors:
        return dict(zip(self.inputs, self._segmenter.encode(rgb), strict=True))

    def __call__(
        self, history: Sequence[tuple[int, Tensors]], horizons: Sequence[float], memory: dict[Any, Any]
    ) -> list[Prediction]:
        return [Prediction(prediction.flow) for prediction in super().__call__(history, horizons, memory)]


def open_forecaster(weights: Weights, backend: Backend) -> Forecaster:
    return FeatureForecaster(weights, backend)


def open_motion_forecaster(backend: Backend) -> Forecaster:
    """The forecaster for any segmenter but a SwiftNet that has its own."""
    return FlowForecaster(load_weights(), backend)
