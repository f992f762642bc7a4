"""Training the teacher's head on cached tokens, and labelling drives with it."""

from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.datasets.labelled import LabelledSet
from f2mf_ros.frame import Frame
from f2mf_ros.io.spread import spread
from f2mf_ros.models.checkpoint import Card, load_checkpoint
from f2mf_ros.models.segmentation.config import TeacherConfig
from f2mf_ros.models.segmentation.teacher import TeacherHead, TokenEncoder
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.system.cache import cached_array, digest
from f2mf_ros.system.processes import share_out
from f2mf_ros.training.labels import hold_out, label_loss, label_shares, score_held_out, to_labels
from f2mf_ros.training.loop import Batch, Task
from f2mf_ros.training.recipes.segmenter import Distillation, TeacherRecipe

CROP = 24  # tokens
WHITE, MOST_GAIN = 200, 8  # A darker picture is brightened towards this, which makes its labels better.


class CachedTokens:
    def __init__(self, config: TeacherConfig, device: torch.device, cache: Path) -> None:
        self._config, self.encode, self._folder = config, TokenEncoder(config, device), cache / "tokens"

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        config = self._config
        name = digest(f"{config.backbone} {config.layers} {config.pixels} {rgb.shape}", rgb.tobytes())
        return cached_array(self._folder / f"{name}.npy", lambda: self.encode(torch.from_numpy(rgb)).numpy())

    def batch_of_one(self, rgb: np.ndarray) -> Tensor:
        return torch.tensor(self(rgb)).float()[None]


class TeacherTask(Task):
    recipe: TeacherRecipe

    def __init__(self, recipe: TeacherRecipe, data: LabelledSet, device: torch.device, cache: Path) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.data = recipe, data
        self.model = TeacherHead(recipe.model, len(data.classes))
        self.tokens = CachedTokens(recipe.model, device, cache)
        trained, self.held = hold_out(len(data), recipe.hold_out)
        share_out(lambda index: self.tokens(data[index][0]).shape, trained, "tokens")  # fills the cache
        self.examples = []
        for index in trained:
            rgb, labels = data[index]
            self.examples.append((self.tokens(rgb), labels))
        self.crop = min(CROP, *(min(tokens.shape[1:]) for tokens, _ in self.examples))
        self.card = Card(
            kind="teacher",
            architecture=recipe.model.model_dump(),
            classes=data.classes,
            training={"data": [data.description]},
        )

    def sample(self, rng: np.random.Generator) -> dict[str, Any]:
        tokens, labels = self.examples[rng.integers(len(self.examples))]
        top, left = (
            int(np.clip(rng.integers(side) - self.crop // 2, 0, side - self.crop)) for side in tokens.shape[1:]
        )
        down, across = np.divide(labels.shape, tokens.shape[1:])
        window = labels[
            round(top * down) : round((top + self.crop) * down),
            round(left * across) : round((left + self.crop) * across),
        ]
        return {
            "tokens": torch.tensor(tokens[:, top : top + self.crop, left : left + self.crop]),
            "shares": label_shares(torch.tensor(window)[None], len(self.data.classes), (4 * self.crop, 4 * self.crop))[
                0
            ],
        }

    def loss(self, batch: Batch) -> Tensor:
        logits = upsample(self.model(batch["tokens"].float()), batch["shares"].shape[-2:])
        return label_loss(logits, batch["shares"], self.recipe.overlap_loss)

    def validate(self, device: torch.device) -> dict[str, float]:
        return score_held_out(
            self.data.classes,
            map(self.data.__getitem__, self.held),
            lambda rgb: self.model(self.tokens.batch_of_one(rgb).to(device)),
        )


class Teacher:
    """Makes model-labelled frames from a drive."""

    def __init__(self, path: Path, device: torch.device, cache: Path) -> None:
        checkpoint = load_checkpoint(path, "teacher")
        config = checkpoint.architecture(TeacherConfig)
        self.classes, self.fingerprint = checkpoint.card.classes, checkpoint.fingerprint
        self._tokens = CachedTokens(config, device, cache)
        self._head = TeacherHead(config, len(self.classes)).eval()
        checkpoint.fill(self._head)

    def installed(self) -> bool:
        """Whether the backbone is on this machine, so that using it downloads nothing."""
        return self._tokens.encode.installed()

    @torch.no_grad()
    def label(self, rgb: np.ndarray, threshold: float = 0.0) -> np.ndarray:
        gain = np.clip(WHITE / max(1.0, float(np.percentile(rgb[::4, ::4], 99.5))), 1, MOST_GAIN)
        tokens = self._tokens.batch_of_one(cv2.convertScaleAbs(rgb, alpha=gain))
        return to_labels(self._head(tokens), rgb.shape[:2], threshold)

    def label_drive(
        self, name: str, frames: Iterable[Frame], settings: Distillation
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        boxes = [box for pattern, boxes in settings.masks.items() if fnmatch(name, pattern) for box in boxes]
        examples = []
        for frame in spread(((f.stamp_ns, f) for f in frames), settings.interval, settings.frames_per_drive):
            labels = self.label(frame.rgb, settings.threshold)
            height, width = labels.shape
            for left, top, right, bottom in boxes:
                labels[round(top * height) : round(bottom * height), round(left * width) : round(right * width)] = (
                    UNLABELLED
                )
            examples.append((frame.rgb, labels))
        return examples
