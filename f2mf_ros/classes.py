"""Sets of semantic classes."""

from dataclasses import dataclass

UNLABELLED = 255


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    colors: tuple[tuple[int, int, int], ...]  # RGB
    moving: tuple[int, ...]  # the ids of things that move by themselves

    def __len__(self) -> int:
        return len(self.names)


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
