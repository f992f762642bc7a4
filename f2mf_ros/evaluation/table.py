"""A report as text for the terminal."""

from typing import Any

from tabulate import tabulate


def _table(columns: dict[str, dict[str, Any]]) -> str:
    names = next(iter(columns.values()))["classes"]
    rows = [
        ["all classes", *(scores["all"] for scores in columns.values())],
        ["moving objects", *(scores["moving"] for scores in columns.values())],
        *([name, *(scores["classes"][name] for scores in columns.values())] for name in names),
    ]
    return tabulate(rows, ["mIoU", *columns], floatfmt=".1f", missingval="-")


def format_report(report: dict[str, Any]) -> str:
    human = report["present"] is not None
    parts = [
        "Against human labels." if human else "Self-consistency: against the segmentation of the frame that came later."
    ]
    if human:
        parts.append(f"The present, {report['present']['frames']} frames\n{_table({'segmenter': report['present']})}")
    if agreement := report["teacher_agreement"]:
        parts.append(f"Agreement with the teacher, {agreement['frames']} frames\n{_table({'segmenter': agreement})}")
    for horizon in report["horizons"]:
        title = f"{horizon['seconds']:g} s ahead, {horizon['frames']} frames"
        title += f", calibration error {horizon['calibration_error']:.3f}"
        parts.append(f"{title}\n{_table(horizon['methods'])}")
    if not report["horizons"]:
        parts.append("No forecast was scored. If these frames are one sequence, give its rate with --fps.")
    return "\n\n".join(parts)


def format_flow_reports(reports: dict[str, dict[str, Any]]) -> str:
    parts = []
    for source, report in reports.items():
        rows = [[name, *errors.values()] for name, errors in report["methods"].items()]
        table = tabulate(rows, ["", "endpoint, pixels", "angular, degrees", "outliers, %"], floatfmt=".2f")
        parts.append(f"{source}: errors against the true flow of {report['pairs']} pairs\n{table}")
    return "\n\n".join(parts)
