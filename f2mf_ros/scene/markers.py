"""A scene for RViz's 3D view: the vehicle, and each object as an outline with its path."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from f2mf_ros.io.messages import Filler
from f2mf_ros.scene.results import HALF_WIDTH, Object, Scene
from f2mf_ros.system.lazy import lazy

CUBE, LINE_LIST, TEXT = 1, 5, 9  # Marker's types
ADD, DELETE_ALL = 0, 3
LIFETIME_NS = 500_000_000  # so that a camera that stops leaves nothing behind
LINE_WIDTH, TEXT_HEIGHT = 0.08, 0.6  # metres
VEHICLE = (4.2, 2 * HALF_WIDTH - 0.2, 1.4)  # a car's length, width and height
BONNET = 1.8  # metres by which it is drawn to reach ahead of the camera
CAPTIONS = 4  # The most urgent objects get one. More would hide the view, and each is a marker of its own.
WHITE, GREY = (255, 255, 255), (170, 170, 170)

# Pairs of points, of: four corners on the ground, the same at the object's height, and its place now and at the end.
LINES = [0, 1, 1, 2, 2, 3, 3, 0, 4, 5, 5, 6, 6, 7, 7, 4, 0, 4, 1, 5, 2, 6, 3, 7, 8, 9]


def caption(item: Object) -> str:
    soon = item.time_to_contact is not None and math.isfinite(item.time_to_contact)
    return f"{item.class_name} {item.id}" + (f", {item.time_to_contact:.1f} s" if soon else "")


class Markers:
    """Messages are slow to make in Python, so all lines of a class share one marker, and constant parts are reused."""

    def __init__(self, filler: Filler, colors: Mapping[str, tuple[int, int, int]]) -> None:
        self._filler, self._colors = filler, colors
        self._parts: dict[tuple, Any] = {}

    def _shared(self, kind: str, **fields: float) -> Any:
        key = (kind, *fields.values())
        if key not in self._parts:
            self._parts[key] = self._filler.make(kind, **fields)
        return self._parts[key]

    def pose(self, x: float, y: float, z: float) -> Any:
        make, upright = self._filler.make, self._shared("geometry_msgs/msg/Quaternion", x=0.0, y=0.0, z=0.0, w=1.0)
        return make(
            "geometry_msgs/msg/Pose", position=make("geometry_msgs/msg/Point", x=x, y=y, z=z), orientation=upright
        )

    @lazy
    def _defaults(self) -> dict[str, Any]:
        """A bag's message classes have no defaults of their own."""
        filler = self._filler
        make, nothing = filler.make, filler.bytes_of(np.zeros(0, np.uint8))
        return {
            "id": 0,
            "action": ADD,
            "pose": self.pose(0.0, 0.0, 0.0),
            "lifetime": make("builtin_interfaces/msg/Duration", sec=0, nanosec=LIFETIME_NS),
            "frame_locked": False,
            "points": [],
            "colors": [],
            "texture_resource": "",
            "texture": make("sensor_msgs/msg/CompressedImage", header=filler.header(0, ""), format="", data=nothing),
            "uv_coordinates": [],
            "text": "",
            "mesh_resource": "",
            "mesh_file": make("visualization_msgs/msg/MeshFile", filename="", data=nothing),
            "mesh_use_embedded_materials": False,
        }

    def _marker(self, name: str, kind: int, size: Sequence[float], color: Sequence[int], **fields: Any) -> Any:
        red, green, blue = (value / 255 for value in color)
        return self._filler.make(
            "visualization_msgs/msg/Marker",
            ns=name,
            type=kind,
            scale=self._shared("geometry_msgs/msg/Vector3", x=size[0], y=size[1], z=size[2]),
            color=self._shared("std_msgs/msg/ColorRGBA", r=red, g=green, b=blue, a=1.0),
            **self._defaults | fields,
        )

    def make(self, horizons: Sequence[float], scene: Scene) -> Any:
        make, header = self._filler.make, self._filler.header(scene.stamp_ns, scene.frame_id)
        middle = self.pose(float(scene.camera_position[0]) + BONNET - VEHICLE[0] / 2, 0.0, VEHICLE[2] / 2)
        markers = [
            self._marker("", CUBE, VEHICLE, GREY, header=header, action=DELETE_ALL),
            self._marker("vehicle", CUBE, VEHICLE, GREY, header=header, pose=middle),
        ]
        lines: dict[str, list[Any]] = {}
        tops = []
        for now, later in zip(scene.objects(), scene.objects(max(horizons)), strict=True):
            assert now.footprint is not None and now.position is not None and later.position is not None
            corners, path = now.footprint.tolist(), [now.position.tolist(), later.position.tolist()]
            del corners[1]  # the nearest point, which lies between the two near corners
            places = [(*xy, z) for z in (0.0, now.height) for xy in corners] + [(*xy, 0.1) for xy in path]
            points = [make("geometry_msgs/msg/Point", x=x, y=y, z=z) for x, y, z in places]
            lines.setdefault(now.class_name, []).extend(points[i] for i in LINES)
            tops.append(((now.time_to_contact, math.hypot(*path[0])), now, (*path[0], (now.height or 0) + TEXT_HEIGHT)))
        for name, points in lines.items():
            color = self._colors.get(name, WHITE)
            markers.append(self._marker(name, LINE_LIST, (LINE_WIDTH, 0.0, 0.0), color, header=header, points=points))
        for _, item, place in sorted(tops, key=lambda top: top[0])[:CAPTIONS]:
            fields = {"id": item.id, "text": caption(item), "pose": self.pose(*place), "header": header}
            markers.append(self._marker("captions", TEXT, (0.0, 0.0, TEXT_HEIGHT), WHITE, **fields))
        return make("visualization_msgs/msg/MarkerArray", markers=markers)
