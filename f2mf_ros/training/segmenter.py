"""Training the segmenter on human labels, the teacher's labels of drives, and the synthetic street."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from f2mf_ros.classes import CAMVID, UNLABELLED
from f2mf_ros.errors import F2MFError
from f2mf_ros.io.frame import ReadOptions
from f2mf_ros.io.labelled import LabelledSet
from f2mf_ros.io.sources import open_source
from f2mf_ros.io.street import FIRST_TRAINING_SEED, SECONDS, Street
from f2mf_ros.models.checkpoint import Card
from f2mf_ros.models.sizing import resize_picture, working_size
from f2mf_ros.models.swiftnet import SwiftNet
from f2mf_ros.training.augment import other_camera, random_crop
from f2mf_ros.training.labels import hold_out, label_loss, label_shares, score_held_out
from f2mf_ros.training.loop import Batch, Task
from f2mf_ros.training.recipes import SegmenterRecipe
from f2mf_ros.training.teacher import Teacher

Example = tuple[np.ndarray, np.ndarray]

STREETS = 60


class Pool:
    """Examples of one origin, with an index of where each class is."""

    def __init__(self, examples: LabelledSet | list[Example], indices: Sequence[int], classes: int) -> None:
        self.examples, self.indices = examples, indices
        counts = np.array([np.bincount(examples[i][1].ravel(), minlength=UNLABELLED + 1)[:classes] for i in indices])
        self.frame_odds = np.sqrt(counts) / np.sqrt(counts).sum(0).clip(1)
        rarity = np.where(counts.any(0), 1 / np.sqrt(counts.sum(0).clip(1)), 0)
        self.class_odds = rarity / rarity.sum() if rarity.any() else None

    def draw(self, rng: np.random.Generator, rare: bool) -> tuple[Example, tuple[float, float] | None]:
        """An example and, if `rare`, a point of a class that is drawn with odds that favour the rare."""
        if not rare or self.class_odds is None:
            return self.examples[self.indices[rng.integers(len(self.indices))]], None
        label = rng.choice(len(self.class_odds), p=self.class_odds)
        example = self.examples[self.indices[rng.choice(len(self.indices), p=self.frame_odds[:, label])]]
        y, x = divmod(int(rng.choice(np.flatnonzero(example[1] == label))), example[1].shape[1])
        return example, (x, y)


class SegmenterTask(Task):
    recipe: SegmenterRecipe
    model: SwiftNet

    def __init__(
        self,
        recipe: SegmenterRecipe,
        data: LabelledSet,
        drives: Sequence[str] = (),
        teacher: Teacher | None = None,
        options: ReadOptions = ReadOptions(),
    ) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.data = recipe, data
        classes = len(data.classes)
        self.model = SwiftNet(recipe.model, classes, recipe.pretrained)
        try:
            self.frozen = [self.model.backbone.get_submodule(name).requires_grad_(False) for name in recipe.frozen]
        except AttributeError as error:
            raise F2MFError(f"`frozen` names a module that {recipe.model.backbone} lacks: {error}") from error
        trained, self.held = hold_out(len(data), recipe.hold_out)
        origins = [data.description]
        extras: list[tuple[list[Example], float]] = []
        if teacher:
            if teacher.classes != data.classes:
                raise F2MFError(
                    "the teacher has other classes than the labelled set: make one with `f2mf train teacher`"
                )
            examples = [
                example
                for drive in tqdm(drives, "teacher", unit="drive", disable=None)
                for example in teacher.label_drive(Path(drive).name, open_source(drive, options), recipe.distillation)
            ]
            extras.append((examples, recipe.distillation.share))
            origins.append(
                f"{len(examples)} frames of {len(drives)} drives, model-labelled by teacher {teacher.fingerprint}"
            )
        if recipe.street and data.classes == CAMVID:
            streets = (Street(FIRST_TRAINING_SEED + i) for i in range(min(STREETS, recipe.steps)))
            views = [street.render(time) for street in streets for time in (0, SECONDS / 2, SECONDS)]
            extras.append(([(view.rgb, view.labels) for view in views], recipe.street))
            origins.append(f"{len(views)} frames of the synthetic street")
        self.pools = [Pool(data, trained, classes), *(Pool(pool, range(len(pool)), classes) for pool, _ in extras)]
        self.odds = [1 - sum(share for _, share in extras), *(share for _, share in extras)]
        if self.odds[0] <= 0:
            raise F2MFError("`street` and `distillation.share` must add up to less than 1")
        self.card = Card(
            kind="segmenter", architecture=recipe.model.model_dump(), classes=data.classes, training={"data": origins}
        )

    def sample(self, rng: np.random.Generator) -> dict[str, Any]:
        recipe = self.recipe
        pool = self.pools[rng.choice(len(self.pools), p=self.odds)]
        (rgb, labels), centre = pool.draw(rng, rng.random() < recipe.rare_crops)
        scale = math.sqrt(recipe.model.pixels / labels.size) * math.exp(rng.uniform(*np.log(recipe.scale)))
        changed = rng.random() < recipe.other_cameras
        rgb, labels = random_crop(rng, rgb, labels, recipe.crop, scale, centre, changed)
        return {"rgb": other_camera(rng, rgb) if changed else rgb, "labels": labels}

    def loss(self, batch: Batch) -> Tensor:
        encoded = self.model(batch["rgb"].permute(0, 3, 1, 2) / 255)

        def against_labels(logits: Tensor) -> Tensor:
            shares = label_shares(batch["labels"], logits.shape[1], logits.shape[-2:])
            return label_loss(logits, shares, self.recipe.overlap_loss)

        loss = against_labels(encoded.logits)
        return loss + 0.4 * against_labels(self.model.decoder(encoded.features)) if self.model.detail else loss

    def validate(self, device: torch.device) -> dict[str, float]:
        def segment(rgb: np.ndarray) -> Tensor:
            size = working_size(rgb.shape[0], rgb.shape[1], self.recipe.model.pixels)
            return self.model(resize_picture(torch.from_numpy(rgb).to(device), size)).logits

        return score_held_out(self.data, self.held, segment)

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        named = [(name, parameter) for name, parameter in self.model.named_parameters() if parameter.requires_grad]
        return [
            ([parameter for name, parameter in named if name.startswith("backbone.")], self.recipe.backbone_rate),
            ([parameter for name, parameter in named if not name.startswith("backbone.")], 1.0),
        ]

    def set_training(self, done: float) -> None:
        self.model.train()
        for module in self.frozen:
            module.eval()
