"""Comparing one model's maps and tracks with the road users of a reference, frame by frame."""

import math
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.evaluation.moments import FALSE_ALARM, MISPLACED, MISSED, Moment, StripDrawer, worst_of_drive
from f2mf_ros.evaluation.references import (
    OWN_MAP,
    Edges,
    Reference,
    RoadUser,
    group_mask,
    group_of,
    is_large_enough,
    window,
)
from f2mf_ros.evaluation.road_user_scores import GroupScores, PositionError, Sighting
from f2mf_ros.evaluation.scores import DriveScores
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.runtime.matching import MOST_PENDING
from f2mf_ros.runtime.results import Forecast, Result
from f2mf_ros.scene import Object, Scene
from f2mf_ros.scene.tracks import overlaps

SAME_BOX = 0.3  # the intersection over union from which a track is taken to be of a road user
SUPPORTED = 0.25  # of a track's pixels. With fewer on a road user of its group, it is a false alarm.
SHORTEST_ALARM_S = 0.25  # A planner does not act on a track that is gone sooner. Its pixels still count as stray.


class Arrival(NamedTuple):
    """A forecast whose frame has come."""

    origin: Result
    forecast: Forecast


def match_tracks(users: Sequence[RoadUser], objects: Sequence[Object]) -> dict[RoadUser, int]:
    """The id of each road user's track, if it has one. The pairs that overlap most are made first."""
    ious = overlaps(*(np.reshape([each.box for each in side], (-1, 4)) for side in (users, objects)))
    pairs = [(ious[i, j], user, seen.id) for i, user in enumerate(users) for j, seen in enumerate(objects)]
    matched: dict[RoadUser, int] = {}
    for overlap, user, track in sorted(pairs, key=lambda pair: -pair[0]):
        if overlap >= SAME_BOX and user not in matched and track not in matched.values():
            matched[user] = track
    return matched


def _foot(box: Edges) -> np.ndarray:
    return np.array([(box[0] + box[2]) / 2, box[3]])


def _ground_point(user: RoadUser, scene: Scene | None) -> np.ndarray | None:
    """As measured, or else where the middle of its box's lower edge meets the ground."""
    if user.position is not None:
        return np.array(user.position)
    points = scene.ground_points(_foot(user.box)[None] - 0.5) if scene else None
    return None if points is None or np.isnan(points).any() else points[0]


def _distance(point: np.ndarray | None) -> float | None:
    return None if point is None else math.hypot(*point)


