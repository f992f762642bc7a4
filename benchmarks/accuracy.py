"""Print the tables of docs/accuracy.md. DATA holds camvid/, drives/val/, drives/other/ and drives/jaad_people.csv.

python benchmarks/accuracy.py DATA [--weights NAME] [--only camvid --only people --only drives ...]
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import typer
from tabulate import tabulate

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.datasets.boxes import Box
from f2mf_ros.datasets.tables import read_table
from f2mf_ros.evaluation.metrics import Calibration
from f2mf_ros.evaluation.scoring import evaluate
from f2mf_ros.evaluation.sequences import open_material
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.sources import find_drives, open_source
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime import Pipeline
from f2mf_ros.runtime.engine import Engine
from f2mf_ros.system.memory import keep_freed_memory

HORIZONS = (0.2, 0.533)
COLUMNS = [f"{horizon} s" for horizon in HORIZONS]
CAMVID = ReadOptions(fps=15)
CAMVID_FRAMES = range(9, 93)  # that are forecast from
JAAD_RATE = 30
LEAST_HEIGHT, LEAST_MARKED = 24, 0.1  # of a person's box: pixels, and the share that the map must give to people
NIGHT_GAMMA, NIGHT_GAIN, NIGHT_NOISE = 1.6, 0.45, 3  # a mid grey of 128 becomes 38; the noise is in levels of 255
SLOWED_BY = 3  # It makes a 30 Hz drive in town one of crawling traffic at 10 Hz.


def show(title: str, rows: Iterable[Iterable[Any]], columns: list[str]) -> None:
    print(f"\n{title}\n\n{tabulate(rows, columns, 'github', floatfmt='.1f', disable_numparse=True)}", flush=True)


def pair(scores: dict[str, Any]) -> str:
    return f"{scores['all']:.1f} / {scores['moving']:.1f}"


def show_reliability(pipeline: Pipeline, sequence: list[tuple[Frame, np.ndarray]]) -> None:
    """Of the pixels that got a probability of being a road user, the share that the human labels then gave to one."""
    frames, truths = zip(*sequence, strict=True)
    ids = pipeline.engine.classes.moving
    counts = [Calibration() for _ in HORIZONS]
    pipeline.reset()
    for number, frame in enumerate(frames[: CAMVID_FRAMES.stop]):
        forecasts = pipeline.process(frame).forecasts
        for forecast, count in zip(forecasts if number in CAMVID_FRAMES else [], counts, strict=False):
            truth = truths[number + round(forecast.horizon * CAMVID.fps)]
            given = forecast.road_users
            count.add(given[truth != UNLABELLED], np.isin(truth, ids)[truth != UNLABELLED])
    rows = [
        [column, *(f"{point['value']:.2f}: {point['right']:.2f}" for point in count.curve(5))]
        for column, count in zip(COLUMNS, counts, strict=True)
    ]
    show("The probability of a road user: how often it was one", rows, [])


def camvid(pipeline: Pipeline, data: Path) -> None:
    material = open_material(str(data / "camvid" / "val"), CAMVID)
    sequence = list(*material.sequences)
    horizons = evaluate(pipeline, replace(material, sequences=[sequence]))["horizons"]
    rows = [[name, *(pair(horizon["methods"][name]) for horizon in horizons)] for name in horizons[0]["methods"]]
    rows.append(["calibration error", *(f"{horizon['calibration_error']:.3f}" for horizon in horizons)])
    show("CamVid val", rows, ["", *COLUMNS])
    rows = [
        [f"{name}, {h['seconds']} s", *(f"{iou:.0f}" for iou in h["methods"][name]["classes"].values())]
        for h in horizons
        for name in ("forecast", "flow warp")
    ]
    show("CamVid val by class", rows, ["", *pipeline.classes])
    show_reliability(pipeline, sequence)


def darkened(frame: Frame) -> Frame:
    """It has the low contrast and the sensor noise of night, but no lamps, glare or motion blur."""
    levels = 255 * NIGHT_GAIN * np.linspace(0, 1, 256) ** NIGHT_GAMMA
    noise = np.random.default_rng(frame.stamp_ns).normal(0, NIGHT_NOISE, (*frame.rgb.shape[:2], 1))
    return replace(frame, rgb=(levels[frame.rgb] + noise).round().clip(0, 255).astype(np.uint8))


def slowed(frame: Frame) -> Frame:
    return replace(frame, stamp_ns=SLOWED_BY * frame.stamp_ns)


def self_consistency(pipeline: Pipeline, drives: list[str], change: Callable[[Frame], Frame] | None = None) -> None:
    scores = {}
    for drive in drives:
        material = open_material(drive, ReadOptions())
        if change:
            material = replace(material, sequences=[((change(frame), None) for frame in open_source(drive))])
        horizons = evaluate(pipeline, material)["horizons"]
        methods = [h["methods"][name] for h in horizons for name in ("forecast", "flow warp", "copy last")]
        scores[Path(drive).stem] = [method["all"] for method in methods]
    scores["mean"] = np.mean(list(scores.values()), 0).tolist()
    rows = [[name, *(f"{score:.1f}" for score in row)] for name, row in scores.items()]
    columns = [name for column in COLUMNS for name in (f"forecast, {column}", "flow warp", "copy")]
    show(f"Self-consistency, {change.__name__ if change else 'as recorded'}", rows, ["", *columns])


def people(engine: Engine, data: Path) -> None:
    """How many of JAAD's people are marked where they are, in the present map and in the forecast from 1 s before."""
    boxes = defaultdict(list)
    columns = ("clip", "frame", "person", "left", "top", "right", "bottom")
    for clip, number, person, *edges in read_table(data / "drives" / "jaad_people.csv", *columns):
        if (box := Box("person", *map(float, edges))).bottom - box.top >= LEAST_HEIGHT and person != "-1":
            boxes[clip, int(number)].append(box)
    found, pipeline = [], Pipeline([1.0], engine=engine)
    for drive in sorted((data / "drives" / "val").glob("jaad_*")):
        pipeline.reset()
        results = deque(maxlen=JAAD_RATE + 1)
        for number, frame in enumerate(open_source(drive)):
            results.append(pipeline.process(frame))
            if len(results) > JAAD_RATE and results[0].forecasts:
                maps = results[-1].labels, results[0].forecasts[0].labels, results[0].labels
                for box in boxes[drive.stem, number]:
                    marked = [np.isin(labels[box.window()], engine.classes.people).mean() for labels in maps]
                    found.append(np.greater_equal(marked, LEAST_MARKED))
    shares = [f"{share:.0%}" for share in np.mean(found, 0)]
    show(f"People found, of {len(found)} boxes", [shares], ["present", "forecast, 1 s", "copy, 1 s"])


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
                confusion.add(presents[i + round(JAAD_RATE * horizon)].labels, results[i].forecasts[slot].labels)
            table[f"{JAAD_RATE // stride} Hz"].append(f"{confusion.miou():.1f}")
    show(f"{Path(drive).stem} at three rates", [[name, *row] for name, row in table.items()], ["", *COLUMNS])
    maps = np.array(
        [[shown.labels[::4, ::4] for shown in (r.present, *r.forecasts)] for r in presents.values() if r.forecasts]
    )
    flicker = ((maps[:-2] == maps[2:]) & (maps[:-2] != maps[1:-1])).mean((0, 2, 3))
    title = "Flicker at 30 Hz: pixels that change class for one frame"
    show(title, [[f"{share:.2%}" for share in flicker]], ["present", *COLUMNS])


