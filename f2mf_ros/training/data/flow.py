"""What the flow networks learn from: pairs with true flow, and drives, which give textures and DIS-taught pairs."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from f2mf_ros.datasets.flow_sets import FlowPair, FlowSet, find_flow_set
from f2mf_ros.evaluation.baselines import dis_flow
from f2mf_ros.evaluation.flow import pull_back
from f2mf_ros.frame import Frame, ReadOptions
from f2mf_ros.io.folder import list_pictures
from f2mf_ros.io.sources import find_drives, open_source
from f2mf_ros.io.spread import spread
from f2mf_ros.system.processes import progress_bar

Rng = np.random.Generator
Pictures = tuple[np.ndarray, np.ndarray]

LARGEST = 768 * 432  # pixels; a drive's frames are shrunk to this
STILLS_PER_FOLDER = 500
FURTHEST_APART = 3  # frames


def _shrunk(rgb: np.ndarray) -> np.ndarray:
    scale = math.sqrt(LARGEST / rgb[..., 0].size)
    return cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 1 else rgb


def _neighbours(frames: Iterable[Frame]) -> Iterator[tuple[int, Pictures]]:
    recent: deque[Frame] = deque(maxlen=FURTHEST_APART)
    for frame in frames:
        if recent and (earlier := recent[hash((frame.stamp_ns, 1)) % len(recent)]).rgb.shape == frame.rgb.shape:
            yield frame.stamp_ns, (earlier.rgb, frame.rgb)
        recent.append(frame)


def taught(first: np.ndarray, second: np.ndarray) -> FlowPair:
    """DIS's flow where it agrees with the flow back, and unknown elsewhere."""
    flow = dis_flow(first, second)
    miss = np.linalg.norm(flow + pull_back(dis_flow(second, first), flow), axis=2)
    flow[miss > 0.15 + 0.03 * np.linalg.norm(flow, axis=2)] = np.nan
    return FlowPair(first, second, flow)


@dataclass
class FlowData:
    sets: list[FlowSet] = field(default_factory=list)
    pictures: list[np.ndarray] = field(default_factory=list)
    neighbours: list[Pictures] = field(default_factory=list)  # frames of drives, a moment apart
    words: list[str] = field(default_factory=list)  # for the checkpoint


def gather_flow_data(sources: Sequence[str], options: ReadOptions, frames_per_drive: int) -> FlowData:
    """A folder of pictures is taken as stills, unless the options give a frame rate."""
    data, drives = FlowData(), []
    for source in sources:
        if found := find_flow_set(Path(source).expanduser()):
            data.sets.append(found)
            data.words.append(f"{found.name}: {len(found)} pairs with true flow")
        else:
            drives += find_drives([source])
    for drive in progress_bar(drives, "pictures", "drive"):
        path = Path(drive).expanduser()
        if path.is_dir() and list_pictures(path) and not options.fps:
            stills = ((frame.stamp_ns, _shrunk(frame.rgb)) for frame in open_source(drive, replace(options, fps=1)))
            data.pictures += spread(stills, 1, STILLS_PER_FOLDER)
        else:
            for first, second in spread(_neighbours(open_source(drive, options)), 0.5, frames_per_drive):
                data.neighbours.append((_shrunk(first), _shrunk(second)))
                data.pictures.append(data.neighbours[-1][0])
    if drives:
        data.words.append(f"{len(data.pictures)} pictures from: {', '.join(Path(drive).name for drive in drives)}")
    return data


def crop_pair(rng: Rng, pair: FlowPair, size: tuple[int, int]) -> FlowPair:
    """A random part, at a random scale, mirrored at random."""
    zoom = max(math.exp(rng.uniform(-0.5, 0.15)), *np.divide(size, pair.flow.shape[:2]))
    height, width = (min(round(side / zoom), full) for side, full in zip(size, pair.flow.shape, strict=False))
    top, left = rng.integers(pair.flow.shape[0] - height + 1), rng.integers(pair.flow.shape[1] - width + 1)
    down, across = rng.choice([1, -1], p=[0.9, 0.1]), rng.choice([1, -1])
    first, second, flow = (
        cv2.resize(part[top : top + height, left : left + width], size[::-1], interpolation=way)[::down, ::across]
        for part, way in zip(pair, (cv2.INTER_LINEAR, cv2.INTER_LINEAR, cv2.INTER_NEAREST_EXACT), strict=True)
    )
    return FlowPair(first, second, flow * np.array([across * size[1] / width, down * size[0] / height], np.float32))


def vary_light(rng: Rng, pair: FlowPair) -> FlowPair:
    """One contrast and colour for the pair, and for each picture a little exposure and noise of its own."""
    curves = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.25)) * np.exp(rng.normal(0, 0.12, 3))
    saturation = 0.0 if rng.random() < 0.2 else rng.uniform(0.6, 1.8)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    gain, flicker, noise = 255 * np.exp(rng.normal(0, 0.25)), rng.exponential(0.03), rng.exponential(1.5)

    def lit(rgb: np.ndarray) -> np.ndarray:
        table = (curves * gain * np.exp(rng.normal(0, flicker))).clip(0, 255).astype(np.uint8)
        grain = cv2.convertScaleAbs(rng.integers(0, 256, rgb.shape, np.uint8), alpha=noise / 74)
        return cv2.addWeighted(cv2.transform(cv2.LUT(rgb, table[None]), mixing), 1, grain, 1, -1.7 * noise)

    return FlowPair(lit(pair.first), lit(pair.second), pair.flow)
