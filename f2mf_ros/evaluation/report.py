"""Scores as the plain data that the JSON file, the page and the terminal show. docs/evaluating.md lists its keys."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from f2mf_ros.evaluation.moments import worst_of_all
from f2mf_ros.evaluation.requirements import Requirement
from f2mf_ros.evaluation.scores import DriveScores, summarise
from f2mf_ros.evaluation.verdict import judge, judge_all


def _names(drives: Sequence[DriveScores]) -> list[str]:
    """Each source's path below the folder that they all share."""
    paths = [Path(os.path.abspath(os.path.expanduser(drive.source))) for drive in drives]
    shared = os.path.commonpath([path.parent for path in paths])
    names = (str(path.relative_to(shared)) for path in paths)
    return [f"{name}, {drive.part}" if drive.part else name for name, drive in zip(names, drives, strict=True)]


def drive_report(drive: DriveScores, name: str) -> dict[str, Any]:
    figures = {
        "time_of_day": drive.part or None,
        "unscored": drive.unscored or None,
        **drive.log.report(),
        **summarise([drive]),
        "worst": [moment.report() for moment in drive.moments],
    }
    return {"name": name, "source": drive.source, "verdict": judge(figures), **figures}


def model_report(name: str, drives: Sequence[DriveScores], unreadable: int = 0) -> dict[str, Any]:
    """One model on all the drives. `unreadable` counts the sources that gave no scores at all."""
    rows = [drive_report(*each) for each in zip(drives, _names(drives), strict=True)]
    return {
        "name": name,
        "verdict": judge_all(rows, unreadable),
        "drives": rows,
        **summarise(drives),
        "worst": [moment.report() for moment in worst_of_all(drive.moments for drive in drives)],
    }


def full_report(
    scores: Mapping[str, Sequence[DriveScores]],
    unreadable: Mapping[str, str],
    requirements: Sequence[Requirement],
    why_no_reference: str,
) -> dict[str, Any]:
    """`scores` has the drives of one model, or of two. The requirements are for the first."""
    first, *others = (model_report(name, drives, len(unreadable)) for name, drives in scores.items())
    unscored = {
        row["source"]: row["unscored"] for model in (*others, first) for row in model["drives"] if row["unscored"]
    }
    scored = [row for row in first["drives"] if not row["unscored"]]
    return {
        "sources": list(dict.fromkeys(row["source"] for row in scored)),
        "failed": {**unreadable, **unscored},
        "missing_reference": why_no_reference if not all(all(row["road_users"].values()) for row in scored) else "",
        "requirements": [requirement.check(first["drives"]) for requirement in requirements],
        **first,
        "compared": others[0] if others else None,
    }


def models_of(report: dict[str, Any]) -> list[dict[str, Any]]:
    return [report, report["compared"]] if report["compared"] else [report]
