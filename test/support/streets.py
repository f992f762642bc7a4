"""The synthetic street with its exact labels, through any lens, for the tests of the scene."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from f2mf_ros.classes import CAMVID, UNLABELLED
from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.scene import SceneTracker

SIZE, FPS, FRAMES = (224, 384), 10, 36


@cache
def street(pitch=0, yaw=0):
    return Street(0, SIZE, pitch, yaw)


@cache
def view(i, pitch=0, yaw=0):
    return street(pitch, yaw).render(i / FPS)


def drive(pitch=0, yaw=0, frames=FRAMES, **changes):
    """Frames that carry their labels. `changes` are to the camera."""
    scene = street(pitch, yaw)
    camera = replace(scene.camera, **changes)
    views = [view(i, pitch, yaw) for i in range(frames)]
    return [
        Frame(seen.rgb, i * NS_PER_S // FPS, "camera", camera, scene.pose(i / FPS), seen.labels)
        for i, seen in enumerate(views)
    ]


def track(frames, classes=CAMVID):
    tracker = SceneTracker(classes)
    return [tracker.step(frame, frame.labels) for frame in frames]


def remapped(frame, places, **changes):
    """The frame as another camera at the same place sees it. `places` are HxWx2 pixels of the frame's picture."""
    places = places.astype(np.float32)
    labels = cv2.remap(frame.labels, places, None, cv2.INTER_NEAREST, borderValue=UNLABELLED)
    return replace(frame, rgb=cv2.remap(frame.rgb, places, None, cv2.INTER_LINEAR), labels=labels, **changes)


@cache
def plain_to_see(i, farthest=25):
    """The road users of frame `i` that are near and wholly seen, each with its box."""
    seen, users = view(i), []
    for user in street().objects(i / FPS):
        rows, columns = np.nonzero(seen.panels == user.panel)
        if len(rows) and np.hypot(*user.position) < farthest:
            box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
            scale = street().camera.k[0, 0] / user.position[0]
            if len(rows) > 0.3 * user.width * user.height * scale**2 * (2.4 if user.class_name == "car" else 1):
                users.append((user, box))
    return users


def nearest_point(user):
    x, y = user.position
    return np.array([x, np.clip(0, y - user.width / 2, y + user.width / 2)])


def errors(scenes, start=10):
    """For each road user that is plain to see: our range over the true one less one, and our velocity's error."""
    rows = []
    for i, scene in list(enumerate(scenes))[start:]:
        for user, _ in plain_to_see(i):
            point = nearest_point(user)
            ours = min(scene.objects(), key=lambda item: np.hypot(*item.position - point))
            rows.append((np.hypot(*ours.position) / np.hypot(*point) - 1, np.hypot(*ours.velocity - user.velocity)))
    assert len(rows) >= len(scenes) - start
    return np.abs(rows).T
