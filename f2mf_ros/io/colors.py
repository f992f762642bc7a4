"""Pictures of label maps, flow and weights, for people to look at."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

Colors = Sequence[tuple[int, int, int]]

FULL_COLOR_AT = 0.08  # of the picture's width; a fixed scale keeps a video from flickering
PANEL_PIXELS = 640 * 360


def colorize(labels: np.ndarray, colors: Colors) -> np.ndarray:
    """Unlabelled pixels are black."""
    palette = np.zeros((256, 1, 3), np.uint8)
    palette[: len(colors), 0] = colors
    return cv2.applyColorMap(labels, palette)


def overlay(rgb: np.ndarray, labels: np.ndarray, colors: Colors) -> np.ndarray:
    return cv2.addWeighted(rgb, 0.45, colorize(labels, colors), 0.55, 0)


def flow_color(flow: np.ndarray, width: int) -> np.ndarray:
    """The colour wheel: hue is the direction (red is right), and white is no motion."""
    length, angle = cv2.cartToPolar(flow[..., 0].copy(), flow[..., 1].copy(), angleInDegrees=True)
    saturation = np.sqrt(np.minimum(length / (FULL_COLOR_AT * width), 1))
    return cv2.convertScaleAbs(
        cv2.cvtColor(cv2.merge([angle, saturation, np.ones_like(angle)]), cv2.COLOR_HSV2RGB), alpha=255
    )


def grid(panels: Sequence[tuple[str, np.ndarray]], columns: int = 0) -> np.ndarray:
    """Titled pictures of one size, by default about as many across as down."""
    height, width = panels[0][1].shape[:2]
    columns = columns or math.ceil(math.sqrt(len(panels)))
    sheet = np.zeros((math.ceil(len(panels) / columns) * height, columns * width, 3), np.uint8)
    for i, (title, picture) in enumerate(panels):
        top, left = i // columns * height, i % columns * width
        panel = sheet[top : top + height, left : left + width]
        panel[:] = picture
        write_outlined(panel, title, 10, 26, 0.7, cv2.FONT_HERSHEY_DUPLEX)
    return sheet


def write_outlined(
    picture: np.ndarray, text: str, x: float, y: float, size: float = 0.45, font: int = cv2.FONT_HERSHEY_SIMPLEX
) -> None:
    """White text with a black edge. The edge is shifted copies, because OpenCV 5 sets thicker text wider."""
    for right, down, grey in ((-1, -1, 0), (1, -1, 0), (-1, 1, 0), (1, 1, 0), (0, 0, 255)):
        cv2.putText(picture, text, (round(x) + right, round(y) + down), font, size, (grey,) * 3, 1, cv2.LINE_AA)


def side_by_side(
    rgb: np.ndarray, maps: Sequence[tuple[str, np.ndarray | None]], colors: Colors, columns: int = 0
) -> np.ndarray:
    """A grid of panels, each the picture under a label map, or bare for a map that is None."""
    scale = math.sqrt(PANEL_PIXELS / (rgb.shape[0] * rgb.shape[1]))
    size = [max(2, 2 * round(min(side * scale, 2048) / 2)) for side in rgb.shape[1::-1]]
    rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR)

    def panel(labels: np.ndarray | None) -> np.ndarray:
        return (
            rgb if labels is None else overlay(rgb, cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST), colors)
        )

    return grid([(title, panel(labels)) for title, labels in maps], columns)
