"""Road users and free ground in metres, from label maps and the camera's geometry. Nothing here needs torch or ROS."""

from f2mf_ros.scene.grid import Grid
from f2mf_ros.scene.results import Object, Scene, Status
from f2mf_ros.scene.tracker import SceneTracker

__all__ = ["Grid", "Object", "Scene", "SceneTracker", "Status"]
