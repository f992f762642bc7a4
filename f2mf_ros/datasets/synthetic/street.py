"""A synthetic street with exact labels and flow: a pinhole camera driving among flat, textured panels.

World axes are x right, y down and z ahead, in metres, with the ground at y = 0. `camera`, `pose` and `objects` are in
ROS's axes instead, for a vehicle whose origin is on the ground under the camera.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from f2mf_ros.classes import CAMVID
from f2mf_ros.datasets.synthetic import textures
from f2mf_ros.datasets.synthetic.layers import lay, layered_flow
from f2mf_ros.frame import NS_PER_S, Camera, Frame, ReadOptions

FIRST_TRAINING_SEED = 1000  # lower seeds are left for the demo and the tests
SECONDS = 8
DEFAULT_FPS = 15.0
LENGTH = 144.0  # the street repeats after this
NEAR, FAR = 1.0, 120.0
CAMERA_HEIGHT = 1.5
SWAY = 0.06  # radians by which the vehicle turns to either side
TO_ROS = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # from x right, y down, z ahead
ROAD, PAVEMENT = 5.0, 8.5  # how far each reaches from the centre line


@dataclass
class Panel:
    label: str
    texture: np.ndarray  # RGBA
    corner: tuple[float, float, float]  # where the texture's top left is at time 0
    across: tuple[float, float, float]  # from there to its top right
    down: tuple[float, float, float]  # from there to its bottom left
    layer: int  # ground, walls, then the things that stand on the ground
    velocity: tuple[float, float, float] = (0, 0, 0)

    def __post_init__(self) -> None:
        self.pyramid = [self.texture]
        while min(self.pyramid[-1].shape[:2]) > 4:
            self.pyramid.append(cv2.resize(self.pyramid[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


class View(NamedTuple):
    rgb: np.ndarray
    labels: np.ndarray  # CamVid's ids
    panels: np.ndarray  # which panel each pixel shows; 0 is the sky, 1 the first panel


class RoadUser(NamedTuple):
    """In the vehicle's frame."""

    panel: int  # as in View.panels
    class_name: str
    position: np.ndarray  # x and y of the middle of its lower edge
    velocity: np.ndarray
    width: float
    height: float


def _lay_out(rng: np.random.Generator, speed: float) -> list[Panel]:
    panels = []

    def stand(
        label: str, x: float, z: float, size: tuple[float, float], lift: float = 0, vx: float = 0, vz: float = 0
    ) -> None:
        texture = textures.CUT_OUTS[label](rng)
        corner = (x - size[0] / 2, -size[1] - lift, z)
        panels.append(Panel(label, texture, corner, (size[0], 0, 0), (0, size[1], 0), 2, (vx, 0, vz)))

    asphalt, paving = textures.road(rng), textures.pavement(rng)
    for z in np.arange(0, LENGTH, 12.0).tolist():
        panels.append(Panel("road", asphalt, (-ROAD, 0, z), (2 * ROAD, 0, 0), (0, 0, 12.05), 0))
        for side in (-1, 1):
            panels.append(Panel("sidewalk", paving, (side * (ROAD - 0.05), 0, z), (side * 4, 0, 0), (0, 0, 12.05), 0))
            height = rng.uniform(7, 14)
            wall = textures.facade(rng, round(height / 3))
            panels.append(Panel("building", wall, (side * PAVEMENT, -height, z), (0, 0, 12.05), (0, height, 0), 1))
            if rng.random() < 0.3:
                stand("tree", side * 7.3, z + rng.uniform(0, 12), (rng.uniform(3.5, 5), rng.uniform(5.5, 8)))
            if rng.random() < 0.4:
                at = z + rng.uniform(0, 12)
                stand("pole", side * 5.4, at, (0.16, rng.uniform(3.4, 5.5)))
                if rng.random() < 0.6:
                    stand("sign", side * 5.4, at - 0.1, (0.85, 0.85), lift=2.5)
            if rng.random() < 0.45:
                stand(
                    "pedestrian",
                    side * rng.uniform(5.7, 7.5),
                    z + rng.uniform(0, 12),
                    (0.75, 1.8),
                    vz=rng.uniform(-1.5, 1.5),
                )
            if rng.random() < 0.2:
                stand("car", side * 4.1, z + rng.uniform(0, 6), (1.85, 1.5))
    stand("car", 1.4, rng.uniform(12, 18), (1.85, 1.55), vz=speed + rng.uniform(-0.3, 0.6))
    for z in (35, 75, 120):
        stand("car", -1.8, z + rng.uniform(0, 15), (1.85, 1.5), vz=-5)
    stand("pedestrian", -6.5, speed * 4 + 8, (0.75, 1.8), vx=1.2)
    return panels


