"""The answer to "can I use this on my car?" for one drive, from its figures."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from f2mf_ros.evaluation.references import LARGE
from f2mf_ros.runtime.selfcheck import MARGIN

Report = dict[str, Any]

GOOD, CAUTION, POOR, UNKNOWN = "good", "caution", "poor", "unknown"
ANSWERS = {GOOD: "Yes", CAUTION: "With care", POOR: "No", UNKNOWN: "Cannot tell"}
WORST_FIRST = (POOR, CAUTION, UNKNOWN, GOOD)

# For each figure, the limits at which it calls for caution and at which it is poor.
FOUND = (90, 70)  # percent. A tracker bridges one miss in ten, but not one in three.
FALSE_ALARMS = (30, 120)  # a minute: one every other second, and two a second
STRAY = (25, 50)  # percent. At the second, most of what is marked is not there.
FAULTS = (0, 10)  # percent of the frames. Any fault leaves the planner blind for a moment.
MISPLACED = 0.5  # of a road user's height. A forecast this far off is beside a person, and half off a car.
FEWEST_FOR_POOR = 5  # sightings in a group; fewer can be one mistake of the reference
FEWEST_FOR_GOOD = 10  # sightings in all; with fewer, one miss in ten could not show
MOST_CLAUSES = 3  # in a sentence; the drive's row has the other figures


def rate(value: float, limits: tuple[float, float]) -> str:
    """The order of the two limits says whether more is better."""
    caution, poor = limits
    sign = 1 if poor > caution else -1
    return POOR if sign * value > sign * poor else CAUTION if sign * value > sign * caution else GOOD


def rate_found(group: Report) -> str:
    if not group["sightings"]:
        return UNKNOWN
    rating = rate(group["found"], FOUND)
    return CAUTION if rating == POOR and group["sightings"] < FEWEST_FOR_POOR else rating


def fault_percent(drive: Report) -> float:
    return 100 * sum(drive["faults"].values()) / max(1, drive["frames"])


def false_alarms(drive: Report) -> float | None:
    """A minute, in the groups that were checked. Stills have no duration, and so no rate."""
    rates = [group["false_alarms_per_minute"] for group in drive["road_users"].values() if group]
    return sum(rates) if rates and None not in rates else None


def farthest(horizons: list[Report]) -> Report | None:
    return max(horizons, key=lambda horizon: horizon["seconds"], default=None)


def _found(groups: dict[str, Report]) -> str:
    """Groups that share a reference name it once."""
    shares = defaultdict(list)
    for name, group in groups.items():
        source = "that large saw" if group["reference"] == LARGE else f"in the {group['reference']}"
        shares[source].append(f"{group['found']:.0f}% of the {name}")
    return " and ".join(f"{' and '.join(own)} {source}" for source, own in shares.items())


def _findings(drive: Report) -> Iterator[tuple[str, str]]:
    """Ratings, each with a clause that gives its reason."""
    if faults := drive["faults"]:
        count = f"{sum(faults.values())} of {drive['frames']} frames"
        yield rate(fault_percent(drive), FAULTS), f"{count} had a fault ({', '.join(faults)})"
    groups = {name: group for name, group in drive["road_users"].items() if group}
    if low := {name: group for name, group in groups.items() if rate_found(group) in (POOR, CAUTION)}:
        yield min(map(rate_found, low.values()), key=WORST_FIRST.index), f"it found only {_found(low)}"
    if (alarms := false_alarms(drive)) is not None:
        yield rate(alarms, FALSE_ALARMS), f"it raised {alarms:.0f} false alarms a minute"
    for name, group in groups.items():
        if alarms is None and group["stray"] is not None:
            yield rate(group["stray"], STRAY), f"{group['stray']:.0f}% of what it marked as {name} was something else"
        if not (forecast := farthest(group["forecasts"])):
            continue
        if rate_found(forecast) == POOR and rate_found(group) != POOR:
            yield CAUTION, f"its {forecast['seconds']:g} s forecast had only {forecast['found']:.0f}% of the {name}"
        elif (error := forecast["position_error"]) and error["median"] > MISPLACED:
            yield CAUTION, f"it forecast {name} {error['median']:.1f} of their height from where they went"
    if horizon := farthest(drive["horizons"]):
        ours, copy = (horizon["methods"][method]["all"] or 0 for method in ("forecast", "copy last"))
        if ours < copy - MARGIN:
            yield CAUTION, f"its {horizon['seconds']:g} s forecast was worse than the present map left as it is"


def _listed(clauses: list[str]) -> str:
    return " and ".join(clauses) if len(clauses) < 3 else f"{', '.join(clauses[:-1])}, and {clauses[-1]}"


def judge(drive: Report) -> dict[str, str]:
    """A rating and one sentence. Only a reference other than the model itself can make a drive good."""
    findings = list(_findings(drive))
    poor, caution = ([clause for rating, clause in findings if rating == wanted] for wanted in (POOR, CAUTION))
    groups = drive["road_users"]
    sightings = sum(group["sightings"] for group in groups.values() if group)
    unchecked = [name for name, group in groups.items() if not group]
    if poor:
        rating, clauses = POOR, poor + caution
    elif drive["unscored"]:
        rating, clauses = UNKNOWN, [drive["unscored"]]
    elif len(unchecked) == len(groups):
        rating, clauses = UNKNOWN, ["there was nothing to check the road users against", *caution]
    elif caution:
        rating, clauses = CAUTION, caution
    elif sightings < FEWEST_FOR_GOOD:
        rating, clauses = UNKNOWN, [f"road users were sighted too seldom ({sightings} of the {FEWEST_FOR_GOOD} needed)"]
    else:
        seen = {name: group for name, group in groups.items() if group and group["sightings"]}
        rating, clauses = UNKNOWN if unchecked else GOOD, [f"it found {_found(seen)}"]
        clauses += [f"no {name} came into view" for name, group in groups.items() if group and not group["sightings"]]
        clauses += [f"there was nothing to check the {name} against" for name in unchecked]
    return {"rating": rating, "sentence": f"{ANSWERS[rating]}: {'; '.join(clauses[:MOST_CLAUSES])}."}


def judge_all(drives: list[Report], unreadable: int = 0) -> dict[str, str]:
    """The worst rating of any drive, and a sentence that counts the drives of each."""
    counts = Counter(drive["verdict"]["rating"] for drive in drives) + Counter({UNKNOWN: unreadable})
    ratings, total = [rating for rating in WORST_FIRST if counts[rating]], sum(counts.values())
    noun = "drive" if all(drive["seconds"] for drive in drives) else "source"
    if len(ratings) == 1:
        sentence = f"{ANSWERS[ratings[0]]}, on {f'this {noun}' if total == 1 else f'all {total} {noun}s'}."
    else:
        first, *others = (f"{ANSWERS[rating].lower()} on {counts[rating]}" for rating in ratings)
        sentence = f"{_listed([f'{first} of {total} {noun}s', *others]).capitalize()}."
    return {"rating": ratings[0], "sentence": sentence}
