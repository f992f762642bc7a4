"""`f2mf evaluate`."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from f2mf_ros.cli import options as o
from f2mf_ros.cli.fleet import describe, for_each, join_processes
from f2mf_ros.errors import F2MFError
from f2mf_ros.system.files import write_whole

if TYPE_CHECKING:
    from f2mf_ros.datasets.flow_sets import FlowSet
    from f2mf_ros.runtime.pipeline import Pipeline

PLOTTED = (0.1, 0.18, 0.36, 0.54)  # The longest is the usual one, so the same frames are scored.
REQUIREMENT_NOT_MET = 3  # the exit status; 1 is an error, and 2 a wrong command line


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


def _use_plotted_horizons(pipelines: "Sequence[Pipeline]") -> None:
    """Unless a model was trained for fixed ones."""
    if all(not each.engine.weights or each.engine.weights.forecaster.config.covers(PLOTTED) for each in pipelines):
        for pipeline in pipelines:
            pipeline.horizons = PLOTTED


def evaluate(
    sources: Annotated[
        list[str], Argument(help="Drives, folders of drives, sets with human labels or boxes, or sets with true flow.")
    ],
    out: Annotated[Path | None, Option(help="Write a web page to this .html file, and its numbers beside it.")] = None,
    json_out: Annotated[Path | None, Option("--json", help="Write the scores to this file.")] = None,
    boxes: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A CSV file of human boxes for the drives, by frame.")
    ] = None,
    reference: Annotated[
        bool | None,
        Option(
            "--reference/--no-reference",
            "--teacher/--no-teacher",
            help="Check against the large segmenter, and download its backbone if need be.",
            show_default="for --out, --require and --compare, if it has been fetched",
        ),
    ] = None,
    reference_interval: Annotated[
        float, Option(min=0, max=3600, help="Seconds between the frames that the large segmenter labels.")
    ] = 0.5,
    require: Annotated[
        list[str] | None,
        Option(help="A limit that every drive must keep, such as people_found=90, or the exit status is 3."),
    ] = None,
    compare: Annotated[str, Option(help="Other weights, to be scored side by side.", show_default=False)] = "",
    horizons: o.Horizons = None,
    weights: o.Weights = "default",
    segmenter: o.Segmenter = "",
    labels: o.Labels = "",
    classes: o.ClassNames = None,
    road_classes: o.RoadClasses = None,
    moving_classes: o.MovingClasses = None,
    input_size: o.InputSize = "",
    input_mean: o.InputMean = (0, 0, 0),
    input_std: o.InputStd = (1, 1, 1),
    input_scale: o.InputScale = 1,
    bgr: o.Bgr = False,
    flow_weights: o.FlowWeights = "default",
    device: o.Device = "auto",
    backend: o.BackendName = "auto",
    topic: o.Topic = "",
    fps: o.Fps = 0,
    encoding: o.Encoding = "",
    bit_depth: o.BitDepth = 0,
    odom: o.Odom = "",
    camera_height: o.CameraHeight = 0,
    field_of_view: o.FieldOfView = 0,
    crop: o.Crop = (0, 0, 1, 1),
    mask: o.Mask = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Say whether the forecasts can be used on these drives, or score optical flow."""
    from f2mf_ros.datasets.flow_sets import find_flow_sets

    if out:
        if out.suffix.lower() not in (".html", ".htm"):
            raise F2MFError(f"--out names a web page, so it must end in .html, not {out.name}; --json saves the scores")
        if (json_out := json_out or out.with_suffix(".json")).resolve() == out.resolve():
            raise F2MFError(f"--out and --json both name {out}: give them different files")
    for path in filter(None, (out, json_out)):
        o.check_output(path, (*sources, boxes, mask, weights, compare, segmenter, labels, flow_weights), overwrite)

    flow_sets = [find_flow_sets(source) for source in sources]
    if any(flow_sets):
        from f2mf_ros.evaluation.table import format_flow_reports

        if out or require or compare or not all(flow_sets):
            raise F2MFError(
                "sets with true flow are scored with no other sources, and no --out, --require or --compare"
            )
        reports = _score_flow({k: v for sets in flow_sets for k, v in sets.items()}, flow_weights, device, backend)
        print(format_flow_reports(reports))
        if json_out:
            write_whole(json_out, json.dumps({"flow": reports}, indent=2).encode())
        return

    from f2mf_ros.evaluation.drive_boxes import check_box_file
    from f2mf_ros.evaluation.large import LargeReference
    from f2mf_ros.evaluation.report import full_report
    from f2mf_ros.evaluation.requirements import Requirement
    from f2mf_ros.evaluation.scores import DriveScores
    from f2mf_ros.evaluation.scoring import score
    from f2mf_ros.evaluation.sequences import find_material, open_parts
    from f2mf_ros.evaluation.table import format_report
    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.io.sources import open_source
    from f2mf_ros.runtime.pipeline import HORIZONS, Pipeline
    from f2mf_ros.system import processes

    if out:
        from f2mf_ros.evaluation.page import render_page  # now, so that a missing library costs no scores

    requirements = [Requirement.parse(text) for text in require or ()]
    names = find_material(sources, labels)
    if boxes:
        check_box_file(boxes, names)
    reading = ReadOptions(topic, fps, encoding, bit_depth, labels, odom, camera_height, field_of_view)
    own = o.segmenter_settings(
        segmenter, classes, road_classes, moving_classes, input_size, input_mean, input_std, input_scale, bgr, labels
    )
    if names_from_source := bool(labels and not classes):
        own["classes"] = next(open_source(names[0], reading)).label_names
    if (name := labels or segmenter or weights) == compare:
        raise F2MFError(f"--compare names the other weights, but both are {compare}")

    join_processes(device)
    open_pipeline = partial(Pipeline, horizons or HORIZONS, device, crop=crop, mask=mask, backend=backend)
    pipelines = {name: open_pipeline(weights, **own)} | ({compare: open_pipeline(compare)} if compare else {})
    if out and not horizons:
        _use_plotted_horizons(list(pipelines.values()))
    wanted = bool(out or compare or any(requirement.needs_reference for requirement in requirements))
    large = LargeReference(partial(open_pipeline, "large"), [weights, compare or weights], reference, wanted)

    def score_source(source: str) -> list[list[DriveScores]]:
        if names_from_source and next(open_source(source, reading)).label_names != own["classes"]:
            raise F2MFError(f"{source} does not name the classes of its labels as {names[0]} does: score it apart")
        return [
            score(list(pipelines.values()), part, large.for_material(part), reference_interval, on_frame=bar.update)
            for part in open_parts(source, reading, boxes)
        ]

    with processes.progress_bar(None, "scoring", "frame") as bar:
        results, failed = for_each(score_source, names)
    if not processes.leads():
        return
    rows = [row for parts in results.values() for row in parts]
    scores = dict(zip(pipelines, zip(*rows, strict=True), strict=True))
    report: dict[str, Any] = {"weights": weights, "topic": topic}
    report |= full_report(scores, failed, requirements, large.why_missing)
    print(format_report(report))
    if json_out:
        write_whole(json_out, json.dumps(report, indent=2).encode())
    if out:
        write_whole(out, render_page(report, scores))
        print(f"\nwrote {out} and {json_out}")
    if report["failed"]:
        failed = report["failed"]
        raise F2MFError(describe(failed, len(names)) if len(names) > 1 else failed[names[0]])
    if not all(check["met"] for check in report["requirements"]):
        raise Exit(REQUIREMENT_NOT_MET)
