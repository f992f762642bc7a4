"""Training the default forecaster on unlabelled drives: the segmenter's maps of the later frames are the targets."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import ReadOptions
from f2mf_ros.models.checkpoint import Card, Checkpoint
from f2mf_ros.models.forecasting.architectures import Architecture
from f2mf_ros.models.forecasting.forecaster import Future, per_horizon
from f2mf_ros.models.forecasting.fusion import FusionConfig, FusionForecaster
from f2mf_ros.models.forecasting.motion import foreground_ranks
from f2mf_ros.models.forecasting.weights import load_motion_checkpoint
from f2mf_ros.models.segmentation.swiftnet import Encoded, SwiftNet
from f2mf_ros.models.sizing import working_size
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.ops.grids import cells_per_unit, smooth
from f2mf_ros.ops.labels import calibrated_logits
from f2mf_ros.training.data.examples import VALIDATION_TARGETS, SegmentedExamples
from f2mf_ros.training.data.footage import read_stills
from f2mf_ros.training.data.sequences import VALIDATION_FUTURE, load_drives
from f2mf_ros.training.parallel import mean, total
from f2mf_ros.training.recipes.forecaster import ForecasterRecipe
from f2mf_ros.training.task import Batch, Task
from f2mf_ros.training.tasks.motion import flow_loss

log = logging.getLogger(__name__)

SHARPENING = 4.0  # on the target's logits. The labels are scored against its best class, and not its doubts.
DECISIVENESS = 2.0  # on the forecast's logits in the overlap, which brings it near to that of the labels
FEW_CELLS = 50  # A class with so few in a batch has a noisy overlap, and counts half.
INSIDE_WEIGHT, BORDER_WEIGHT = 0.3, 3.0  # The flow matters most near the borders between classes.


class ForecasterTask(Task):
    """`stills` are folders of pictures to make more drives from; with none, the drives' own frames are used."""

    recipe: ForecasterRecipe
    model: FusionForecaster
    batches_on_device = capturable = True

    def __init__(
        self,
        recipe: ForecasterRecipe,
        segmenter: SwiftNet,
        base: Checkpoint,
        drives: Sequence[str],
        val: Sequence[str],
        options: ReadOptions,
        device: torch.device,
        stills: Sequence[Path] = (),
    ) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.classes, config = recipe, base.card.classes, recipe.model
        self.model = config.build(segmenter.config.feature_width, len(self.classes))
        self.model.temporal_filter.foreground.data[:, 0, 0] = torch.tensor(foreground_ranks(self.classes))
        shape, pixels = (1000, round(1000 * recipe.aspect)), segmenter.config.pixels
        size, view = working_size(*shape, pixels), working_size(*shape, round(recipe.area * pixels))
        loaded = load_drives(drives, val, recipe, config, size, options)
        pictures = read_stills(stills, size, int(recipe.memory * 1e9 / 4)) if stills else []
        self.examples = SegmentedExamples(
            recipe, config, loaded, view, device, segmenter, self.classes.moving, pictures
        )
        protected = [name in recipe.protected for name in self.classes.names]
        self._protected = torch.tensor(protected, dtype=torch.float32).to(device)
        if branch := self.model.feature_branch:
            branch.std, branch.mean = self.examples.feature_statistics()
        words = list(loaded.words)
        if stills:
            folders = ", ".join("/".join(folder.parts[-2:]) for folder in stills)
            words.append(f"{sum(map(len, pictures))} stills under synthetic motion: {folders}")
        self.card = Card(
            kind="forecaster",
            architecture=config.model_dump(),
            classes=self.classes,
            training={"data": words},
            segmenter=base.fingerprint,
        )

    def start_from(self, earlier: Checkpoint) -> None:
        """A forecaster of another family has no layers in common with this one, so the shipped motion stands in."""
        if isinstance(earlier.architecture(Architecture).root, FusionConfig):
            return super().start_from(earlier)
        log.warning("%s has another architecture, so training starts from the motion forecaster", earlier.path)
        return self.start_from_motion(load_motion_checkpoint())

    def start_from_motion(self, motion: Checkpoint) -> None:
        """Takes the motion network of a motion forecaster, and leaves the rest untrained."""
        own = {name.removeprefix("motion."): t for name, t in motion.tensors.items() if name.startswith("motion.")}
        try:
            self.model.motion.load_state_dict(own)
        except RuntimeError as error:
            raise F2MFError(f"cannot start from {motion.path}: its layers are not those of the recipe") from error
        story = {"fingerprint": motion.fingerprint, **motion.card.training}
        self.card = self.card.model_copy(update={"training": {**self.card.training, "started_from": story}})

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        motion = list(self.model.motion.parameters())
        others = [parameter for name, parameter in self.model.named_parameters() if not name.startswith("motion.")]
        return [(others, 1.0), (motion, self.recipe.motion_rate)]

    def batch(self, step: int) -> Batch:
        return self.examples.batch(step)

    def forecast(self, batch: Batch) -> Future:
        frames = len(self.recipe.model.history)
        history = Encoded(batch["features"][:, :frames].float(), batch["logits"][:, :frames], batch["steps"])
        decoder = self.examples.segmenter.decoder
        return self.model(history, batch["ages"], batch["horizons"], (), decoder, batch["steps"])

    def _truth(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The present's and the futures' logits, and where neither shows the ego vehicle."""
        logits = batch["logits"][:, len(self.recipe.model.history) - 1 :].float()
        best, logits = logits.amax(2, keepdim=True), logits[:, :, : len(self.classes)]
        outside = logits.amax(2, keepdim=True) == best
        return logits[:, 0], logits[:, 1:].flatten(0, 1), (outside[:, :1] & outside[:, 1:]).flatten(0, 1)

    def _overlap_loss(self, logits: Tensor, target: Tensor, valid: Tensor, horizons: Tensor) -> Tensor:
        """One minus the soft IoU, for the near, the middle and the far targets apart."""
        given = (DECISIVENESS * logits).softmax(1) * valid
        sums = torch.stack([x.sum((2, 3)) for x in (given * target, target, given)])
        both, wanted, marked = sums.unflatten(1, horizons.shape)
        far = horizons[..., None] / self.recipe.model.horizons[-1]
        missed = (wanted - both) * self.recipe.miss_cost ** (far.square() * self._protected)
        both, wanted, union = total(torch.stack([both, wanted, marked + missed]).sum(1))
        weight = wanted / (wanted + FEW_CELLS)
        return 1 - (weight * both / (union + 1)).sum() / weight.sum().clamp_min(1e-6)

    def loss(self, batch: Batch) -> Tensor:
        recipe, future = self.recipe, self.forecast(batch)
        present, truth, valid = self._truth(batch)
        sharp = (SHARPENING * truth).softmax(1) * valid
        loss = -mean((sharp * future.logits.log_softmax(1)).sum(1))
        loss = loss + recipe.overlap_loss * self._overlap_loss(future.logits, sharp, valid, batch["horizons"])
        # The segmenter's own doubts are part of the target, as people would not always draw what it does.
        honest = calibrated_logits(future.logits.detach(), future.calibration).log_softmax(1)
        loss = loss - mean((truth.softmax(1) * valid * honest).sum(1))

        assert future.advance is not None
        border = 1 - smooth(present.softmax(1), 1.4, future.flow.shape[-2:]).square().sum(1, keepdim=True)
        scale, weights = cells_per_unit(future.flow), INSIDE_WEIGHT + BORDER_WEIGHT * border
        loss = loss + recipe.flow_loss * flow_loss(future.advance / scale, future.flow / scale, batch, weights)
        if branch := self.model.feature_branch:
            features = branch.normalise(batch["features"][:, len(recipe.model.history) :].flatten(0, 1).float())
            errors = [mean((forecast.float() - features).square()) for forecast in future.features]
            loss = loss + recipe.feature_loss * torch.stack(errors).sum()
        return loss

    @cached_property
    def _held_out(self) -> list[tuple[str, Batch]]:
        return self.examples.held_out()

    def validate(self, device: torch.device) -> dict[str, float]:
        """Self-consistency, as the mean over the drives: the forecast, and the copied present, against what came."""
        count = len(self.classes)
        horizons = self.recipe.model.horizons[-1] * VALIDATION_FUTURE[VALIDATION_TARGETS]
        confusions: dict[str, dict[str, Confusion]] = defaultdict(lambda: defaultdict(lambda: Confusion(count)))
        for drive, batch in self._held_out:
            present, truth, valid = self._truth(batch)
            labels = truth.argmax(1).masked_fill(~valid[:, 0], count).byte().cpu().numpy()
            methods = {"forecast": self.forecast(batch).logits, "copy": per_horizon(present, len(horizons))}
            for name, logits in methods.items():
                guesses = logits.argmax(1).byte().cpu().numpy()
                for i, horizon in enumerate(horizons):
                    own = slice(i, None, len(horizons))
                    confusions[f"{name}_{horizon:g}s"][drive].add(labels[own], guesses[own])
        scores = {name: float(np.mean([c.miou() for c in drives.values()])) for name, drives in confusions.items()}
        return {"consistency": float(np.mean(list(scores.values())[: len(horizons)])), **scores}
