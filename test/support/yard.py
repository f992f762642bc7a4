"""Frames of a vehicle that stands in a yard, with road users placed by hand."""

import cv2
import numpy as np

from f2mf_ros.classes import CAMVID
from f2mf_ros.datasets.synthetic import textures
from f2mf_ros.frame import NS_PER_S, Frame
from support.streets import FPS, SIZE, street

BUILDING, ROAD, CAR, PEDESTRIAN = map(CAMVID.names.index, ("building", "road", "car", "pedestrian"))
BACKDROP = textures.blotches(np.random.default_rng(0), SIZE)


def project(points):
    """From the vehicle's frame to pixels."""
    camera = street().camera
    pixels = (np.array(points, float) - camera.pose[:3, 3]) @ camera.pose[:3, :3] @ camera.k.T
    return (pixels[:, :2] / pixels[:, 2:]).astype(np.float32)


def row_at(metres):
    return round(project([(metres, 0, 0)])[0, 1])


def yard(i, *shapes):
    """Frame `i`, with the convex hulls of these (class, points), each in a texture of its own."""
    rgb, labels = BACKDROP.copy(), np.full(SIZE, BUILDING, np.uint8)
    labels[row_at(60) :] = ROAD
    for label, points in shapes:
        hull = cv2.convexHull(project(points))[:, 0]
        fine = cv2.fillConvexPoly(np.zeros(np.multiply(SIZE, 5), np.uint8), (5 * hull + 2.5).astype(np.int32), 1)
        mask, (left, top), (width, height) = fine[2::5, 2::5] > 0, hull.min(0), np.ptp(hull, axis=0)
        place = np.array([[width / 40, 0, left], [0, height / 40, top]])
        rgb[mask], labels[mask] = cv2.warpAffine(BACKDROP[:41, :41], place, SIZE[::-1])[mask], label
    return Frame(rgb, i * NS_PER_S // FPS, camera=street().camera, pose=np.eye(4), labels=labels)


def person(x, y):
    body = [(x, y + side * width, z) for side in (-1, 1) for width, z in ((0.2, 0), (0.28, 1.35), (0.07, 1.75))]
    return PEDESTRIAN, body


def car(x, y):
    corners = ((0, 0.9, 0), (0, 0.9, 0.9), (1, 0.7, 1.45))
    return CAR, [(x + 2.1 + a * (2.1 - dx), y + b * w, z) for a in (-1, 1) for b in (-1, 1) for dx, w, z in corners]
