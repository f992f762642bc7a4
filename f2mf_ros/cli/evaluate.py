"""`f2mf evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from f2mf_ros.cli.options import (
    BitDepth,
    Crop,
    Device,
    Encoding,
    Fps,
    Horizons,
    Mask,
    Overwrite,
    Source,
    Topic,
    Weights,
    check_output,
)
from f2mf_ros.files import staged


def evaluate(
    source: Source,
    horizons: Horizons = None,
    json_out: Annotated[Path | None, Option("--json", help="Also write the scores to this file.")] = None,
    weights: Weights = "default",
    device: Device = "auto",
    topic: Topic = "",
    fps: Fps = 0,
    encoding: Encoding = "",
    bit_depth: BitDepth = 16,
    crop: Crop = (0, 0, 1, 1),
    mask: Mask = None,
    overwrite: Overwrite = False,
) -> None:
    """Score the forecasts of a recording, or of a labelled split, beside the baselines."""
    from tqdm import tqdm

    from f2mf_ros.evaluation.sequences import open_material
    from f2mf_ros.io.frame import ReadOptions

    if json_out:
        check_output(json_out, (source, mask, weights), overwrite)
    material = open_material(source, ReadOptions(topic, fps, encoding, bit_depth))

    from f2mf_ros.evaluation import scoring
    from f2mf_ros.evaluation.table import format_report
    from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline

    pipeline = Pipeline(horizons or HORIZONS, device, weights, crop=crop, mask=mask)
    with tqdm(unit="frame", disable=None) as bar:
        report = scoring.evaluate(pipeline, material, bar.update)
    print(format_report(report))
    if json_out:
        with staged(json_out) as draft:
            draft.write_text(json.dumps(report, indent=2))
