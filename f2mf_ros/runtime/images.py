"""The images that are published for a map, by the last part of their topic. Nodes and bags share them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from f2mf_ros.io.colors import Colors, flow_color, overlay

# The map, the camera's picture and the classes' colours.
Draw = Callable[[Any, np.ndarray, Colors], np.ndarray]

_ANY_MAP: dict[str, Draw] = {
    "labels": lambda shown, rgb, colors: shown.labels,
    "confidence": lambda shown, rgb, colors: shown.confidence,
    "overlay": lambda shown, rgb, colors: overlay(rgb, shown.labels, colors),
}
# `image` is the decoded picture, which RViz can show whatever the camera's encoding and QoS.
PRESENT_IMAGES: dict[str, Draw] = {**_ANY_MAP, "image": lambda shown, rgb, colors: rgb}
FORECAST_IMAGES: dict[str, Draw] = {
    **_ANY_MAP,
    "road_users": lambda shown, rgb, colors: shown.road_users,
    "novelty": lambda shown, rgb, colors: shown.novelty,
    "flow": lambda shown, rgb, colors: shown.flow,
    # The forecast's flow points back in time. Its colours show where things go, as those of the optical flow do.
    "flow_color": lambda shown, rgb, colors: shown.layout.enlarge(flow_color(-shown.coarse_flow, shown.layout.size[1])),
}
