"""One camera's way from a label map and a picture to objects and a grid."""

import math
from dataclasses import replace

import cv2
import numpy as np

from f2mf_ros.classes import Classes
from f2mf_ros.frame import NS_PER_S, Camera, Frame
from f2mf_ros.scene.categories import FIXED, GROUND, PERSON, Categories, Kind
from f2mf_ros.scene.egomotion import EgoMotion, Step
from f2mf_ros.scene.ground import Ground
from f2mf_ros.scene.instances import Instances, find_instances
from f2mf_ros.scene.keypoints import Picture, best_corners, follow_back
from f2mf_ros.scene.lens import Lens, View, turn_matrix
from f2mf_ros.scene.measurements import Movements, correct_ground, measure_movements, measure_ranges
from f2mf_ros.scene.mounting import Mounting
from f2mf_ros.scene.odometry import DRIVING
from f2mf_ros.scene.results import Scene, Status, Viewpoint
from f2mf_ros.scene.tracks import Tracker, measure, with_parked_at_rest

MAP_PIXELS = (40_000, 85_000, 140_000)  # A label map of an area outside the first and last is brought to the middle.
ASSUMED_FIELD_OF_VIEW = 70.0  # degrees, for the boxes of a camera whose lens is not known
LONGEST_GAP = 0.5  # seconds
FIRST_STEP = 0.1  # seconds that the first picture counts for
CELL, POINTS, LEVELS = 12, 64, 3  # of the points that show the camera's motion
MOUNTING_JITTER = 0.02  # radians and metres
NEAR_ROW = 0.6  # of the height. Road below it is near, and unlabelled pixels may be the vehicle itself.

NO_LENS = "the camera's lens is not known: give its CameraInfo, or its field of view"
NO_MOUNTING = "the camera's mounting is not known: publish it in TF, or set camera_height"
LEARNING = "the camera's pitch and yaw are being learnt, which takes about 2 s of driving"
SIDEWAYS = "the camera looks too far to the side for camera_height to be enough: publish its mounting in TF"
NO_ROAD = "none of the classes is ground: name the road's classes"
FROZEN = "the picture stands still while the odometry moves"

Window = tuple[slice, slice]


