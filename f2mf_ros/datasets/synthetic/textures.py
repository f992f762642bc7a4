"""Generated RGBA textures for the synthetic street."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

Rng = np.random.Generator
Color = tuple[int, ...]
DARK, WHITE = (22, 22, 25, 255), (225, 225, 220, 255)


def _color(rng: Rng, choices: Sequence[tuple[int, int, int]]) -> Color:
    rgb = np.array(choices[int(rng.integers(len(choices)))]) * rng.uniform(0.8, 1.15)
    return (*rgb.clip(0, 255).astype(int).tolist(), 255)


def _noise(rng: Rng, size: tuple[int, ...], grains: Sequence[int]) -> np.ndarray:
    """Blotches of the given sizes, with a deviation of about one."""
    coarse = (rng.standard_normal((size[0] // g + 2, size[1] // g + 2), np.float32) for g in grains)
    return np.sum(
        [cv2.resize(layer, (size[1], size[0]), interpolation=cv2.INTER_CUBIC) for layer in coarse], 0
    ) / np.sqrt(len(grains))


def _weather(rng: Rng, texture: np.ndarray, strength: float, grains: Sequence[int] = (2, 6, 24)) -> np.ndarray:
    shade = 1 + strength * _noise(rng, texture.shape, grains)
    texture[..., :3] = (texture[..., :3] * shade[..., None]).clip(0, 255)
    return texture


def _sheet(height: int, width: int, color: Color) -> np.ndarray:
    return np.full((height, width, 4), color, np.uint8)


def _blank(height: int, width: int, color: Color) -> np.ndarray:
    """Transparent, but in the cut-out's own colour, so that its edges get no dark fringe."""
    return _sheet(height, width, (*color[:3], 0))


def _shape(texture: np.ndarray, color: Color, *points: tuple[int, int]) -> None:
    cv2.fillPoly(texture, [np.array(points, np.int32)], color)


def blotches(rng: Rng, size: tuple[int, int]) -> np.ndarray:
    """RGB with no meaning: patches of colour with sharp edges, under grain of several sizes."""
    patches = (_noise(rng, size, rng.choice([6, 12, 30, 80], 2).tolist()) * rng.uniform(0.5, 2) + 4).clip(0, 7)
    palette = rng.uniform(30, 220, (8, 1)) + rng.normal(0, 25, (8, 3))
    return _weather(rng, palette.clip(0, 255).astype(np.uint8)[patches.astype(int)], rng.uniform(0.02, 0.3))


def sky(rng: Rng, size: tuple[int, int]) -> np.ndarray:
    haze = np.linspace(0, 1.2, size[0])[:, None] + 0.2 * _noise(rng, size, (40, 120))
    blue = np.array(_color(rng, [(120, 165, 225), (175, 195, 220)]))
    return (blue + haze.clip(0, 1)[..., None] * (np.array([236, 239, 242, 255]) - blue)).astype(np.uint8)


def road(rng: Rng) -> np.ndarray:
    texture = _sheet(384, 320, _color(rng, [(88, 89, 94), (105, 104, 104)]))
    texture[30:130, 158:162] = texture[222:322, 158:162] = texture[:, 8:11] = texture[:, -11:-8] = WHITE
    return _weather(rng, texture, 0.06)


def pavement(rng: Rng) -> np.ndarray:
    texture = _sheet(384, 128, _color(rng, [(160, 152, 142), (150, 150, 150)]))
    texture[::24, :, :3] = texture[:, 8::24, :3] = 112
    texture[:, :7, :3] = 185
    texture[:, :2, :3] = 60
    return _weather(rng, texture, 0.05)


