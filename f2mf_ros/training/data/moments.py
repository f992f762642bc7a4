"""What the paper's F2MF learns from: moments of drives and of moving stills, as features on the training device.

A moment is a history and its futures, with the flow from each future frame to each past one.
"""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.classes import Classes
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import ReadOptions
from f2mf_ros.models.forecasting.forecaster import Timing
from f2mf_ros.models.segmentation.swiftnet import SwiftNet
from f2mf_ros.models.sizing import working_size
from f2mf_ros.ops.motion import measure_motion
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.ops.warp import warp_backward
from f2mf_ros.runtime.history import choose
from f2mf_ros.training.data.footage import Clip, check_apart, read_clips, read_stills
from f2mf_ros.training.data.moving_stills import FLOW_STRIDE, drive_into
from f2mf_ros.training.recipes.paper import PaperRecipe
from f2mf_ros.training.step import low_precision

log = logging.getLogger(__name__)

Rng = np.random.Generator

FEATURE_STRIDE = 32
NEAR_ENOUGH = 0.3  # how far, as a share of a horizon, its target frame may be from it
VIEW_ZOOM = 1.35  # at most
HELD_OUT_LONG, HELD_OUT_SHORT = 4, 20  # One long clip in so many gives its end to validate on, and a short one all.
HELD_OUT_SPANS = 1.3  # the length of such an end, over that of one moment, so that it has a few
GPU_CHUNK = 64  # frames at once. cuDNN plans anew for each batch size, so the last chunk is padded.


class Moments(NamedTuple):
    features: Tensor  # FxCxhxw, fp16: of every frame
    frames: Tensor  # Mx(T+N) indices into `features`: the history from its oldest frame, and then each horizon
    flows: Tensor  # MxNxTx2xhxw, fp16, in cells


def join(parts: Sequence[Moments]) -> Moments:
    firsts = np.cumsum([0, *(len(part.features) for part in parts)]).tolist()
    return Moments(
        torch.cat([part.features for part in parts]),
        torch.cat([part.frames + first for part, first in zip(parts, firsts, strict=False)]),
        torch.cat([part.flows for part in parts]),
    )


def find_moments(times: np.ndarray, timing: Timing, speeds: np.ndarray) -> np.ndarray:
    """Mx(T+N) frame numbers. `speeds` has, for each frame as the present, how fast the clip is played."""
    moments, horizons = [], np.array(timing.horizons)
    for now, speed in enumerate(speeds[:-1]):
        offsets = (times - times[now]) / speed
        futures = now + 1 + np.abs(offsets[now + 1 :] - horizons[:, None]).argmin(1)
        history = choose(-offsets[: now + 1], timing.history)
        if history and np.abs(offsets[futures] / horizons - 1).max() <= NEAR_ENOUGH:
            moments.append([*history, *futures])
    return np.array(moments, np.int64).reshape(-1, len(timing.history) + len(horizons))


def chain_flows(flows: Tensor, frames: Tensor, history: int, longest: int) -> Tensor:
    """A `Moments.flows`, from the flow of each frame to the one before. No moment spans over `longest` frames."""
    pooling = FEATURE_STRIDE // FLOW_STRIDE
    path, paths = flows, [F.avg_pool2d(flows, pooling)]
    for back in range(1, longest):
        path = path + warp_backward(flows.roll(back, 0), path, "border")
        paths.append(F.avg_pool2d(path, pooling))
    futures = frames[:, history:, None]
    return (torch.stack(paths)[futures - frames[:, None, :history] - 1, futures] / pooling).half()


def _in_chunks(work: Callable[[Tensor], Tensor], items: Tensor) -> Tensor:
    if not items.is_cuda:
        return torch.cat([work(chunk) for chunk in items.split(4)])
    if missing := -len(items) % GPU_CHUNK:
        return _in_chunks(work, torch.cat([items, items.new_zeros(missing, *items.shape[1:])]))[:-missing]
    return torch.cat([work(chunk) for chunk in items.split(GPU_CHUNK)])


