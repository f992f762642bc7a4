"""RViz2's configuration for the horizons, cameras and options in use. The launch files use this, so it is light."""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from f2mf_ros.io.messages import horizon_name

VIEW_FRAME = "f2mf_view"  # The viewer node puts it on the vehicle's frame, whatever that is called.
WINDOW_SIZE = (1800, 1000)
PICTURES_SHARE = 0.6  # of the window's width; the 3D view has the rest
LEGEND_HEIGHT = 100
BARS_HEIGHT = 100  # of the menu, tool and status bars
ROWS = 3  # of pictures, for one camera


class Panel(NamedTuple):
    """A topic that the viewer node passes on to RViz. Topics are relative to the launch's namespace."""

    title: str
    camera: str  # its namespace with a slash, or ""
    topic: str

    @property
    def source(self) -> str:
        return self.camera + self.topic

    @property
    def shown(self) -> str:
        return f"{self.camera}view/{self.topic}"


class Layout:
    def __init__(self, horizons: Sequence[float], cameras: Sequence[str], flow: bool) -> None:
        """`cameras` are names, and empty for a single camera."""
        self._horizons, self._flow = sorted(horizons), flow
        self._farthest = f"forecast/{horizon_name(max(horizons))}"
        self.cameras = [f"{name}/" for name in cameras] or [""]
        self.legend = Panel("Legend", self.cameras[0], "legend")
        self.grids = [
            _panel(f"Grid in {max(horizons):g} s", camera, f"{self._farthest}/grid") for camera in self.cameras
        ]
        self.markers = [_panel("Objects in 3D", camera, "objects/markers") for camera in self.cameras]
        self.rows = [self._pictures(camera) for camera in self.cameras]
        if len(self.rows) == 1:
            (pictures,), columns = self.rows, math.ceil(len(self.rows[0]) / ROWS)
            self.rows = [pictures[start : start + columns] for start in range(0, len(pictures), columns)]

    def _pictures(self, camera: str) -> list[Panel]:
        topics = {"Now": "present/overlay", "Objects": "objects/overlay"}
        topics |= {f"In {horizon:g} s": f"forecast/{horizon_name(horizon)}/overlay" for horizon in self._horizons}
        if len(self.cameras) == 1:
            topics[f"Road users in {self._horizons[-1]:g} s"] = f"{self._farthest}/road_users"
            topics[f"Flow to {self._horizons[-1]:g} s"] = f"{self._farthest}/flow_color"
        if self._flow:
            topics["Optical flow"] = "optical_flow/color"
        return [_panel(title, camera, topic) for title, topic in topics.items()]

    @property
    def pictures(self) -> list[Panel]:
        return [panel for row in self.rows for panel in row]


def _panel(title: str, camera: str, topic: str) -> Panel:
    return Panel(f"{camera.rstrip('/')}: {title}" if camera else title, camera, topic)


def _ints(*values: int) -> bytes:
    return struct.pack(f">{len(values)}i", *values)


def _text(name: str) -> bytes:
    encoded = name.encode("utf-16-be")
    return _ints(len(encoded)) + encoded


# The markers in what QMainWindow::saveState() writes.
_VERSION, _DOCKS, _SEQUENCE, _WIDGET, _TOOLBARS = 0xFF, b"\xfd", b"\xfc", b"\xfb", b"\xfc"
_LEFT, _RIGHT, _TOP, _BOTTOM = range(4)
_UNLIMITED = 0xFFFFFF


def _split(cells: Sequence[Any], vertical: bool, size: tuple[int, int], visible: bool = True) -> bytes:
    """Equal cells, each a panel's title or a list of them that is split the other way."""
    each, state = size[vertical] // len(cells), _SEQUENCE + bytes([1 + vertical]) + _ints(len(cells))
    for index, cell in enumerate(cells):
        place = _ints(index * each, each, 0, _UNLIMITED)
        if isinstance(cell, str):
            state += _WIDGET + _text(cell) + bytes([visible]) + place
        else:
            state += _SEQUENCE + place + _split(cell, not vertical, size)
    return state


def _window_state(layout: Layout) -> str:
    """The pictures on the left, the legend below, and the list of displays closed on the right."""
    width, height = WINDOW_SIZE[0], WINDOW_SIZE[1] - BARS_HEIGHT - LEGEND_HEIGHT
    pictures, legend, displays = (round(width * PICTURES_SHARE), height), (width, LEGEND_HEIGHT), (350, height)
    areas = [
        _ints(_LEFT, *pictures) + _split([[panel.title for panel in row] for row in layout.rows], True, pictures),
        _ints(_RIGHT, *displays) + _split(["Displays"], True, displays, visible=False),
        _ints(_BOTTOM, *legend) + _split([layout.legend.title], False, legend),
    ]
    corners = _ints(4, 4, 8, 8)  # They belong to the top and bottom areas.
    docks = _DOCKS + _ints(len(areas)) + b"".join(areas) + _ints(width - pictures[0], height) + corners
    toolbar = _TOOLBARS + _ints(1, _TOP, 1) + _text("Tools") + b"\x01" + _ints(0, -1, 0, 0)  # Left out, it hides menus.
    return (_ints(_VERSION, 0) + docks + toolbar).hex()


def configuration(layout: Layout, namespace: str) -> dict[str, Any]:
    """The content of an .rviz file."""

    def display(kind: str, name: str, topic: str, **settings: Any) -> dict[str, Any]:
        qos = {"Durability Policy": "Volatile", "History Policy": "Keep Last", "Reliability Policy": "Reliable"}
        full_name = "/".join(filter(None, [namespace.strip("/"), topic]))
        shown = {"Class": f"rviz_default_plugins/{kind}", "Name": name, "Enabled": True, "Value": True, **settings}
        return shown | ({"Topic": {"Value": f"/{full_name}", "Depth": 1, **qos}} if topic else {})

    displays = [display("Image", panel.title, panel.shown) for panel in [*layout.pictures, layout.legend]]
    displays.append(display("Grid", "Squares of 5 m", "", **{"Cell Size": 5, "Plane Cell Count": 24, "Alpha": 0.3}))
    # Free ground is white, and so are the objects' captions, so the dark background must show through.
    displays += [display("Map", grid.title, grid.shown, **{"Alpha": 0.5, "Draw Behind": True}) for grid in layout.grids]
    displays += [display("MarkerArray", markers.title, markers.shown) for markers in layout.markers]
    from_behind = {"Distance": 38, "Pitch": 0.75, "Yaw": math.pi, "Focal Point": {"X": 11, "Y": 0, "Z": 0}}
    return {
        "Panels": [{"Class": "rviz_common/Displays", "Name": "Displays"}],
        "Visualization Manager": {
            "Class": "",
            "Name": "root",
            "Enabled": True,
            "Global Options": {"Fixed Frame": VIEW_FRAME, "Frame Rate": 30, "Background Color": "48; 48; 48"},
            "Displays": displays,
            "Tools": [{"Class": "rviz_default_plugins/MoveCamera"}],
            "Transformation": {"Current": {"Class": "rviz_default_plugins/TF"}},
            "Views": {"Current": {"Class": "rviz_default_plugins/Orbit", "Name": "Current View", **from_behind}},
        },
        "Window Geometry": {
            "Width": WINDOW_SIZE[0],
            "Height": WINDOW_SIZE[1],
            "Hide Left Dock": False,
            "Hide Right Dock": False,
            "QMainWindow State": _window_state(layout),
        },
    }
