"""Train the variants of the F2MF paper's Tables 3 to 5 side by side, print docs/ablations.md's tables, draw Figure 6.

python benchmarks/ablations.py DATA OUT [--seeds 2] [--minutes M]    # DATA holds drives/, camvid/, kitti/ and bdd/

All variants share one set of features and take their steps in turns, so each gets the same number.
"""

import json
import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import cv2
import numpy as np
import torch
import typer
from tabulate import tabulate
from torch import Tensor

from f2mf_ros.frame import ReadOptions
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.folder import list_pictures
from f2mf_ros.io.sources import find_drives
from f2mf_ros.models.forecasting.forecaster import Timing
from f2mf_ros.models.sizing import resize_picture, working_size
from f2mf_ros.models.weights import find_weights, load_segmenter
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.system.device import choose_device
from f2mf_ros.training.data.moments import FeatureEncoder, PaperData, find_moments, gather_moments
from f2mf_ros.training.loop import learning_rate
from f2mf_ros.training.recipes import load_recipe
from f2mf_ros.training.recipes.paper import PaperRecipe
from f2mf_ros.training.step import Step
from f2mf_ros.training.tasks.paper import PaperTask

log = logging.getLogger("ablations")

F2M, F2F, NO_CORRELATION = ["model.f2f=false"], ["model.f2m=false"], ["model.correlation=false"]
LIMITED, FORWARD = ["model.deformable=false", "model.shared_layers=1"], ["model.warp=forward"]
VARIANTS = {
    "F2M": F2M + NO_CORRELATION,
    "F2F": F2F + NO_CORRELATION,
    "F2MF": NO_CORRELATION,
    "F2M, correlation": F2M,
    "F2F, correlation": F2F,
    "F2MF, correlation": [],
    "F2M, forward warp": F2M + NO_CORRELATION + FORWARD,
    "F2M, limited field": F2M + NO_CORRELATION + LIMITED,
    "F2M, limited field, forward warp": F2M + NO_CORRELATION + LIMITED + FORWARD,
    "F2MF, correlation, not normalised": ["model.normalise=false"],
    "F2MF, correlation, flow and label losses": ["flow_loss=1", "label_loss=0.5"],
}
CAMVID_RATE, CAMVID_PRESENTS = 15, range(9, 93)  # Hz, and the frames to forecast from
WEIGHT_BINS = 10
SMALLEST_BIN = 0.002  # of the pixels. A smaller one is not drawn.
SCORING_BATCH = 28


