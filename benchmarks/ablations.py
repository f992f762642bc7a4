"""Train variants with equal, short budgets, and print the tables of docs/ablations.md.

python benchmarks/ablations.py DATA OUT [--steps 250]    # DATA holds camvid/ and drives/; it resumes from OUT
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import typer
from matplotlib.figure import Figure
from tabulate import tabulate

from f2mf_ros.cli.options import TEACHER
from f2mf_ros.datasets.labelled import open_training_set
from f2mf_ros.frame import ReadOptions
from f2mf_ros.inference.backends import Backend
from f2mf_ros.io.sources import find_drives, open_source
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.models.sizing import resize_picture, working_size
from f2mf_ros.models.weights import find_weights, load_segmenter
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.runtime.engine import Encoder
from f2mf_ros.runtime.history import choose
from f2mf_ros.runtime.pipeline import HORIZONS
from f2mf_ros.system.cache import CACHE, digest
from f2mf_ros.system.memory import keep_freed_memory
from f2mf_ros.training.data.clips import Clip, ClipCache, gather_clips
from f2mf_ros.training.data.lessons import gather_lessons
from f2mf_ros.training.labels import hold_out, score_held_out
from f2mf_ros.training.loop import Run, Task, Trainer
from f2mf_ros.training.recipes import load_recipe
from f2mf_ros.training.recipes.forecaster import ForecasterRecipe
from f2mf_ros.training.recipes.segmenter import Distillation, SegmenterRecipe
from f2mf_ros.training.tasks.forecaster import ForecasterTask
from f2mf_ros.training.tasks.segmenter import SegmenterTask
from f2mf_ros.training.tasks.teacher import Teacher

CPU = torch.device("cpu")
PAPER = ["model.history=[0.54, 0.36, 0.18, 0]", "model.horizons=[0.18, 0.54]", "model.time_input=false"]
PAPER += ["model.detail_width=0", "speed=[1, 1]"]
F2M, F2F, BLIND = ["model.f2f=false"], ["model.f2m=false"], ["model.correlation=false"]
LIMITED, FORWARD = ["model.deformable=false", "model.shared_layers=1"], ["model.warp=forward"]
FORECASTERS = {
    "F2M": PAPER + F2M + BLIND,
    "F2F": PAPER + F2F + BLIND,
    "F2MF": PAPER + BLIND,
    "F2M, correlation": PAPER + F2M,
    "F2F, correlation": PAPER + F2F,
    "F2MF, correlation": PAPER,
    "F2MF, correlation, another seed": [*PAPER, "seed=2"],
    "F2M, forward warp": PAPER + F2M + BLIND + FORWARD,
    "F2M, limited field": PAPER + F2M + BLIND + LIMITED,
    "F2M, limited field, forward warp": PAPER + F2M + BLIND + LIMITED + FORWARD,
    "F2MF, correlation, not normalised": [*PAPER, "model.normalise=false"],
    "with time as an input": ["model.detail_width=0"],
    "and the detail path: the default": [],
    "the default, no flow loss": ["flow_loss=0"],
    "the default, no synthetic streets": ["streets=0"],
}
SEGMENTERS = {
    "the default": [],
    "no teacher": ["distillation.share=0"],
    "no decoder with skips": ["model.detail_widths=null"],
}
WEIGHT_BINS = 10


def train(task: Task, out: Path) -> None:
    Trainer(task, Run(out / digest(task.recipe.model_dump_json())[:8])).train()
    task.model.eval()


def moments(clips: list[Clip]) -> Iterator[tuple[Clip, int, list[int]]]:
    """Every sixth frame, with the frames nearest to the two horizons."""
    for clip in clips:
        for now in np.flatnonzero((clip.times > 0.6) & (clip.times < clip.times[-1] - 0.6))[::6].tolist():
            yield clip, now, [int(np.abs(clip.times - clip.times[now] - horizon).argmin()) for horizon in HORIZONS]


@torch.no_grad()
def forecasts(task: ForecasterTask, clips: list[Clip]) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each moment, the labels and the F2M weights at both horizons, on the fine logits' grid."""
    results = []
    for clip, now, targets in moments(clips):
        frames = choose(clip.times[now] - clip.times[: now + 1], task.recipe.model.history)
        batch = {name: clip.tensor(name, frames)[None] for name in Encoded._fields}
        batch["ages"] = torch.tensor(clip.times[now] - clip.times[frames]).float()[None]
        batch["horizons"] = torch.tensor(clip.times[targets] - clip.times[now]).float()[None]
        future, size = task.forecast(batch), batch["logits"].shape[-2:]
        labels = upsample(future.logits, size).max(1).indices.byte()
        results.append((labels.numpy(), 1 - upsample(future.novelty, size)[:, 0].numpy()))
    return results


def figure_6(truths: list[np.ndarray], results: dict[str, list], classes: int, path: Path) -> None:
    figure = Figure((9, 3.2), layout="constrained")
    centres = (np.arange(WEIGHT_BINS) + 0.5) / WEIGHT_BINS
    for slot, axes in enumerate(figure.subplots(1, 2, sharey=True)):

        def pixels(maps: list[np.ndarray], slot: int = slot) -> np.ndarray:
            return np.concatenate([both[slot].ravel() for both in maps])

        truth, weights = pixels(truths), pixels([weights for _, weights in results["F2MF, correlation"]])
        bins = np.minimum(weights * WEIGHT_BINS, WEIGHT_BINS - 1).astype(int)
        shares = np.bincount(bins, minlength=WEIGHT_BINS) / len(bins)
        shown = np.flatnonzero(shares > 0.002)
        for shift, name in ((-0.02, "F2F"), (0.02, "F2M")):
            labels = pixels([labels for labels, _ in results[f"{name}, correlation"]])
            scores = [Confusion(classes).add(truth[bins == i], labels[bins == i]).miou() for i in shown]
            axes.bar(centres[shown] + shift, scores, 0.04, label=name)
            print(
                f"{HORIZONS[slot]} s, {name}:",
                dict(zip(centres[shown].tolist(), np.round(scores, 1).tolist(), strict=True)),
            )
        axes.plot(centres, 100 * shares, "o-", color="crimson", label="share of pixels")
        axes.set(title=f"{HORIZONS[slot]} s ahead", xlabel="F2MF's F2M weight", ylabel="mIoU; share, %")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=90)


