"""Pairs in the manner of Flying Chairs: cut-outs over a background, each under its own affine motion."""

from collections.abc import Sequence

import cv2
import numpy as np

from f2mf_ros.datasets.flow_sets import FlowPair
from f2mf_ros.datasets.synthetic import textures
from f2mf_ros.datasets.synthetic.layers import lay, layered_flow

Rng = np.random.Generator

MOST_CUT_OUTS = 12


def _affine(centre: np.ndarray, linear: np.ndarray, shift: np.ndarray) -> np.ndarray:
    matrix = np.eye(3)
    matrix[:2, :2], matrix[:2, 2] = linear, centre + shift - linear @ centre
    return matrix


def _turn(angle: float, zoom: float) -> np.ndarray:
    return zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _motion(rng: Rng, centre: np.ndarray, pixels: float, deformation: float) -> np.ndarray:
    """Mostly small, and now and then several times the typical size."""
    turn, zoom, *skew = (rng.laplace(0, deformation, 6) * (0.6, 1, 0.4, 0.4, 0.4, 0.4)).clip(-0.25, 0.25)
    return _affine(centre, _turn(turn, np.exp(zoom)) + np.reshape(skew, (2, 2)), rng.laplace(0, pixels, 2))


def _cut_out(rng: Rng, picture: np.ndarray, side: int) -> np.ndarray:
    """A slab with a few legs, cut from the picture."""
    side = min(side, *picture.shape[:2])
    top, left = (rng.integers(length - side + 1) for length in picture.shape[:2])
    texture = cv2.cvtColor(picture[top : top + side, left : left + side], cv2.COLOR_RGB2RGBA)
    shape = np.zeros((side, side), np.uint8)
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(4, 12)))
    reach = rng.uniform(0.2, 0.5, len(angles)) * side
    outline = (side / 2 + reach * np.array([np.cos(angles), np.sin(angles)])).T.astype(np.int32)
    cv2.fillPoly(shape, [outline], (255,))
    for corner in outline[: rng.integers(5)].tolist():
        cv2.line(shape, corner, rng.integers(side, size=2).tolist(), (255,), int(rng.integers(2, 3 + side // 14)))
    texture[..., 3] = shape
    return texture


class FlyingCutOuts:
    def __init__(self, pictures: Sequence[np.ndarray], rng: Rng) -> None:
        """Generated textures join the pictures, which are often blank where a street has sky or asphalt."""
        self._pictures = pictures
        self._generated = [textures.blotches(rng, (320, 320)) for _ in range(min(100, 4 + len(pictures) // 3))]
        self._things = [draw(rng) for draw in textures.CUT_OUTS.values() for _ in range(6)]

    def _picture(self, rng: Rng) -> np.ndarray:
        choices = self._pictures if self._pictures and rng.random() < 0.75 else self._generated
        return choices[rng.integers(len(choices))]

    def pair(self, rng: Rng, size: tuple[int, int], motion: float) -> FlowPair:
        """`motion` is a cut-out's typical shift in pixels. The background moves less."""
        extent = np.array(size[::-1], float)
        moves = [_motion(rng, rng.uniform(0, extent), motion / 2, min(0.06, motion / 200))]
        picture = self._picture(rng)
        middle = np.array(picture.shape[1::-1]) * rng.uniform(0.3, 0.7, 2)
        place = _affine(middle, _turn(rng.normal(0, 0.3), np.exp(rng.uniform(-0.45, 0.25))), extent / 2 - middle)
        backgrounds = (
            cv2.warpAffine(picture, matrix[:2], size[::-1], borderMode=cv2.BORDER_REFLECT_101)
            for matrix in (place, moves[0] @ place)
        )
        canvases = [cv2.cvtColor(background, cv2.COLOR_RGB2RGBA) for background in backgrounds]
        shown = np.zeros((2, *size), np.uint8)
        for number in range(1, 1 + rng.integers(MOST_CUT_OUTS + 1)):
            if rng.random() < 0.15:
                texture = self._things[rng.integers(len(self._things))]
            else:
                texture = _cut_out(rng, self._picture(rng), max(8, round(min(size) * rng.uniform(0.2, 0.9))))
            corners = np.array([[0, 1, 0, 1], [0, 0, 1, 1]]) * np.array(texture.shape[1::-1])[:, None]
            middle, centre = corners.mean(1), rng.uniform(0, extent)
            place = _affine(middle, _turn(rng.uniform(-np.pi, np.pi), rng.uniform(0.7, 1.2)), centre - middle)
            moves.append(moves[0] @ _motion(rng, centre, motion * rng.uniform(0.2, 1.5), min(0.1, motion / 100)))
            for canvas, marks, matrix in zip(canvases, shown, (place, moves[-1] @ place), strict=True):
                lay(canvas, marks, number, texture, matrix, matrix[:2, :2] @ corners + matrix[:2, 2:])
        softness = rng.uniform(0.35, 0.7)
        first, second = (cv2.GaussianBlur(cv2.cvtColor(c, cv2.COLOR_RGBA2RGB), (3, 3), softness) for c in canvases)
        return FlowPair(first, second, layered_flow(shown[0], np.array(moves)))
