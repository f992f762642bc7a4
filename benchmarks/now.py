"""Print docs/offline.md's table of how well `forecast_at` and the present's map match the scene when they arrive.

python benchmarks/now.py DATA [--weights NAME]    # DATA holds camvid/

CamVid val is replayed, and each map is scored against the human labels of the frame at which it is taken to arrive.
"""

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

FPS, DELAYS, FORECAST_FROM = 15, (0, 1, 2, 3), range(9, 93)  # frames
LIKELY = 13  # of 255. The calibration of a probability is scored from 5% up, since most pixels have none.


def main(data: Path, weights: str = "default", device: str = "auto") -> None:
    labelled, pipeline = find_labelled(data / "camvid/val"), Pipeline((3 / FPS, 8 / FPS), device, weights)
    frames = [labelled[i] for i in range(len(labelled))]
    scores = defaultdict(lambda: defaultdict(lambda: Confusion(len(CAMVID))))
    calibrations = defaultdict(Calibration)
    for i in range(FORECAST_FROM.stop):
        result = pipeline.step(frames[i][0], round(i * NS_PER_S / FPS))
        if i not in FORECAST_FROM:
            continue
        nows = [result.forecast_at(round((i + delay) * NS_PER_S / FPS)) for delay in DELAYS]
        for delay, now in zip(DELAYS, nows, strict=True):
            scores["the present's map"][delay].add(frames[i + delay][1], result.labels)
            scores["the forecast for now"][delay].add(frames[i + delay][1], now.labels)
        for forecast in (nows[1], *result.forecasts):
            truth = frames[i + round(forecast.horizon * FPS)][1]
            likely = (truth != UNLABELLED) & (forecast.road_users >= LIKELY)
            calibrations[f"{forecast.horizon:.3f} s"].add(
                forecast.road_users[likely], np.isin(truth[likely], CAMVID.moving)
            )
    rows = [
        [name, *(f"{score.miou():.1f} / {score.miou(CAMVID.moving):.1f}" for score in by_delay.values())]
        for name, by_delay in scores.items()
    ]
    print(tabulate(rows, ["mIoU, all / moving", *(f"{1000 * delay / FPS:.0f} ms late" for delay in DELAYS)], "github"))
    print("\nThe probability of a road user: its calibration error, and how often each quarter of the range comes true")
    for name, calibration in calibrations.items():
        quarters = ", ".join(f"{point['value']:.0%}: {point['right']:.0%}" for point in calibration.curve(4))
        print(f"{name}: {calibration.error():.3f}; {quarters}")


if __name__ == "__main__":
    typer.run(main)
