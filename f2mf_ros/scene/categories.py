"""What each of a segmenter's classes is to a planner: ground, a fixed obstacle, or a road user of some kind."""

from typing import Any, NamedTuple

import numpy as np

from f2mf_ros.classes import (
    CAR_WORDS,
    CYCLIST_WORDS,
    HEAVY_VEHICLE_WORDS,
    PEDESTRIAN_WORDS,
    Classes,
    word_forms,
    words_of,
)

# A pixel's role. Road users come last, and each of their roles is divided into instances separately. PERSON is anyone
# on foot or on two wheels, as segmenters confuse them and label a rider in parts. NumPy is slow with an enum.
ROLES = UNKNOWN, GROUND, FIXED, PERSON, VEHICLE, OTHER = range(6)


Value = Any  # a number, or in `Categories.typical` an array of them


class Kind(NamedTuple):
    """What is typical of a kind of road user. Lengths are metres."""

    role: Value
    height: Value
    height_spread: Value  # as a share of the height
    length: Value  # how far it reaches behind its nearest point
    speed: Value  # m/s: the spread of its velocity before it has been measured
    acceleration: Value  # m/s²
    widest: Value  # the greatest width of one of them, as a share of its height


PEDESTRIAN = Kind(PERSON, 1.72, 0.12, 0.5, 1.5, 1.5, 0.66)
CYCLIST = Kind(PERSON, 1.72, 0.14, 1.6, 5.0, 1.5, 1.6)
CAR = Kind(VEHICLE, 1.6, 0.18, 3.8, 10.0, 2.0, 3.8)
HEAVY_VEHICLE = Kind(VEHICLE, 3.0, 0.3, 7.0, 10.0, 2.0, 6.0)
UNFAMILIAR = Kind(OTHER, 1.5, 1.0, 1.0, 6.0, 2.0, np.inf)

KINDS_BY_WORD = {
    word: kind
    for kind, words in (
        (PEDESTRIAN, PEDESTRIAN_WORDS),
        (CYCLIST, CYCLIST_WORDS),
        (CAR, CAR_WORDS),
        (HEAVY_VEHICLE, HEAVY_VEHICLE_WORDS),
    )
    for word in words.split()
}


def _kind(name: str) -> Kind:
    """By the last word of the name that is known, so that `vehicle.bicycle` is a bicycle."""
    words = words_of(name)
    forms = ["".join(words), *(form for word in reversed(words) for form in word_forms(word))]
    return next((KINDS_BY_WORD[form] for form in forms if form in KINDS_BY_WORD), UNFAMILIAR)


class Categories:
    def __init__(self, classes: Classes) -> None:
        self.names = classes.names
        self.kinds = [_kind(name) for name in classes.names]
        self.typical = Kind(*np.array(self.kinds).T)  # each field is an array, by class id
        self.roles = np.zeros(256, np.uint8)  # by class id
        self.roles[: len(classes)] = [UNKNOWN if name.lower() == "sky" else FIXED for name in classes.names]
        self.roles[list(classes.road)] = GROUND
        self.roles[list(classes.moving)] = [self.kinds[i].role for i in classes.moving]