class FeatureEncoder:
    """A frozen segmenter, for batches of pictures in 0..1."""

    def __init__(self, segmenter: SwiftNet, classes: Classes, device: torch.device) -> None:
        self.segmenter = segmenter.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.classes, self.device, self._dtype = classes, device, low_precision(device)

    def _features(self, pictures: Tensor) -> Tensor:
        with torch.autocast(self.device.type, self._dtype, self._dtype is not None):
            return self.segmenter.encode(pictures.contiguous(memory_format=torch.channels_last))[0].half()

    def __call__(self, pictures: Tensor) -> Tensor:
        return _in_chunks(self._features, pictures)

    def decode(self, features: Tensor) -> Tensor:
        """Logits, by the decoder without skips. One more than the classes is the ego vehicle's."""
        return self.segmenter.decoder(features.float())

    def road_users(self, pictures: Tensor) -> Tensor:
        features = self(pictures)
        with torch.autocast(self.device.type, self._dtype, self._dtype is not None):
            labels = self.decode(features).argmax(1, keepdim=True)
        return sum((labels == moving for moving in self.classes.moving), torch.zeros_like(labels)).float()


def _view(rng: Rng, pictures: Tensor, number: int, size: tuple[int, int]) -> Tensor:
    """Tx3xHxW bytes as pictures of `size` in 0..1. Odd views are mirrored, and those after the first two are varied."""
    if number >= 2:
        zoom = rng.uniform(1, VIEW_ZOOM)
        height, width = (round(side / zoom) for side in pictures.shape[-2:])
        top, left = rng.integers(pictures.shape[-2] - height + 1), rng.integers(pictures.shape[-1] - width + 1)
        pictures = pictures[..., top : top + height, left : left + width]
    view = upsample(pictures / 255, size)
    if number >= 2:
        view = (view ** rng.uniform(0.75, 1.3) * rng.uniform(0.85, 1.15)).clamp_(0, 1)
    return view.flip(3) if number % 2 else view


def _measure(pictures: Tensor, frames: Tensor, history: int) -> Tensor:
    """A `Moments.flows`, from the flow that is measured between each picture and the one before."""
    greys = F.avg_pool2d(pictures.mean(1, keepdim=True), 2)
    flows = _in_chunks(lambda pairs: measure_motion(pairs)[:, 0], torch.cat([greys.roll(1, 0), greys], 1))
    return chain_flows(flows, frames, history, int((frames[:, -1] - frames[:, 0]).max()))


def _and_backwards(forwards: Moments, pictures: Tensor, frames: Tensor) -> Moments:
    """Adds the moments whose `frames` count from the last picture. They use the same features, and so cost little."""
    flows = _measure(pictures.flip(0), frames, forwards.flows.shape[2])
    return Moments(
        forwards.features, torch.cat([forwards.frames, len(pictures) - 1 - frames]), torch.cat([forwards.flows, flows])
    )


class Drives:
    """Turns drives into moments."""

    def __init__(self, recipe: PaperRecipe, encode: FeatureEncoder, options: ReadOptions) -> None:
        self._recipe, self._encode, self._options = recipe, encode, options
        self.size = working_size(1000, round(1000 * recipe.aspect), encode.segmenter.config.pixels)
        self.span = recipe.model.history[0] + recipe.model.horizons[-1]

    def clips(self, drives: Sequence[str]) -> Iterator[Clip]:
        zoom = VIEW_ZOOM if self._recipe.views > 2 else 1
        size = (round(zoom * self.size[0]), round(zoom * self.size[1]))
        return read_clips(drives, self._options, size, self._recipe.max_rate)

    def _play(self, times: np.ndarray, rng: Rng | None) -> Tensor:
        """A `Moments.frames`. Each moment has its own playback speed or, with no `rng`, the true one."""
        slowest, fastest = np.log(self._recipe.speed)
        speeds = np.exp(rng.uniform(slowest, fastest, len(times))) if rng else np.ones(len(times))
        return torch.from_numpy(find_moments(times, self._recipe.model, speeds)).to(self._encode.device)

    def moments(self, clip: Clip, rng: Rng | None = None) -> list[Moments]:
        """Of each view of the clip. With no `rng`, only of the clip as it is."""
        recipe, views = self._recipe, []
        pictures = torch.from_numpy(clip.pictures).to(self._encode.device).permute(0, 3, 1, 2)
        for number in range(recipe.views if rng else 1):
            if len(frames := self._play(clip.times, rng)):
                view = _view(rng, pictures, number, self.size) if rng else upsample(pictures / 255, self.size)
                moments = Moments(self._encode(view), frames, _measure(view, frames, len(recipe.model.history)))
                if rng and recipe.backwards and len(frames := self._play(-clip.times[::-1], rng)):
                    moments = _and_backwards(moments, view, frames)
                views.append(moments)
        return views


