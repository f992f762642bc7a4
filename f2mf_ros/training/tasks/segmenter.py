"""Training the segmenter and the teacher, on the same crops and the same loss."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.errors import F2MFError
from f2mf_ros.models.checkpoint import Card, Checkpoint, Kind
from f2mf_ros.models.segmentation.swiftnet import STRIDES, SwiftNet
from f2mf_ros.models.segmentation.teacher import TeacherNet, fetch_backbone
from f2mf_ros.models.sizing import resize_picture, working_size
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.training.data.augment import paste, random_crop
from f2mf_ros.training.data.lighting import draw_lighting, relight
from f2mf_ros.training.data.partial import allowed_classes
from f2mf_ros.training.data.pools import Example, SegmenterData
from f2mf_ros.training.labels import label_loss, score_held_out
from f2mf_ros.training.recipes.segmenter import SegmentationRecipe, SegmenterRecipe, TeacherRecipe
from f2mf_ros.training.task import Batch, Task

COARSE_DECODER_WEIGHT = 0.4  # of the loss of the decoder without skips, which only reads forecast features


class SegmentationTask(Task):
    recipe: SegmentationRecipe
    capturable = True

    def __init__(
        self, kind: Kind, recipe: SegmentationRecipe, data: SegmenterData, model: nn.Module, multiple: int
    ) -> None:
        """The sides of the model's input are multiples of `multiple`."""
        self.recipe, self.data, self.model, self._multiple = recipe, data, model, multiple
        self._allowed = torch.tensor(allowed_classes(data.classes)[:, : len(data.classes) + recipe.model.ego_vehicle])
        self._allowed[~self._allowed.any(1)] = True  # A model with no output for the ego vehicle ignores its pixels.
        offsets = [recipe.logit_offsets.get(name, 0.0) for name in data.classes.names]
        self._offsets = torch.tensor(offsets + [0.0] * recipe.model.ego_vehicle).view(-1, 1, 1)
        self._sky = data.classes.names.index("sky")
        self.card = Card(
            kind=kind,
            architecture=recipe.model.model_dump(),
            classes=data.classes,
            training={"data": [pool.description for pool in data.pools]},
        )

    @abstractmethod
    def logits(self, image: Tensor) -> list[Tensor]:
        """The model's own map and, if it has a second decoder, that one's."""

    def to(self, device: torch.device) -> None:
        super().to(device)
        self._allowed, self._offsets = self._allowed.to(device), self._offsets.to(device)

    def _crop(self, rng: np.random.Generator, rare: bool, other_lens: bool) -> tuple[Example, int]:
        """A crop and, if `rare`, the class that it is centred on."""
        recipe = self.recipe
        (rgb, labels), centre, label = self.data.pool(rng).draw(rng, rare)
        scale = math.sqrt(recipe.model.pixels / labels.size) * math.exp(rng.uniform(*np.log(recipe.scale)))
        side = max(2, recipe.crop // self._multiple) * self._multiple
        return random_crop(rng, rgb, labels, side, scale, centre, other_lens), label

    def sample(self, rng: np.random.Generator) -> dict[str, Any]:
        recipe = self.recipe
        changed = rng.random() < recipe.other_cameras
        (rgb, labels), _ = self._crop(rng, rng.random() < recipe.rare_crops, changed)
        if rng.random() < recipe.paste:
            (other_rgb, other_labels), label = self._crop(rng, rare=True, other_lens=False)
            if label != UNLABELLED:
                rgb, labels = paste(rgb, labels, other_rgb, other_labels == label, label)
        return {"rgb": rgb, "labels": labels, **draw_lighting(rng, rgb, changed)}

    def loss(self, batch: Batch) -> Tensor:
        recipe, labels = self.recipe, batch["labels"]
        image = relight(
            batch["rgb"].permute(0, 3, 1, 2).contiguous() / 255, (labels == self._sky)[:, None].float(), batch
        )
        fine, *coarse = self.logits(image.contiguous(memory_format=torch.channels_last))
        fine = upsample(fine - self._offsets, tuple(side * recipe.loss_zoom for side in fine.shape[-2:]))
        own, *others = (label_loss(logits, labels, self._allowed, recipe.overlap_loss) for logits in (fine, *coarse))
        return own + COARSE_DECODER_WEIGHT * sum(others)

    def validate(self, device: torch.device) -> dict[str, float]:
        def segment(rgb: np.ndarray) -> Tensor:
            size = working_size(rgb.shape[0], rgb.shape[1], self.recipe.model.pixels, self._multiple)
            return self.logits(resize_picture(torch.from_numpy(rgb).to(device), size))[0]

        return score_held_out(self.data.classes, self.data.held_out, segment)

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        named = [(name, parameter) for name, parameter in self.model.named_parameters() if parameter.requires_grad]
        return [
            ([parameter for name, parameter in named if name.startswith("backbone.")], self.recipe.backbone_rate),
            ([parameter for name, parameter in named if not name.startswith("backbone.")], 1.0),
        ]


class SegmenterTask(SegmentationTask):
    model: SwiftNet

    def __init__(self, recipe: SegmenterRecipe, data: SegmenterData) -> None:
        torch.manual_seed(recipe.seed)
        model = SwiftNet(recipe.model, len(data.classes), recipe.pretrained)
        super().__init__("segmenter", recipe, data, model, STRIDES[-1])
        try:
            self._frozen = [model.backbone.get_submodule(name).requires_grad_(False) for name in recipe.frozen]
        except AttributeError as error:
            raise F2MFError(f"`frozen` names a module that {recipe.model.backbone} lacks: {error}") from error

    def logits(self, image: Tensor) -> list[Tensor]:
        encoded = self.model(image)
        return [encoded.logits, self.model.decoder(encoded.features)] if self.model.detail else [encoded.logits]

    def start_from(self, earlier: Checkpoint) -> None:
        """Weights that have no output for the ego vehicle get an untrained one."""
        grown = {
            name: torch.cat([earlier.tensors[name].float(), own[-1:]])
            for name, own in self.model.state_dict().items()
            if ".classify." in name and name in earlier.tensors and earlier.tensors[name].shape == own[:-1].shape
        }
        super().start_from(replace(earlier, tensors=earlier.tensors | grown))

    def set_training(self, done: float) -> None:
        super().set_training(done)
        for module in self._frozen:
            module.eval()


class TeacherTask(SegmentationTask):
    def __init__(self, recipe: TeacherRecipe, data: SegmenterData) -> None:
        if recipe.model.pretrained:
            fetch_backbone(recipe.model)
        torch.manual_seed(recipe.seed)
        model = TeacherNet(recipe.model, len(data.classes))
        super().__init__("teacher", recipe, data, model, model.multiple)

    def logits(self, image: Tensor) -> list[Tensor]:
        return [self.model(image)]