class TestSet(NamedTuple):
    features: Tensor  # of every frame
    frames: Tensor  # of each moment: the history, and then the futures
    labels: Tensor  # of every frame

    def batches(self, horizons: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The moments' features, and their futures' labels."""
        for frames in self.frames.split(SCORING_BATCH):
            yield self.features[frames], self.labels[frames[:, -horizons:]]


def load_data(folder: Path, weights: str, recipe: PaperRecipe, device: torch.device) -> tuple[PaperData, str]:
    segmenter, base = load_segmenter(find_weights(weights))
    drives, val = (find_drives([folder / "drives" / split]) for split in ("train", "val"))
    stills = [folder / name / "train" for name in ("bdd", "camvid", "kitti")]
    encode = FeatureEncoder(segmenter, base.card.classes, device)
    return gather_moments(recipe, encode, drives, val, stills, ReadOptions()), base.fingerprint


def validation_drives(data: PaperData) -> TestSet:
    """Against the decoder's own map of the frame that came."""
    features, frames, _ = data.held_out
    labels = torch.cat([data.encode.decode(chunk).argmax(1).byte() for chunk in features.split(SCORING_BATCH)])
    return TestSet(features, frames, labels)


def camvid_val(folder: Path, encode: FeatureEncoder, timing: Timing) -> TestSet:
    pictures = [torch.from_numpy(read_picture(path)).to(encode.device) for path in list_pictures(folder / "val")]
    size = working_size(pictures[0].shape[0], pictures[0].shape[1], encode.segmenter.config.pixels)
    labels = np.stack([cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in list_pictures(folder / "valannot")])
    frames = find_moments(np.arange(len(pictures)) / CAMVID_RATE, timing, np.ones(len(pictures)))
    frames = frames[np.isin(frames[:, len(timing.history) - 1], CAMVID_PRESENTS)]
    features = encode(torch.cat([resize_picture(rgb, size) for rgb in pictures]))
    return TestSet(features, *(torch.from_numpy(array).to(encode.device) for array in (frames, labels)))


def train_together(tasks: Sequence[PaperTask], device: torch.device, minutes: float) -> int:
    """Returns the number of steps. Each task has a CUDA stream, so that their small kernels run at the same time."""
    steps = [Step(task, device) for task in tasks]
    streams = [torch.cuda.Stream() for _ in tasks] if device.type == "cuda" else []
    first, started, step = tasks[0], time.monotonic(), 0
    while (done := max(step / first.recipe.steps, (time.monotonic() - started) / (60 * minutes))) < 1:
        if step % first.recipe.still_interval == 0:  # Nobody may read the stills while they are renewed.
            for stream in streams:
                stream.synchronize()
            first.data.trained.refresh(step)
            for stream in streams:
                stream.wait_stream(torch.cuda.current_stream())
        losses = []
        for index, (task, descend) in enumerate(zip(tasks, steps, strict=True)):
            task.set_training(done)
            with torch.cuda.stream(streams[index]) if streams else nullcontext():
                losses.append(descend(task.batch(step), learning_rate(task.recipe, step, done)))
        step += 1
        if step % 250 == 10:
            for stream in streams:
                stream.synchronize()
            log.info("step %d, %.0f%% done: %s", step, 100 * done, " ".join(f"{loss.item():.2f}" for loss in losses))
    for stream in streams:
        stream.synchronize()
    for task in tasks:
        task.model.eval()
    return step


def to_labels(logits: Tensor, like: Tensor) -> Tensor:
    """BxNxKxhxw logits as labels of the BxNxHxW of `like`."""
    return upsample(logits.flatten(0, 1), like.shape[-2:]).argmax(1).view(like.shape)


def count(truth: Tensor, labels: Tensor, classes: int, groups: Tensor | int = 0) -> np.ndarray:
    """Confusion counts for each horizon and each group of pixels: Nx(WEIGHT_BINS)x(K+1)x(K+1)."""
    horizons, side = truth.shape[1], classes + 1
    slots = torch.arange(horizons, device=truth.device).view(1, -1, 1, 1)
    cells = ((slots * WEIGHT_BINS + groups) * side + truth.clamp_max(classes)) * side + labels
    return (
        cells.flatten()
        .bincount(minlength=horizons * WEIGHT_BINS * side**2)
        .view(horizons, -1, side, side)
        .cpu()
        .numpy()
    )


def score(tasks: dict[str, PaperTask], test: TestSet, grouped_by: str) -> dict[str, np.ndarray]:
    """`count` for each task, for copying and for the oracle. The F2M weight of `grouped_by` groups the pixels."""
    encode, horizons = tasks[grouped_by].data.encode, len(tasks[grouped_by].recipe.model.horizons)
    totals: dict[str, Any] = dict.fromkeys(["copy", "oracle", *tasks], 0)
    for features, truth in test.batches(horizons):
        real = encode.decode(features[:, -horizons - 1 :].flatten(0, 1)).unflatten(0, (len(features), -1))
        weights = upsample(tasks[grouped_by].predict(features)[1].flatten(0, 1), truth.shape[-2:]).view(truth.shape)
        groups = (weights * WEIGHT_BINS).long().clamp(0, WEIGHT_BINS - 1)
        baselines = {"copy": real[:, :1].expand_as(real[:, 1:]), "oracle": real[:, 1:]}
        for name in totals:
            logits = baselines[name] if name in baselines else tasks[name].predict(features)[0]
            totals[name] += count(truth, to_labels(logits, truth), len(encode.classes), groups)
    return totals


def miou(counts: np.ndarray, ids: Sequence[int] | None = None) -> float:
    return Confusion(len(counts) - 1, counts).miou(ids)


def table(seeds: Sequence[dict[str, np.ndarray]], horizons: Sequence[float], moving: Sequence[int]) -> str:
    """The mean over the seeds, plus or minus half their range."""

    def cell(name: str, slot: int, ids: Sequence[int] | None) -> str:
        scores = [miou(seed[name][slot].sum(0), ids) for seed in seeds]
        return f"{np.mean(scores):.1f} ± {np.ptp(scores) / 2:.1f}"

    columns = [(slot, ids) for slot in range(len(horizons)) for ids in (None, moving)]
    header = ["", *(f"{horizons[slot]:g} s, {'moving' if ids else 'all'}" for slot, ids in columns)]
    return tabulate([[name, *(cell(name, *column) for column in columns)] for name in seeds[0]], header, "github")


def figure_6(seeds: Sequence[dict[str, np.ndarray]], horizons: Sequence[float], path: Path) -> None:
    """The pixels of all seeds together."""
    from matplotlib.figure import Figure

    figure = Figure((9, 3.2), layout="constrained")
    centres = (np.arange(WEIGHT_BINS) + 0.5) / WEIGHT_BINS
    for slot, axes in enumerate(figure.subplots(1, len(horizons), sharey=True)):
        for shift, name in ((-0.02, "F2F"), (0.02, "F2M")):
            counts = np.sum([seed[f"{name}, correlation"][slot] for seed in seeds], 0)
            shares = counts[:, :-1].sum((1, 2)) / counts[:, :-1].sum()
            shown = np.flatnonzero(shares > SMALLEST_BIN)
            scores = [miou(counts[i]) for i in shown]
            axes.bar(centres[shown] + shift, scores, 0.04, label=name)
            print(
                f"{horizons[slot]} s, {name}:",
                *(f"{centres[i]:.2f}: {s:.1f}," for i, s in zip(shown, scores, strict=True)),
            )
        axes.plot(centres, 100 * shares, "o-", color="crimson", label="share of pixels")
        axes.set(title=f"{horizons[slot]} s ahead", xlabel="F2MF's F2M weight", ylabel="mIoU; share, %")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=90)


