"""Pairs of pictures with true flow, in the layouts of Flying Chairs, Sintel, KITTI and Middlebury."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.flow_files import read_flow

Files = tuple[Path, Path, Path]  # the two pictures and the flow


class FlowPair(NamedTuple):
    first: np.ndarray  # HxWx3 uint8
    second: np.ndarray
    flow: np.ndarray  # HxWx2 float32 pixels, from the first to the second; NaN where unknown


@dataclass(frozen=True)
class FlowSet:
    name: str
    files: tuple[Files, ...]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> FlowPair:
        first, second, flow = self.files[index]
        pair = FlowPair(read_picture(first), read_picture(second), read_flow(flow))
        if len({part.shape[:2] for part in pair}) > 1:
            sizes = ", ".join(f"{part.shape[1]}x{part.shape[0]}" for part in pair)
            raise F2MFError(f"{flow} and its two pictures differ in size: {sizes}")
        return pair


def _found(root: Path, pattern: str) -> list[Path]:
    return sorted(path for path in root.glob(pattern) if not path.name.startswith("."))


def _chairs(root: Path) -> Iterator[Files]:
    """The release's names, and those of the samples that come with FlowNet's code."""
    for ending, names in (("_flow.flo", ("_img1.ppm", "_img2.ppm")), ("-gt.flo", ("-img0.ppm", "-img1.ppm"))):
        for flow in _found(root, f"*{ending}"):
            first, second = (flow.with_name(flow.name.removesuffix(ending) + name) for name in names)
            yield first, second, flow


def _sintel(root: Path) -> Iterator[Files]:
    for rendering in (root / name for name in ("clean", "final") if (root / name).is_dir()):
        for flow in _found(root, "flow/*/frame_[0-9][0-9][0-9][0-9].flo"):
            first, second = (rendering / flow.parent.name / f"frame_{int(flow.stem[6:]) + i:04}.png" for i in (0, 1))
            yield first, second, flow


def _kitti(root: Path) -> Iterator[Files]:
    flows = _found(root, "flow_occ/*_10.png") or _found(root, "flow_noc/*_10.png") or _found(root, "flow/*_10.png")
    folders = [root / name for name in ("image_2", "colored_0", "image_0", "image")]
    pictures = next(filter(Path.is_dir, folders), folders[0])
    for flow in flows:
        yield pictures / flow.name, pictures / f"{flow.stem[:-2]}11.png", flow


def _middlebury(root: Path) -> Iterator[Files]:
    for flow in _found(root, "*/flow10.flo") + _found(root, "other-gt-flow/*/flow10.flo"):
        pictures = flow.parent if flow.parent.parent == root else root / "other-data" / flow.parent.name
        yield pictures / "frame10.png", pictures / "frame11.png", flow


def find_flow_set(path: Path) -> FlowSet | None:
    """The set at `path`, if there is one."""
    for root in filter(Path.is_dir, (path, path / "training", path / "data")):
        for layout in (_chairs, _sintel, _kitti, _middlebury):
            if files := tuple(layout(root)):
                for *pictures, flow in files:
                    if missing := [picture for picture in pictures if not picture.is_file()]:
                        raise F2MFError(f"{flow} lacks a picture: {missing[0]} is missing")
                return FlowSet(path.absolute().name, files)
    return None


def find_flow_sets(source: str) -> dict[str, FlowSet]:
    """The set at `source`, or those in its subfolders, by their paths."""
    path = Path(source).expanduser()
    if found := find_flow_set(path):
        return {source: found}
    folders = filter(Path.is_dir, _found(path, "*")) if path.is_dir() else ()
    return {str(folder): found for folder in folders if (found := find_flow_set(folder))}