class SceneTracker:
    def __init__(self, classes: Classes) -> None:
        self._categories, self._has_ground = Categories(classes), bool(classes.road)
        self._tracker = Tracker(self._categories)
        self._setup: tuple | None = None
        self._earlier: tuple[int, np.ndarray] | None = None  # the stamp and the grey picture
        self._camera: Camera | None = None

    def reset(self) -> None:
        """Forgets the tracks and the vehicle's motion, but not what was learnt of the mounting."""
        self._earlier = None

    def step(
        self,
        frame: Frame,
        labels: np.ndarray,
        window: Window | None = None,
        *,
        grey: np.ndarray | None = None,
        size: tuple[int, int] | None = None,
    ) -> Scene:
        """`labels` and `grey` are uint8 maps, at any size, of the rows and columns `window` of the picture.

        With `grey` and the picture's `size`, the frame's own picture is not read.
        """
        height, width = size or frame.rgb.shape[:2]
        window = window or (slice(0, height), slice(0, width))
        self._set_up(frame.camera, (height, width), window, labels.shape)
        map_size = self._view.size[::-1]
        labels = cv2.resize(labels, map_size, interpolation=cv2.INTER_NEAREST_EXACT)
        grey = _grey(frame.rgb[window], map_size) if grey is None else cv2.resize(grey, map_size)
        roles = cv2.LUT(labels, self._categories.roles)

        picture, earlier, self._earlier = Picture.of(grey, roles), self._earlier, (frame.stamp_ns, grey)
        seconds = (frame.stamp_ns - earlier[0]) / NS_PER_S if earlier else 0.0
        if not 0 < seconds <= LONGEST_GAP:
            earlier = None
            self._restart(picture, frame.pose)
        self._mounting.observe_horizon(roles, self._view)
        instances = find_instances(labels, roles, self._categories, self._view, self._ground)
        step = movements = None
        if earlier:
            step, movements = self._follow_motion(picture, earlier[1], frame.pose, instances, seconds)
        self._track(instances, step, movements, roles)
        movement = self._movement(step)
        self._follow_mounting()
        return self._scene(frame, roles, movement)

    def _set_up(self, camera: Camera | None, size: tuple[int, int], window: Window, shape: tuple[int, ...]) -> None:
        """Starts afresh if the camera or the size of its picture has changed."""
        rows, columns = window
        setup = (size, rows.start, rows.stop, columns.start, columns.stop, shape)
        if setup == self._setup and _alike(camera, self._camera):
            return
        self._setup, self._camera, self._earlier = setup, camera, None
        inner = np.array([columns.stop - columns.start, rows.stop - rows.start])
        map_size = np.array(shape[::-1])
        stretch = map_size[0] * inner[1] / (map_size[1] * inner[0])
        if not (MAP_PIXELS[0] <= map_size.prod() <= MAP_PIXELS[2] and 0.8 < stretch < 1.25):
            map_size = np.maximum(inner * math.sqrt(MAP_PIXELS[1] / inner.prod()), 32).round().astype(int)
        self._box_scale, self._box_offset = np.tile(inner / map_size, 2), np.tile([columns.start, rows.start], 2)
        whole = camera.scaled(size) if camera else Camera.from_field_of_view(ASSUMED_FIELD_OF_VIEW, size)
        k = whole.k - [[0, 0, columns.start], [0, 0, rows.start], [0, 0, 0]]
        map_shape = int(map_size[1]), int(map_size[0])
        lens = Lens(replace(whole, k=k, size=(inner[1], inner[0])).scaled(map_shape))
        self._mounting = Mounting(camera)
        self._view = View(lens, self._mounting.rotation, map_shape)

    def _restart(self, picture: Picture, pose: np.ndarray | None) -> None:
        self._ground = Ground()
        if self._mounting.settled:
            self._ground.predict(math.inf, self._mounting.usual_slope, mounting_known=True)
        self._ego = EgoMotion(self._view, self._mounting, self._ground, picture, pose)
        self._tracker.clear()

    def _follow_motion(
        self,
        picture: Picture,
        earlier: np.ndarray,
        pose: np.ndarray | None,
        instances: Instances | None,
        seconds: float,
    ) -> tuple[Step, Movements | None]:
        """The camera's step, and the instances' movements. One pass of optical flow serves both."""
        points = _still_points(picture)
        count = len(points)
        if instances is not None:
            points = np.concatenate([points, instances.points[instances.depths > 0]])
        places, found = follow_back(picture.grey, earlier, points, LEVELS)
        rays = self._view.rays(np.array([points, places]))
        step = self._ego.step(self._view, picture, rays[:, :count][:, found[:count]], pose, seconds)
        if instances is None:
            return step, None
        return step, measure_movements(instances, rays[:, count:], found[count:], self._view, step)

    def _track(
        self, instances: Instances | None, step: Step | None, movements: Movements | None, roles: np.ndarray
    ) -> None:
        view, height, seconds = self._view, self._mounting.height, step.seconds if step else FIRST_STEP
        if step is not None:
            self._tracker.predict(step)
        measured = None
        if instances is not None:
            typical = Kind(*(field[instances.votes.argmax(1)] for field in self._categories.typical))
            correct_ground(instances, typical, self._ground, height, seconds)
            ranges = measure_ranges(instances, typical, view, self._ground, height)
            measured = measure(instances, ranges, movements, step, view)
            if not ranges.plausible.all():
                instances, measured = instances.take(ranges.plausible), measured.take(ranges.plausible)
        self._tracker.update(instances, measured, roles, view, seconds, self._ego.speed_error)

    def _follow_mounting(self) -> None:
        """Takes the ground and the tracks into the axes of a mounting that has been learnt better."""
        rotation = self._mounting.rotation
        if rotation is not self._view.rotation:
            change = rotation @ self._view.rotation.T
            self._view = View(self._view.lens, rotation, self._view.size)
            self._ground.turn(change)
            self._tracker.turn(change)
            if change[0, 0] < 0:  # The camera has turned out to look backwards, so every velocity was reversed.
                self.reset()

    def _movement(self, step: Step | None) -> np.ndarray | None:
        if step is None or not self._mounting.known or self._ego.source == "none":
            return None
        turn, offset, movement = turn_matrix(step.turn), self._mounting.offset, np.eye(4)
        movement[:2, :2], movement[:2, 3] = turn, offset + turn @ (step.shift[:2] - offset)
        return movement

    def _status(self, camera: Camera | None) -> Status:
        mounting, ego = self._mounting, self._ego
        status = Status(error=mounting.error or FROZEN * ego.odometry.frozen)
        if camera is None:
            return replace(status, missing=NO_LENS)
        if camera.pose is None and camera.height is None:
            return replace(status, missing=NO_MOUNTING)
        if not mounting.settled:
            return replace(status, missing=SIDEWAYS if mounting.sideways else LEARNING)
        if not self._has_ground:
            return replace(status, missing=NO_ROAD)
        if status.error:
            return status
        speed, yaw_rate = (None, None) if ego.source == "none" else (ego.speed, ego.yaw_rate)
        return Status("", "", ego.source, speed, yaw_rate, *mounting.angles)

    def _scene(self, frame: Frame, roles: np.ndarray, movement: np.ndarray | None) -> Scene:
        viewpoint = Viewpoint(
            self._view,
            self._mounting.pose,
            self._ground.slope,
            self._ego.velocity,
            self._ego.acceleration / self._ego.speed if abs(self._ego.speed) > DRIVING else 0.0,
            self._ego.speed_error,
            self._ego.yaw_rate,
            self._box_scale,
            self._box_offset,
        )
        status, tracks = self._status(frame.camera), self._tracker.tracks
        tracks = with_parked_at_rest(tracks, self._categories.typical.role[tracks.labels], self._ego.velocity)
        return Scene(
            frame.stamp_ns, status, frame.camera, frame.frame_id, viewpoint, tracks, roles, self._categories, movement
        )


def _still_points(picture: Picture) -> np.ndarray:
    """Near road is a last resort: it stretches between pictures, and the shadows of road users move on it."""
    roles, low = picture.roles, round(NEAR_ROW * len(picture.roles))
    allowed = roles < PERSON
    allowed[low:] = roles[low:] == FIXED
    points = best_corners(picture.strength, allowed, CELL, POINTS)
    if len(points) >= POINTS / 3:
        return points
    return best_corners(picture.strength, allowed | (roles == GROUND), CELL, POINTS)


def _alike(first: Camera | None, second: Camera | None) -> bool:
    """Equal, but for a mounting that jitters, as one from a dynamic transform does."""
    if first is None or second is None or first.pose is None or second.pose is None or first == second:
        return first == second
    return np.abs(first.pose - second.pose).max() < MOUNTING_JITTER and replace(first, pose=second.pose) == second


def _grey(rgb: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Through twice the size, which smooths enough at a fraction of the cost of area averaging."""
    double = cv2.resize(rgb, (2 * size[0], 2 * size[1]))
    return cv2.resize(cv2.cvtColor(double, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
