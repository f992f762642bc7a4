"""Print the table of docs/flow.md.

python benchmarks/flow.py DATA [WEIGHTS...]    # DATA holds flow/ and drives/val/
"""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

import f2mf_ros  # isort: skip  # noqa: F401  (before torch, as in the nodes and the commands)

import cv2
import numpy as np
import typer
from tabulate import tabulate

from f2mf_ros.datasets.flow_sets import find_flow_sets
from f2mf_ros.evaluation.flow import BASELINES, Method, evaluate_flow, warping_error
from f2mf_ros.frame import ReadOptions
from f2mf_ros.runtime import FlowEstimator
from f2mf_ros.system.memory import keep_freed_memory
from f2mf_ros.training.data.flow import gather_flow_data
from f2mf_ros.training.recipes import load_recipe
from f2mf_ros.training.recipes.flow import FlowRecipe
from f2mf_ros.training.tasks.flow import FlowTask


def main(data: Path, weights: Annotated[list[str] | None, typer.Argument()] = None, device: str = "auto") -> None:
    keep_freed_memory()
    methods: dict[str, Method] = {}
    for name in weights or ["default"]:
        estimator = FlowEstimator(device, True, name)
        methods |= {f"{Path(name).name}, refined": estimator, Path(name).name: partial(estimator, refine=False)}
    methods |= BASELINES
    recipe = load_recipe(FlowRecipe, "flow", "default", ["taught=0"])
    held_out = gather_flow_data([str(data / "drives" / "val")], ReadOptions(), recipe.frames_per_drive)
    task = FlowTask(recipe, held_out, held_out)
    generated = task.validation_pairs
    sets = {found.name: [found[i] for i in range(len(found))] for found in find_flow_sets(str(data / "flow")).values()}
    sets |= {"generated, small": generated[: len(generated) // 2], "generated, large": generated[len(generated) // 2 :]}
    reports = [evaluate_flow(pairs, methods)["methods"] for pairs in sets.values()]
    seconds, errors = np.zeros((2, len(task.held_neighbours), len(methods)))
    for i, pictures in enumerate(task.held_neighbours):
        first, second = (cv2.resize(rgb, (640, 360), interpolation=cv2.INTER_AREA) for rgb in pictures)
        for j, method in enumerate(methods.values()):
            started = time.perf_counter()
            flow = method(first, second)
            seconds[i, j] = time.perf_counter() - started
            errors[i, j] = warping_error(first, second, flow)
    rows = [
        [name, *(report[name]["endpoint"] for report in reports), error, round(1000 * spent)]
        for name, error, spent in zip(methods, errors.mean(0), np.median(seconds, 0), strict=True)
    ]
    print(tabulate(rows, ["", *sets, "warping error", "ms at 640x360"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    typer.run(main)
