"""Partial labels: maps in which a pixel may name a set of classes, as boxes and rough polygons give them.

A pixel holds a class id, `len(classes)` for the ego vehicle, one of the sets below, or 255 for anything.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from f2mf_ros.classes import UNLABELLED, Classes
from f2mf_ros.datasets.boxes import Box
from f2mf_ros.datasets.labelled import class_id
from f2mf_ros.datasets.regions import EGO_VEHICLE, Region
from f2mf_ros.errors import F2MFError

NO_ROAD_USER, NOT_EGO, SCENERY = 252, 253, 254  # Scenery is neither a road user nor the ego vehicle.

BOX_MARGIN = 1  # pixels around a box in which its object may still be
BOX_CORE = 0.3  # of each side. The middle of a box is nearly always on its object.
SURE_OUTLINE = 1.0  # An outline's logit that is nearer to zero than this leaves the pixel open.
REGION_MARGIN = 0.02  # of the picture's height: how far a polygon may be from the ego vehicle's real edge


def allowed_classes(classes: Classes) -> np.ndarray:
    """256 x (classes + 1) booleans: what each value of a partial label allows. The last column is the ego vehicle."""
    ego = len(classes)
    allowed = np.ones((256, ego + 1), bool)
    allowed[: ego + 1] = np.eye(ego + 1)
    allowed[np.ix_([NO_ROAD_USER, SCENERY], classes.moving)] = False
    allowed[[NOT_EGO, SCENERY], ego] = False
    return allowed


def _core(box: Box) -> Box:
    across, down = ((1 - BOX_CORE) / 2 * side for side in (box.right - box.left, box.bottom - box.top))
    return Box(box.name, box.left + across, box.top + down, box.right - across, box.bottom - down)


def label_boxes(
    size: tuple[int, int], classes: Classes, boxes: Sequence[Box], outlines: Sequence[np.ndarray | None], complete: bool
) -> np.ndarray:
    """An outline is the logits of a box's object in `box.window(BOX_MARGIN)`. Without one, only its middle is known.

    If the boxes are `complete`, no road user is outside them.
    """
    labels = np.full(size, NO_ROAD_USER if complete else UNLABELLED, np.uint8)
    # The largest comes first, so that a small object in front of it keeps its pixels.
    ordered = sorted(zip(boxes, outlines, strict=True), key=lambda pair: -labels[pair[0].window()].size)
    for box, outline in ordered:
        labels[box.window(BOX_MARGIN)][... if outline is None else outline > -SURE_OUTLINE] = UNLABELLED
    for box, outline in ordered:
        if (label := class_id(box.name, classes)) is None:
            continue
        if outline is None:
            core = labels[_core(box).window()]
            core[core == UNLABELLED] = label
        else:
            labels[box.window(BOX_MARGIN)][outline > SURE_OUTLINE] = label
    return labels


def label_regions(labels: np.ndarray, classes: Classes, regions: Sequence[Region]) -> np.ndarray:
    """`labels`, narrowed by the polygons. Those of the ego vehicle are taken to mark all of it."""
    labels, ego = labels.copy(), np.zeros(labels.shape, np.uint8)
    for region in regions:
        inside = np.zeros_like(ego)
        if len(region.polygon):
            cv2.fillPoly(inside, [region.corners(labels.shape)], (1,))
        if region.name == EGO_VEHICLE:
            ego |= inside
        elif region.name in classes.names:
            labels[(inside > 0) & (labels == NO_ROAD_USER)] = classes.names.index(region.name)
        else:
            raise F2MFError(f"a region is of {region.name!r}, not {EGO_VEHICLE} or one of: {', '.join(classes.names)}")
    if any(region.name == EGO_VEHICLE for region in regions):
        margin = np.ones((2 * round(REGION_MARGIN * len(labels)) + 1,) * 2, np.uint8)
        outside = cv2.dilate(ego, margin) == 0
        labels[outside & (labels == NO_ROAD_USER)] = SCENERY
        labels[outside & (labels == UNLABELLED)] = NOT_EGO
        labels[cv2.erode(ego, margin) > 0] = len(classes)
    return labels
