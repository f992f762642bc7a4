"""The pictures that only RViz shows: the legend, and the notice on a panel that is stale."""

import textwrap

import cv2
import numpy as np

from f2mf_ros.classes import Classes
from f2mf_ros.io.colors import FULL_COLOR_AT, flow_color

FONT = cv2.FONT_HERSHEY_DUPLEX
BACKGROUND, TEXT, ALARM = (48, 48, 48), (235, 235, 235), (255, 190, 40)
ENTRY_SIZE = (44, 196)  # the height and width of one class in the legend
ENTRIES_ACROSS = 7
BLANK_SIZE = (360, 640)


def _flow_wheel(side: int) -> np.ndarray:
    steps = np.linspace(-1, 1, side, dtype=np.float32)
    flow = np.dstack(np.meshgrid(steps, steps))
    wheel = flow_color(flow * FULL_COLOR_AT * side, side)
    wheel[np.hypot(flow[..., 0], flow[..., 1]) > 1] = BACKGROUND
    return wheel


def legend(classes: Classes) -> np.ndarray:
    """Each class's colour with its name, and the colour wheel of the flow."""
    (height, width), side = ENTRY_SIZE, ENTRY_SIZE[0] - 12
    entries = [(name, np.array(color, np.uint8)) for name, color in zip(classes.names, classes.colors, strict=True)]
    entries.append(("flow direction", _flow_wheel(side)))
    across = max(ENTRIES_ACROSS, round(len(entries) ** 0.5))
    sheet = np.full((-(-len(entries) // across) * height, across * width, 3), BACKGROUND, np.uint8)
    for index, (name, swatch) in enumerate(entries):
        top, left = index // across * height, index % across * width
        entry = sheet[top : top + height, left : left + width]
        entry[6 : 6 + side, 6 : 6 + side] = swatch
        cv2.putText(entry, name, (side + 14, height - 15), FONT, 0.62, TEXT, 1, cv2.LINE_AA)
    return sheet


def with_notice(picture: np.ndarray | None, text: str) -> np.ndarray:
    """The picture, or a blank, made dark and grey under the text."""
    if picture is None:
        picture = np.zeros(BLANK_SIZE, np.uint8)
    grey = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    height, width = max(1, round(BLANK_SIZE[1] * grey.shape[0] / grey.shape[1])), BLANK_SIZE[1]
    sheet = cv2.cvtColor(cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA) // 4, cv2.COLOR_GRAY2RGB)
    lines = textwrap.wrap(text, 44, max_lines=5)
    for index, line in enumerate(lines):
        (length, _), _ = cv2.getTextSize(line, FONT, 0.75, 1)
        place = (width - length) // 2, round(height / 2 + 32 * (index - len(lines) / 2 + 0.75))
        cv2.putText(sheet, line, place, FONT, 0.75, ALARM, 1, cv2.LINE_AA)
    return sheet
