"""Sets of semantic classes."""

import colorsys
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from f2mf_ros.errors import F2MFError

UNLABELLED = 255

Color = tuple[int, int, int]  # RGB

# What the public driving and scene data sets call these things. A user's class counts if its name ends in one of them.
PEDESTRIAN_WORDS = "person people pedestrian human adult child ped walker wheelchair stroller"
CYCLIST_WORDS = "rider bicyclist cyclist motorcyclist bicycle bike motorcycle motorbike minibike scooter moped"
CAR_WORDS = "car auto automobile vehicle pickup suv van taxi cab forklift autorickshaw"
HEAVY_VEHICLE_WORDS = "truck lorry bus coach train tram trailer caravan tractor"
PEOPLE_WORDS = f"{PEDESTRIAN_WORDS} {CYCLIST_WORDS}"
MOVING_WORDS = f"{PEOPLE_WORDS} {CAR_WORDS} {HEAVY_VEHICLE_WORDS} animal dog cat horse cow sheep deer"
ROAD_WORDS = (
    "road roadway street asphalt lane marking crosswalk crossing drivable driveable freespace parking sidewalk "
    "pavement footpath footway path terrain ground floor grass manhole"
)
_FILLER_WORDS = frozenset(("area", "surface", "space", "group", "sitting", "general", "other"))
_EGO_WORDS = frozenset(("ego", "own"))  # "ego vehicle" is the car that carries the camera


def words_of(name: str) -> list[str]:
    """In lower case, also from a name like `ParkedCar`."""
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def word_forms(word: str) -> tuple[str, ...]:
    """The word, and its singular if it is a plural."""
    return word, word.removesuffix("s"), word.removesuffix("es")


def _named_like(names: Sequence[str], vocabulary: str) -> tuple[int, ...]:
    """The last word decides, so that "parked car" is a car and "road sign" is no road."""

    def fits(name: str) -> bool:
        words = words_of(name)
        last = next((word for word in reversed(words) if word not in _FILLER_WORDS), "")
        forms = (*word_forms(last), "".join(words))
        return _EGO_WORDS.isdisjoint(words) and not set(vocabulary.split()).isdisjoint(forms)

    return tuple(i for i, name in enumerate(names) if fits(name))


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    colors: tuple[Color, ...]
    moving: tuple[int, ...]  # the ids of things that move by themselves
    road: tuple[int, ...] = ()  # the ids of flat ground, such as road and sidewalk; found by name if not given

    def __post_init__(self) -> None:
        if not self.road:
            object.__setattr__(self, "road", tuple(sorted({*_named_like(self.names, ROAD_WORDS)} - {*self.moving})))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def people(self) -> tuple[int, ...]:
        """The moving classes that are people, or the two-wheelers that they ride."""
        return tuple(i for i in _named_like(self.names, PEOPLE_WORDS) if i in self.moving)

    def ids(self, *names: str) -> tuple[int, ...]:
        return _ids(self.names, names)


def _ids(known: Sequence[str], names: Sequence[str]) -> tuple[int, ...]:
    for name in names:
        if name not in known:
            raise F2MFError(f"there is no class {name!r}; the classes are: {', '.join(known)}")
    return tuple(sorted({known.index(name) for name in names}))


NO_CLASSES = Classes((), (), ())


def _classes(colors: dict[str, tuple[int, int, int]], first_moving: str) -> Classes:
    names = tuple(colors)
    return Classes(names, tuple(colors.values()), tuple(range(names.index(first_moving), len(names))))


CAMVID = _classes(
    {
        "sky": (70, 130, 180),
        "building": (110, 110, 110),
        "pole": (250, 170, 30),
        "road": (128, 64, 128),
        "sidewalk": (244, 35, 232),
        "tree": (107, 142, 35),
        "sign": (220, 220, 0),
        "fence": (190, 153, 153),
        "car": (0, 0, 200),
        "pedestrian": (220, 20, 60),
        "bicyclist": (0, 220, 200),
    },
    first_moving="car",
)

CITYSCAPES = _classes(
    {
        "road": (128, 64, 128),
        "sidewalk": (244, 35, 232),
        "building": (70, 70, 70),
        "wall": (102, 102, 156),
        "fence": (190, 153, 153),
        "pole": (153, 153, 153),
        "traffic light": (250, 170, 30),
        "traffic sign": (220, 220, 0),
        "vegetation": (107, 142, 35),
        "terrain": (152, 251, 152),
        "sky": (70, 130, 180),
        "person": (220, 20, 60),
        "rider": (255, 0, 0),
        "car": (0, 0, 142),
        "truck": (0, 0, 70),
        "bus": (0, 60, 100),
        "train": (0, 80, 100),
        "motorcycle": (0, 0, 230),
        "bicycle": (119, 11, 32),
    },
    first_moving="person",
)


GOLDEN_ANGLE = 0.381966  # of the colour wheel: however many hues are taken in these steps, they stay far apart


def _made_up_colors(names: Sequence[str]) -> tuple[Color, ...]:
    """A name that CamVid or Cityscapes has keeps their colour, and a background is dark, unless the colour is taken."""
    usual = {
        name: color for known in (CITYSCAPES, CAMVID) for name, color in zip(known.names, known.colors, strict=True)
    }
    usual |= dict.fromkeys(("background", "other", "unknown", "void"), (40, 40, 40))
    colors: list[Color] = []
    for i, name in enumerate(names):
        shares = colorsys.hsv_to_rgb(i * GOLDEN_ANGLE % 1, (0.9, 0.55)[i % 2], (1.0, 0.8, 0.6)[i % 3])
        red, green, blue = (round(255 * share) for share in shares)
        color = usual.get(name.lower())
        colors.append(color if color and color not in colors else (red, green, blue))
    return tuple(colors)


def _name_list(names: Sequence[str], setting: str) -> tuple[str, ...]:
    if isinstance(names, str) or not all(isinstance(name, str) and name.strip() for name in names):
        raise F2MFError(f"{setting} must be a list of names, none of them empty, not {names!r}")
    return tuple(names)


def named_classes(
    names: Sequence[str],
    colors: Sequence[Color] | None = None,
    road: Sequence[str] | None = None,
    moving: Sequence[str] | None = None,
) -> Classes:
    """A user's classes, in the order of their ids. What is not given is worked out from the names."""
    if not 0 < len(names) <= UNLABELLED:
        raise F2MFError(f"there can be 1 to {UNLABELLED} classes, as {UNLABELLED} means unlabelled, not {len(names)}")
    names = _name_list(names, "classes")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise F2MFError(f"the class {repeated[0]!r} is named twice: give each id a name of its own")
    if colors and len(colors) != len(names):
        raise F2MFError(f"there are {len(colors)} colours for {len(names)} classes")
    road_ids = _ids(names, _name_list(road or (), "road_classes"))
    moving_ids = _ids(names, _name_list(moving or (), "moving_classes"))
    if both := {*road_ids} & {*moving_ids}:
        raise F2MFError(f"the class {names[min(both)]!r} is in both road_classes and moving_classes")
    moving_ids = moving_ids or tuple(i for i in _named_like(names, MOVING_WORDS) if i not in road_ids)
    return Classes(names, tuple(colors or _made_up_colors(names)), moving_ids, road_ids)
