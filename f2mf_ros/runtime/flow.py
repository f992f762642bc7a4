"""Optical flow between two pictures."""

from collections.abc import Callable, Sequence
from pathlib import Path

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
from f2mf_ros.runtime.variational import refined, resized_flow
from f2mf_ros.system.device import choose_device, describe_device

SMALLEST_SIDE = 64
CLOSE_ENOUGH = 0.25  # pixels, between the fast path and the plain one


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


class FlowEstimator:
    """It keeps no frames, so several cameras can share one. docs/flow.md describes the arguments."""

    def __init__(
        self, device: str = "auto", refine: bool = True, weights: str | Path = "default", *, backend: str = "auto"
    ) -> None:
        self.device, self.refine = choose_device(device), refine
        network, checkpoint = load_flow_network(weights)
        self.config, fingerprint = network.config, checkpoint.fingerprint

        def agreement(candidate: Backend) -> float:
            street = Street(size=(128, 192))
            pictures = [street.render(time).rgb for time in (0, 0.1)]
            runs = (on.stage(FlowGraph(network), fingerprint) for on in (candidate, Backend(PLAIN, self.device)))
            ours, plain = (network_flow(run, self.device, self.config.pixels, *pictures)[0] for run in runs)
            return float((np.abs(ours - plain) < CLOSE_ENOUGH).mean())

        with torch.inference_mode():
            self.backend = proven(Backend(backend, self.device), agreement)
        self._run = self._run_unrefined = self.backend.stage(FlowGraph(network), fingerprint)
        if self.config.learned_refinement:
            self._run_unrefined = self.backend.stage(FlowGraph(network, refine=False), fingerprint)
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
        flow, unit = network_flow(
            self._run if refine else self._run_unrefined, self.device, self.config.pixels, rgb0, rgb1
        )
        if refine and not self.config.learned_refinement:
            coarse = self.config.network != "pyramid"
            return resized_flow(refined((rgb0, rgb1), flow, unit, self.config.pixels, coarse_to_fine=coarse), size)
        return resized_flow(flow, size, unit)
