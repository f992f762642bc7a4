"""Print the tables of docs/accuracy.md.

python benchmarks/accuracy.py DATA [--weights NAME] [--camvid-only]    # DATA holds camvid/ and drives/val/
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import typer
from tabulate import tabulate

from f2mf_ros.evaluation.scoring import evaluate
from f2mf_ros.evaluation.sequences import open_material
from f2mf_ros.frame import NS_PER_S, ReadOptions
from f2mf_ros.io.sources import find_drives, open_source
from f2mf_ros.models.weights import load_weights
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime import Pipeline
from f2mf_ros.system.memory import keep_freed_memory

HORIZONS = (0.2, 0.533)
COLUMNS = [f"{horizon} s" for horizon in HORIZONS]


def show(title: str, rows: Iterable[Iterable[Any]], columns: list[str]) -> None:
    print(f"\n{title}\n\n{tabulate(rows, columns, 'github', floatfmt='.1f', disable_numparse=True)}", flush=True)


def pair(scores: dict[str, Any]) -> str:
    return f"{scores['all']:.1f} / {scores['moving']:.1f}"


def camvid(pipeline: Pipeline, folder: Path) -> None:
    test = evaluate(pipeline, open_material(str(folder / "test"), ReadOptions()))["present"]
    show(f"CamVid test: {pair(test)}", [[f"{iou:.0f}" for iou in test["classes"].values()]], list(test["classes"]))
    horizons = evaluate(pipeline, open_material(str(folder / "val"), ReadOptions(fps=15)))["horizons"]
    rows = [[name, *(pair(horizon["methods"][name]) for horizon in horizons)] for name in horizons[0]["methods"]]
    show(
        "CamVid val",
        [*rows, ["calibration error", *(f"{h['calibration_error']:.3f}" for h in horizons)]],
        ["", *COLUMNS],
    )
    rows = [
        [f"{name}, {h['seconds']} s", *(f"{iou:.0f}" for iou in h["methods"][name]["classes"].values())]
        for h in horizons
        for name in ("forecast", "flow warp")
    ]
    show("CamVid val by class", rows, ["", *pipeline.classes])


def self_consistency(pipeline: Pipeline, drives: list[str]) -> None:
    scores = {}
    for drive in drives:
        horizons = evaluate(pipeline, open_material(drive, ReadOptions()))["horizons"]
        methods = [h["methods"][name] for h in horizons for name in ("forecast", "flow warp", "copy last")]
        scores[Path(drive).stem] = [[method["all"], method["moving"]] for method in methods]
    scores["mean"] = np.mean(list(scores.values()), 0).tolist()
    rows = [[name, *(f"{whole:.1f} / {moving:.1f}" for whole, moving in row)] for name, row in scores.items()]
    show(
        "Self-consistency",
        rows,
        ["", *(name for column in COLUMNS for name in (f"forecast, {column}", "flow warp", "copy"))],
    )


def rates(pipeline: Pipeline, drive: str) -> None:
    """A 30 Hz drive, thinned. Every rate forecasts from the same frames, and is scored on the same ones."""
    frames, presents, table = list(open_source(drive)), {}, defaultdict(list)
    for stride in (1, 2, 3):
        pipeline.reset()
        results = {i: pipeline.step(frames[i].rgb, frames[i].stamp_ns) for i in range(0, len(frames), stride)}
        presents = presents or results
        for slot, horizon in enumerate(HORIZONS):
            confusion = Confusion(len(pipeline.classes))
            for i in range(18, len(frames) - 16, 6):
                confusion.add(presents[i + round(30 * horizon)].labels, results[i].forecasts[slot].labels)
            table[f"{30 // stride} Hz"].append(f"{confusion.miou():.1f}")
    show(f"{Path(drive).stem} at three rates", [[name, *row] for name, row in table.items()], ["", *COLUMNS])
    maps = np.array(
        [[shown.labels[::4, ::4] for shown in (r.present, *r.forecasts)] for r in presents.values() if r.forecasts]
    )
    flicker = ((maps[:-2] == maps[2:]) & (maps[:-2] != maps[1:-1])).mean((0, 2, 3))
    show(
        "Flicker at 30 Hz: pixels that change class for one frame",
        [[f"{share:.2%}" for share in flicker]],
        ["present", *COLUMNS],
    )


def still(pipeline: Pipeline, drives: list[str]) -> None:
    rng, worst = np.random.default_rng(0), {}
    for noise in (0, 2):
        for drive in drives:
            pipeline.reset()
            rgb = next(open_source(drive)).rgb
            for i in range(5):
                result = pipeline.step(
                    (rgb + rng.normal(0, noise, rgb.shape)).round().clip(0, 255).astype(np.uint8), i * NS_PER_S // 10
                )
            shares = [(forecast.labels == result.labels).mean() for forecast in result.forecasts]
            worst[noise] = np.minimum(worst.get(noise, 1), shares)
    rows = [[f"noise of {noise} levels", *(f"{share:.1%}" for share in shares)] for noise, shares in worst.items()]
    show("A still scene: forecast = present, on the worst drive's first frame", rows, ["", *COLUMNS])


def main(data: Path, weights: str = "default", device: str = "auto", camvid_only: bool = False) -> None:
    keep_freed_memory()
    config = load_weights(weights).forecaster.config
    horizons = HORIZONS if config.covers(HORIZONS) else config.horizons  # The same frames are nearest to the paper's.
    pipeline, drives = Pipeline(horizons, device, weights), find_drives([data / "drives" / "val"])
    camvid(pipeline, data / "camvid")
    if camvid_only:
        return
    still(pipeline, drives)
    rates(pipeline, str(data / "drives" / "val" / "jaad_0067.mp4"))
    self_consistency(pipeline, drives)


if __name__ == "__main__":
    typer.run(main)
