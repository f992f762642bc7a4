"""Print the tables of docs/speed.md that need no ROS.

python benchmarks/speed.py [--source DRIVE] [--only bars --only rivals --only operators --only floors --only sizes]
python benchmarks/speed.py --device cuda --size 2048x1024
"""

import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from itertools import cycle, islice

import f2mf_ros  # isort: skip  # noqa: F401  (before torch, as in the nodes and the commands)

import cv2
import numpy as np
import torch
import typer
from tabulate import tabulate
from torch.utils.flop_counter import FlopCounterMode

import stock
from f2mf_ros.cli.options import parse_size
from f2mf_ros.evaluation.baselines import dis_flow, flow_warp, small_grey, velocity
from f2mf_ros.frame import Frame
from f2mf_ros.inference.backends import PLAIN, Backend
from f2mf_ros.inference.fast import Stage
from f2mf_ros.inference.graphs import Graph
from f2mf_ros.io.sources import open_source
from f2mf_ros.ops.correlation import correlate
from f2mf_ros.ops.deform import deform_conv2d
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.ops.warp import warp_forward
from f2mf_ros.runtime import FlowEstimator
from f2mf_ros.runtime.engine import Engine
from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline
from f2mf_ros.system.device import choose_device, describe_device
from f2mf_ros.system.memory import keep_freed_memory

SIZES = ((360, 640), (375, 1242), (1080, 1920), (2160, 3840))
FIVE = (0.1, 0.18, 0.36, 0.54, 1.0)
STEP_NS = 100_000_000
WARM_UP = 10  # frames, which fill the history at 30 Hz
TAIL_FRAMES = 300  # for a 99th percentile

Contender = Callable[[np.ndarray, int], object]


def show(rows: Iterable[Iterable[object]], *columns: str) -> None:
    print(f"\n{tabulate(rows, columns, 'github', floatfmt='.1f')}", flush=True)


def ours(networks: Engine, horizons: tuple[float, ...] = HORIZONS, step_ns: int = STEP_NS) -> Contender:
    """`Pipeline.step` and its label maps, on networks that may have another working size."""
    pipeline = Pipeline(horizons, engine=networks)

    def step(rgb: np.ndarray, number: int) -> object:
        result = pipeline.step(rgb, number * step_ns)
        return [shown.labels for shown in (*result.forecasts, result.present)]

    return step


def plainly(networks: Engine, operators: Callable = nullcontext) -> Contender:
    """Past features cached, and a dense argmax."""
    ages = networks.history_ages
    history: deque[dict] = deque(maxlen=len(ages))

    def step(rgb: np.ndarray, _: int) -> object:
        history.append(networks.segmenter(Frame(rgb, 0)))
        frames = [(i * STEP_NS, history[min(i, len(history) - 1)]) for i in range(len(ages))]
        with operators():
            future = torch.stack([prediction.logits for prediction in networks.forecaster(frames, HORIZONS, {})])
        return [
            upsample(maps.float(), rgb.shape[:2]).argmax(1).byte().cpu() for maps in (history[-1]["logits"], future)
        ]

    return step


def warped(networks: Engine) -> Contender:
    """A segmenter, and the flow warp that `f2mf evaluate` scores."""
    greys: deque[tuple[int, np.ndarray]] = deque(maxlen=3)
    pipeline = Pipeline(engine=networks)

    def step(rgb: np.ndarray, number: int) -> object:
        labels = pipeline.present(pipeline.observe(Frame(rgb, number * STEP_NS))).labels
        greys.append((number * STEP_NS, small_grey(rgb)))
        if len(greys) < 3:
            return labels
        speed = velocity(greys)
        return [flow_warp(labels, speed, horizon) for horizon in HORIZONS]

    return step