def still(pipeline: Pipeline, drives: list[str]) -> None:
    rng, worst = np.random.default_rng(0), {}
    for noise in (0, 2):
        for drive in drives:
            pipeline.reset()
            rgb = next(open_source(drive)).rgb
            for i in range(5):
                noisy = (rgb + rng.normal(0, noise, rgb.shape)).round().clip(0, 255).astype(np.uint8)
                result = pipeline.step(noisy, i * NS_PER_S // 10)
            shares = [(forecast.labels == result.labels).mean() for forecast in result.forecasts]
            worst[noise] = np.minimum(worst.get(noise, 1), shares)
    rows = [[f"noise of {noise} levels", *(f"{share:.1%}" for share in shares)] for noise, shares in worst.items()]
    show("A still scene: forecast = present, on the worst drive's first frame", rows, ["", *COLUMNS])


def main(
    data: Path,
    weights: str = "default",
    device: str = "auto",
    only: list[str] | None = None,
    drive: list[str] | None = None,
) -> None:
    """`drive` replaces those of drives/val and drives/other in the tables `drives`, `darkened` and `slowed`."""
    keep_freed_memory()
    engine = Engine(weights, device)
    config = engine.weights.forecaster.config
    # The same frames are nearest to the paper's horizons.
    pipeline = Pipeline(HORIZONS if config.covers(HORIZONS) else config.horizons, engine=engine)
    val = data / "drives" / "val"
    drives = find_drives(drive or [val, data / "drives" / "other"])
    tables = {
        "camvid": partial(camvid, pipeline, data),
        "people": partial(people, engine, data),
        "still": partial(still, pipeline, find_drives([val])),
        "rates": partial(rates, pipeline, str(val / "jaad_0067.mp4")),
        "drives": partial(self_consistency, pipeline, drives),
        "darkened": partial(self_consistency, pipeline, drives, darkened),
        "slowed": partial(self_consistency, pipeline, find_drives(drive or [val]), slowed),
    }
    for name in only or tables:
        tables[name]()


if __name__ == "__main__":
    typer.run(main)
