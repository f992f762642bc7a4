"""Flat RGBA layers under 3x3 motions, with exact flow. The synthetic street is made of them."""

import cv2
import numpy as np


def lay(
    canvas: np.ndarray, shown: np.ndarray, number: int, texture: np.ndarray, matrix: np.ndarray, points: np.ndarray
) -> None:
    """Draws `texture` through `matrix` on the RGBA canvas, and marks its pixels with `number` in `shown`.

    Only the box around the 2xN `points` is touched.
    """
    size = shown.shape[::-1]
    left, top = np.clip(points.min(1), 0, size).astype(int).tolist()
    right, bottom = np.clip(points.max(1) + 1, 0, size).astype(int).tolist()
    if right <= left or bottom <= top:
        return
    to_box = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1.0]]) @ matrix
    patch = cv2.warpPerspective(texture, to_box, (right - left, bottom - top))
    solid = cv2.compare(cv2.extractChannel(patch, 3), np.full(patch.shape[:2], 200, np.uint8), cv2.CMP_GT)
    cv2.copyTo(patch, solid, canvas[top:bottom, left:right])
    np.copyto(shown[top:bottom, left:right], number, where=solid > 0)


def layered_flow(shown: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """HxWx2 pixels, where the pixels that show layer `i` move by the matrix `moves[i]`."""
    pixels = np.indices(shown.shape, np.float32)[::-1].reshape(2, -1).T.copy()
    moved, layers = np.empty_like(pixels), shown.ravel()
    for number in np.flatnonzero(np.bincount(layers)):
        where = np.flatnonzero(layers == number)
        moved[where] = cv2.perspectiveTransform(pixels.take(where, 0)[None], moves[number])[0]
    return (moved - pixels).reshape(*shown.shape, 2)
