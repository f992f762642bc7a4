"""`f2mf bench`."""

import resource
import time
from collections import defaultdict
from itertools import cycle
from typing import Annotated, Any

from typer import Option

from f2mf_ros.cli import options as o
from f2mf_ros.errors import F2MFError

WARM_UP = 5  # frames with forecasts
PICTURES = 24  # of the street, which then plays backwards


def bench(
    size: o.Size = "1280x720",
    fps: Annotated[float, Option(min=5, max=60, help="The rate at which frames reach the networks.")] = 10,
    frames: Annotated[int, Option(min=1, help="How many to time.")] = 100,
    horizons: o.Horizons = None,
    objects: Annotated[bool, Option("--objects", help="Also time the objects and the grids.")] = False,
    flow: Annotated[bool, Option("--flow", help="Also time the optical flow.")] = False,
    weights: o.Weights = "default",
    device: o.Device = "auto",
    backend: o.BackendName = "auto",
    segmenter: Annotated[
        str,
        Option(help="Your own segmenter as an ONNX file, or external to time all but a segmenter.", show_default=False),
    ] = "",
    classes: o.ClassNames = None,
    input_size: o.InputSize = "",
) -> None:
    """Time this machine, from a picture in memory to the label maps of the present and each horizon."""
    height, width = o.parse_size(size)

    import cv2
    import numpy as np
    import torch
    from tabulate import tabulate

    from f2mf_ros.classes import CAMVID
    from f2mf_ros.datasets.synthetic.street import Street
    from f2mf_ros.frame import NS_PER_S, Frame
    from f2mf_ros.runtime import FlowEstimator
    from f2mf_ros.runtime.engine import EXTERNAL
    from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline

    if segmenter == EXTERNAL:  # The street's own labels stand in for the user's.
        settings: dict[str, Any] = {"segmenter": EXTERNAL, "classes": CAMVID.names}
    else:
        settings = o.segmenter_settings(segmenter, classes, input_size=input_size)
    pipeline = Pipeline(horizons or HORIZONS, device, weights, backend=backend, **settings)
    estimator = FlowEstimator(device, backend=backend) if flow else None
    street = Street()
    camera = street.camera.scaled((height, width))
    views = [street.render(i / fps) for i in range(PICTURES)]
    seconds, previous = defaultdict(list), None
    for i, view in enumerate(cycle(views + views[-2:0:-1])):
        rgb = cv2.resize(view.rgb, (width, height))
        frame = Frame(rgb, round(i * NS_PER_S / fps), camera=camera, labels=view.labels)
        started = time.perf_counter()
        result = pipeline.process(frame)
        maps = [shown.labels for shown in (result.present, *result.forecasts)]
        whole = time.perf_counter() - started
        stages = {**result.seconds, "label maps": whole - sum(result.seconds.values()), "end to end": whole}
        if objects:
            started = time.perf_counter()
            _ = [(shown.objects, shown.grid) for shown in (result.present, *result.forecasts)]
            stages["objects and grids"] = time.perf_counter() - started
        if estimator and previous is not None:
            started = time.perf_counter()
            estimator(previous, rgb)
            stages["optical flow"] = time.perf_counter() - started
        previous = rgb
        if result.fault:
            raise F2MFError(f"the street cannot be timed at {width}x{height}: {result.fault}")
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