class MovingStills:
    """Makes moments from still pictures, which it keeps on the device."""

    def __init__(self, folders: Sequence[Path], recipe: PaperRecipe, encode: FeatureEncoder, drives: Drives) -> None:
        self._recipe, self._encode, self._size = recipe, encode, drives.size
        sets = read_stills(folders, drives.size, int(recipe.memory * 1e9))
        self._pictures = torch.cat([torch.from_numpy(pictures).to(encode.device) for pictures in sets])
        self._odds = np.concatenate([np.full(len(pictures), len(pictures) ** -0.5) for pictures in sets])
        self._interval = min(recipe.model.history[-2], recipe.model.horizons[0])
        self._frames = math.ceil(drives.span / self._interval - 1e-6) + 2  # one more than a moment needs gives two
        found = find_moments(self._interval * np.arange(self._frames), recipe.model, np.ones(self._frames))
        starts = self._frames * np.arange(recipe.still_clips)[:, None, None]
        self._moments = torch.from_numpy(found + starts).flatten(0, 1).to(encode.device)

    def __len__(self) -> int:
        return len(self._pictures)

    def moments(self, number: int) -> Moments:
        """The same `number` gives the same ones."""
        recipe, device = self._recipe, self._encode.device
        rng = np.random.default_rng([recipe.seed, number, 0, 1])
        chosen = rng.choice(len(self._odds), recipe.still_clips, p=self._odds / self._odds.sum())
        pictures = self._pictures[torch.from_numpy(chosen).to(device, non_blocking=True)].permute(0, 3, 1, 2) / 255
        pictures[::2] = pictures[::2].flip(3)
        generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
        road_users = self._encode.road_users(upsample(pictures, self._size))
        clips = drive_into(pictures, road_users, self._size, self._frames, self._interval, generator)
        flows = chain_flows(clips.flows.flatten(0, 1), self._moments, len(recipe.model.history), self._frames - 1)
        frames = clips.frames.flatten(0, 1)
        moments = Moments(self._encode(frames), self._moments, flows)
        return _and_backwards(moments, frames, self._moments) if recipe.backwards else moments


