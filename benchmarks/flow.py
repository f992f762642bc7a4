"""Print the tables of docs/flow.md.

python benchmarks/flow.py DATA [WEIGHTS...] [--only accuracy --only speed]    # DATA holds flow/, bdd/ and drives/
"""

import time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import f2mf_ros  # isort: skip  # noqa: F401  (before torch, as in the nodes and the commands)

import cv2
import numpy as np
import typer
from tabulate import tabulate

from f2mf_ros.datasets.flow_sets import find_flow_sets
from f2mf_ros.evaluation.flow import BASELINES, Method, evaluate_flow, warping_error
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.folder import list_pictures
from f2mf_ros.io.sources import open_source
from f2mf_ros.models.flow.weights import SHIPPED
from f2mf_ros.runtime import FlowEstimator
from f2mf_ros.system.memory import keep_freed_memory
from f2mf_ros.training.data.flow import Pictures, generated_pairs

GENERATED = {"generated, small": (0.5, 3.5), "generated, large": (3.5, 24)}  # the range of the typical shift
SIZES = ((640, 360), (1242, 375), (1920, 1080))
ROUNDS = 3  # over the real pairs, for timing


def real_pairs(data: Path, size: tuple[int, int]) -> list[Pictures]:
    """The first and third frame of each validation drive."""
    drives = (islice(open_source(str(drive)), 0, 3, 2) for drive in sorted((data / "drives" / "val").iterdir()))
    resize = partial(cv2.resize, dsize=size, interpolation=cv2.INTER_AREA)
    return [(resize(first.rgb), resize(second.rgb)) for first, second in drives]


def accuracy(data: Path, methods: dict[str, Method]) -> None:
    sets = {found.name: [found[i] for i in range(len(found))] for found in find_flow_sets(str(data / "flow")).values()}
    stills = [read_picture(path) for path in list_pictures(data / "bdd" / "val")[:40]]
    sets |= {name: generated_pairs(stills, (384, 512), np.geomspace(*ends, 12), 1) for name, ends in GENERATED.items()}
    reports = [evaluate_flow(pairs, methods)["methods"] for pairs in sets.values()]
    pairs, rows = real_pairs(data, SIZES[0]), []
    for name, method in methods.items():
        left = np.mean([warping_error(*pictures, method(*pictures)) for pictures in pairs])
        rows.append([name, *(report[name]["endpoint"] for report in reports), left])
    print(tabulate(rows, ["", *sets, "warping error"], "github", floatfmt=".2f"), end="\n\n")


def speed(data: Path, methods: dict[str, Method]) -> None:
    """The methods take turns on each pair."""
    methods = {name: method for name, method in methods.items() if name != "zero flow"}
    medians = []
    for size in SIZES:
        pairs = real_pairs(data, size) * ROUNDS
        times = np.zeros((len(pairs), len(methods)))
        for i, pictures in enumerate(pairs):
            for j, method in enumerate(methods.values()):
                started = time.perf_counter()
                method(*pictures)
                times[i, j] = 1000 * (time.perf_counter() - started)
        medians.append(np.median(times, 0))
    dis = list(methods).index("DIS medium")
    rows = [[name, *(f"{ms[j]:.0f} ({ms[j] / ms[dis]:.1f})" for ms in medians)] for j, name in enumerate(methods)]
    print(tabulate(rows, ["ms (times DIS's)", *(f"{width}x{height}" for width, height in SIZES)], "github"))


def main(
    data: Path,
    weights: Annotated[list[str] | None, typer.Argument()] = None,
    device: str = "auto",
    only: list[str] | None = None,
) -> None:
    keep_freed_memory()
    methods: dict[str, Method] = {}
    for name in weights or SHIPPED:
        estimator = FlowEstimator(device, True, name)
        methods |= {Path(name).name: estimator, f"{Path(name).name}, unrefined": partial(estimator, refine=False)}
    for table in (accuracy, speed):
        if not only or table.__name__ in only:
            table(data, methods | BASELINES)


if __name__ == "__main__":
    typer.run(main)
