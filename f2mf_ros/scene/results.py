"""What is known of the road users and the ground at one picture, and what follows from it for any horizon."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from f2mf_ros.frame import Camera
from f2mf_ros.scene.categories import Categories
from f2mf_ros.scene.grid import (
    OCCUPIED,
    RESOLUTION,
    TAKEN,
    Grid,
    fixed_cells,
    free_space,
    grid_origin,
    with_footprints,
    with_outlines,
)
from f2mf_ros.scene.lens import View
from f2mf_ros.scene.tracks import Tracks, boxes_at, outer, spread_after
from f2mf_ros.system.lazy import lazy

HALF_WIDTH = 1.0  # metres from the vehicle's centre line to its side, for the time to contact
CONTACT_TIMES = np.arange(0, 8.01, 0.5)  # seconds at which the two paths are compared
TURN_SECONDS = 1.5  # The vehicle is expected to straighten out over about this long.
FIRST_SIGHTING = 45  # the grid's value for what was seen in one picture only, which is not yet an obstacle
HIDDEN = (
    80  # and for what is not seen now. It may be gone, so its footprint is an obstacle, but not the blur around it.
)
WIDEST_BLUR = 1.2  # metres of standard deviation. A new track, whose velocity is anyone's guess, would fill the road.
CLOUD_HEIGHT = 0.3  # metres above the ground, since a costmap drops what lies on it


class Object(NamedTuple):
    """A road user at one horizon. Metres are in the vehicle's frame at the picture's stamp; None with no geometry."""

    id: int
    class_name: str
    box: tuple[float, float, float, float]  # left, top, right, bottom in pixels; of no area once it has left the view
    visible: bool  # False if it was hidden in the picture, and is carried on by its track
    position: np.ndarray | None = None  # x and y of its nearest ground point
    velocity: np.ndarray | None = None  # over the ground, in m/s
    covariance: np.ndarray | None = None  # 2x2, of the position
    footprint: np.ndarray | None = None  # 5x2: the corners of the ground that it takes
    length: float | None = None  # away from the camera, as is typical of its class
    width: float | None = None
    height: float | None = None
    time_to_contact: float | None = None  # seconds from this horizon; infinite if it and the vehicle pass each other


@dataclass(frozen=True)
class Status:
    missing: str = ""  # why nothing is in metres, if that is for want of geometry
    error: str = ""  # why nothing is in metres, if the mounting is wrong or the camera is frozen
    ego_motion: str = "none"  # where the vehicle's motion comes from: odometry, flow or none
    speed: float | None = None  # m/s forwards
    yaw_rate: float | None = None  # rad/s to the left
    pitch: float | None = None  # degrees by which the camera looks down, as given or learnt
    yaw: float | None = None  # degrees by which it looks to the left

    @property
    def metric(self) -> bool:
        return not (self.missing or self.error)

    def values(self) -> dict[str, str]:
        """For diagnostics."""
        numbers = {"speed (m/s)": self.speed, "camera pitch (degrees)": self.pitch, "camera yaw (degrees)": self.yaw}
        return {"geometry": self.error or self.missing or "known", "ego-motion": self.ego_motion} | {
            name: f"{value:.2f}" for name, value in numbers.items() if value is not None
        }


class Viewpoint(NamedTuple):
    """The camera at the picture's stamp."""

    view: View
    pose: np.ndarray  # 4x4, in the vehicle's frame
    slope: np.ndarray  # of the ground
    velocity: np.ndarray  # x and y
    speeding_up: float  # the acceleration as a share of the speed
    speed_error: float
    yaw_rate: float
    box_scale: np.ndarray  # with `box_offset`, from a box in the label map to one in the camera's picture
    box_offset: np.ndarray

    def after(self, seconds: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Where the camera will be, ...x2, and by how much it will have turned."""
        turn = self.yaw_rate * TURN_SECONDS * -np.expm1(-np.asarray(seconds) / TURN_SECONDS)
        place = complex(*self.velocity) * seconds * np.exp(0.5j * turn)
        return np.stack([place.real, place.imag], -1), turn


class Forecasts(NamedTuple):
    """All tracks at one horizon, in metres from the camera's place at the picture's stamp."""

    positions: np.ndarray
    covariances: np.ndarray
    footprints: np.ndarray


class Shapes(NamedTuple):
    footprints: np.ndarray  # Nx5x2, from each track's position
    sizes: np.ndarray  # Nx3: length, width and height


class Scene:
    """Objects and grids are made when first asked for. A later picture never changes them."""

    def __init__(
        self,
        stamp_ns: int,
        status: Status,
        camera: Camera | None,
        camera_frame: str,
        viewpoint: Viewpoint,
        tracks: Tracks,
        roles: np.ndarray,
        categories: Categories,
        movement: np.ndarray | None,
    ) -> None:
        self.stamp_ns, self.status = stamp_ns, status
        self.frame_id = camera.vehicle_frame if camera and status.metric else camera_frame
        self.movement = movement  # 4x4: the vehicle's frame in its frame at the picture before; None if not known
        self._camera, self._viewpoint, self._tracks = camera, viewpoint, tracks
        self._roles, self._categories, self._labels = roles, categories, tracks.labels
        self._offset = self.camera_position = viewpoint.pose[:2, 3]  # x and y
        self._forecasts: dict[float, Forecasts] = {}
        self._objects: dict[float, list[Object]] = {}
        self._grids: dict[float, np.ndarray] = {}

    @lazy
    def camera(self) -> Camera | None:
        """With the mounting that was used, whether given or learnt. None if nothing is in metres."""
        return replace(self._camera, pose=self._viewpoint.pose) if self._camera and self.status.metric else None

    def objects(self, horizon: float = 0.0) -> list[Object]:
        """The same objects in the same order at every horizon."""
        if horizon not in self._objects:
            self._objects[horizon] = self._make_objects(horizon)
        return self._objects[horizon]

    def grid(self, horizon: float = 0.0) -> Grid | None:
        if not self.status.metric:
            return None
        x, y = (self._origin + self._offset).tolist()
        return Grid(self._cells(horizon), RESOLUTION, (x, y))

    def obstacles(self, horizons: Sequence[float]) -> np.ndarray | None:
        """Nx3 float32: the middles of the cells that are taken at some time from now to the last horizon."""
        if not self.status.metric:
            return None
        paths = np.concatenate([self._forecast(horizon).footprints for horizon in (0.0, max(horizons))], 1)
        cells = with_outlines(self._fixed_cells, self._origin, paths[self._tracks.seen_for > 0])
        for horizon in (0.0, *horizons):
            np.maximum(cells, self._cells(horizon), out=cells)
        rows, columns = np.divmod(np.flatnonzero(cells >= OCCUPIED), cells.shape[1])
        return self._cloud((np.stack([columns, rows], 1) + 0.5) * RESOLUTION + self._origin)

    def free_space(self) -> np.ndarray | None:
        """Nx3 float32: in each direction, the point up to which the ground is seen to be free."""
        view, pose, slope = self._viewpoint[:3]
        return self._cloud(free_space(self._roles, view, slope, pose[2, 3])) if self.status.metric else None

    def ground_points(self, pixels: np.ndarray) -> np.ndarray | None:
        """Nx2: where the rays through Nx2 pixels of the camera's picture meet the ground; NaN above the horizon."""
        if not self.status.metric:
            return None
        view, pose, slope, *_, scale, offset = self._viewpoint
        rays = view.rays((np.asarray(pixels, float) + 0.5 - offset[:2]) / scale[:2] - 0.5)
        drop = rays[..., :2] @ slope - rays[..., 2]
        return rays[..., :2] * (pose[2, 3] / np.where(drop > 0, drop, np.nan))[..., None] + self._offset

    def _cloud(self, points: np.ndarray) -> np.ndarray:
        cloud = np.full((len(points), 3), CLOUD_HEIGHT, np.float32)
        cloud[:, :2] = points + self._offset
        return cloud

    def _cells(self, horizon: float) -> np.ndarray:
        if horizon not in self._grids:
            _, covariances, footprints = self._forecast(horizon)
            spread = np.sqrt(covariances[:, 0, 0] + covariances[:, 1, 1])
            covariances = covariances * (np.minimum(WIDEST_BLUR / spread, 1) ** 2)[:, None, None]
            tracks = self._tracks
            peaks = np.select([tracks.seen_for == 0, tracks.missed_for > 0], [FIRST_SIGHTING, HIDDEN], TAKEN)
            self._grids[horizon] = with_footprints(self._fixed_cells, self._origin, footprints, covariances, peaks)
        return self._grids[horizon]

    @lazy
    def _origin(self) -> np.ndarray:
        return grid_origin(self._viewpoint.view)

    @lazy
    def _fixed_cells(self) -> np.ndarray:
        view, pose, slope = self._viewpoint[:3]
        return fixed_cells(self._roles, view, slope, pose[2, 3], self._origin)

    @lazy
    def _shapes(self) -> Shapes:
        """A footprint is the ground under an object's visible side, and behind that as far as its kind reaches."""
        tracks = self._tracks
        flanks = tracks.base[:, ::2]
        away = tracks.state[:, :2] + (flanks[:, 0] + flanks[:, 1]) / 2
        away /= np.hypot(away[:, :1], away[:, 1:]) + 1e-9
        across = np.abs((flanks[:, 0] - flanks[:, 1]) * away[:, ::-1] @ (1, -1))
        length = self._categories.typical.length[self._labels]
        # What looks as wide as it is long is seen from the side.
        length = length * np.clip(1.4 - across / length, 0.45, 1)
        far = flanks + np.maximum(length[:, None, None] - flanks @ away[..., None], 0) * away[:, None]
        corners = np.concatenate([tracks.base, far[:, ::-1]], 1)
        return Shapes(corners, np.stack([length, across, tracks.height], 1))

    def _forecast(self, horizon: float) -> Forecasts:
        if horizon not in self._forecasts:
            tracks = self._tracks
            now = tracks.state[:, :2]
            positions = now + horizon * tracks.state[:, 2:]
            covariances = spread_after(tracks, horizon, self._categories.typical.acceleration[self._labels])[:, :2, :2]
            covariances[:, 0, 0] += (self._viewpoint.speed_error * horizon) ** 2
            covariances += outer(now * (tracks.range_error / np.hypot(now[:, 0], now[:, 1]))[:, None])
            self._forecasts[horizon] = Forecasts(positions, covariances, positions[:, None] + self._shapes.footprints)
        return self._forecasts[horizon]

    @lazy
    def _contact_times(self) -> np.ndarray:
        """When each footprint, at its velocity, reaches the vehicle's width level with the camera."""
        state, (places, turns) = self._tracks.state, self._viewpoint.after(CONTACT_TIMES)
        corners = (self._forecast(0.0).footprints @ (1, 1j)).T[..., None]
        moved = (state[:, 2:] @ (1, 1j))[:, None] * CONTACT_TIMES - places @ (1, 1j)
        corners = (corners + moved) * np.exp(-1j * turns)  # by corner, track and time, from the camera
        ahead = 1 if self._viewpoint.view.rotation[0, 2] > -0.5 else -1
        along, sideways = ahead * corners.real, corners.imag + self._offset[1]
        # Each of these gaps is positive while the two are apart on that side. Between two times each is linear.
        gaps = np.array([along, -along, sideways - HALF_WIDTH, -sideways - HALF_WIDTH]).min(1)
        first, second = gaps[..., :-1], gaps[..., 1:]
        crossing = first / np.where(first == second, 1e-9, first - second)
        closes = np.where(first <= 0, 0, np.where(second <= 0, crossing, np.inf)).max(0)
        opens = np.where(second <= 0, 1, crossing).min(0)
        times = CONTACT_TIMES[:-1] + closes * CONTACT_TIMES[1]
        confirmed = self._tracks.seen_for[:, None] > 0
        return np.where((closes <= opens) & confirmed, times, np.inf).min(1, initial=np.inf)

    def _make_objects(self, horizon: float) -> list[Object]:
        tracks, viewpoint = self._tracks, self._viewpoint
        if not len(tracks.ids):
            return []
        positions, covariances, footprints = self._forecast(horizon)
        place, turn = viewpoint.after(horizon)
        if viewpoint.speeding_up:  # A vehicle that brakes stops at last, and does not then reverse.
            moving_for = min(horizon, -1 / viewpoint.speeding_up) if viewpoint.speeding_up < 0 else horizon
            place = place * (moving_for + viewpoint.speeding_up * moving_for**2 / 2) / max(horizon, 1e-9)
        boxes = boxes_at(tracks, positions - place, viewpoint.view, float(turn))
        fields: list[Sequence] = [
            tracks.ids.astype(int).tolist(),
            [self._categories.names[label] for label in self._labels],
            list(map(tuple, (boxes * viewpoint.box_scale + viewpoint.box_offset).tolist())),
            (tracks.missed_for == 0).tolist(),
        ]
        if self.status.metric:
            fields += [
                list(footprints[:, 1] + self._offset),
                list(tracks.state[:, 2:].copy()),
                list(covariances.copy()),
                list(footprints + self._offset),
                *self._shapes.sizes.T.tolist(),
                np.maximum(self._contact_times - horizon, 0).tolist(),
            ]
        return [Object(*values) for values in zip(*fields, strict=True)]
