"""Batches for the forecasters: what was measured in a history, and what the frames after it showed."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from f2mf_ros.inference.fast import optimise
from f2mf_ros.models.forecasting.forecaster import Timing
from f2mf_ros.models.segmentation.swiftnet import SwiftNet
from f2mf_ros.ops.grids import centres, length, read
from f2mf_ros.ops.lucas_kanade import measure_flow
from f2mf_ros.ops.motion import halve
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.system import processes
from f2mf_ros.training.data import sprites
from f2mf_ros.training.data.footage import evenly
from f2mf_ros.training.data.sequences import Camera, Drives, Filmed, Rng, darken
from f2mf_ros.training.recipes.forecaster import DriveRecipe
from f2mf_ros.training.step import low_precision
from f2mf_ros.training.task import Batch

TARGETS = ((0, 2), (2, 5), (5, 8))  # a near, a middle and a far future frame are drawn from these ranges
VALIDATION_TARGETS = np.array([1, 4, 7])  # 0.2, 0.533 and 1 times the longest horizon
SPRITES = 4
ROUND_TRIP = (0.3, 0.15)  # a flow counts if going there and back misses by under so many cells, plus this share of it


def _chain(steps: Tensor, forward: bool) -> Tensor:
    """BxNx2xHxW flows between neighbouring frames, joined into those between the present and each future frame."""
    here, paths = centres(steps), [steps[:, 0]]
    for step in steps.unbind(1)[1:]:
        first, then = (paths[-1], step) if forward else (step, paths[-1])
        paths.append(first + read(then, here + first))
    return torch.stack(paths, 1)


def _weighed(flow: Tensor, opposite: Tensor) -> Tensor:
    """The flow with a third channel: near 1 where the opposite flow leads back, and 0 where it leaves the picture."""
    there = centres(flow) + flow
    miss = length(flow + read(opposite, there)) / (ROUND_TRIP[0] + ROUND_TRIP[1] * length(flow))
    return torch.cat([flow, (there.abs().amax(1, keepdim=True) < 1) / (1 + miss.square())], 1)


def measure_future(greys: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """From the present and the frames after it, the flows to and from the BxN `targets` among those: BxNx3xHxW each."""
    rows = torch.arange(len(greys), device=greys.device)[:, None]
    backward, forward = measure_flow(torch.cat([greys, greys.flip(1)]))[:, :, :2].chunk(2)
    advance = _chain(forward.flip(1), forward=True)[rows, targets].flatten(0, 1)
    flow = _chain(backward, forward=False)[rows, targets].flatten(0, 1)
    return _weighed(advance, flow).unflatten(0, targets.shape), _weighed(flow, advance).unflatten(0, targets.shape)


class Examples:
    """For the motion forecaster. `size` is that of the grey pictures."""

    def __init__(
        self, recipe: DriveRecipe, timing: Timing, drives: Drives, size: tuple[int, int], device: torch.device
    ) -> None:
        self.recipe, self.drives, self.device = recipe, drives, device
        self.camera, self.now = Camera(timing, size, device), len(timing.history) - 1
        seconds: dict[str, float] = defaultdict(float)
        for clip in drives.trained:
            seconds[clip.drive] += clip.times[-1]
        # A long drive is less varied than many short ones.
        odds = np.array([clip.times[-1] / seconds[clip.drive] ** 0.65 for clip in drives.trained])
        self._odds = odds / odds.sum()
        self._kept: dict[int, tuple[int, Batch]] = {}

    def greys(self, pictures: Tensor) -> Tensor:
        """TxCxHxW to the TxHxW pictures that motion is measured on."""
        return pictures[:, 0]

    def still(self, rng: Rng) -> tuple[Tensor, Tensor]:
        """A 1xCxHxW picture in 0..1, and where it shows something that can move by itself."""
        pictures = self.drives.trained[rng.choice(len(self._odds), p=self._odds)].pictures
        picture = self.camera.pictures(pictures[rng.integers(len(pictures))][None])
        return picture, torch.zeros_like(picture[:, :1])

    def appearance(self, seen: Sequence[Tensor], clean: Sequence[Tensor]) -> Batch:
        """What the losses need of each example's pictures of the history and the targets."""
        return {"pictures": halve(torch.stack([pictures[self.now :, 0] for pictures in clean]))}

    def varied(self, batch: Batch) -> Batch:
        """Another batch at no cost, for every second use: its mirror image."""
        mirrored = {name: maps.flip(-1) if maps.dim() > 2 else maps for name, maps in batch.items()}
        for name in ("steps", "advance", "flow"):
            mirrored[name][:, :, 0].neg_()
        return mirrored

    def _film(self, rng: Rng) -> Filmed:
        odds = self.recipe.augmentation
        if rng.random() < odds.stills:
            return self.camera.drive_into(rng, *self.still(rng))
        return self.camera.varied(rng, self.drives.trained[rng.choice(len(self._odds), p=self._odds)], odds)

    def _make(self, filmed: Sequence[Filmed], targets: np.ndarray, rngs: Sequence[Rng] | None) -> Batch:
        """The targets' flow is measured before the pictures are spoilt. With no `rngs` they are not."""
        now, odds, numbers = self.now, self.recipe.augmentation, self.camera.numbers
        greys = torch.stack([self.greys(pictures[now:]) for _, pictures in filmed])
        advance, flow = measure_future(greys, numbers(targets).long())
        times, clean, seen = [], [], []
        for i, (all_times, all_pictures) in enumerate(filmed):
            frames = [*range(now + 1), *(now + 1 + targets[i]).tolist()]
            times.append(all_times[frames])
            pictures, rng = torch.stack([all_pictures[frame] for frame in frames]), rngs and rngs[i]
            if rng and rng.random() < odds.sprites:
                paths = numbers(sprites.draw_paths(rng, times[-1], SPRITES))
                pictures = sprites.paste(pictures, paths, self.still(rng)[0], now)
                advance[i], flow[i] = sprites.overrule(advance[i], flow[i], paths[:, :, now:])
            clean.append(pictures)
            seen.append(darken(rng, pictures) if rng and rng.random() < odds.night else pictures)
        seconds = numbers(np.array(times))
        return {
            "steps": measure_flow(torch.stack([self.greys(pictures[: now + 1]) for pictures in seen])),
            "ages": -seconds[:, : now + 1],
            "horizons": seconds[:, now + 1 :].contiguous(),
            "advance": advance,
            "flow": flow,
            **self.appearance(seen, clean),
        }

    @torch.no_grad()
    def batch(self, step: int) -> Batch:
        """This process's part. It depends on the seed and the step alone, so a run can be resumed."""
        recipe = self.recipe
        generation, slot = step // (recipe.kept_batches * recipe.reuse), step % recipe.kept_batches
        if slot not in self._kept or self._kept[slot][0] != generation:
            mine = range(processes.rank(), recipe.batch, processes.size())
            rngs = [np.random.default_rng([recipe.seed, generation, slot, i]) for i in mine]
            targets = np.array([[rng.integers(*among) for among in TARGETS] for rng in rngs])
            self._kept[slot] = generation, self._make([self._film(rng) for rng in rngs], targets, rngs)
        batch = self._kept[slot][1]
        return self.varied(batch) if step // recipe.kept_batches % 2 else batch

    @torch.no_grad()
    def held_out(self) -> list[tuple[str, Batch]]:
        """Batches of plain examples from all through the held-out drives, each with its drive. All count alike."""
        drives = list(dict.fromkeys(clip.drive for clip in self.drives.held_out))
        each = max(1, self.recipe.validation_samples // len(drives))
        batches = []
        for drive in drives[: self.recipe.validation_samples]:
            clips = [clip for clip in self.drives.held_out if clip.drive == drive]
            places = (np.arange(each) + 0.5) / each * len(clips)
            for part in np.array_split(places, -(-each // self.recipe.batch)):
                filmed = [self.camera.plain(clips[int(place)], place % 1) for place in part]
                batches.append((drive, self._make(filmed, np.tile(VALIDATION_TARGETS, (len(part), 1)), None)))
        return batches


class SegmentedExamples(Examples):
    """For the default forecaster: also a frozen segmenter's features and logits. `size` is its working size."""

    def __init__(
        self,
        recipe: DriveRecipe,
        timing: Timing,
        drives: Drives,
        size: tuple[int, int],
        device: torch.device,
        segmenter: SwiftNet,
        moving: Sequence[int],
        stills: Sequence[np.ndarray],
    ) -> None:
        super().__init__(recipe, timing, drives, size, device)
        self.segmenter = optimise(segmenter, half=False).to(device)
        self._moving, self._dtype = moving, low_precision(device)
        self._stills = stills
        odds = np.sqrt([len(pictures) for pictures in stills])
        self._still_odds = odds / odds.sum()

    def _segment(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(self.device.type, self._dtype, self._dtype is not None):
            features, logits, _ = self.segmenter(pictures.contiguous(memory_format=torch.channels_last))
        return features.half().contiguous(), logits.half().contiguous()

    def varied(self, batch: Batch) -> Batch:
        """The features of a mirrored picture are not the mirrored features."""
        return batch

    def greys(self, pictures: Tensor) -> Tensor:
        return halve(pictures).mean(1)

    def still(self, rng: Rng) -> tuple[Tensor, Tensor]:
        if self._stills:
            pictures = self._stills[rng.choice(len(self._stills), p=self._still_odds)]
            picture = self.camera.pictures(pictures[rng.integers(len(pictures))][None])
        else:
            picture = super().still(rng)[0]
        labels = self._segment(upsample(picture, self.camera.size))[1].argmax(1, keepdim=True)
        return picture, sum((labels == moving for moving in self._moving), torch.zeros_like(labels))

    @torch.no_grad()
    def feature_statistics(self) -> tuple[Tensor, Tensor]:
        """Each channel's deviation and mean, Cx1x1, over a frame from each of some clips."""
        pictures = (self.camera.pictures(clip.pictures[:1]) for clip in evenly(self.drives.trained, 32))
        features = torch.cat([self._segment(upsample(picture, self.camera.size))[0] for picture in pictures])
        deviation, mean = torch.std_mean(features.float(), (0, 2, 3))
        return deviation.clamp_min(1e-3).view(-1, 1, 1), mean.view(-1, 1, 1)

    def appearance(self, seen: Sequence[Tensor], clean: Sequence[Tensor]) -> Batch:
        # A CPU is fastest with what fits its cache, and a GPU with all at once.
        parts = [torch.cat(list(seen))] if self.device.type == "cuda" else seen
        features, logits = (
            torch.cat(part).unflatten(0, (len(seen), -1)) for part in zip(*map(self._segment, parts), strict=True)
        )
        return {"features": features, "logits": logits}
