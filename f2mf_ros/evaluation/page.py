"""A report as one self-contained web page."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, StrictUndefined

from f2mf_ros.evaluation import plots, verdict
from f2mf_ros.evaluation.moments import worst_of_all
from f2mf_ros.evaluation.report import models_of
from f2mf_ros.evaluation.scores import DriveScores
from f2mf_ros.system.resources import SHARE

LIMITS = {
    "LOW_IOU": 30,  # percent. Below this, a class of road user is more often wrong than right by over two to one.
    "STRETCHES_SHOWN": 20,
    "LEGEND_CLASSES": 32,
}
_FROM_VERDICT = (
    "ANSWERS",
    "FALSE_ALARMS",
    "FAULTS",
    "STRAY",
    "false_alarms",
    "farthest",
    "fault_percent",
    "rate",
    "rate_found",
)


def _embedded(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(data).decode()}"


def _number(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def render_page(report: dict[str, Any], scores: Mapping[str, Sequence[DriveScores]]) -> bytes:
    """`scores` is what the report was made from, by the model's name. It has the pictures and the colours."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"embedded": _embedded, "number": _number}
    environment.globals |= LIMITS | {name: getattr(verdict, name) for name in _FROM_VERDICT} | {"plots": plots}
    drives = report["drives"]
    page = environment.from_string((SHARE / "config" / "report.html").read_text("utf-8")).render(
        report=report,
        models=models_of(report),
        worst_first=sorted(range(len(drives)), key=lambda i: verdict.WORST_FIRST.index(drives[i]["verdict"]["rating"])),
        names={drive["source"]: drive["name"] for drive in drives},
        references={group["reference"] for drive in drives for group in drive["road_users"].values() if group},
        legends={name: own[0].model_classes for name, own in scores.items()},
        strips={
            name: [moment.strip for moment in worst_of_all(drive.moments for drive in own)]
            for name, own in scores.items()
        },
    )
    return page.encode(errors="replace")  # A file's name may hold bytes that are not UTF-8.
