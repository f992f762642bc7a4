"""Sequences of pictures to learn forecasting from: a history and the frames after it, as a virtual camera sees them.

Positions are in the units of `ops.grids`.
"""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import ReadOptions
from f2mf_ros.inference.fast import upload
from f2mf_ros.models.forecasting.forecaster import Timing
from f2mf_ros.ops.grids import centres, read
from f2mf_ros.training.data.footage import Clip, check_apart, read_clips
from f2mf_ros.training.data.moving_stills import drive_into
from f2mf_ros.training.recipes.forecaster import Augmentation, DriveRecipe

log = logging.getLogger(__name__)

Rng = np.random.Generator

FUTURE_FRAMES = 8  # the flow to a far horizon is chained through them, as it cannot be measured in one go
VALIDATION_FUTURE = np.array([0.1, 0.2, 0.3, 0.42, 0.533, 0.69, 0.85, 1.0])  # shares of the longest horizon
SLOW_CAMERAS = 0.1  # the share of histories that are up to SLOWEST times as widely spaced as wanted
SLOWEST = 2.5
MOST_ZOOM = 1.5
TURN = 0.2  # the spread of a turn's speed, in units a second, and of its change in a second
SHAKE = 0.002  # the median amplitude
SHAKE_HZ = (0.7, 7.0)
NIGHT_GAIN, NIGHT_GAMMA, NIGHT_NOISE = (0.2, 0.7), (1.0, 1.8), 0.02
HELD_OUT = 10  # with no drives to validate on, one clip in so many is kept apart


class Drives(NamedTuple):
    trained: list[Clip]
    held_out: list[Clip]
    words: list[str]  # for the checkpoint


class Filmed(NamedTuple):
    times: np.ndarray  # seconds from the present: the history, and then FUTURE_FRAMES
    pictures: Tensor  # TxCxHxW in 0..1


def load_drives(
    drives: Sequence[str],
    val: Sequence[str],
    recipe: DriveRecipe,
    timing: Timing,
    size: tuple[int, int],
    options: ReadOptions,
    grey: bool = False,
) -> Drives:
    """With no `val`, some clips of the drives are held out, or the end of the only one."""
    check_apart(drives, val)
    span = timing.history[0] + timing.horizons[-1]

    def long_enough(sources: Sequence[str], purpose: str) -> list[Clip]:
        clips: list[Clip] = []
        for clip in read_clips(sources, options, size, recipe.max_rate):
            if clip.times[-1] >= span and len(clip.times) > len(timing.history):
                clips.append(clip._replace(pictures=clip.pictures[..., 1:2].copy()) if grey else clip)
            if sum(kept.pictures.nbytes for kept in clips) > recipe.memory * 1e9:
                log.warning("the recipe's `memory` is full, so not all of the drives to %s are read", purpose)
                break
        if not clips:
            raise F2MFError(f"there is nothing to {purpose}: no drive has {span:g} s of frames without a gap")
        if unused := set(sources) - {clip.drive for clip in clips}:
            log.warning("left out, as too short or past the memory: %s", ", ".join(sorted(unused)))
        return clips

    clips = long_enough([drives[i] for i in np.random.default_rng(recipe.seed).permutation(len(drives))], "train on")
    if val:
        apart = long_enough(val, "validate on")
    elif len(clips) > 1:
        apart = clips[1::HELD_OUT]
        del clips[1::HELD_OUT]
    else:
        cut = int(np.searchsorted(clips[0].times, clips[0].times[-1] - span, "right")) - 1
        if clips[0].times[max(cut - 1, 0)] < span:
            raise F2MFError(f"there is nothing to validate on: give --val, or a drive of over {2 * span:g} s")
        clips, apart = [clips[0].part(slice(cut))], [clips[0].part(slice(cut, None))]

    names = ", ".join(sorted({Path(clip.drive).name for clip in clips}))
    words = [f"{sum(clip.times[-1] for clip in clips):.0f} s of unlabelled drives: {names}"]
    return Drives(clips, apart, words)


def _choose_frames(times: np.ndarray, place: float, gaps: np.ndarray, future: np.ndarray) -> np.ndarray:
    """Frame numbers for a history with these `gaps` in seconds, and for the `future` times after it.

    `place`, from 0 to 1, says where in the clip. One that is too short gives nearer frames.
    """
    strides = np.maximum(np.round(gaps / np.median(np.diff(times))), 1).astype(int)
    if strides.sum() > len(times) - 2:
        strides[:] = 1
    back = np.append(strides[::-1].cumsum()[::-1], 0)
    last = max(back[0], int(np.searchsorted(times, times[-1] - future[-1], "right")) - 1)
    now = round(back[0] + place * (last - back[0]))
    return np.append(now - back, np.abs(times - times[now] - future[:, None]).argmin(1))


