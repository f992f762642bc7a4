"""`f2mf evaluate`."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from f2mf_ros.cli import options as o
from f2mf_ros.cli.fleet import describe, for_each, join_team
from f2mf_ros.errors import F2MFError
from f2mf_ros.system.cache import CACHE
from f2mf_ros.system.files import write_whole

if TYPE_CHECKING:
    import torch

    from f2mf_ros.classes import Classes
    from f2mf_ros.datasets.flow_sets import FlowSet
    from f2mf_ros.evaluation.scoring import Labeller

PLOTTED = (0.1, 0.18, 0.36, 0.54)  # The longest is the usual one, so the same frames are scored.


def _score_flow(sets: "dict[str, FlowSet]", weights: str, device: str, backend: str) -> dict[str, Any]:
    from f2mf_ros.evaluation.flow import BASELINES, Method, evaluate_flow
    from f2mf_ros.runtime.flow import FlowEstimator

    estimator = FlowEstimator(device, True, weights, backend=backend)
    methods: dict[str, Method] = {
        "flow": estimator,
        "without refinement": partial(estimator, refine=False),
        **BASELINES,
    }
    return {name: evaluate_flow(map(found.__getitem__, range(len(found))), methods) for name, found in sets.items()}


def _labeller(wanted: bool | None, classes: "Classes", device: "torch.device") -> "Labeller | None":
    """Left open, the teacher is used if that needs no download."""
    from f2mf_ros.training.teacher import Teacher

    teacher = Teacher(o.TEACHER, device, CACHE)
    if wanted and teacher.classes != classes:
        raise F2MFError("the teacher has other classes than the weights: leave out --teacher")
    return teacher.label if wanted or (teacher.classes == classes and teacher.installed()) else None


def evaluate(
    sources: Annotated[list[str], Argument(help="Drives, folders of drives, labelled splits, or sets with true flow.")],
    out: Annotated[Path | None, Option(help="Write a web page to this .html file, and its numbers beside it.")] = None,
    json_out: Annotated[Path | None, Option("--json", help="Write the scores to this file.")] = None,
    horizons: o.Horizons = None,
    teacher: Annotated[
        bool | None,
        Option(help="Compare the segmenter with the teacher.", show_default="for --out, if it is installed"),
    ] = None,
    weights: o.Weights = "default",
    flow_weights: o.FlowWeights = "default",
    device: o.Device = "auto",
    backend: o.BackendName = "auto",
    topic: o.Topic = "",
    fps: o.Fps = 0,
    encoding: o.Encoding = "",
    bit_depth: o.BitDepth = 0,
    crop: o.Crop = (0, 0, 1, 1),
    mask: o.Mask = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Score forecasts, or optical flow, beside the baselines."""
    from f2mf_ros.datasets.flow_sets import find_flow_sets
    from f2mf_ros.evaluation.sequences import find_material, open_material
    from f2mf_ros.evaluation.table import format_flow_reports, format_report
    from f2mf_ros.frame import ReadOptions

    if out:
        if out.suffix.lower() not in (".html", ".htm"):
            raise F2MFError(f"--out names a web page, so it must end in .html, not {out.name}; --json saves the scores")
        json_out = json_out or out.with_suffix(".json")
    for path in filter(None, (out, json_out)):
        o.check_output(path, (*sources, mask, weights, flow_weights), overwrite)

    flow_sets = [find_flow_sets(source) for source in sources]
    if any(flow_sets):
        if out or not all(flow_sets):
            raise F2MFError("sets with true flow are scored on their own, with no other sources and no --out")
        reports = _score_flow({k: v for sets in flow_sets for k, v in sets.items()}, flow_weights, device, backend)
        print(format_flow_reports(reports))
        if json_out:
            write_whole(json_out, json.dumps({"flow": reports}, indent=2).encode())
        return

    names, reading = find_material(sources), ReadOptions(topic, fps, encoding, bit_depth)
    if out:
        from f2mf_ros.evaluation.page import render_page  # now, so that a missing library costs no scores

    from f2mf_ros.evaluation.scoring import score
    from f2mf_ros.models.weights import load_weights
    from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline
    from f2mf_ros.system import processes

    chosen = join_team(device)
    plotted = out and load_weights(weights).forecaster.config.covers(PLOTTED)
    pipeline = Pipeline(
        horizons or (PLOTTED if plotted else HORIZONS), device, weights, crop=crop, mask=mask, backend=backend
    )
    labeller = _labeller(teacher, pipeline.engine.classes, chosen) if teacher or (out and teacher is None) else None
    with processes.progress_bar(None, "scoring", "frame") as bar:
        results, failed = for_each(
            lambda name: score(pipeline, open_material(name, reading), labeller, bar.update), names
        )
    scores, *others = results.values()
    for name, other in zip(list(results)[1:], others, strict=True):
        if other.human == scores.human:
            scores.absorb(other)
        else:
            failed[name] = "labelled and unlabelled sources cannot be added up: score them apart"
    if not processes.leads():
        return
    scored = [name for name in results if name not in failed]
    report = {"weights": weights, "topic": topic, "sources": scored, "failed": failed, **scores.report()}
    print(format_report(report))
    if json_out:
        write_whole(json_out, json.dumps(report, indent=2).encode())
    if out:
        write_whole(out, render_page(report, scores.classes, [moment.jpeg for moment in scores.moments]))
        print(f"\nwrote {out} and {json_out}")
    if failed:
        raise F2MFError(describe(failed, len(names)))
