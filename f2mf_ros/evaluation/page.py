"""A report as one self-contained web page."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, StrictUndefined

from f2mf_ros.classes import Classes
from f2mf_ros.evaluation import plots
from f2mf_ros.system.resources import SHARE


def _embedded(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(data).decode()}"


def render_page(report: dict[str, Any], classes: Classes, jpegs: Sequence[bytes]) -> bytes:
    """`jpegs` has a picture for each of the report's worst moments."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"embedded": _embedded, "score": lambda value: "-" if value is None else f"{value:.1f}"}
    template = environment.from_string((SHARE / "config" / "report.html").read_text("utf-8"))
    # A file's name may hold bytes that are not UTF-8.
    return template.render(report, classes=classes, jpegs=jpegs, plots=plots).encode(errors="replace")