class TrainingMoments:
    """The drives' moments, and behind them those of the latest rounds of moving stills.

    `all` keeps its place in memory, so a CUDA graph can read it. `odds` has a weight for each of the drives' moments.
    """

    def __init__(self, recipe: PaperRecipe, drives: Moments, odds: np.ndarray, stills: MovingStills | None) -> None:
        self._recipe, self._stills, self._cumulative = recipe, stills, np.cumsum(odds) / odds.sum()
        self.drive_frames, self._drive_moments = len(drives.features), len(drives.frames)
        self._rounds = 0  # that have been made
        self.all = drives
        if stills:
            first = stills.moments(0)
            self._round_frames, self._round_moments = len(first.features), len(first.frames)
            self.all = join([drives, *[first] * recipe.still_rounds])

    def refresh(self, step: int) -> None:
        """Makes the rounds of stills that `step` draws from. Each takes the place of the oldest."""
        if not self._stills:
            return
        kept, wanted = self._recipe.still_rounds, step // self._recipe.still_interval + 1
        for number in range(max(self._rounds, wanted - kept), wanted):
            fresh, slot = self._stills.moments(number), number % kept
            self.all.features.narrow(0, self.drive_frames + slot * self._round_frames, self._round_frames).copy_(
                fresh.features
            )
            self.all.flows.narrow(0, self._drive_moments + slot * self._round_moments, self._round_moments).copy_(
                fresh.flows
            )
        self._rounds = wanted

    def draw(self, rng: Rng, count: int, still_share: float) -> np.ndarray:
        """Indices of moments."""
        of_drives = np.searchsorted(self._cumulative[:-1], rng.random(count))
        if not self._stills:
            return of_drives
        of_stills = rng.integers(min(self._rounds, self._recipe.still_rounds) * self._round_moments, size=count)
        return np.where(rng.random(count) < still_share, self._drive_moments + of_stills, of_drives)


class PaperData(NamedTuple):
    encode: FeatureEncoder
    trained: TrainingMoments
    held_out: Moments
    words: list[str]  # for the checkpoint


def _hold_out(clip: Clip, number: int, span: float) -> tuple[Clip | None, Clip | None]:
    """The part to train on and the part to validate on."""
    need = HELD_OUT_SPANS * span
    if clip.times[-1] < 2 * need:
        return (None, clip) if number % HELD_OUT_SHORT == 1 else (clip, None)
    if number % HELD_OUT_LONG:
        return clip, None
    cut = int(np.searchsorted(clip.times, clip.times[-1] - need))
    return clip.part(slice(cut)), clip.part(slice(cut, None))


@torch.no_grad()
def gather_moments(
    recipe: PaperRecipe,
    encode: FeatureEncoder,
    drives: Sequence[str],
    val: Sequence[str],
    stills: Sequence[Path],
    options: ReadOptions,
) -> PaperData:
    """With no `val`, parts of the drives are held out."""
    check_apart(drives, val)
    reader, rng = Drives(recipe, encode, options), np.random.default_rng([recipe.seed, 0, 0, 2])
    held_out = [moments for clip in reader.clips(val) for moments in reader.moments(clip)]
    trained: list[Moments] = []
    owners: list[str] = []
    used = seconds = 0.0
    for number, clip in enumerate(reader.clips([drives[i] for i in rng.permutation(len(drives))])):
        own, apart = (clip, None) if val else _hold_out(clip, number, reader.span)
        held_out += reader.moments(apart) if apart else []
        if own and (views := reader.moments(own, rng)):
            trained, owners = trained + views, owners + [clip.drive] * len(views)
            used += sum(view.features.nbytes + view.flows.nbytes for view in views)
            seconds += own.times[-1]
        if used > recipe.memory * 1e9:
            log.warning("the recipe's `memory` is full after %d of %d drives", len(set(owners)), len(drives))
            break
    for purpose, found in (("train on", trained), ("validate on", held_out)):
        if not found:
            raise F2MFError(
                f"there is nothing to {purpose}: no drive has {reader.span:g} s of frames without a gap, "
                f"with frames {list(recipe.model.horizons)} s apart"
            )
    _, drive, counts = np.unique(
        np.repeat(owners, [len(view.frames) for view in trained]), return_inverse=True, return_counts=True
    )
    odds = counts[drive] ** -0.5  # A long drive is less varied than many short ones.
    moving = MovingStills(stills, recipe, encode, reader) if stills and recipe.still_share else None
    words = [f"{seconds:.0f} s of unlabelled drives: {', '.join(sorted({Path(name).name for name in owners}))}"]
    if moving:
        words.append(
            f"{len(moving)} stills under synthetic motion: {', '.join('/'.join(p.parts[-2:]) for p in stills)}"
        )
    return PaperData(encode, TrainingMoments(recipe, join(trained), odds, moving), join(held_out), words)
