"""A report as text for the terminal."""

from collections.abc import Iterator
from typing import Any

from tabulate import tabulate

from f2mf_ros.evaluation.report import models_of
from f2mf_ros.evaluation.verdict import farthest


def _table(columns: dict[str, dict[str, Any]]) -> str:
    names = next(iter(columns.values()))["classes"]
    rows = [
        ["all classes", *(scores["all"] for scores in columns.values())],
        ["moving objects", *(scores["moving"] for scores in columns.values())],
        *([name, *(scores["classes"][name] for scores in columns.values())] for name in names),
    ]
    return tabulate(rows, ["mIoU", *columns], floatfmt=".1f", missingval="-")


def _found(group: dict[str, Any] | None) -> str:
    if not group:
        return "not checked"
    found = f"{group['found']:.1f}% of {group['sightings']}" if group["sightings"] else "none in view"
    return f"{found} ({group['reference']})"


def _false_alarms(group: dict[str, Any] | None) -> str:
    if group and group["false_alarms_per_minute"] is not None:
        return f"{group['false_alarms_per_minute']:.0f} a minute"
    return f"{group['stray']:.1f}% stray" if group and group["stray"] is not None else "-"


def _position_error(group: dict[str, Any] | None) -> str:
    forecast = farthest(group["forecasts"]) if group else None
    if not (forecast and forecast["position_error"]):
        return "-"
    key, unit = ("position_error_m", "m") if forecast["position_error_m"] else ("position_error", "heights")
    return f"{forecast[key]['median']:.2f} {unit} at {forecast['seconds']:g} s"


def _drives(model: dict[str, Any]) -> Iterator[str]:
    rows = [
        [drive["name"], name, _found(group), _false_alarms(group), _position_error(group)]
        for drive in model["drives"]
        for name, group in drive["road_users"].items()
        if group
    ]
    if rows:
        yield tabulate(rows, ["", "", "found (reference)", "false alarms", "position error"], disable_numparse=True)
    verdicts = (f"{drive['name']}: {drive['verdict']['sentence']}" for drive in model["drives"])
    yield "\n".join([f"Can I use {model['name']} on my car? {model['verdict']['sentence']}", *verdicts])


def _maps(model: dict[str, Any]) -> Iterator[str]:
    for key, reference in (("present", "human labels"), ("teacher_agreement", "large")):
        if present := model[key]:
            title = f"The present against {reference}, {present['frames']} frames"
            yield f"{title}, calibration error {present['calibration_error']:.3f}\n{_table({'segmenter': present})}"
    human = model["against"] == "human labels"
    if not model["horizons"]:
        if human:
            yield "No forecast was scored. If these frames are one sequence, give its rate with --fps."
        return
    yield "Against human labels." if human else "Self-consistency, not accuracy: against the model's own later maps."
    for horizon in model["horizons"]:
        title = f"{horizon['seconds']:g} s ahead, {horizon['frames']} frames"
        title += f", calibration error {horizon['calibration_error']:.3f}" if human else ""
        yield f"{title}\n{_table(horizon['methods'])}"


def format_report(report: dict[str, Any]) -> str:
    """The verdicts come last, where a terminal still shows them."""
    models, parts = models_of(report), []
    for model in models:
        maps = list(_maps(model))
        parts += [f"== {model['name']} ==", *maps] if maps and len(models) > 1 else maps
    for model in models:
        parts += _drives(model)
    if report["missing_reference"]:
        parts.append(report["missing_reference"])
    if checks := report["requirements"]:
        outcomes = ("met" if check["met"] else f"NOT met: {'; '.join(check['failures'])}" for check in checks)
        parts.append("\n".join(f"{c['requirement']} is {outcome}" for c, outcome in zip(checks, outcomes, strict=True)))
    return "\n\n".join(parts)


def format_flow_reports(reports: dict[str, dict[str, Any]]) -> str:
    parts = []
    for source, report in reports.items():
        rows = [[name, *errors.values()] for name, errors in report["methods"].items()]
        table = tabulate(rows, ["", "endpoint, pixels", "angular, degrees", "outliers, %"], floatfmt=".2f")
        parts.append(f"{source}: errors against the true flow of {report['pairs']} pairs\n{table}")
    return "\n\n".join(parts)
