"""Print the tables of docs/own-segmenter.md: CamVid val's human labels as the segmenter, under shuffled ids.

python benchmarks/own_segmenter.py DATA    # DATA holds camvid/
"""

import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import typer
from tabulate import tabulate

from f2mf_ros.classes import CAMVID, UNLABELLED
from f2mf_ros.datasets.labelled import find_labelled
from f2mf_ros.evaluation.metrics import Calibration
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime import Pipeline

FPS, AHEAD, FORECAST_FROM = 15, (3, 8), range(9, 93)  # frames
LIKELY = 13  # of 255. The calibration of a probability is scored from 5% up, since most pixels have none.
# Labels for every so many frames, that come so many frames late.
CADENCES = {"every frame, at once": (1, 0), "every frame, 0.13 s late": (1, 2), "5 Hz, 0.2 s late": (3, 3)}


def shuffled(classes: int) -> tuple[list[str], np.ndarray]:
    """Names by id, and a table from CamVid's ids to those."""
    table = np.full(256, UNLABELLED, np.uint8)
    table[: len(CAMVID)] = np.random.default_rng(0).permutation(classes)[: len(CAMVID)]
    known = dict(zip(table.tolist(), CAMVID.names, strict=False))
    return [known.get(i, f"class {i}") for i in range(classes)], table


def stamp(number: int) -> int:
    return round(number * NS_PER_S / FPS)


def accuracy(frames: list[tuple[np.ndarray, np.ndarray]], device: str) -> None:
    names, table = shuffled(len(CAMVID))
    pipeline = Pipeline([ahead / FPS for ahead in AHEAD], device, segmenter="external", classes=names)
    truth, moving = [table[labels] for _, labels in frames], pipeline.engine.classes.moving
    scores = defaultdict(lambda: defaultdict(lambda: Confusion(len(names))))
    calibrations = defaultdict(lambda: defaultdict(Calibration))
    for cadence, (every, late) in CADENCES.items():
        pipeline.reset()
        for i in range(FORECAST_FROM.stop):
            if i >= late and (i - late) % every == 0:
                newest = truth[i - late]
                pipeline.add_labels(newest, stamp(i - late))
            result = pipeline.step(frames[i][0], stamp(i))
            if i not in FORECAST_FROM:
                continue
            for ahead, shown in zip((0, *AHEAD), (result.present, *result.forecasts), strict=True):
                future = truth[i + ahead]
                scores[f"{cadence}: ours"][ahead].add(future, shown.labels)
                scores[f"{cadence}: the last map, copied"][ahead].add(future, newest)
                if ahead and not late:
                    known = future != UNLABELLED
                    likely = known & (shown.road_users >= LIKELY)
                    calibrations["confidence"][ahead].add(shown.confidence[known], (shown.labels == future)[known])
                    calibrations["road users"][ahead].add(shown.road_users[likely], np.isin(future[likely], moving))
    columns = [f"{ahead / FPS:.3g} s" for ahead in AHEAD]
    rows = [[name, *(score.miou() for score in by_horizon.values())] for name, by_horizon in scores.items()]
    print(tabulate(rows, ["mIoU", "present", *columns], "github", floatfmt=".1f"), end="\n\n")
    rows = [[name, *(each.error() for each in by_horizon.values())] for name, by_horizon in calibrations.items()]
    print(tabulate(rows, ["calibration error", *columns], "github", floatfmt=".3f"), end="\n\n")


def speed(frames: list[tuple[np.ndarray, np.ndarray]], device: str) -> None:
    """The pipelines take turns on each frame."""
    tables = {classes: shuffled(classes) for classes in (len(CAMVID), 255)}
    pipelines = {n: Pipeline(device=device, segmenter="external", classes=names) for n, (names, _) in tables.items()}
    times = defaultdict(list)
    for i, (rgb, labels) in enumerate(frames[:40]):
        for classes, pipeline in pipelines.items():
            mine, started = tables[classes][1][labels], time.perf_counter()
            if [forecast.labels for forecast in pipeline.step(rgb, stamp(i), mine).forecasts]:
                times[classes].append(1000 * (time.perf_counter() - started))
    print(
        tabulate([[n, np.median(ms)] for n, ms in times.items()], ["classes", "ms a frame"], "github", floatfmt=".1f")
    )


def main(data: Path, device: str = "auto", timing_only: bool = False) -> None:
    labelled = find_labelled(data / "camvid/val")
    frames = [labelled[i] for i in range(len(labelled))]
    if not timing_only:
        accuracy(frames, device)
    speed(frames, device)


if __name__ == "__main__":
    typer.run(main)