class RoadUserScorer:
    """For one unbroken stretch, or one still. It counts into `scores`."""

    def __init__(self, scores: DriveScores, file: str = "") -> None:
        self._scores, self._classes, self._file = scores, scores.model_classes, file
        self._longest = max(scores.horizons)
        self._strips = StripDrawer(self._longest, self._classes.colors)
        self._movements: deque[tuple[int, np.ndarray | None]] = deque(maxlen=MOST_PENDING)
        self._frames = self._first_stamp = 0
        self._checked: Counter[str] = Counter()  # frames, by group
        self._lives: Counter[int] = Counter()  # frames in view, by track
        self._false: list[tuple[str, int]] = []  # a group and a track, for each frame in which the track was false

    def add(self, frame: Frame, result: Result, references: Mapping[str, Reference], due: Sequence[Arrival]) -> None:
        """Call with every frame that entered the history. `references` is empty for one that is not checked."""
        self._result, self._size = result, result.present.layout.size
        self._first_stamp = self._first_stamp if self._frames else frame.stamp_ns
        self._frames += 1
        self._strips.add(frame)
        self._scene = scene = None if self._file else result.scene
        objects = [seen for seen in scene.objects() if seen.visible] if scene else []
        self._movements.append((frame.stamp_ns, scene.movement if scene else None))
        self._lives.update(seen.id for seen in objects)
        for group, reference in references.items():
            own = [seen for seen in objects if group_of(seen.class_name, self._classes) == group]
            if reference.kind == OWN_MAP:  # It can show a misplaced forecast, but no figure may rest on it.
                counts = GroupScores(OWN_MAP)
            else:
                counts = self._scores.road_users.setdefault(group, GroupScores(reference.kind))
                self._count_strays(counts, group, reference, own)
            tracks = match_tracks(reference.users, own)
            for user in reference.required(self._size):
                self._count_user(counts, user, tracks.get(user), due)
            for arrival in due:
                counts.sightings.setdefault(arrival.forecast.horizon, [])

    def finish(self) -> None:
        """Counts the false alarms, now that each track's life is known.

        A false track counts once however long it lasts. So does a short one that is only caught by chance when few
        frames are checked, on average: each false frame counts for its share of the track's life.
        """
        for group, frames in self._checked.items():
            self._scores.road_users[group].seconds += frames * self._interval
        for group, track in self._false:
            if self._has_lasted(track):
                self._scores.road_users[group].false_alarms += 1 / self._lives[track]

    @property
    def _interval(self) -> float:
        """The mean seconds from frame to frame."""
        return (self._result.stamp_ns - self._first_stamp) / NS_PER_S / max(1, self._frames - 1)

    def _has_lasted(self, track: int) -> bool:
        return self._lives[track] * self._interval >= SHORTEST_ALARM_S

    def _count_strays(self, counts: GroupScores, group: str, reference: Reference, objects: list[Object]) -> None:
        marked = group_mask(self._result.labels, self._classes, group)
        stray = marked & ~reference.allowed(self._size)
        self._checked[group] += 1
        counts.frames += 1
        counts.marked_pixels += int(np.count_nonzero(marked))
        counts.stray_pixels += int(np.count_nonzero(stray))
        for seen in objects:
            pixels, wrong = (np.count_nonzero(mask[window(seen.box)]) for mask in (marked, stray))
            if is_large_enough(seen.box, self._size) and wrong > (1 - SUPPORTED) * pixels:
                self._false.append((group, seen.id))
                if self._has_lasted(seen.id):
                    moment = self._moment(FALSE_ALARM, RoadUser(group, seen.box), reference.kind, wrong / pixels)
                    self._offer(replace(moment, distance=_distance(seen.position)), self._result.labels)

    def _count_user(self, counts: GroupScores, user: RoadUser, track: int | None, due: Sequence[Arrival]) -> None:
        point = _ground_point(user, self._scene)
        distance, coverage = _distance(point), user.coverage(self._result.labels, self._classes)
        counts.sightings[0].append(Sighting(found_now := coverage >= user.least_coverage, distance))
        if not found_now:
            moment = self._moment(MISSED, user, counts.reference, 1 - coverage)
            self._offer(replace(moment, distance=distance), self._result.labels)
        for origin, forecast in due:
            coverage = user.coverage(forecast.labels, self._classes)
            sighting = Sighting(coverage >= user.least_coverage, distance)
            then, foreseen = (
                next((o for o in objects if o.id == track), None) for objects in (origin.objects, forecast.objects)
            )
            if then and foreseen:
                height = user.box[3] - user.box[1]
                in_heights = PositionError(
                    *(math.dist(_foot(o.box), _foot(user.box)) / height for o in (foreseen, then))
                )
                in_metres = self._error_in_metres(user, point, origin, then, foreseen)
                sighting = sighting._replace(in_heights=in_heights, in_metres=in_metres)
                if found_now and not sighting.found and forecast.horizon == self._longest:
                    moment = self._moment(MISPLACED, user, counts.reference, 1 - coverage, origin)
                    moment = replace(moment, horizon=forecast.horizon, distance=distance)
                    self._offer(moment, forecast.labels, foreseen.box)
            if forecast.horizon:
                counts.sightings[forecast.horizon].append(sighting)

    def _error_in_metres(
        self, user: RoadUser, point: np.ndarray | None, origin: Result, then: Object, foreseen: Object
    ) -> PositionError | None:
        """Forecasts are in the vehicle's frame at their origin, so the true point is carried back into that frame."""
        feet_hidden = user.position is None and user.box[3] >= self._size[0] - 1
        if point is None or feet_hidden or then.position is None or foreseen.position is None:
            return None
        for stamp, movement in reversed(self._movements):
            if stamp <= origin.stamp_ns:
                break
            if movement is None:
                return None
            point = movement[:2, :2] @ point + movement[:2, 3]
        return PositionError(math.dist(foreseen.position, point), math.dist(then.position, point))

    def _moment(self, kind: str, user: RoadUser, reference: str, wrong: float, origin: Result | None = None) -> Moment:
        stamp = (origin or self._result).stamp_ns
        seconds = self._scores.log.seconds_at(stamp)
        return Moment(kind, user, reference, self._size, self._scores.source, self._file, stamp, seconds, wrong)

    def _offer(self, moment: Moment, labels: np.ndarray, forecast_box: Edges | None = None) -> None:
        """Draws the moment only if it is among the worst so far."""
        self._scores.moments = worst_of_drive([*self._scores.moments, moment])
        if any(kept is moment for kept in self._scores.moments):
            inside, outline = labels[window(moment.user.box)], moment.user.outline
            label = int(np.bincount(inside.ravel() if outline is None else inside[outline]).argmax())
            moment.labelled = "unlabelled" if label == UNLABELLED else self._classes.names[label]
            moment.strip = self._strips.draw(moment, labels, forecast_box)
