"""The networks on a device. An engine keeps no frames, so several cameras can share one."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from f2mf_ros.device import choose_device, describe_device
from f2mf_ros.errors import ModelError
from f2mf_ros.io.street import Street
from f2mf_ros.models.sizing import resize_picture, working_size
from f2mf_ros.models.swiftnet import Encoded, SwiftNet
from f2mf_ros.models.weights import Weights, load_weights
from f2mf_ros.runtime.fast import Graphed, Stage, optimise, upload

log = logging.getLogger(__name__)

AGREEMENT = 0.98  # the least share of cells on which the fast path must give the plain path's class


def _checked(tensors: Sequence[Tensor], network: str) -> Sequence[Tensor]:
    if not torch.stack([tensor.sum(dtype=torch.float32) for tensor in tensors]).sum().isfinite():
        raise ModelError(
            f"the {network} gave NaN or infinity, so this frame has no result; check the weights and the device"
        )
    return tensors


class Encoder:
    """From a picture's bytes to its features, logits and grey copy: fp16, each with a batch axis of one."""

    def __init__(self, segmenter: SwiftNet, device: torch.device, fast: bool = True, pixels: int | None = None) -> None:
        self.device, self.pixels = device, pixels or segmenter.config.pixels
        self.half = fast and device.type == "cuda"
        self.segmenter = (optimise(segmenter, self.half) if fast else segmenter).to(device)
        self._run: Stage = Graphed(self._stage) if self.half else self._stage

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.float16, enabled=self.half, cache_enabled=False)

    def _stage(self, rgb: Tensor) -> tuple[Tensor, ...]:
        image = resize_picture(rgb, working_size(rgb.shape[0], rgb.shape[1], self.pixels))
        with self.autocast():
            return tuple(tensor.half() for tensor in self.segmenter(image))

    @torch.inference_mode()
    def __call__(self, rgb: np.ndarray) -> Encoded:
        return Encoded(*_checked(self._run(upload(rgb, self.device)), "segmenter"))


class Networks:
    """One way of running a set of weights: the fast path, or plain fp32 torch."""

    def __init__(self, weights: Weights, device: torch.device, fast: bool, pixels: int | None = None) -> None:
        self.encode = Encoder(weights.segmenter, device, fast, pixels)
        self.forecaster = (optimise(weights.forecaster, self.encode.half) if fast else weights.forecaster).to(device)
        self._stages: dict[tuple[int, ...], Stage] = {}

    def _stage(
        self, slots: tuple[int, ...], features: Tensor, logits: Tensor, grey: Tensor, times: Tensor
    ) -> tuple[Tensor, ...]:
        ages, horizons = times[None].split([features.shape[1], len(slots)], 1)
        with self.encode.autocast():
            future = self.forecaster(
                Encoded(features.float(), logits, grey), ages, horizons, slots, self.encode.segmenter.decoder
            )
        return future.logits, future.confidence, future.flow, future.novelty

    @torch.inference_mode()
    def forecast(
        self, history: Sequence[Encoded], ages: Sequence[float], horizons: Sequence[float]
    ) -> Sequence[Tensor]:
        """Logits, confidence, flow and novelty, each with one entry a horizon."""
        slots = self.forecaster.networks_for(horizons)
        if slots not in self._stages:
            stage = partial(self._stage, slots)
            self._stages[slots] = Graphed(stage) if self.encode.half else stage
        stacked = (torch.stack(tensors, 1) for tensors in zip(*history, strict=True))
        times = upload(np.array([*ages, *horizons], np.float32), self.encode.device)
        return _checked(self._stages[slots](*stacked, times), "forecaster")


def agreement(weights: Weights, device: torch.device) -> float:
    """The share of cells on which the two paths agree, in the worse of present and forecast, on a small street."""
    config, street = weights.forecaster.config, Street(size=(128, 192))
    pictures = [street.render(1 - age).rgb for age in config.history]

    def classes(fast: bool) -> list[Tensor]:
        networks = Networks(weights, device, fast, pixels=128 * 192)
        history = [networks.encode(rgb) for rgb in pictures]
        return [history[-1].logits.argmax(1), networks.forecast(history, config.history, config.horizons)[0].argmax(1)]

    return min((a == b).float().mean().item() for a, b in zip(classes(True), classes(False), strict=True))


class Engine(Networks):
    """The fast path, unless it fails its check against the plain one."""

    def __init__(self, weights: str | Path = "default", device: str = "auto", fast: bool = True) -> None:
        self.device = choose_device(device)
        loaded = load_weights(weights)
        self.classes, self.fingerprint, self.config = loaded.classes, loaded.fingerprint, loaded.forecaster.config
        self.fast = fast and self._fast_path_holds(loaded)
        super().__init__(loaded, self.device, self.fast)
        self.description = f"{describe_device(self.device)}, {'fast' if self.fast else 'plain'} path"
        log.info("device %s: running on %s", device, self.description)

    def _fast_path_holds(self, weights: Weights) -> bool:
        try:
            share = agreement(weights, self.device)
            problem = "" if share >= AGREEMENT else f"it agrees with the plain path on only {share:.1%} of a test frame"
        except (ModelError, RuntimeError) as error:
            problem = str(error).partition("\n")[0]
        if problem:
            log.warning("the fast path failed its check (%s), so the slower plain path runs", problem)
        return not problem