def main(
    data: Path,
    out: Path,
    minutes: float = math.inf,
    seeds: int = 2,
    weights: str = "default",
    device: str = "auto",
    overrides: Annotated[list[str] | None, typer.Option("--set", help="Change every variant's recipe.")] = None,
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    out.mkdir(parents=True, exist_ok=True)

    def recipe(*changes: str) -> PaperRecipe:
        return load_recipe(PaperRecipe, "paper", "ablations", [*(overrides or ()), *changes])

    chosen = choose_device(device)
    moments, fingerprint = load_data(data, weights, recipe(), chosen)
    runs = [
        {name: PaperTask(recipe(*changes, f"seed={seed}"), moments, fingerprint) for name, changes in VARIANTS.items()}
        for seed in range(seeds)
    ]
    steps = train_together([task for run in runs for task in run.values()], chosen, minutes)
    print(f"{steps} steps of {recipe().batch} examples, {seeds} seeds")
    horizons, encode = recipe().model.horizons, moments.encode
    with torch.no_grad():
        tests = {"drives": validation_drives(moments), "camvid": camvid_val(data / "camvid", encode, recipe().model)}
        for name, test in tests.items():
            scores = [score(run, test, "F2MF, correlation") for run in runs]
            print(f"\n{name}, {len(test.frames)} moments\n{table(scores, horizons, encode.classes.moving)}", flush=True)
            (out / f"{name}.json").write_text(json.dumps(scores, default=np.ndarray.tolist))
    figure_6(scores, horizons, out / "figure6.png")


if __name__ == "__main__":
    typer.run(main)