class Camera:
    """Films sequences of `size`. The same `rng` gives the same one."""

    def __init__(self, timing: Timing, size: tuple[int, int], device: torch.device) -> None:
        self.gaps, self.longest = -np.diff(timing.history), timing.horizons[-1]
        self.size, self._device = size, device
        self._view = centres(torch.empty(size, device=device))

    def numbers(self, values: np.ndarray) -> Tensor:
        return upload(values.astype(np.float32), self._device)

    def pictures(self, pictures: np.ndarray) -> Tensor:
        """TxHxWxC bytes as TxCxHxW in 0..1, on the device."""
        return upload(pictures, self._device).permute(0, 3, 1, 2) / 255

    def _look(self, clip: Clip, frames: np.ndarray, positions: Tensor) -> Tensor:
        # Beyond its edge a picture is mirrored, which is a scene that moves as consistently as the real one.
        return read(self.pictures(clip.pictures[frames]), positions, "reflection")

    def plain(self, clip: Clip, place: float) -> Filmed:
        frames = _choose_frames(clip.times, place, self.gaps, self.longest * VALIDATION_FUTURE)
        times = clip.times[frames] - clip.times[frames[len(self.gaps)]]
        return Filmed(times, self._look(clip, frames, self._view.expand(len(frames), -1, -1, -1)))

    def varied(self, rng: Rng, clip: Clip, odds: Augmentation) -> Filmed:
        speed = math.exp(rng.uniform(*np.log(odds.speeds))) if rng.random() < odds.other_speed else 1.0
        speed = min(speed, max(1.0, clip.times[-1] / (self.gaps.sum() + self.longest)))
        order = np.arange(len(clip.times))[:: -1 if rng.random() < odds.reverse else 1]
        clock = np.abs(clip.times[order] - clip.times[order[0]]) / speed
        spacing = rng.uniform(1, SLOWEST) if rng.random() < SLOW_CAMERAS else rng.uniform(0.7, 1.3)
        gaps = self.gaps * spacing * rng.uniform(0.85, 1.15, len(self.gaps))
        links = (np.arange(FUTURE_FRAMES) + rng.uniform(0.2, 1.2)) / FUTURE_FRAMES
        frames = _choose_frames(clock, rng.random(), gaps, self.longest * links * rng.uniform(0.9, 1.2))
        times = clock[frames] - clock[frames[len(gaps)]]
        scale, shift = self.numbers(self._aim(rng, times, odds))[..., None, None]
        return Filmed(times, self._look(clip, order[frames], shift.addcmul(self._view, scale)))

    def _aim(self, rng: Rng, times: np.ndarray, odds: Augmentation) -> np.ndarray:
        """2xTx2: for each frame, the scale and the shift from the view to the drive's picture."""
        extent = 1 / rng.uniform(1, MOST_ZOOM) if rng.random() < odds.zoom else 1.0
        scale = np.tile([extent * rng.choice([-1, 1]), extent], (len(times), 1))
        shift = np.tile((1 - extent) * rng.uniform(-1, 1, 2), (len(times), 1))
        if rng.random() < odds.turn:
            shift[:, 0] += np.polyval([*rng.normal(0, TURN, 2) * [0.5, 1], 0], times)
        if rng.random() < odds.shake:
            phases = 2 * np.pi * (rng.uniform(*SHAKE_HZ, (3, 2)) * times[:, None, None] + rng.random((3, 2)))
            shift += SHAKE * rng.lognormal(0, 0.7) * np.sin(phases).sum(1) * [0.3, 1]
        return np.stack([scale, shift])

    def drive_into(self, rng: Rng, picture: Tensor, road_users: Tensor) -> Filmed:
        """From a 1xCxHxW picture in 0..1."""
        interval = rng.uniform(0.6, 1.1) * self.longest / FUTURE_FRAMES
        times = interval * np.arange(-len(self.gaps), FUTURE_FRAMES + 1)
        generator = torch.Generator(self._device).manual_seed(int(rng.integers(2**62)))
        frames = drive_into(picture, road_users, self.size, len(times), interval, generator).frames[0]
        frames = frames[:, : picture.shape[1]]  # A grey picture comes back tinted.
        return Filmed(times, frames.flip(3) if rng.random() < 0.5 else frames)


def darken(rng: Rng, pictures: Tensor) -> Tensor:
    """As at night: dim, noisy, and in few levels."""
    generator = torch.Generator(pictures.device).manual_seed(int(rng.integers(2**62)))
    noise = torch.randn(len(pictures), 1, *pictures.shape[2:], generator=generator, device=pictures.device)
    dim = pictures ** rng.uniform(*NIGHT_GAMMA) * rng.uniform(*NIGHT_GAIN)
    return (dim.add(noise, alpha=rng.uniform(0, NIGHT_NOISE)).clamp(0, 1) * 255).round() / 255
