"""`f2mf bench`."""

import resource
import time
from collections import defaultdict
from itertools import cycle
from typing import Annotated

from typer import Option

from f2mf_ros.cli import options as o

WARM_UP = 5  # frames with forecasts
PICTURES = 24  # of the street, which then plays backwards


def bench(
    size: o.Size = "1280x720",
    fps: Annotated[float, Option(min=5, max=60, help="The rate at which frames reach the networks.")] = 10,
    frames: Annotated[int, Option(min=1, help="How many to time.")] = 100,
    horizons: o.Horizons = None,
    flow: Annotated[bool, Option("--flow", help="Also time the optical flow.")] = False,
    weights: o.Weights = "default",
    device: o.Device = "auto",
    backend: o.BackendName = "auto",
) -> None:
    """Time this machine, from a picture in memory to the label maps of the present and each horizon."""
    height, width = o.parse_size(size)

    import cv2
    import numpy as np
    import torch
    from tabulate import tabulate

    from f2mf_ros.datasets.synthetic.street import Street
    from f2mf_ros.frame import NS_PER_S
    from f2mf_ros.runtime import FlowEstimator
    from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline

    pipeline = Pipeline(horizons or HORIZONS, device, weights, backend=backend)
    estimator = FlowEstimator(device, backend=backend) if flow else None
    street = Street()
    views = [street.render(i / fps).rgb for i in range(PICTURES)]
    seconds, previous = defaultdict(list), None
    for i, view in enumerate(cycle(views + views[-2:0:-1])):
        rgb = cv2.resize(view, (width, height))
        started = time.perf_counter()
        result = pipeline.step(rgb, round(i * NS_PER_S / fps))
        maps = [shown.labels for shown in (result.present, *result.forecasts)]
        whole = time.perf_counter() - started
        stages = {**result.seconds, "label maps": whole - sum(result.seconds.values()), "end to end": whole}
        if estimator and previous is not None:
            estimator(previous, rgb)
            stages["optical flow"] = time.perf_counter() - started - whole
        previous = rgb
        if len(maps) > 1:
            for stage, spent in stages.items():
                seconds[stage].append(spent)
            if len(seconds["end to end"]) == WARM_UP + frames:
                break

    rows = [[stage, *(1000 * np.percentile(spent[WARM_UP:], (50, 99)))] for stage, spent in seconds.items()]
    print(f"{pipeline.engine.description}; {width}x{height}, {len(pipeline.horizons)} horizons, {frames} frames")
    print(tabulate(rows, ["ms", "p50", "p99"], floatfmt=".1f"))
    print(f"rate: {1 / np.mean(seconds['end to end'][WARM_UP:]):.1f} Hz")
    memory = f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
    if pipeline.engine.device.type == "cuda":
        memory += f", and torch's {torch.cuda.max_memory_reserved(pipeline.engine.device) >> 20} MB on the GPU"
    print(memory)
