"""Making a model's scores agree with human boxes: a box is tight, so its object fills a good part of it.

Without this, a road user that the teacher overlooks would be taught as background.
"""

from collections.abc import Sequence

import numpy as np

from f2mf_ros.classes import Classes
from f2mf_ros.datasets.boxes import CYCLES, PEOPLE, VEHICLES, Box
from f2mf_ros.datasets.labelled import class_id

# The least share of a box that is road user. Each is a little under what an unhidden one fills.
LEAST_FILL = dict.fromkeys(VEHICLES, 0.72) | dict.fromkeys(PEOPLE, 0.45) | dict.fromkeys(CYCLES, 0.4)
CORNER_PENALTY = 2.0  # in logits. Where the scores cannot tell, the middle of a box is filled first.


def _nearness_to_corners(height: int, width: int) -> np.ndarray:
    y, x = ((np.arange(side) + 0.5) * 2 / side - 1 for side in (height, width))
    return (y[:, None] ** 2 + x**2) / 2


def fill_boxes(scores: np.ndarray, classes: Classes, boxes: Sequence[Box]) -> None:
    """Raises each box's class in the HxWxK logits `scores`, in place, until the box has its least fill.

    A class whose score is minus infinity stays ruled out.
    """
    # The largest comes first, so that a small object in front of it keeps its pixels.
    for box in sorted(boxes, key=lambda box: -scores[box.window()].size):
        inside, label = scores[box.window()], class_id(box.name, classes)
        if label is None or not inside.size:
            continue
        # People may hide a vehicle, and count towards its fill. A vehicle behind a person does not.
        filling = list(classes.moving if box.name in VEHICLES else {label, *classes.people})
        filled = np.isin(inside.argmax(2), filling)
        wanted = round(LEAST_FILL[box.name] * filled.size) - filled.sum()
        best = inside.max(2)
        cost = best - inside[..., label] + CORNER_PENALTY * _nearness_to_corners(*filled.shape)
        cost[filled] = np.inf
        if wanted > 0:
            chosen = np.isfinite(cost) & (cost <= np.partition(cost.ravel(), wanted - 1)[wanted - 1])
            inside[..., label][chosen] = best[chosen] + CORNER_PENALTY
