"""What the flow networks learn from: pairs with true flow, and drives, which give textures and DIS-taught pairs."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from f2mf_ros.datasets.flow_sets import FlowPair, FlowSet, find_flow_set
from f2mf_ros.datasets.synthetic.flying import FlyingCutOuts
from f2mf_ros.evaluation.baselines import dis_flow
from f2mf_ros.evaluation.flow import pull_back
from f2mf_ros.frame import Frame, ReadOptions
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.folder import list_pictures
from f2mf_ros.io.sources import find_drives, open_source
from f2mf_ros.io.subsampling import sample_evenly
from f2mf_ros.system.processes import progress_bar

Rng = np.random.Generator
Pictures = tuple[np.ndarray, np.ndarray]

LARGEST = 768 * 432  # pixels; a drive's frames are shrunk to this
STILLS_PER_FOLDER = 5000  # 3.5 GB on the training device
GREY_SHARE = 0.2
READERS = 8  # threads; the decoders release the GIL
FURTHEST_APART = 3  # frames
MISS_PIXELS, MISS_SHARE = 0.15, 0.03  # DIS's flow and its flow back may disagree by this, plus this share of its length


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
    flow[miss > MISS_PIXELS + MISS_SHARE * np.linalg.norm(flow, axis=2)] = np.nan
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
    stills = {drive: list_pictures(path) for drive in drives if (path := Path(drive).expanduser()).is_dir()}
    stills = {drive: paths for drive, paths in stills.items() if paths and not options.fps}

    def neighbours(drive: str) -> list[Pictures]:
        chosen = sample_evenly(_neighbours(open_source(drive, options)), 0.5, frames_per_drive)
        return [(_shrunk(first), _shrunk(second)) for first, second in chosen]

    with ThreadPoolExecutor(READERS) as readers:
        moving = [drive for drive in drives if drive not in stills]
        for pairs in progress_bar(readers.map(neighbours, moving), "pictures", "drive", total=len(moving)):
            data.neighbours += pairs
            data.pictures += [first for first, _ in pairs]
        for paths in stills.values():
            chosen = paths[:: math.ceil(len(paths) / STILLS_PER_FOLDER)]
            data.pictures += readers.map(lambda path: _shrunk(read_picture(path, options.bit_depth)), chosen)
    if names := ["/".join(Path(drive).parts[-2:]) if drive in stills else Path(drive).name for drive in drives]:
        data.words.append(f"{len(data.pictures)} pictures from: {', '.join(names)}")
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


def draw_light(rng: Rng, count: int) -> dict[str, Tensor]:
    """For `relight`: one contrast and colour for each pair, and for each picture a little exposure and noise."""
    pair, picture = (count, 1, 1, 1, 1), (count, 2, 1, 1, 1)
    flicker = rng.exponential(0.03, pair) * rng.normal(size=picture)
    numbers = {
        "gamma": np.exp(rng.normal(0, 0.25, pair)),
        "gain": np.exp(rng.normal(-0.05, 0.2, pair) + rng.normal(0, 0.12, (count, 1, 3, 1, 1)) + flicker),
        "saturation": rng.uniform(0.6, 2, pair) * (rng.random(pair) > GREY_SHARE),
        "noise": rng.exponential(0.02, pair),
        "noise_seed": rng.uniform(1e3, 1e4, picture),
    }
    return {name: torch.tensor(array, dtype=torch.float32) for name, array in numbers.items()}


def relight(pictures: Tensor, light: Mapping[str, Tensor]) -> Tensor:
    """Bx2x3xHxW in 0..1. The noise is a hash, so that it is the same on every device and with any number of them."""
    lit = pictures ** light["gamma"] * light["gain"]
    grey = lit.mean(2, keepdim=True)
    positions = torch.arange(grey[0, 0].numel(), device=lit.device).view_as(grey[0, 0])
    noise = (positions.sin() * light["noise_seed"]) % 1 - 0.5
    return (grey.lerp(lit, light["saturation"]) + light["noise"] * noise).clamp(0, 1)


def generated_pairs(
    pictures: Sequence[np.ndarray], size: tuple[int, int], motions: Iterable[float], seed: int = 0, relit: bool = True
) -> list[FlowPair]:
    """One pair for each typical shift in `motions`, the same on every call."""
    rng = np.random.default_rng([seed, 0, 1])
    flying, pairs = FlyingCutOuts(pictures, rng), []
    for motion in motions:
        rendered, flow = flying(flying.scenes(rng, size, np.array([motion])), size)
        rendered = relight(rendered, draw_light(rng, 1)) if relit else rendered
        first, second = (255 * rendered[0]).round().byte().movedim(1, 3).contiguous()
        pairs.append(FlowPair(first.numpy(), second.numpy(), flow[0].movedim(0, 2).contiguous().numpy()))
    return pairs
