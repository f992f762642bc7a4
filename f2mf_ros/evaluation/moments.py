"""The worst moments of a drive, each drawn as a strip of frames around the road user."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from f2mf_ros.evaluation.references import PEOPLE, Edges, RoadUser
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.io.colors import Colors, overlay

MISSED, MISPLACED, FALSE_ALARM = "missed", "misplaced", "false alarm"
# What is not seen at all is a greater danger than what is seen in the wrong place, or seen and not there.
KIND_WEIGHTS = {MISSED: 1.0, MISPLACED: 0.4, FALSE_ALARM: 0.3}
PEOPLE_WEIGHT = 2.0
KEPT_OF_A_KIND, KEPT_OF_A_DRIVE, KEPT_IN_ALL = 3, 6, 12
APART_NS = 2 * NS_PER_S  # Closer moments of one group are most likely of the same road user.
KEPT_SIDE = 1280  # pixels; recent pictures are kept no larger
PANEL = (384, 240)
JPEG_QUALITY = 80
WHITE, YELLOW = (255, 255, 255), (255, 214, 10)


@dataclass
class Moment:
    kind: str
    user: RoadUser  # in the frame that came
    reference: str
    picture_size: tuple[int, int]
    source: str
    file: str  # of a still
    stamp_ns: int  # of the frame that the map or the forecast was made from
    seconds: float  # the same, since the drive's first frame
    wrong: float  # the share of the road user, or of its box, that the map has wrong
    horizon: float = 0.0
    distance: float | None = None  # metres
    labelled: str = ""  # the class that the map has most of there
    strip: list[tuple[str, bytes]] = field(default_factory=list)  # captions and JPEG pictures

    @property
    def severity(self) -> float:
        """Greater for people, for what is large and so near, and for what is straight ahead."""
        (left, top, right, bottom), (height, width) = self.user.box, self.picture_size
        ahead = 1 - abs((left + right) / 2 / width - 0.5)
        return (
            KIND_WEIGHTS[self.kind]
            * (PEOPLE_WEIGHT if self.user.group == PEOPLE else 1)
            * ahead
            * (bottom - top)
            / height
        )

    def report(self) -> dict[str, Any]:
        same = ("source", "stamp_ns", "horizon", "kind", "reference", "labelled")
        return {name: getattr(self, name) for name in same} | {
            "group": self.user.group,
            "seconds": round(self.seconds, 3),
            "wrong": round(100 * self.wrong, 2),
            "box": [round(side) for side in self.user.box],
            "distance": None if self.distance is None else round(self.distance, 1),
            "file": self.file or None,
        }


def worst_of_drive(moments: Iterable[Moment]) -> list[Moment]:
    kept: list[Moment] = []
    for moment in sorted(moments, key=lambda moment: -moment.severity):
        group = [other for other in kept if other.user.group == moment.user.group]
        apart = all(other.file != moment.file or abs(other.stamp_ns - moment.stamp_ns) > APART_NS for other in group)
        if apart and sum(other.kind == moment.kind for other in group) < KEPT_OF_A_KIND:
            kept.append(moment)
    return kept[:KEPT_OF_A_DRIVE]


def worst_of_all(drives: Iterable[Sequence[Moment]]) -> list[Moment]:
    """Every drive's worst is chosen before any drive's second worst, so that one bad drive does not hide the rest."""
    ranked = [(rank, moment) for moments in drives for rank, moment in enumerate(moments)]
    chosen = sorted(ranked, key=lambda entry: (entry[0], -entry[1].severity))[:KEPT_IN_ALL]
    return sorted((moment for _, moment in chosen), key=lambda moment: -moment.severity)


class StripDrawer:
    """Keeps a stretch's last `seconds` of pictures, and draws the frames that led up to a moment."""

    def __init__(self, seconds: float, colors: Colors) -> None:
        self._span_ns, self._colors = round(seconds * NS_PER_S), colors
        self._recent: deque[tuple[int, np.ndarray]] = deque()

    def add(self, frame: Frame) -> None:
        scale = min(1, KEPT_SIDE / max(frame.rgb.shape))
        size = [max(1, round(side * scale)) for side in frame.rgb.shape[1::-1]]
        self._recent.append((frame.stamp_ns, cv2.resize(frame.rgb, size)))
        while len(self._recent) > 1 and frame.stamp_ns - self._recent[1][0] >= self._span_ns:
            self._recent.popleft()

    def draw(self, moment: Moment, labels: np.ndarray, forecast_box: Edges | None = None) -> list[tuple[str, bytes]]:
        """`labels` is the map that got the moment wrong. The last picture that was added is the frame that came."""
        window = _window(moment.user.box, moment.picture_size)
        now, rgb = self._recent[-1]
        last = len(self._recent) - 1
        panels = [
            (f"{(now - stamp) / NS_PER_S:.2f} s before", _cut(earlier, window, cv2.INTER_LINEAR))
            for stamp, earlier in (self._recent[i] for i in sorted({0, last // 2} - {last}))
        ]
        came = _cut(rgb, window, cv2.INTER_LINEAR)
        mapped = overlay(came, _cut(labels, window, cv2.INTER_NEAREST), self._colors)
        for panel, box, color in (
            (came, moment.user.box, WHITE),
            (mapped, moment.user.box, WHITE),
            (mapped, forecast_box, YELLOW),
        ):
            if box is not None:
                corners = (np.reshape(box, (2, 2)) / moment.picture_size[::-1] - window[0]) / window[1] * PANEL
                cv2.rectangle(panel, *map(tuple, corners.round().astype(int).tolist()), color, 2)  # type: ignore[call-overload]
        panels += [("The picture", came), ("Its forecast" if moment.horizon else "Its map", mapped)]
        quality = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
        return [(caption, cv2.imencode(".jpg", panel[..., ::-1], quality)[1].tobytes()) for caption, panel in panels]


def _window(box: Edges, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The corner and extent, as shares of the picture, of a view of the panel's shape that shows the box in context."""
    (left, top, right, bottom), whole = box, np.array(size[::-1], float)
    wanted = max(2.5 * (bottom - top) / PANEL[1], 1.5 * (right - left) / PANEL[0], 0.4 * size[0] / PANEL[1])
    extent = np.multiply(PANEL, min(wanted, (whole / PANEL).min()))
    corner = np.minimum(np.maximum(np.array([left + right, top + bottom]) / 2 - extent / 2, 0), whole - extent)
    return corner / whole, extent / whole


def _cut(picture: np.ndarray, window: tuple[np.ndarray, np.ndarray], interpolation: int) -> np.ndarray:
    (left, top), (width, height) = (np.round(part * picture.shape[1::-1]).astype(int) for part in window)
    left, top = min(left, picture.shape[1] - 1), min(top, picture.shape[0] - 1)
    part = picture[top : top + max(1, height), left : left + max(1, width)]
    return cv2.resize(part, PANEL, interpolation=interpolation)
