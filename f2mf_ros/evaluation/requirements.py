"""`--require`: limits that every drive's figures must keep."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.verdict import Report, false_alarms, farthest, fault_percent

AT_LEAST, AT_MOST = ">=", "<="


class Unmeasured(Exception):
    """The drive lacks what the figure is measured against."""


def _groups(drive: Report, names: tuple[str, ...] = ()) -> list[Report]:
    groups = [drive["road_users"][name] for name in names or drive["road_users"]]
    if not all(groups):
        raise Unmeasured("it has no reference: give --boxes, or --reference")
    return groups


def _horizon(horizons: list[Report]) -> Report:
    if (horizon := farthest(horizons)) is None:
        raise Unmeasured("no forecast was scored")
    return horizon


def _found(name: str, drive: Report) -> float | None:
    return _groups(drive, (name,))[0]["found"]


def _forecast_found(name: str, drive: Report) -> float | None:
    return _horizon(_groups(drive, (name,))[0]["forecasts"])["found"]


def _false_alarms(drive: Report) -> float:
    _groups(drive)
    if (rate := false_alarms(drive)) is None:
        raise Unmeasured("stills have no duration")
    return rate


def _position_error(key: str, drive: Report) -> float | None:
    """Of the group that has the larger one."""
    forecasts = [_horizon(group["forecasts"]) for group in _groups(drive)]
    if not any(forecast[key] for forecast in forecasts) and any(forecast["sightings"] for forecast in forecasts):
        raise Unmeasured("no road user was followed that long" + " in metres" * key.endswith("_m"))
    return max((forecast[key]["median"] for forecast in forecasts if forecast[key]), default=None)


def _segmenter(key: str, drive: Report) -> float | None:
    if not (present := drive["present"] or drive["teacher_agreement"]):
        raise Unmeasured("it has no human labels: give --reference")
    return present[key]


def _gain(drive: Report) -> float:
    methods = _horizon(drive["horizons"])["methods"]
    return (methods["forecast"]["all"] or 0) - (methods["flow warp"]["all"] or 0)


# A figure is None for a drive in which no such road user came into view.
FIGURES: dict[str, tuple[str, Callable[[Report], float | None]]] = {
    "people_found": (AT_LEAST, partial(_found, "people")),
    "vehicles_found": (AT_LEAST, partial(_found, "vehicles")),
    "people_forecast": (AT_LEAST, partial(_forecast_found, "people")),
    "vehicles_forecast": (AT_LEAST, partial(_forecast_found, "vehicles")),
    "false_alarms": (AT_MOST, _false_alarms),
    "position_error": (AT_MOST, partial(_position_error, "position_error")),
    "position_error_m": (AT_MOST, partial(_position_error, "position_error_m")),
    "faults": (AT_MOST, fault_percent),
    "miou": (AT_LEAST, partial(_segmenter, "all")),
    "calibration_error": (AT_MOST, partial(_segmenter, "calibration_error")),
    "gain_over_flow_warp": (AT_LEAST, _gain),
}
NEED_NO_REFERENCE = ("faults", "gain_over_flow_warp")


@dataclass(frozen=True)
class Requirement:
    figure: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """From `people_found=90`, or `people_found>=90`."""
        match = re.fullmatch(r"\s*([\w-]+)\s*([<>]?=)\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*%?\s*", text)
        if not match or not math.isfinite(float(match[3])):
            raise F2MFError(f"--require takes a figure and its limit, such as people_found=90, not {text!r}")
        if (figure := match[1].lower().replace("-", "_")) not in FIGURES:
            raise F2MFError(f"--require knows no figure {match[1]!r}: choose from {', '.join(FIGURES)}")
        if match[2] not in ("=", FIGURES[figure][0]):
            raise F2MFError(f"--require {text!r} points the wrong way: write {figure}={match[3]}")
        return cls(figure, float(match[3]))

    @property
    def needs_reference(self) -> bool:
        return self.figure not in NEED_NO_REFERENCE

    def check(self, drives: list[Report]) -> dict[str, Any]:
        """What could not be measured counts as a failure, so that a run never passes for lack of evidence."""
        direction, read = FIGURES[self.figure]
        failures, measured = [], False
        for drive in drives:
            try:
                value = read(drive)
            except Unmeasured as cause:
                failures.append(f"{drive['name']} could not be measured, as {cause}")
                continue
            if value is not None:
                measured = True
                if value < self.limit if direction == AT_LEAST else value > self.limit:
                    failures.append(f"{drive['name']} has {value:.4g}")
        if not (measured or failures):
            failures.append("no drive has such a road user in view")
        return {"requirement": f"{self.figure} {direction} {self.limit:g}", "met": not failures, "failures": failures}
