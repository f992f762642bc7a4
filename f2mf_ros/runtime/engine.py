"""The networks on a device. An engine keeps no frames, so several cameras can share one."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.errors import ModelError
from f2mf_ros.inference.backends import PLAIN, Backend
from f2mf_ros.inference.fast import Stage, upload
from f2mf_ros.inference.graphs import ForecasterGraph, MotionGraph, SegmenterGraph
from f2mf_ros.models.segmentation.swiftnet import Encoded, SwiftNet
from f2mf_ros.models.sizing import resize_picture, working_size
from f2mf_ros.models.weights import Weights, load_weights
from f2mf_ros.system.device import choose_device, describe_device

log = logging.getLogger(__name__)

AGREEMENT = 0.98  # the least share of cells on which the fast path must give the plain path's result


def checked(tensors: Sequence[Tensor], network: str) -> Sequence[Tensor]:
    if not torch.stack([tensor.sum(dtype=torch.float32) for tensor in tensors]).sum().isfinite():
        raise ModelError(
            f"the {network} gave NaN or infinity, so this frame has no result; check the weights and the device"
        )
    return tensors


def proven(backend: Backend, agreement: Callable[[Backend], float]) -> Backend:
    """The back end, unless it fails its check against the plain path: then torch, and last the plain path."""
    if backend.name == PLAIN:
        return backend
    try:
        if (share := agreement(backend)) >= AGREEMENT:
            return backend
        problem = f"it agrees with the plain path on only {share:.1%} of a test frame"
    except Exception as error:  # ONNX Runtime's errors have no other base class.
        problem = str(error).partition("\n")[0]
    slower = Backend(PLAIN if backend.name == "torch" else "torch", backend.device)
    log.warning("the %s failed its check (%s), so the %s runs", backend.description, problem, slower.description)
    return proven(slower, agreement)


class Encoder:
    """From a picture's bytes to its features, logits and grey copy: fp16, each with a batch axis of one."""

    def __init__(self, segmenter: SwiftNet, fingerprint: str, backend: Backend, pixels: int | None = None) -> None:
        self.device, self.pixels = backend.device, pixels or segmenter.config.pixels
        self._run = backend.stage(SegmenterGraph(segmenter), fingerprint)

    @torch.inference_mode()
    def __call__(self, rgb: np.ndarray) -> Encoded:
        image = resize_picture(upload(rgb, self.device), working_size(rgb.shape[0], rgb.shape[1], self.pixels))
        return Encoded(*checked([tensor.half() for tensor in self._run(image)], "segmenter"))


class Networks:
    """A set of weights on one back end."""

    def __init__(self, weights: Weights, backend: Backend, pixels: int | None = None) -> None:
        self.weights, self.backend, self.device = weights, backend, backend.device
        self.classes, self.fingerprint, self.config = weights.classes, weights.fingerprint, weights.forecaster.config
        self.encode = Encoder(weights.segmenter, weights.fingerprint, backend, pixels)
        self._motion = backend.stage(MotionGraph(), "")
        self._forecasters: dict[tuple[int, ...], Stage] = {}

    @torch.inference_mode()
    def measure(self, frames: Sequence[Encoded]) -> list[Tensor]:
        """The motion from each frame to the one before."""
        return list(self._motion(torch.stack([frame.grey for frame in frames], 1))[0].unbind(1))

    def forecast(
        self, history: Sequence[Encoded], ages: Sequence[float], horizons: Sequence[float], steps: Sequence[Tensor] = ()
    ) -> Sequence[Tensor]:
        """Logits, confidence, flow and novelty, each with one entry a horizon. `steps` saves measuring the history."""
        weights = self.weights
        slots = weights.forecaster.networks_for(horizons)
        if slots not in self._forecasters:
            graph = ForecasterGraph(weights.forecaster, weights.segmenter.decoder, slots)
            self._forecasters[slots] = self.backend.stage(graph, weights.forecaster_fingerprint + weights.fingerprint)
        features, logits, greys = zip(*history, strict=True)
        fields = (
            [features, logits, greys, steps or self.measure(history)]
            if weights.forecaster.measure_motion
            else [features]
        )
        with torch.inference_mode():
            times = upload(np.array([*ages, *horizons], np.float32), self.device)
            return checked(self._forecasters[slots](times, *(torch.stack(list(f), 1) for f in fields)), "forecaster")


def agreement(weights: Weights, backend: Backend) -> float:
    """The share of cells that get the plain path's class, in the worse of present and forecast, on a small street."""
    config, street = weights.forecaster.config, Street(size=(128, 192))
    pictures = [street.render(1 - age).rgb for age in config.history]

    def classes(on: Backend) -> list[Tensor]:
        networks = Networks(weights, on, pixels=128 * 192)
        history = [networks.encode(rgb) for rgb in pictures]
        return [history[-1].logits.argmax(1), networks.forecast(history, config.history, config.horizons)[0].argmax(1)]

    both = zip(classes(backend), classes(Backend(PLAIN, backend.device)), strict=True)
    return min((ours == plain).float().mean().item() for ours, plain in both)


class Engine(Networks):
    """Weights by name, on a back end that has passed its check."""

    def __init__(self, weights: str | Path = "default", device: str = "auto", backend: str = "auto") -> None:
        wanted, loaded = Backend(backend, choose_device(device)), load_weights(weights)
        super().__init__(loaded, proven(wanted, lambda candidate: agreement(loaded, candidate)))
        self.demoted = self.backend is not wanted
        self.description = f"{describe_device(self.device)}, {self.backend.description}"
        log.info("device %s: running on %s", device, self.description)
