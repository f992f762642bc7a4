"""What became of one group of road users: found, missed, falsely reported, and forecast to the right place."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

DISTANCES = (0, 10, 20, 40, math.inf)  # metres. Each band doubles, as the error of a range from one camera does.


class PositionError(NamedTuple):
    forecast: float
    standing_still: float  # of the position at the time of the forecast


class Sighting(NamedTuple):
    """One road user of the reference in one frame, and what a map of that frame made of it."""

    found: bool
    distance: float | None  # metres
    in_heights: PositionError | None = None  # in the picture, as a share of the road user's height
    in_metres: PositionError | None = None


@dataclass
class GroupScores:
    reference: str
    frames: int = 0  # that were checked
    seconds: float = 0.0  # one frame interval for each of them; none for stills
    false_alarms: float = 0.0  # tracks, each by the share of its life that was checked and false
    marked_pixels: int = 0
    stray_pixels: int = 0
    sightings: defaultdict[float, list[Sighting]] = field(default_factory=lambda: defaultdict(list))  # by horizon

    def add(self, other: "GroupScores") -> None:
        for name in ("frames", "seconds", "false_alarms", "marked_pixels", "stray_pixels"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for horizon, sightings in other.sightings.items():
            self.sightings[horizon] += sightings

    def report(self) -> dict[str, Any]:
        return {
            "reference": self.reference,
            "frames": self.frames,
            **_by_distance(self.sightings.get(0, []), False),
            "stray": round(100 * self.stray_pixels / self.marked_pixels, 2) if self.marked_pixels else None,
            "false_alarms_per_minute": round(60 * self.false_alarms / self.seconds, 2) if self.seconds else None,
            "forecasts": [
                {"seconds": horizon, **_by_distance(self.sightings[horizon], True)}
                for horizon in sorted(self.sightings)
                if horizon
            ],
        }


def _by_distance(sightings: Sequence[Sighting], forecast: bool) -> dict[str, Any]:
    bands = []
    for near, far in pairwise(DISTANCES):
        if within := [s for s in sightings if s.distance is not None and near <= s.distance < far]:
            name = f"{near} to {far} m" if far < math.inf else f"over {near} m"
            bands.append({"distance": name, **_summary(within, forecast)})
    return {**_summary(sightings, forecast), "by_distance": bands}


def _summary(sightings: Sequence[Sighting], forecast: bool) -> dict[str, Any]:
    count, found = len(sightings), sum(sighting.found for sighting in sightings)
    summary: dict[str, Any] = {
        "sightings": count,
        "missed": count - found,
        "found": round(100 * found / count, 2) if count else None,
    }
    if forecast:
        summary["position_error"] = _errors([s.in_heights for s in sightings if s.in_heights])
        summary["position_error_m"] = _errors([s.in_metres for s in sightings if s.in_metres])
    return summary


def _errors(errors: Sequence[PositionError]) -> dict[str, float] | None:
    if not errors:
        return None
    forecast, still = np.transpose(errors)
    figures = {"median": np.median(forecast), "p90": np.percentile(forecast, 90), "standing_still": np.median(still)}
    return {"count": len(errors)} | {name: round(float(value), 3) for name, value in figures.items()}
