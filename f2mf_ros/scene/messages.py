"""A scene as ROS messages, for the nodes and for written bags."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.messages import Filler, horizon_name
from f2mf_ros.scene.markers import Markers
from f2mf_ros.scene.results import Object, Scene

FLOAT32 = 7  # PointField's name for the type
Maker = Callable[[Scene], Any]


class SceneMessages:
    def __init__(self, filler: Filler, colors: Mapping[str, tuple[int, int, int]]) -> None:
        """`colors` are RGB, by class name."""
        self._filler, self._markers = filler, Markers(filler, colors)

    def _makers(self, horizons: Sequence[float]) -> dict[str, tuple[str, Maker]]:
        cloud, grid = "sensor_msgs/msg/PointCloud2", "nav_msgs/msg/OccupancyGrid"
        grids = {"present/grid": 0.0} | {f"forecast/{horizon_name(horizon)}/grid": horizon for horizon in horizons}
        return {
            "objects": ("f2mf_ros/msg/Objects", partial(self._objects, horizons)),
            "objects/markers": ("visualization_msgs/msg/MarkerArray", partial(self._markers.make, horizons)),
            "obstacles": (cloud, lambda scene: self._cloud(scene, scene.obstacles(horizons))),
            "free_space": (cloud, lambda scene: self._cloud(scene, scene.free_space())),
            **{topic: (grid, partial(self._grid, horizon)) for topic, horizon in grids.items()},
        }

    def topics(self, horizons: Sequence[float]) -> dict[str, str]:
        """The name of each topic's type."""
        return {topic: kind for topic, (kind, _) in self._makers(horizons).items()}

    def make(self, topic: str, scene: Scene, horizons: Sequence[float]) -> Any:
        """The message for one of `topics`; None for a topic in metres while the scene has none."""
        return self._makers(horizons)[topic][1](scene) if scene.status.metric or topic == "objects" else None

    def _header(self, scene: Scene) -> Any:
        return self._filler.header(scene.stamp_ns, scene.frame_id)

    def _objects(self, horizons: Sequence[float], scene: Scene) -> Any:
        times, status = (0.0, *horizons), scene.status
        tracks = zip(*map(scene.objects, times), strict=True)
        return self._filler.make(
            "f2mf_ros/msg/Objects",
            header=self._header(scene),
            metric=status.metric,
            speed=_or_nan(status.speed),
            yaw_rate=_or_nan(status.yaw_rate),
            objects=[self._track(times, states) for states in tracks],
        )

    def _track(self, times: Sequence[float], states: Sequence[Object]) -> Any:
        now = states[0]
        vx, vy = _values(now.velocity, 2)
        return self._filler.make(
            "f2mf_ros/msg/TrackedObject",
            id=now.id,
            class_name=now.class_name,
            visible=now.visible,
            time_to_contact=_or_nan(now.time_to_contact),
            vx=vx,
            vy=vy,
            length=_or_nan(now.length),
            width=_or_nan(now.width),
            height=_or_nan(now.height),
            states=list(map(self._state, times, states)),
        )

    def _state(self, horizon: float, state: Object) -> Any:
        left, top, right, bottom = state.box
        x, y = _values(state.position, 2)
        var_x, cov_xy, _, var_y = _values(state.covariance, 4)
        return self._filler.make(
            "f2mf_ros/msg/ObjectState",
            horizon=float(horizon),
            left=left,
            top=top,
            right=right,
            bottom=bottom,
            x=x,
            y=y,
            var_x=var_x,
            var_y=var_y,
            cov_xy=cov_xy,
        )

    def _grid(self, horizon: float, scene: Scene) -> Any:
        """Its header has the picture's stamp, which fixes its frame. `map_load_time` is the time that it is for."""
        filler, grid = self._filler, scene.grid(horizon)
        assert grid is not None
        info = filler.make(
            "nav_msgs/msg/MapMetaData",
            map_load_time=filler.time(scene.stamp_ns + round(horizon * NS_PER_S)),
            resolution=grid.resolution,
            width=grid.cells.shape[1],
            height=grid.cells.shape[0],
            origin=self._markers.pose(*grid.origin, 0.0),
        )
        data = filler.array(grid.cells.reshape(-1))
        return filler.make("nav_msgs/msg/OccupancyGrid", header=self._header(scene), info=info, data=data)

    def _cloud(self, scene: Scene, points: np.ndarray | None) -> Any:
        assert points is not None
        filler = self._filler
        field = partial(filler.make, "sensor_msgs/msg/PointField", datatype=FLOAT32, count=1)
        return filler.make(
            "sensor_msgs/msg/PointCloud2",
            header=self._header(scene),
            height=1,
            width=len(points),
            fields=[field(name=name, offset=4 * i) for i, name in enumerate("xyz")],
            is_bigendian=False,
            point_step=12,
            row_step=points.nbytes,
            data=filler.bytes_of(points),
            is_dense=True,
        )


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else float(value)


def _values(array: np.ndarray | None, count: int) -> list[float]:
    return [math.nan] * count if array is None else array.ravel().tolist()
