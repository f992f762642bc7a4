"""Training the segmenter."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.errors import F2MFError
from f2mf_ros.models.checkpoint import Card
from f2mf_ros.models.segmentation.swiftnet import SwiftNet
from f2mf_ros.models.sizing import resize_picture, working_size
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.training.data.augment import other_camera, paste, random_crop
from f2mf_ros.training.data.lessons import Lessons
from f2mf_ros.training.labels import Example, label_loss, label_shares, score_held_out
from f2mf_ros.training.loop import Batch, Task
from f2mf_ros.training.recipes.segmenter import SegmenterRecipe


class SegmenterTask(Task):
    recipe: SegmenterRecipe
    model: SwiftNet

    def __init__(self, recipe: SegmenterRecipe, lessons: Lessons) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.lessons = recipe, lessons
        self.model = SwiftNet(recipe.model, len(lessons.classes), recipe.pretrained)
        try:
            self.frozen = [self.model.backbone.get_submodule(name).requires_grad_(False) for name in recipe.frozen]
        except AttributeError as error:
            raise F2MFError(f"`frozen` names a module that {recipe.model.backbone} lacks: {error}") from error
        self.card = Card(
            kind="segmenter",
            architecture=recipe.model.model_dump(),
            classes=lessons.classes,
            training={"data": lessons.words},
        )

    def _crop(self, rng: np.random.Generator, rare: bool, other_lens: bool) -> tuple[Example, int]:
        """A crop and, if `rare`, the class that it is centred on."""
        recipe, lessons = self.recipe, self.lessons
        (rgb, labels), centre = lessons.pools[rng.choice(len(lessons.pools), p=lessons.odds)].draw(rng, rare)
        scale = math.sqrt(recipe.model.pixels / labels.size) * math.exp(rng.uniform(*np.log(recipe.scale)))
        crop = random_crop(rng, rgb, labels, recipe.crop, scale, centre, other_lens)
        return crop, int(labels[centre[1], centre[0]]) if centre else UNLABELLED

    def sample(self, rng: np.random.Generator) -> dict[str, Any]:
        recipe = self.recipe
        changed = rng.random() < recipe.other_cameras
        (rgb, labels), _ = self._crop(rng, rng.random() < recipe.rare_crops, changed)
        if rng.random() < recipe.paste:
            (other_rgb, other_labels), label = self._crop(rng, rare=True, other_lens=False)
            if label != UNLABELLED:
                rgb, labels = paste(rgb, labels, other_rgb, other_labels == label, label)
        return {"rgb": other_camera(rng, rgb) if changed else rgb, "labels": labels}

    def loss(self, batch: Batch) -> Tensor:
        encoded = self.model(batch["rgb"].permute(0, 3, 1, 2) / 255)

        def against_labels(logits: Tensor) -> Tensor:
            shares = label_shares(batch["labels"], logits.shape[1], logits.shape[-2:])
            return label_loss(logits, shares, self.recipe.overlap_loss)

        size = [side * self.recipe.loss_zoom for side in encoded.logits.shape[-2:]]
        loss = against_labels(upsample(encoded.logits, tuple(size)))
        return loss + 0.4 * against_labels(self.model.decoder(encoded.features)) if self.model.detail else loss

    def validate(self, device: torch.device) -> dict[str, float]:
        def segment(rgb: np.ndarray) -> Tensor:
            size = working_size(rgb.shape[0], rgb.shape[1], self.recipe.model.pixels)
            return self.model(resize_picture(torch.from_numpy(rgb).to(device), size)).logits

        return score_held_out(self.lessons.classes, self.lessons.held_out, segment)

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        named = [(name, parameter) for name, parameter in self.model.named_parameters() if parameter.requires_grad]
        return [
            ([parameter for name, parameter in named if name.startswith("backbone.")], self.recipe.backbone_rate),
            ([parameter for name, parameter in named if not name.startswith("backbone.")], 1.0),
        ]

    def set_training(self, done: float) -> None:
        super().set_training(done)
        for module in self.frozen:
            module.eval()
