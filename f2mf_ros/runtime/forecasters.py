"""The forecasters that a `Pipeline` can run, on a back end."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from f2mf_ros.classes import Classes
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.inference.backends import Backend
from f2mf_ros.inference.fast import Stage, upload
from f2mf_ros.inference.forecaster_graphs import ForecasterGraph, MotionForecasterGraph, MotionGraph
from f2mf_ros.models.forecasting.motion import foreground_ranks
from f2mf_ros.models.forecasting.weights import load_motion_forecaster
from f2mf_ros.models.sizing import working_size
from f2mf_ros.models.weights import Weights
from f2mf_ros.ops.lucas_kanade import measure_flow
from f2mf_ros.runtime.interfaces import DrawLabels, Prediction, Tensors

Frames = Sequence[tuple[int, Tensors]]  # stamps and tensors, oldest first


def _stacked(history: Frames, name: str) -> Tensor:
    return torch.stack([tensors[name] for _, tensors in history], 1)


def _times(history: Frames, horizons: Sequence[float], device: torch.device) -> Tensor:
    ages = [(history[-1][0] - stamp) / NS_PER_S for stamp, _ in history]
    return upload(np.array([*ages, *horizons], np.float32), device)


class _MeasuredMotion:
    """The flow from each frame of a history to the one before. Only pairs that no earlier history had are measured."""

    def __init__(self, measure: Callable[[Tensor], Tensor], backend: Backend) -> None:
        self._measure = backend.stage(MotionGraph(measure), "")

    def __call__(self, history: Frames, measured: dict[tuple[int, int], Tensor]) -> Tensor:
        pairs = list(pairwise(stamp for stamp, _ in history))
        for old in [pair for pair in measured if pair[0] < pairs[0][0]]:
            del measured[old]
        for first, pair in enumerate(pairs):  # One at a time, so that one graph serves.
            if pair not in measured:
                (measured[pair],) = self._measure(_stacked(history[first : first + 2], "grey"))
        return torch.cat([measured[pair] for pair in pairs], 1)


class SwiftNetForecaster:
    """A forecaster that was trained on one SwiftNet's outputs."""

    def __init__(self, weights: Weights, backend: Backend) -> None:
        model = weights.forecaster
        self.history_ages, self.trained_horizons = model.config.history, model.config.horizons
        self.inputs = tuple(dict.fromkeys([*model.reads, *["grey"] * bool(model.measure_motion)]))
        self._weights, self._backend = weights, backend
        self._motion = model.measure_motion and _MeasuredMotion(model.measure_motion, backend)
        self._stages: dict[tuple[int, ...], Stage] = {}

    def check_horizons(self, horizons: Sequence[float]) -> None:
        self._weights.forecaster.networks_for(horizons)

    def encode(self, rgb: np.ndarray) -> Tensors:
        return {}

    def _stage(self, horizons: Sequence[float]) -> Stage:
        weights = self._weights
        slots = weights.forecaster.networks_for(horizons)
        if slots not in self._stages:
            graph = ForecasterGraph(weights.forecaster, weights.segmenter.decoder, len(weights.classes), slots)
            self._stages[slots] = self._backend.stage(graph, weights.forecaster_fingerprint + weights.fingerprint)
        return self._stages[slots]

    @torch.inference_mode()
    def __call__(
        self, history: Frames, horizons: Sequence[float], memory: dict[Any, Any], labels: DrawLabels | None = None
    ) -> list[Prediction]:
        model = self._weights.forecaster
        inputs = [_times(history, horizons, self._backend.device), *(_stacked(history, name) for name in model.reads)]
        if self._motion:
            inputs.append(self._motion(history, memory))
        trust_name = "calibration" if model.calibrates else "confidence"
        return [
            Prediction(
                flow, logits, novelty=novelty, person_threshold=model.person_threshold(at), **{trust_name: trust}
            )
            for at, logits, trust, flow, novelty in zip(horizons, *self._stage(horizons)(*inputs), strict=True)
        ]


class FlowForecaster:
    """The motion forecaster. Its network reads only grey pictures, so it serves any segmenter."""

    inputs: tuple[str, ...] = ("grey",)

    def __init__(self, classes: Classes, backend: Backend) -> None:
        model, checkpoint = load_motion_forecaster()
        self._ranks = np.pad(np.array(foreground_ranks(classes), np.float32), (0, 256 - len(classes)))
        self._config, self._device = model.config, backend.device
        self.history_ages: tuple[float, ...] = model.config.history
        self.trained_horizons: tuple[float, ...] = model.config.horizons
        self._motion = _MeasuredMotion(measure_flow, backend)
        self._forecast = backend.stage(MotionForecasterGraph(model), checkpoint.fingerprint)

    def check_horizons(self, horizons: Sequence[float]) -> None:
        self._config.networks_for(horizons)

    def encode(self, rgb: np.ndarray) -> Tensors:
        height, width = working_size(rgb.shape[0], rgb.shape[1], self._config.pixels)
        # Bilinear and then a mean of four takes the same time at any size, where a true mean of 4K takes 10 ms.
        grey = cv2.cvtColor(cv2.resize(rgb, (width, height)), cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
        return {"grey": upload(grey, self._device)[None, None].half() / 255}

    @torch.inference_mode()
    def __call__(
        self, history: Frames, horizons: Sequence[float], memory: dict[Any, Any], labels: DrawLabels | None = None
    ) -> list[Prediction]:
        steps = self._motion(history, memory)
        height, width = steps.shape[-2:]
        foreground: np.ndarray = np.zeros((height, width), np.float32)
        if labels:  # Four samples a cell give the share of it that a road user covers.
            foreground = cv2.resize(cv2.LUT(labels((2 * height, 2 * width)), self._ranks), (width, height))
        times = _times(history, horizons, self._device)
        flows, errors = self._forecast(times, steps, upload(foreground, self._device)[None, None])
        return [Prediction(flow, flow_error=error) for flow, error in zip(flows, errors, strict=True)]
