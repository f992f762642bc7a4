"""Optical flow between two pictures."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.errors import F2MFError
from f2mf_ros.inference.backends import PLAIN, Backend
from f2mf_ros.inference.checks import checked, proven
from f2mf_ros.inference.fast import download, upload
from f2mf_ros.inference.graphs import FlowGraph
from f2mf_ros.io.decode import check_picture
from f2mf_ros.models.flow.flownet import MULTIPLE
from f2mf_ros.models.flow.weights import load_flow_network
from f2mf_ros.models.sizing import resize_picture, working_size
from f2mf_ros.system.device import choose_device, describe_device

SMALLEST_SIDE = 64
REFINEMENT_ROUNDS = 3  # more gain under 1% on generated pairs
CLOSE_ENOUGH = 0.25  # pixels, between the fast path and the plain one


def resized_flow(flow: np.ndarray, size: Sequence[int], unit: Sequence[int] | None = None) -> np.ndarray:
    """The same motion in a picture of `size`. `unit` is the size whose pixels it counts in, if not its own."""
    down, across = np.divide(size, unit or flow.shape[:2])
    return cv2.resize(cv2.transform(flow, np.diag([across, down])), (size[1], size[0]))


def flow_size(height: int, width: int, pixels: int) -> tuple[int, int]:
    """The size at which the network sees a picture: about its own, up to an area of `pixels`."""
    return working_size(height, width, min(pixels, height * width), MULTIPLE)


def network_flow(
    run: Callable[..., Sequence[Tensor]], device: torch.device, pixels: int, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, tuple[int, int]]:
    """A flow graph's own output, and the size whose pixels it counts in."""
    size = flow_size(first.shape[0], first.shape[1], pixels)
    (on_device,) = run(*(resize_picture(upload(rgb, device), size) for rgb in (first, second)))
    flow = download(on_device[0].float().permute(1, 2, 0))
    checked([torch.from_numpy(flow)], "flow network")
    return flow, size


def refined(first: np.ndarray, second: np.ndarray, flow: np.ndarray, unit: Sequence[int], pixels: int) -> np.ndarray:
    """Variational refinement (brightness and gradient constancy, and smoothness), at an area of at most `pixels`."""
    greys = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in (first, second)]
    if (scale := (pixels / greys[0].size) ** 0.5) < 1:
        greys = [cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for grey in greys]
    solver = cv2.VariationalRefinement.create()
    solver.setFixedPointIterations(REFINEMENT_ROUNDS)
    return solver.calc(greys[0], greys[1], resized_flow(flow, greys[0].shape, unit))


class FlowEstimator:
    """It keeps no frames, so several cameras can share one. docs/flow.md describes the arguments."""

    def __init__(
        self, device: str = "auto", refine: bool = True, weights: str | Path = "default", *, backend: str = "auto"
    ) -> None:
        self.device, self.refine = choose_device(device), refine
        network, checkpoint = load_flow_network(weights)
        self._pixels, fingerprint = network.config.pixels, checkpoint.fingerprint

        def agreement(candidate: Backend) -> float:
            street = Street(size=(128, 192))
            pictures = [street.render(time).rgb for time in (0, 0.1)]
            runs = (on.stage(FlowGraph(network), fingerprint) for on in (candidate, Backend(PLAIN, self.device)))
            ours, plain = (network_flow(run, self.device, self._pixels, *pictures)[0] for run in runs)
            return float((np.abs(ours - plain) < CLOSE_ENOUGH).mean())

        with torch.inference_mode():
            self.backend = proven(Backend(backend, self.device), agreement)
        self._config, self._run = network.config, self.backend.stage(FlowGraph(network), fingerprint)
        learned = self._config.learned_refinement
        self._run_unrefined = (
            self.backend.stage(FlowGraph(network, refine=False), fingerprint) if learned else self._run
        )
        self.description = describe_device(self.device)

    @torch.inference_mode()
    def __call__(self, rgb0: np.ndarray, rgb1: np.ndarray, refine: bool | None = None) -> np.ndarray:
        """HxWx2 float32 pixels (x, y), from each pixel of `rgb0` to where it is in `rgb1`."""
        size, other = check_picture(rgb0), check_picture(rgb1)
        if size != other:
            raise F2MFError(f"the pictures differ in size: {size[1]}x{size[0]} and {other[1]}x{other[0]}")
        if min(size) < SMALLEST_SIDE:
            raise F2MFError(f"the pictures are {size[1]}x{size[0]}, but flow needs sides of {SMALLEST_SIDE} or more")
        refine = self.refine if refine is None else refine
        flow, unit = network_flow(self._run if refine else self._run_unrefined, self.device, self._pixels, rgb0, rgb1)
        if refine and not self._config.learned_refinement:
            return resized_flow(refined(rgb0, rgb1, flow, unit, self._pixels), size)
        return resized_flow(flow, size, unit)
