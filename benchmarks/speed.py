"""Time a frame, from bytes in memory to the present's and two horizons' label maps, beside the alternatives.

python benchmarks/speed.py [--device cuda] [--source DRIVE]
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from unittest.mock import patch

import cv2
import numpy as np
import torch
import torchvision
import typer
from tabulate import tabulate
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.device import choose_device, describe_device
from f2mf_ros.evaluation.baselines import flow_warp, small_grey, velocity
from f2mf_ros.io.sources import open_source
from f2mf_ros.memory import keep_freed_memory
from f2mf_ros.models.config import ForecasterConfig, SegmenterConfig
from f2mf_ros.models.forecaster import Forecaster
from f2mf_ros.models.swiftnet import Encoded, SwiftNet
from f2mf_ros.models.weights import Weights, load_weights
from f2mf_ros.ops.labels import upsampled_argmax
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.runtime.engine import Networks
from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline
from f2mf_ros.runtime.selfcheck import SelfCheck

SIZES = ((640, 360), (1242, 375), (1024, 512), (1920, 1080), (3840, 2160))
COMPARED_AT = (1024, 512)
STEP_NS = 100_000_000
WARM_UP = 6

Contender = Callable[[np.ndarray, int], object]


def shifts(first: Tensor, second: Tensor, window: int) -> Tensor:
    height, width = first.shape[-2:]
    padded = F.pad(second, (window // 2,) * 4)
    corners = ((u, v) for u in range(window) for v in range(window))
    return torch.stack([(first * padded[..., u : u + height, v : v + width]).sum(1) for u, v in corners], 1)


@contextmanager
def stock_operators() -> Iterator[None]:
    def deform(*tensors: Tensor) -> Tensor:
        return torchvision.ops.deform_conv2d(*tensors, padding=1)

    with patch("f2mf_ros.ops.deform.deform_conv2d", deform), patch("f2mf_ros.models.f2mf.correlate", shifts):
        yield


def stock(weights: Weights, device: torch.device) -> Contender:
    """Eager fp32, torchvision's deformable convolution, a loop of shifts, a dense argmax, past features cached."""
    networks = Networks(weights, device, fast=False)
    history: deque[Encoded] = deque(maxlen=4)

    def step(rgb: np.ndarray, _: int) -> object:
        history.append(networks.encode(rgb))
        with stock_operators():
            future = networks.forecast(([history[0]] * 3 + list(history))[-4:], (0.3, 0.2, 0.1, 0), HORIZONS)[0]
        return [upsample(maps.float(), rgb.shape[:2]).argmax(1).byte().cpu() for maps in (history[-1].logits, future)]

    return step


def paper_weights(like: Weights) -> Weights:
    """F2MF-RN18 at the camera's size. It is untrained, which does not change its speed."""
    config = SegmenterConfig(backbone="resnet18", pixels=COMPARED_AT[0] * COMPARED_AT[1])
    classes = len(like.classes)
    return Weights(
        SwiftNet(config, classes).eval(), Forecaster(ForecasterConfig(), 128, classes).eval(), like.classes, ""
    )


def ours(device: str) -> Contender:
    pipeline = Pipeline(device=device)

    def step(rgb: np.ndarray, stamp: int) -> object:
        result = pipeline.step(rgb, stamp)
        return [result.labels, *(forecast.labels for forecast in result.forecasts)]

    return step


def warped(weights: Weights, device: torch.device) -> Contender:
    """Our segmenter on its fast path, and the flow warp that `f2mf evaluate` scores."""
    encode = Networks(weights, device, fast=True).encode
    greys: deque[tuple[int, np.ndarray]] = deque(maxlen=3)

    def step(rgb: np.ndarray, stamp: int) -> object:
        labels = upsampled_argmax(encode(rgb).logits[0], rgb.shape[:2]).cpu().numpy()
        greys.append((stamp, small_grey(rgb)))
        if len(greys) < 3:
            return labels
        speed = velocity(greys)
        return [flow_warp(labels, speed, horizon) for horizon in HORIZONS]

    return step


def race(contenders: dict[str, Contender], pictures: list[np.ndarray], size: tuple[int, int]) -> list[list[object]]:
    """The contenders take turns on each frame."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for i, picture in enumerate(pictures):
        rgb = cv2.resize(picture, size)
        for name, step in contenders.items():
            started = time.perf_counter()
            step(rgb, i * STEP_NS)
            times[name].append(1000 * (time.perf_counter() - started))
    return [[f"{size[0]}x{size[1]}", name, np.median(ms[WARM_UP:]), max(ms[WARM_UP:])] for name, ms in times.items()]


def self_check_share(pictures: list[np.ndarray], device: str) -> float:
    """Runs the check once more, thumbnails and all, and compares that with the whole step."""
    pipeline, spent = Pipeline(device=device), np.zeros(2)
    check = SelfCheck(len(pipeline.classes))
    for i, rgb in enumerate(pictures):
        result = pipeline.step(rgb, i * STEP_NS)
        for shown in (result.present, *result.forecasts):
            del shown.thumbnail
        started = time.perf_counter()
        check.update(i * STEP_NS, result.present.thumbnail, {f.horizon: f.thumbnail for f in result.forecasts})
        spent += np.array([time.perf_counter() - started, sum(result.seconds.values())]) * (i >= 10)
    return spent[0] / spent[1]


def main(source: str = "street", device: str = "auto", frames: int = 26) -> None:
    keep_freed_memory()
    chosen = choose_device(device)
    pictures = [frame.rgb for frame in islice(open_source(source), 0, 2 * frames, 2)]
    default = {"Pipeline": ours(device)}
    rivals = {
        "our segmenter and the DIS flow warp": warped(load_weights(), chosen),
        "the same weights, stock": stock(load_weights(), chosen),
        "F2MF-RN18, stock": stock(paper_weights(load_weights()), chosen),
    }
    rows = [row for size in SIZES for row in race(default | (rivals if size == COMPARED_AT else {}), pictures, size)]
    print(f"{describe_device(chosen)}, torch {torch.__version__}")
    print(tabulate(rows, ["camera", "", "median ms", "worst ms"], "github", floatfmt=".0f"))
    print(f"the self-check takes {self_check_share(pictures, device):.1%} of a step")


if __name__ == "__main__":
    typer.run(main)
