"""Tracks: a constant-velocity Kalman filter on the ground for each road user, and the matching of instances to them."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from f2mf_ros.scene.categories import GROUND, VEHICLE, Categories
from f2mf_ros.scene.egomotion import Step
from f2mf_ros.scene.instances import Instances, shared_areas
from f2mf_ros.scene.lens import NOWHERE, View, at_unit_range, turn_matrix
from f2mf_ros.scene.measurements import Movements, Ranges

LEAST_OVERLAP = 0.1  # IoU of widened boxes, for an instance to continue a track
BOX_MARGIN = (3.0, 0.1)  # pixels and a share of the height, by which they are widened
HIDDEN_SECONDS = 1.5  # how long a track lives on behind something, at most as long as it was seen
MISSED_SECONDS = 0.35  # the same where nothing hides it
SIDE_MARGIN = 0.01  # of the width of the view
CLASS_SECONDS, SHAPE_SECONDS = 1.0, 0.2  # smoothing
ERROR_PERSISTENCE = 0.3  # seconds over which the errors of measured positions are much the same
PARKED_ERROR = 0.15  # of our own velocity, which a parked vehicle may seem to have
MOVING_SPREAD = 12.0  # m/s: that of the velocities of moving vehicles, times the odds that a vehicle is parked
PARTLY_HIDDEN = 0.6  # of a track's width. A narrower instance is going behind something, and counts for less.
SLID_ERRORS, SLID_METRES = 3.0, 1.5  # A measurement this many range errors plus metres away is of something else.
FOOT_WANDER = 0.2  # of an instance's width: how far its nearest point strays between frames

EDGES = np.array([[1, 0, 0, 0], [0.5, 0, 0.5, 0], [0, 0, 1, 0], [0.5, 0, 0.5, 0]])  # x of the middle of each edge


class Tracks(NamedTuple):
    """The first axis of each field runs over the tracks. Metres are from the camera, in the vehicle's axes.

    A step makes new arrays, so a result that holds these never changes.
    """

    ids: np.ndarray
    votes: np.ndarray  # NxK: the share of each class, over time
    state: np.ndarray  # Nx4: the position of the middle of its near side, and its velocity over the ground
    covariance: np.ndarray  # Nx4x4
    range_error: np.ndarray  # metres of error that lasts from frame to frame, and that filtering does not lessen
    edges: np.ndarray  # Nx4x3: the middle of the left, top, right and bottom edge of its box, from its position
    base: np.ndarray  # Nx3x2: its left end, nearest point and right end on the ground, from its position
    height: np.ndarray
    seen_for: np.ndarray  # seconds
    missed_for: np.ndarray

    def take(self, which: np.ndarray) -> "Tracks":
        return Tracks(*(field[which] for field in self))

    @property
    def labels(self) -> np.ndarray:
        return self.votes.argmax(1)


def no_tracks(classes: int) -> Tracks:
    shapes = ((), (classes,), (4,), (4, 4), (), (4, 3), (3, 2), (), (), ())
    return Tracks(*(np.zeros((0, *shape)) for shape in shapes))


def boxes_at(tracks: Tracks, positions: np.ndarray, view: View, turn: float = 0.0) -> np.ndarray:
    """Nx4 boxes, clipped to the view, of the tracks at these positions from a camera that has turned to the left."""
    points = tracks.edges.copy()
    points[..., :2] = (points[..., :2] + positions[:, None]) @ turn_matrix(turn)
    pixels = view.pixels(points)
    lost = pixels[..., 0] == NOWHERE
    if lost.any():  # What the lens cannot see is far out on its own side.
        pixels = np.where(lost[..., None], np.sign((points @ view.rotation)[..., :2]) * -NOWHERE, pixels)
    boxes = pixels.reshape(-1, 8)[:, [0, 3, 4, 7]] + 0.5
    boxes[:, 2:] = np.where(lost.all(1)[:, None], boxes[:, :2], np.maximum(boxes[:, 2:], boxes[:, :2]))
    return np.minimum(np.maximum(boxes, 0), view.size[::-1] * 2)


def spread_after(tracks: Tracks, seconds: float, accelerations: np.ndarray) -> np.ndarray:
    """The Nx4x4 covariance after this long, under white-noise acceleration."""
    motion = np.eye(4) + seconds * np.eye(4, k=2)
    a, b, c = seconds**3 / 3, seconds**2 / 2, seconds
    noise = np.array([[a, 0, b, 0], [0, a, 0, b], [b, 0, c, 0], [0, b, 0, c]])
    return motion @ tracks.covariance @ motion.T + accelerations[:, None, None] ** 2 / 2 * noise


def with_parked_at_rest(tracks: Tracks, roles: np.ndarray, own_velocity: np.ndarray) -> Tracks:
    """Scales each vehicle's velocity by the chance that it moves at all. Most that seem to creep are parked."""
    velocities = tracks.state[:, 2:]
    errors = tracks.covariance[:, 2:, 2:] + outer(PARKED_ERROR * own_velocity[None])
    xx, xy, yy, (x, y) = errors[:, 0, 0], errors[:, 0, 1], errors[:, 1, 1], velocities.T
    surprise = (yy * x**2 - 2 * xy * x * y + xx * y**2) / (xx * yy - xy**2)
    odds = np.exp(-surprise / 2) * MOVING_SPREAD / np.sqrt(xx + yy)
    state = tracks.state.copy()
    state[:, 2:] /= 1 + (odds * (roles == VEHICLE))[:, None]
    return tracks._replace(state=state)


def outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, :, None] * vectors[:, None]


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of each of the first boxes with each of the second."""
    shared = shared_areas(first, second)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (first, second)]
    return shared / (areas[0][:, None] + areas[1] - shared + 1e-9)


def _widened(boxes: np.ndarray, pixels: np.ndarray | float) -> np.ndarray:
    return boxes + (pixels + BOX_MARGIN[0] + BOX_MARGIN[1] * (boxes[:, 3] - boxes[:, 1]))[:, None] * (-1, 0, 1, 0)


class Tracker:
    def __init__(self, categories: Categories) -> None:
        self._categories = categories
        self.tracks = no_tracks(len(categories.names))
        self._next_id = 1  # Ids are never used again, not even after a reset.

    def clear(self) -> None:
        self.tracks = no_tracks(len(self._categories.names))

    def turn(self, rotation: np.ndarray) -> None:
        """Takes the tracks into axes that have turned."""
        tracks, flat = self.tracks, turn_matrix(np.arctan2(rotation[1, 0], rotation[0, 0]))
        both = np.zeros((4, 4))
        both[:2, :2] = both[2:, 2:] = flat
        # The camera's pitching moves the whole box, and not only its edges about its position.
        state = tracks.state @ both.T
        edges = tracks.edges @ rotation.T
        edges[..., 2] += (tracks.state[:, :2] @ rotation[2, :2])[:, None]
        self.tracks = tracks._replace(
            state=state, covariance=both @ tracks.covariance @ both.T, edges=edges, base=tracks.base @ flat.T
        )

    def predict(self, step: Step) -> None:
        self.turn(step.rotation)
        tracks = self.tracks
        state = tracks.state.copy()
        state[:, :2] += state[:, 2:] * step.seconds - step.shift[:2]
        covariance = spread_after(tracks, step.seconds, self._categories.typical.acceleration[tracks.labels])
        covariance[:, 2, 2] += step.correction**2
        self.tracks = tracks._replace(state=state, covariance=covariance, missed_for=tracks.missed_for + step.seconds)

    def update(
        self,
        instances: Instances | None,
        measured: Tracks | None,
        roles: np.ndarray,
        view: View,
        seconds: float,
        speed_error: float,
    ) -> None:
        """`measured` is each instance as a track of its own, from `measure`."""
        tracks = self.tracks
        boxes = boxes_at(tracks, tracks.state[:, :2], view)
        missed, parts = np.ones(len(boxes), bool), []
        if instances is not None and measured is not None:
            role = self._categories.typical.role
            # A hidden track is looked for more widely, as far as it may have strayed.
            strayed = np.sqrt(tracks.covariance[:, 1, 1]) / np.hypot(*tracks.state[:, :2].T) / view.pixel_angle
            scores = overlaps(_widened(boxes, strayed * (tracks.missed_for > seconds)), _widened(instances.boxes, 0))
            scores *= (role[tracks.labels][:, None] == role[measured.labels]) & (scores > LEAST_OVERLAP)
            # Of two tracks on one instance, the one that has been followed for longer keeps it.
            scores *= (1 + np.minimum(tracks.seen_for, 1) / 2)[:, None]
            old, new = linear_sum_assignment(scores, maximize=True)
            matched = scores[old, new] > 0
            old, new = old[matched], new[matched]
            fresh = np.ones(len(instances.boxes), bool)
            missed[old], fresh[new] = False, False
            parts = [
                _fuse(tracks.take(old), measured.take(new), seconds),
                self._start(measured.take(fresh), speed_error),
            ]
        parts.append(tracks.take(missed & _worth_keeping(tracks, boxes, roles)))
        self.tracks = Tracks(*(np.concatenate(fields) for fields in zip(*parts, strict=True)))

    def _start(self, measured: Tracks, speed_error: float) -> Tracks:
        """New tracks, whose measured velocity is weighed against what is usual for their kind."""
        count = len(measured.ids)
        if not count:
            return measured
        usual = self._categories.typical.speed[measured.labels, None, None] ** 2 * np.eye(2)
        usual[:, 0, 0] += speed_error**2
        gain = usual @ np.linalg.inv(usual + measured.covariance[:, 2:, 2:])
        state, covariance = measured.state.copy(), measured.covariance.copy()
        state[:, 2:] = (gain @ state[:, 2:, None])[..., 0]
        covariance[:, 2:, 2:] = usual - gain @ usual
        self._next_id += count
        return measured._replace(
            ids=np.arange(self._next_id - count, self._next_id), state=state, covariance=covariance
        )


def measure(
    instances: Instances,
    ranges: Ranges,
    movements: Movements | None,
    step: Step | None,
    view: View,
) -> Tracks:
    """Each instance as a track with no id, whose state and covariance are those of this one measurement."""
    count, metres, bearing = len(ranges.metres), ranges.metres, instances.foot[:, :2]
    state, covariance = np.zeros((count, 4)), np.zeros((count, 4, 4))
    state[:, :2] = position = bearing * metres[:, None]
    width = (instances.boxes[:, 2] - instances.boxes[:, 0]) * view.pixel_angle
    wander = ((FOOT_WANDER + instances.cut_at_side) * width + view.pixel_angle) * metres
    covariance[:, :2, :2] = outer(position * ranges.jitter[:, None]) + wander[:, None, None] ** 2 * np.eye(2)
    covariance[:, 2:, 2:] = 1e4 * np.eye(2)
    if movements is not None and step is not None:
        scale = metres / step.seconds
        relative = movements.shifts * scale[:, None]
        state[:, 2:] = relative + step.shift[:2] / step.seconds
        covariance[:, 2:, 2:] = movements.covariances * scale[:, None, None] ** 2 + outer(
            relative * 2 * ranges.errors[:, None]
        )

    boxes = instances.boxes - 0.5
    middles = np.stack([boxes @ EDGES.T, boxes @ np.roll(EDGES, 1, (0, 1)).T], 2)
    edges = at_unit_range(view.rays(middles)) * metres[:, None, None]
    edges[..., :2] -= position[:, None]
    base = instances.base * metres[:, None, None] - position[:, None]
    zeros = np.zeros(count)
    return Tracks(
        zeros, instances.votes, state, covariance, ranges.errors * metres, edges, base, instances.rise * metres,
        zeros, zeros,
    )  # fmt: skip


def _fuse(tracks: Tracks, measured: Tracks, seconds: float) -> Tracks:
    """The Kalman update. A position or a velocity that surprises counts for less."""
    errors, noise = measured.state - tracks.state, measured.covariance.copy()
    noise[:, :2, :2] *= max(ERROR_PERSISTENCE / seconds, 1)
    widths = [np.hypot(*(each.base[:, 0] - each.base[:, 2]).T) + 1e-3 for each in (tracks, measured)]
    noise *= np.clip(PARTLY_HIDDEN * widths[0] / widths[1], 1, 3)[:, None, None] ** 4
    # A track that has slid onto something at another range goes there, and does not call it an outlier for ever.
    slid = np.hypot(errors[:, 0], errors[:, 1]) > SLID_ERRORS * measured.range_error + SLID_METRES
    tracks = tracks._replace(covariance=tracks.covariance + outer(errors * slid[:, None] * (1, 1, 0, 0)))
    surprise = errors * np.linalg.solve(tracks.covariance + noise, errors[..., None])[..., 0]
    for part in (slice(0, 2), slice(2, 4)):
        noise[:, part, part] *= 1 + np.abs(surprise[:, part].sum(1))[:, None, None] / 4
    gain = tracks.covariance @ np.linalg.inv(tracks.covariance + noise)
    state = tracks.state + (gain @ errors[..., None])[..., 0]
    covariance = tracks.covariance - gain @ tracks.covariance

    # The box stays where it was seen, and is taken to the range that the filter believes.
    scale = (np.hypot(state[:, 0], state[:, 1]) / np.hypot(measured.state[:, 0], measured.state[:, 1]))[:, None, None]
    edges = measured.edges * scale
    edges[..., :2] += measured.state[:, None, :2] * scale - state[:, None, :2]
    base = (measured.base + measured.state[:, None, :2]) * scale - state[:, None, :2]
    recent = 1 - np.exp(-seconds / SHAPE_SECONDS)
    return Tracks(
        tracks.ids,
        tracks.votes * np.exp(-seconds / CLASS_SECONDS) + measured.votes,
        state,
        (covariance + covariance.swapaxes(1, 2)) / 2,
        measured.range_error,
        edges,
        tracks.base + recent * (base - tracks.base),
        tracks.height + recent * (measured.height * scale[:, 0, 0] - tracks.height),
        tracks.seen_for + seconds,
        np.zeros(len(state)),
    )


def _worth_keeping(tracks: Tracks, boxes: np.ndarray, roles: np.ndarray) -> np.ndarray:
    """Whether each track may live on unseen: it is still in view, and has not been missed for too long."""
    in_view = (boxes[:, 2:] - boxes[:, :2]).min(1) >= 1
    # Ground that is seen where its lower body should be shows that nothing hides it.
    x = np.minimum((boxes[:, 0] + boxes[:, 2]) / 2, roles.shape[1] - 1).astype(int)
    y = np.minimum(boxes[:, 1] / 4 + boxes[:, 3] * 3 / 4, roles.shape[0] - 1).astype(int)
    patience = np.where(roles[y, x] == GROUND, MISSED_SECONDS, HIDDEN_SECONDS)
    # What goes missing at the side of the view has left it.
    margin = SIDE_MARGIN * roles.shape[1]
    patience[(boxes[:, 0] < margin) | (boxes[:, 2] > roles.shape[1] - margin)] = 0
    return in_view & (tracks.missed_for <= np.minimum(patience, 2 * tracks.seen_for))
