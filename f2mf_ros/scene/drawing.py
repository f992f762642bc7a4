"""Pictures of a scene, for people to look at: the objects over the camera's picture, and the view from above."""

import textwrap
from collections.abc import Mapping

import cv2
import numpy as np

from f2mf_ros.io.colors import write_outlined
from f2mf_ros.scene.markers import BONNET, GREY, VEHICLE, WHITE, caption
from f2mf_ros.scene.results import Scene

Colors = Mapping[str, tuple[int, int, int]]

UNSEEN, FREE, TAKEN = (32, 34, 40), (92, 98, 108), (255, 176, 46)
METRES_SHOWN = 36.0  # from the bottom of the view from above to its top
RING_METRES = 10
DETAILED, DETAILED_HEIGHT = 5, 0.07  # So many boxes, from this share of the height, get a caption and a path.

_PALETTE = np.full((256, 3), UNSEEN, np.uint8)  # by a cell's value as a byte
_PALETTE[:101] = np.linspace(FREE, TAKEN, 101)


def _lighter(color: tuple[int, int, int]) -> tuple[int, ...]:
    """Dark class colours, such as a car's, are hard to see as thin lines."""
    return tuple((2 * value + 255) // 3 for value in color)


def _rectangle(picture: np.ndarray, corners: np.ndarray, color: tuple[int, ...], thickness: int) -> None:
    first, second = corners.astype(int).tolist()
    cv2.rectangle(picture, first, second, color, thickness)


def draw_objects(
    rgb: np.ndarray, scene: Scene, horizon: float, colors: Colors, size: tuple[int, int] | None = None
) -> np.ndarray:
    """Each object's box now, and a thin one at the horizon, on the camera's picture at this height and width."""
    height, width = size or rgb.shape[:2]
    picture = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    scale, thickness = np.array([width / rgb.shape[1], height / rgb.shape[0]]), max(round(height / 240), 2)
    pairs = zip(scene.objects(), scene.objects(horizon), strict=True)
    for rank, (now, later) in enumerate(sorted(pairs, key=lambda pair: pair[0].box[1] - pair[0].box[3])):
        box, future = (np.reshape(item.box, (2, 2)) * scale for item in (now, later))
        _rectangle(picture, box, _lighter(colors.get(now.class_name, WHITE)), thickness if now.visible else 1)
        if rank >= DETAILED or box[1, 1] - box[0, 1] < DETAILED_HEIGHT * height:
            continue
        if (future[1] > future[0]).all():
            _rectangle(picture, future, WHITE, thickness // 2)
            feet = [(round(corners[:, 0].mean()), round(corners[1, 1])) for corners in (box, future)]
            cv2.line(picture, feet[0], feet[1], WHITE, thickness // 2, cv2.LINE_AA)
        write_outlined(picture, caption(now), box[0, 0], box[0, 1] - 4, height / 800)
    return picture


def draw_from_above(scene: Scene, horizon: float, colors: Colors, size: tuple[int, int]) -> np.ndarray:
    """The grid at the horizon, with each object's footprint now and its path. The vehicle drives up the picture."""
    height, width = size
    grid, camera = scene.grid(horizon), scene.camera
    if grid is None or camera is None or camera.pose is None:
        picture: np.ndarray = np.full((height, width, 3), UNSEEN, np.uint8)
        for i, line in enumerate(textwrap.wrap(scene.status.error or scene.status.missing, max(width // 9, 8))):
            write_outlined(picture, line, 10, height / 2 + 20 * i)
        return picture

    scale, place = height / METRES_SHOWN, camera.pose[:2, 3]
    middle = place + 0.4 * METRES_SHOWN * camera.pose[:2, 2]
    to_picture = np.array([[0, -scale, width / 2 + scale * middle[1]], [-scale, 0, height / 2 + scale * middle[0]]])

    def pixels(points: np.ndarray | None) -> np.ndarray:
        return (np.asarray(points) @ to_picture[:, :2].T + to_picture[:, 2]).round().astype(np.int32)

    step, (x, y) = grid.resolution, np.add(grid.origin, grid.resolution / 2)
    from_cells = to_picture @ np.array([[step, 0, x], [0, step, y], [0, 0, 1]])
    picture = cv2.warpAffine(_PALETTE[grid.cells.view(np.uint8)], from_cells, (width, height), borderValue=UNSEEN)
    for metres in range(RING_METRES, int(METRES_SHOWN), RING_METRES):
        cv2.circle(picture, pixels(place).tolist(), round(metres * scale), (128, 132, 140), 1, cv2.LINE_AA)
        x, y = pixels(np.add(place, (0, -metres - 0.3)))
        write_outlined(picture, f"{metres} m", x, y, 0.4)
    front, side = place[0] + BONNET, VEHICLE[1] / 2
    _rectangle(picture, pixels(np.array([(front, side), (front - VEHICLE[0], -side)])), GREY, -1)
    for now, later in zip(scene.objects(), scene.objects(horizon), strict=True):
        color = _lighter(colors.get(now.class_name, WHITE))
        cv2.polylines(picture, [pixels(now.footprint)], True, color, 2, cv2.LINE_AA)
        cv2.line(picture, pixels(now.position).tolist(), pixels(later.position).tolist(), WHITE, 2, cv2.LINE_AA)
    return picture