def forecaster_table(data: Path, out: Path, steps: int, weights: str) -> None:
    budget = [f"steps={steps}", "learning_rate=3.0e-3", "warm_up=20", "validation_samples=2", "settle_norms=0.7"]
    budget.append("streets=4")
    segmenter, base = load_segmenter(find_weights(weights))
    classes = base.card.classes
    encoder = Encoder(segmenter, base.fingerprint, Backend("auto", CPU))
    cache = ClipCache(
        CACHE, encoder, base.fingerprint, load_recipe(ForecasterRecipe, "forecaster", "second"), ReadOptions()
    )
    drives = [find_drives([data / "drives" / split]) for split in ("train", "val")]
    results = {}
    for name, changes in FORECASTERS.items():
        recipe = load_recipe(ForecasterRecipe, "forecaster", "second", budget + changes)
        task = ForecasterTask(recipe, segmenter, base, *gather_clips(cache, *drives, recipe))
        train(task, out)
        results[name] = forecasts(task, task.held_out)
    scored = list(moments(task.held_out))
    truths = [clip.tensor("logits", targets).float().max(1).indices.byte().numpy() for clip, _, targets in scored]

    def copied(logits: torch.Tensor, like: np.ndarray) -> tuple[np.ndarray, None]:
        return upsample(logits, like.shape[1:]).max(1).indices.expand(2, -1, -1).byte().numpy(), None

    for name, read in (
        ("copy the map without skips", lambda clip, now: segmenter.decoder(clip.tensor("features", [now]).float())),
        ("copy the map with skips", lambda clip, now: clip.tensor("logits", [now]).float()),
    ):
        results[name] = [copied(read(clip, now), truth) for (clip, now, _), truth in zip(scored, truths, strict=True)]
    rows = []
    for name, maps in results.items():
        confusions = [Confusion(len(classes)) for _ in HORIZONS]
        for truth, (labels, _) in zip(truths, maps, strict=True):
            for slot, confusion in enumerate(confusions):
                confusion.add(truth[slot], labels[slot])
        rows.append([name, *(f"{c.miou():.1f} / {c.miou(classes.moving):.1f}" for c in confusions)])
    print(f"{len(truths)} moments\n{tabulate(rows, ['', *(f'{h} s' for h in HORIZONS)], 'github')}", flush=True)
    figure_6(truths, results, len(classes), out / "figure6.png")


def segmenter_table(data: Path, out: Path, steps: int) -> None:
    budget = [f"steps={steps}", "warm_up=20", "crop=256"]
    teacher, labelled = Teacher(TEACHER, CPU, CACHE), open_training_set(data / "camvid")
    recipe = load_recipe(SegmenterRecipe, "segmenter", "second")
    lessons = gather_lessons(recipe, labelled, find_drives([data / "drives" / "train"]), teacher, ReadOptions())
    camvid, few = lessons.held_out, Distillation(frames_per_drive=6, threshold=0, masks=recipe.distillation.masks)
    drives = find_drives([data / "drives" / "val"])
    others = [example for drive in drives for example in teacher.label_drive(Path(drive).name, open_source(drive), few)]
    rows, street = [], lessons.odds[2]
    for name, changes in SEGMENTERS.items():
        recipe = load_recipe(SegmenterRecipe, "segmenter", "default", [*budget, *changes])
        lessons.odds = [1 - recipe.distillation.share - street, recipe.distillation.share, street]
        train(task := SegmenterTask(recipe, lessons), out)
        row = [name]
        for lessons.held_out in (others, camvid):
            with torch.no_grad():
                row.insert(1, "{miou:.1f} / {miou_moving:.1f}".format(**task.validate(CPU)))
        rows.append(row)
    print(tabulate(rows, ["", "held-out CamVid", f"{len(others)} model-labelled frames"], "github"), flush=True)


def decoder_table(data: Path, weights: str) -> None:
    segmenter, labelled = load_segmenter(find_weights(weights))[0], open_training_set(data / "camvid")
    held = [
        labelled[i] for i in hold_out(len(labelled), load_recipe(SegmenterRecipe, "segmenter", "default").hold_out)[1]
    ]

    def encode(rgb: np.ndarray) -> Encoded:
        return segmenter(resize_picture(torch.from_numpy(rgb), working_size(*rgb.shape[:2], segmenter.config.pixels)))

    print("with skips:", score_held_out(labelled.classes, held, lambda rgb: encode(rgb).logits))
    print("without:", score_held_out(labelled.classes, held, lambda rgb: segmenter.decoder(encode(rgb).features)))


def main(data: Path, out: Path, steps: int = 250, weights: str = "default", only: str = "") -> None:
    """`--only` is forecaster, segmenter or decoders."""
    keep_freed_memory()
    if only in ("", "forecaster"):
        forecaster_table(data, out, steps, weights)
    if only in ("", "segmenter"):
        segmenter_table(data, out, steps)
    if only in ("", "decoders"):
        decoder_table(data, weights)


if __name__ == "__main__":
    typer.run(main)