def facade(rng: Rng, floors: int) -> np.ndarray:
    texture = _sheet(
        72 * floors, 288, _color(rng, [(150, 92, 72), (200, 185, 155), (165, 160, 152), (120, 88, 74), (215, 210, 200)])
    )
    texture[::4, :, :3] = texture[::4, :, :3] * 0.9
    glass, pitch = _color(rng, [(45, 55, 68), (70, 85, 100)]), int(rng.choice([48, 57, 72]))
    for top in range(14, 72 * floors, 72):
        texture[top - 14 : top - 11, :, :3] //= 2
        for left in range(12, 288 - 30, pitch):
            bottom = top + (57 if top > 72 * (floors - 1) and rng.random() < 0.4 else 38)
            cv2.rectangle(texture, (left, top), (left + 26, bottom), glass, -1)
            cv2.rectangle(texture, (left, top), (left + 26, bottom), WHITE, 2)
            cv2.line(texture, (left + 13, top), (left + 13, bottom), WHITE)
    texture[:, :2, :3] //= 2
    return _weather(rng, texture, 0.06)


def tree(rng: Rng) -> np.ndarray:
    leaves = _color(rng, [(62, 95, 42), (84, 108, 50)])
    texture = _blank(192, 128, leaves)
    texture[100:, 59:69] = (66, 52, 40, 255)
    ys, xs = np.indices((192, 128))
    crown = np.hypot((xs - 64) / 54, (ys - 66) / 58) + 0.1 * _noise(rng, (192, 128), (4, 14)) < 1
    texture[crown] = leaves
    return _weather(rng, texture, 0.35, (2, 4, 12))


def pole(rng: Rng) -> np.ndarray:
    return _weather(rng, _sheet(128, 16, _color(rng, [(55, 58, 60), (120, 124, 128)])), 0.05)


def sign(rng: Rng) -> np.ndarray:
    rim = _color(rng, [(195, 35, 35), (30, 75, 175)])
    texture = _blank(64, 64, rim)
    cv2.circle(texture, (32, 32), 31, rim, -1)
    cv2.circle(texture, (32, 32), 22, WHITE, -1)
    cv2.putText(texture, f"{rng.integers(2, 8)}0", (15, 41), cv2.FONT_HERSHEY_SIMPLEX, 0.85, DARK, 2)
    return texture


def car(rng: Rng) -> np.ndarray:
    paint = _color(rng, [(165, 30, 32), (35, 60, 125), (190, 192, 198), (45, 48, 54), (222, 222, 222)])
    texture = _blank(128, 160, paint)
    texture[100:122, 10:150] = texture[100:, 8:34] = texture[100:, 126:152] = DARK
    _shape(texture, paint, (36, 3), (80, 0), (124, 3), (144, 44), (157, 58), (157, 106), (2, 106), (2, 58), (15, 44))
    _shape(texture, (38, 48, 58, 255), (40, 9), (120, 9), (134, 42), (26, 42))
    texture[55:68, 6:34] = texture[55:68, 126:154] = (205, 40, 30, 255)
    texture[70:81, 58:102] = WHITE
    texture[88:106, 3:157, :3] //= 2
    return _weather(rng, texture, 0.07, (8, 40))


def pedestrian(rng: Rng) -> np.ndarray:
    coat = _color(rng, [(40, 45, 70), (150, 40, 45), (50, 90, 70), (35, 35, 38), (185, 170, 130)])
    trousers, skin = _color(rng, [(35, 45, 75), (30, 30, 32)]), _color(rng, [(215, 170, 140), (130, 90, 65)])
    texture = _blank(144, 60, coat)
    for side in (-1, 1):
        cv2.line(texture, (30 + 6 * side, 74), (30 + int(rng.integers(5, 16)) * side, 139), trousers, 11)
        cv2.line(texture, (30 + 15 * side, 32), (30 + 22 * side, 72), coat, 7)
        cv2.circle(texture, (30 + 22 * side, 77), 3, skin, -1)
    _shape(texture, coat, (14, 27), (30, 22), (46, 27), (44, 80), (16, 80))
    cv2.ellipse(texture, (30, 12), (8, 11), 0, 0, 360, skin, -1)
    cv2.ellipse(texture, (30, 9), (9, 9), 0, 180, 360, (48, 36, 28, 255), -1)
    return _weather(rng, texture, 0.12, (3, 10))


CUT_OUTS: dict[str, Callable[[Rng], np.ndarray]] = {draw.__name__: draw for draw in (tree, pole, sign, car, pedestrian)}
