"""All that was counted on one drive, for one model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from f2mf_ros.classes import Classes
from f2mf_ros.evaluation.left_out import DriveLog
from f2mf_ros.evaluation.map_scores import HorizonScores, PresentScores
from f2mf_ros.evaluation.moments import Moment
from f2mf_ros.evaluation.references import GROUPS, HUMAN_LABELS, LARGE
from f2mf_ros.evaluation.road_user_scores import GroupScores


@dataclass
class DriveScores:
    source: str
    part: str  # the time of day, where a set of stills is divided by it
    model_classes: Classes
    classes: Classes  # those that forecasts are scored in
    human: bool  # whether forecasts are scored against human labels
    horizons: dict[float, HorizonScores]
    present: dict[str, PresentScores] = field(default_factory=dict)  # by reference
    road_users: dict[str, GroupScores] = field(default_factory=dict)  # by group
    moments: list[Moment] = field(default_factory=list)
    log: DriveLog = field(default_factory=DriveLog)
    unscored: str = ""  # why nothing could be scored


def summarise(drives: Sequence[DriveScores]) -> dict[str, Any]:
    """The figures of one drive, or of several together. Counts against different references are never added up."""
    first = next((drive for drive in drives if not drive.unscored), drives[0])
    horizons = {horizon: HorizonScores() for horizon in first.horizons}
    for drive in drives:
        if (drive.human, drive.classes) == (first.human, first.classes):
            for horizon, scores in drive.horizons.items():
                horizons[horizon].add(scores)
    return {
        "against": HUMAN_LABELS if first.human else "self-consistency",
        "road_users": {group: _road_users(drives, group) for group in GROUPS},
        "present": _present(drives, HUMAN_LABELS),
        "teacher_agreement": _present(drives, LARGE),
        "horizons": [
            {"seconds": horizon, **scores.report(first.classes)}
            for horizon, scores in horizons.items()
            if scores.methods
        ],
    }


def _present(drives: Sequence[DriveScores], reference: str) -> dict[str, Any] | None:
    parts = [drive.present[reference] for drive in drives if reference in drive.present]
    if len({part.classes for part in parts}) != 1:
        return None
    total = PresentScores(parts[0].classes)
    for part in parts:
        total.add(part)
    return total.report()


def _road_users(drives: Sequence[DriveScores], group: str) -> dict[str, Any] | None:
    parts = [drive.road_users[group] for drive in drives if group in drive.road_users]
    if len({part.reference for part in parts}) != 1:
        return None
    total = GroupScores(parts[0].reference)
    for part in parts:
        total.add(part)
    return total.report()