class Street:
    def __init__(self, seed: int = 0, size: tuple[int, int] = (360, 640), pitch: float = 0, yaw: float = 0) -> None:
        """The camera looks down by `pitch` degrees, and to the left by `yaw`."""
        rng = np.random.default_rng(seed)
        self.size = size
        self.speed = rng.uniform(3, 8)
        self.panels = _lay_out(rng, self.speed)
        self._sway = rng.uniform(0.5, 1.0)
        self._sky = textures.sky(rng, size)
        down, left = (cv2.Rodrigues(np.radians(angles))[0] for angles in ((-pitch, 0, 0), (0, -yaw, 0)))
        self._mounting, mounting = left @ down, np.eye(4)
        mounting[:3, :3], mounting[2, 3] = TO_ROS @ self._mounting, CAMERA_HEIGHT
        height, width = size
        k = np.array([[0.8 * width, 0, width / 2], [0, 0.8 * width, 0.55 * height], [0, 0, 1]])
        self.camera = Camera(k, mounting, size=size)
        self._label_of = np.array([0] + [CAMVID.names.index(panel.label) for panel in self.panels], np.uint8)
        self._geometry = np.array([[p.across, p.down, p.corner, p.velocity] for p in self.panels], np.float64)

    def _heading(self, time: float) -> np.ndarray:
        """The 3x3 matrix from the vehicle's axes to the world's."""
        yaw = SWAY * np.sin(self._sway * time)
        return np.array([[np.cos(yaw), 0, np.sin(yaw)], [0, 1, 0], [-np.sin(yaw), 0, np.cos(yaw)]])

    def _position(self, time: float) -> np.ndarray:
        """The camera's. The vehicle goes where it points, as a car does."""
        sideways = self.speed * SWAY / self._sway * np.cos(self._sway * time)
        return np.array([1.2 - sideways, -CAMERA_HEIGHT, self.speed * time])

    def _camera(self, time: float) -> np.ndarray:
        """The 3x3 matrix from offsets in the world to pixels. The last row gives depth."""
        return self.camera.k @ self._mounting.T @ self._heading(time).T

    def pose(self, time: float) -> np.ndarray:
        """4x4: the vehicle in the frame of a perfect odometry."""
        pose = np.eye(4)
        pose[:3, :3], pose[:2, 3] = TO_ROS @ self._heading(time) @ TO_ROS.T, (TO_ROS @ self._position(time))[:2]
        return pose

    def objects(self, time: float) -> list[RoadUser]:
        """All cars and people, in view or not."""
        to_vehicle = (TO_ROS @ self._heading(time).T)[:2]
        feet = self._placements(time) @ (0.5, 1, 1)
        return [
            RoadUser(i + 1, p.label, to_vehicle @ feet[i], to_vehicle @ p.velocity, p.across[0], p.down[1])
            for i, p in enumerate(self.panels)
            if CAMVID.names.index(p.label) in CAMVID.moving
        ]

    def frame(self, time: float) -> Frame:
        return Frame(self.render(time).rgb, round(time * NS_PER_S), camera=self.camera, pose=self.pose(time))

    def _placements(self, time: float) -> np.ndarray:
        """For each panel, the 3x3 matrix from its unit square to offsets from the camera."""
        across, down, corner, velocity = self._geometry.transpose(1, 0, 2)
        corner = corner + velocity * time - self._position(time)
        corner[:, 2] = (corner[:, 2] + 16) % LENGTH - 16
        return np.stack([across, down, corner], 2)

    def _projections(self, time: float) -> np.ndarray:
        return self._camera(time) @ self._placements(time)

    def render(self, time: float) -> View:
        canvas, shown = self._sky.copy(), np.zeros(self.size, np.uint8)
        projections = self._projections(time)
        offsets = self._placements(time) @ np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1.0]])
        offsets[:, 2] = offsets[:, 2].clip(NEAR)
        corners = self._camera(time) @ offsets
        points = corners[:, :2] / np.maximum(corners[:, 2:], 1e-3)
        in_view = ((points.max(2) >= 0) & (points.min(2) < self.size[::-1])).all(1)
        depths = corners[:, 2].mean(1)
        for i in sorted(range(len(self.panels)), key=lambda i: (self.panels[i].layer, -depths[i])):
            panel = self.panels[i]
            if not in_view[i] or offsets[i, 2].max() <= NEAR or depths[i] > FAR:
                continue
            shrink = panel.texture[..., 0].size / np.ptp(points[i], axis=1).clip(1).prod()
            texture = panel.pyramid[int(np.clip(np.log2(shrink) / 2 + 0.5, 0, len(panel.pyramid) - 1))]
            rows, columns = texture.shape[:2]
            to_square = np.diag([1 / (columns - 1), 1 / (rows - 1), 1])
            lay(canvas, shown, i + 1, texture, projections[i] @ to_square, points[i])
        rgb = cv2.GaussianBlur(cv2.cvtColor(canvas, cv2.COLOR_RGBA2RGB), (3, 3), 0.6)
        return View(rgb, self._label_of[shown], shown)

    def flow(self, start: float, end: float) -> np.ndarray:
        """HxWx2 pixels: where each pixel of the view at `start` is at `end`. The sky stands still."""
        moves = self._projections(end) @ np.linalg.pinv(self._projections(start))
        return layered_flow(self.render(start).panels, np.concatenate([np.eye(3)[None], moves]))


def street_seed(source: str) -> int | None:
    """The seed that the source `street` (0) or `street:N` names; None for any other source."""
    match = re.fullmatch(r"street(?::(\d+))?", source)
    return int(match[1] or 0) if match else None


def read_street(seed: int, options: ReadOptions) -> Iterator[Frame]:
    street, fps = Street(seed), options.fps or DEFAULT_FPS
    for i in range(round(SECONDS * fps)):
        yield street.frame(i / fps)