def paired(estimate: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Contender:
    recent: deque[np.ndarray] = deque(maxlen=2)
    return lambda rgb, _: recent.append(rgb) or estimate(recent[0], recent[-1])


def from_labels(device: torch.device, classes: int) -> Contender:
    """The motion forecaster on a user's labels, here the picture's brightness, and its label maps."""
    pipeline = Pipeline(device=str(device), segmenter="external", classes=[f"class {i}" for i in range(classes)])
    table = (np.arange(256) * classes // 256).astype(np.uint8)

    def step(rgb: np.ndarray, number: int) -> object:
        result = pipeline.step(rgb, number * STEP_NS, labels=cv2.LUT(cv2.extractChannel(rgb, 1), table))
        return [forecast.labels for forecast in result.forecasts]

    return step


def frame_times(
    contenders: dict[str, Contender], pictures: Iterable[np.ndarray], size: tuple[int, int]
) -> dict[str, list[float]]:
    """Milliseconds. The contenders take turns on each frame."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for number, picture in enumerate(pictures):
        rgb = cv2.resize(picture, size[::-1])
        for name, step in contenders.items():
            started = time.perf_counter()
            step(rgb, number)
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: ms[WARM_UP:] for name, ms in times.items()}


def race(contenders: dict[str, Contender], pictures: list[np.ndarray], size: tuple[int, int]) -> dict[str, float]:
    return {name: float(np.median(ms)) for name, ms in frame_times(contenders, pictures, size).items()}


def bars(device: torch.device, pictures: list[np.ndarray], size: tuple[int, int]) -> None:
    """The headline figures, in under a minute."""
    engine = Engine(backend=Backend("auto", device))
    paper = Engine("rn18", backend=Backend(PLAIN, device), pixels=size[0] * size[1])
    contenders = {
        "default": ours(engine),
        "its segmenter and the DIS flow warp": warped(engine),
        "F2MF-RN18, stock": plainly(paper, stock.stock_operators),
        "your labels, 10 classes": from_labels(device, 10),
        "your labels, 250 classes": from_labels(device, 250),
    }
    times = race(contenders, pictures, size)
    show([[name, ms, ms / times["default"]] for name, ms in times.items()], "", "ms", "times the default's")
    back_and_forth = islice(cycle(pictures + pictures[-2:0:-1]), WARM_UP + TAIL_FRAMES)
    middle, tail = np.percentile(frame_times({"": ours(engine)}, back_and_forth, size)[""], (50, 99))
    print(f"\nthe default alone: p50 {middle:.1f} ms, p99 {tail:.1f} ms, which is {tail / middle:.2f} times that")


def rivals(device: torch.device, pictures: list[np.ndarray], size: tuple[int, int]) -> None:
    def on(weights: str, backend: str, kind: type[Backend] = Backend) -> Engine:
        """The paper's model works at the camera's size, and ours at its own."""
        return Engine(weights, backend=kind(backend, device), pixels=size[0] * size[1] if weights == "rn18" else None)

    contenders = {
        "default": ours(on("default", "auto")),
        "default, backend torch": ours(on("default", "torch")),
        "default, stock": plainly(on("default", PLAIN), stock.stock_operators),
        "default, torch.compile": plainly(on("default", PLAIN, stock.Compiled)),
        "its segmenter and the DIS flow warp": warped(on("default", "auto")),
        "F2MF-RN18": ours(on("rn18", "auto")),
        "F2MF-RN18, stock": plainly(on("rn18", PLAIN), stock.stock_operators),
    }
    if device.type == "cuda":
        contenders["F2MF-RN18, torch.compile"] = plainly(on("rn18", PLAIN, stock.Compiled), stock.stock_operators)
    else:
        contenders["default, plain ONNX Runtime"] = plainly(on("default", "onnx"))
    times = race(contenders, pictures, size)
    show([[name, ms, ms / times["default"]] for name, ms in times.items()], "", "ms", "times the default's")


def median_ms(device: torch.device, *works: Callable[[], object], rounds: int = 9) -> list[float]:
    """The median of each. They take turns."""
    times = np.zeros((rounds, len(works)))
    for index in np.ndindex(times.shape):
        started = time.perf_counter()
        works[index[1]]()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times[index] = 1000 * (time.perf_counter() - started)
    return np.median(times[2:], 0).tolist()


def operators(device: torch.device) -> None:
    """Each side gets the memory layout that suits it."""

    def row(name: str, mine: Callable, theirs: Callable, *shapes: tuple[int, ...], train: bool = False) -> list[object]:
        plain = [torch.randn(shape, device=device) for shape in shapes]
        last = [tensor.contiguous(memory_format=torch.channels_last) for tensor in plain]

        def run(operator: Callable, inputs: list[torch.Tensor]) -> object:
            result = operator(*(tensor.requires_grad_(train) for tensor in inputs))
            return torch.autograd.grad(result.sum(), inputs) if train else result

        ms = median_ms(device, partial(run, mine, last), partial(run, theirs, plain))
        return [name, f"{ms[0]:.2f}", f"{ms[1]:.2f}", ms[1] / ms[0]]

    layer = ((8, 128, 16, 32), (8, 18, 16, 32), (128, 128, 3, 3))
    rows = [row("deformable convolution, training step, 8x128x16x32", deform_conv2d, stock.deform, *layer, train=True)]
    for name, shape, window, step in (
        ("F2MF-RN18", (3, 128, 16, 32), 9, 1),
        ("FlowNetC", (1, 256, 48, 64), 21, 2),
    ):
        both = (partial(operator, window=window, step=step) for operator in (correlate, stock.shifts))
        rows.append(row(f"correlation in {name}, {'x'.join(map(str, shape))}, window {window}", *both, shape, shape))
    rows.append(row("forward warp, 1x128x32x64", warp_forward, stock.dense_warp, (1, 128, 32, 64), (1, 2, 32, 64)))
    show(rows, "", "ours, ms", "stock, ms", "times")


def floors(device: torch.device, pictures: list[np.ndarray], size: tuple[int, int]) -> None:
    """A stage can go no faster than its products at the best convolution's rate, or its bytes at a copy's."""
    calls = {}

    class Watched(Backend):
        def stage(self, graph: Graph, fingerprint: str) -> Stage:
            run = super().stage(graph, fingerprint)
            return lambda *inputs: calls.update({graph.name: (graph, run, inputs)}) or run(*inputs)

    race({"": ours(Engine(backend=Watched("auto", device)))}, pictures[: WARM_UP + 1], size)
    kind = {"device": device, "dtype": torch.float16 if device.type == "cuda" else torch.float32}
    x, kernel = (
        torch.ones(shape, **kind).contiguous(memory_format=torch.channels_last)
        for shape in ((1, 128, 128, 256), (128, 128, 3, 3))
    )
    big = torch.ones(2, 2**27, dtype=torch.uint8, device=device)
    convolving, copying = median_ms(device, lambda: torch.conv2d(x, kernel, padding=1), lambda: big[0].copy_(big[1]))
    flops_a_ms, bytes_a_ms, rows = 2 * x.numel() * kernel[0].numel() / convolving, big.numel() / copying, []
    for name, (graph, run, inputs) in calls.items():
        with torch.inference_mode():
            (taken,) = median_ms(device, partial(run, *inputs))
            with FlopCounterMode(display=False) as counter:
                outputs = graph.to(device)(*inputs)
        moved, flops = sum(t.nbytes for t in (*inputs, *outputs, *graph.parameters())), counter.get_total_flops()
        rows.append([name, flops / 1e6, moved / 1e6, f"{max(flops / flops_a_ms, moved / bytes_a_ms):.2f}", taken])
    print(f"\n{flops_a_ms / 1e6:.0f} GFLOP/s, {bytes_a_ms / 1e6:.0f} GB/s")
    show(rows, "", "MFLOP", "MB", "floor, ms", "ms")


def sizes(device: torch.device, pictures: list[np.ndarray]) -> None:
    networks, estimate = Engine(backend=Backend("auto", device)), FlowEstimator(str(device))
    results = []
    for size in SIZES:
        contenders = {
            "two horizons": ours(networks),
            "at 30 Hz": ours(networks, step_ns=STEP_NS // 3),
            "one": ours(networks, HORIZONS[:1]),
            "five": ours(networks, FIVE),
            "optical flow": paired(estimate),
            "unrefined": paired(partial(estimate, refine=False)),
            "DIS medium": paired(dis_flow),
        }
        results.append([f"{size[1]}x{size[0]}", *race(contenders, pictures, size).values()])
    show(results, "ms", *contenders)


def main(
    source: str = "street",
    device: str = "auto",
    size: str = "1024x512",
    frames: int = 25,
    only: list[str] | None = None,
) -> None:
    keep_freed_memory()
    chosen, compared_at = choose_device(device), parse_size(size)
    pictures = [frame.rgb for frame in islice(open_source(source), 0, 3 * frames, 3)]
    print(f"{describe_device(chosen)}, torch {torch.__version__}")
    tables = {
        "bars": partial(bars, chosen, pictures, compared_at),
        "rivals": partial(rivals, chosen, pictures, compared_at),
        "operators": partial(operators, chosen),
        "floors": partial(floors, chosen, pictures, compared_at),
        "sizes": partial(sizes, chosen, pictures),
    }
    for name in only or tables:
        tables[name]()


if __name__ == "__main__":
    typer.run(main)
