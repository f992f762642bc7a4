"""Run the CUDA tests, and print the GPU table of docs/speed.md. It needs pytest and hypothesis, but no ROS or data.

python benchmarks/gpu.py [--size 2048x1024] [--no-tests] [--kernels 15]
"""

import subprocess
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import torch
import typer
from tabulate import tabulate
from torch.profiler import ProfilerActivity, profile

from f2mf_ros.cli.options import parse_size
from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.inference.backends import PLAIN
from f2mf_ros.models.flow.weights import SHIPPED
from f2mf_ros.runtime import FlowEstimator, Pipeline
from f2mf_ros.runtime.engine import Engine
from f2mf_ros.system.device import choose_device, describe_device
from f2mf_ros.system.memory import keep_freed_memory

TESTS = Path(__file__).parents[1] / "test" / "inference" / "test_cuda.py"
WARM_UP, TIMED, PROFILED = 12, 50, 8  # frames
INTERVAL_S = 0.06  # that of Cityscapes, so that the paper's model finds its history

Step = Callable[[int], object]


def measure(step: Step, kernels: int) -> list[float]:
    """Milliseconds a frame: p50, p99 and what the GPU was busy for; and the operations that it ran."""
    frames, times = count(), []
    for _ in range(WARM_UP + TIMED):
        started = time.perf_counter()
        step(next(frames))
        times.append(1000 * (time.perf_counter() - started))
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(PROFILED):
            step(next(frames))
    busy = sorted(
        (event.self_device_time_total / 1000 / PROFILED, event.count / PROFILED, event.key[:100])
        for event in profiler.key_averages()
        if event.device_type == torch.autograd.DeviceType.CUDA
    )
    if kernels:
        print(tabulate(busy[: -kernels - 1 : -1], ["ms", "times", "kernel"], floatfmt=".3f"), end="\n\n")
    return [*np.percentile(times[WARM_UP:], (50, 99)), sum(row[0] for row in busy), round(sum(row[1] for row in busy))]


def forecasting(engine: Engine, pictures: list[np.ndarray], maps: bool) -> Step:
    pipeline = Pipeline(engine=engine)

    def step(frame: int) -> object:
        result = pipeline.step(pictures[frame], round(frame * INTERVAL_S * 1e9))
        if engine.demoted or (frame >= WARM_UP and not result.forecasts):
            raise RuntimeError(f"frame {frame}, on the {engine.backend.description}: {result.fault or result.verdict}")
        return [shown.labels for shown in (result, *result.forecasts)] if maps else result

    return step


def flowing(estimate: FlowEstimator, pictures: list[np.ndarray]) -> Step:
    return lambda frame: estimate(pictures[frame - 1], pictures[frame])


def main(device: str = "cuda", size: str = "2048x1024", tests: bool = True, kernels: int = 0) -> None:
    """`kernels` also lists that many of each row's slowest kernels."""
    keep_freed_memory()
    print(f"{describe_device(choose_device(device))}, torch {torch.__version__}, {size}", flush=True)
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", "--tb=short", TESTS]).returncode if tests else 0
    (height, width), street = parse_size(size), Street(size=(256, 512))
    moments = INTERVAL_S * np.arange(WARM_UP + TIMED + PROFILED)
    pictures = [cv2.resize(street.render(moment).rgb, (width, height)) for moment in moments]
    steps = {}
    for name, weights, pixels in (("default", "default", None), ("F2MF-RN18", "rn18", height * width)):
        fast, plain = (Engine(weights, device, backend, pixels=pixels) for backend in ("auto", PLAIN))
        steps[name] = forecasting(fast, pictures, maps=False)
        steps[f"{name}, with three label maps"] = forecasting(fast, pictures, maps=True)
        steps[f"{name}, plain fp32 torch"] = forecasting(plain, pictures, maps=False)
    for name in SHIPPED:  # "+v" runs on the CPU.
        steps[f"optical flow, {name}"] = flowing(FlowEstimator(device, name == "default", name), pictures)
    rows = [[name, *measure(step, kernels)] for name, step in steps.items()]
    print(tabulate(rows, ["", "p50, ms", "p99, ms", "GPU busy, ms", "operations"], "github", floatfmt=".2f"))
    raise typer.Exit(status)


if __name__ == "__main__":
    typer.run(main)
