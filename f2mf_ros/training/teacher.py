"""Labelling pictures with the teacher."""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.datasets.boxes import Box
from f2mf_ros.models.segmentation.config import TeacherConfig
from f2mf_ros.models.segmentation.teacher import (
    TeacherNet,
    backbone_path,
    fetch_backbone,
    load_teacher,
    load_teacher_checkpoint,
)
from f2mf_ros.models.sizing import resize_picture, working_size
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.system.cache import digest
from f2mf_ros.training.data.box_fill import fill_boxes
from f2mf_ros.training.data.label_cache import cached_labels
from f2mf_ros.training.data.partial import allowed_classes
from f2mf_ros.training.step import low_precision


class Teacher:
    """Its network is loaded, and its backbone downloaded, for the first picture that is not in the cache."""

    def __init__(self, path: Path, device: torch.device, cache: Path) -> None:
        checkpoint = load_teacher_checkpoint(path)
        self.classes, self.fingerprint = checkpoint.card.classes, checkpoint.fingerprint
        self._config = checkpoint.architecture(TeacherConfig)
        self._path, self._device, self._folder, self._lock = path, device, cache / "labels", threading.Lock()

    def installed(self) -> bool:
        """Whether the backbone is on this machine, so that using it downloads nothing."""
        return not self._config.pretrained or backbone_path(self._config) is not None

    @cached_property
    def _network(self) -> TeacherNet:
        if not self.installed():
            fetch_backbone(self._config)
        return load_teacher(self._path)[0].to(self._device)

    @torch.no_grad()
    def _predict(
        self, rgb: np.ndarray, known: np.ndarray, threshold: float, mirror: bool, boxes: Sequence[Box]
    ) -> np.ndarray:
        device, precision = self._device, low_precision(self._device)
        with self._lock:
            size = working_size(rgb.shape[0], rgb.shape[1], self._config.pixels, self._network.multiple)
            image = resize_picture(torch.tensor(rgb, device=device), size)
            with torch.autocast(device.type, precision, precision is not None):
                logits = self._network(torch.cat([image, image.flip(3)]) if mirror else image).float()
        if mirror:
            logits = (logits[:1] + logits[1:].flip(3)) / 2
        allowed = torch.tensor(allowed_classes(self.classes)[:, : logits.shape[1]], device=device)
        allowed = allowed[torch.tensor(known, device=device).long()]
        scores = upsample(logits, known.shape)[0].permute(1, 2, 0).masked_fill(~allowed, -torch.inf).cpu()
        fill_boxes(scores.numpy(), self.classes, boxes)
        probability, labels = scores.softmax(2).max(2)
        return labels.where(probability >= threshold, UNLABELLED).byte().numpy()

    def targets(
        self,
        rgb: np.ndarray,
        known: np.ndarray | None = None,
        threshold: float = 0.0,
        mirror: bool = False,
        boxes: Sequence[Box] = (),
    ) -> np.ndarray:
        """Labels to train on: for each pixel, the likeliest of the classes that the partial labels `known` allow.

        The ego vehicle is `len(classes)`. With `mirror`, the teacher also looks at the mirror image. Each of
        the `boxes` is filled with its class, even if the teacher overlooks the object.
        """
        given = np.full(rgb.shape[:2], UNLABELLED, np.uint8) if known is None else known
        name = digest(f"{self.fingerprint} {threshold} {mirror} {rgb.shape} {boxes}", rgb.tobytes(), given.tobytes())
        return cached_labels(self._folder / f"{name}.png", lambda: self._predict(rgb, given, threshold, mirror, boxes))

    def label(self, rgb: np.ndarray, threshold: float = 0.0) -> np.ndarray:
        """Class ids. The ego vehicle is unlabelled, and so is a pixel where no class reaches `threshold`."""
        labels = self.targets(rgb, threshold=threshold)
        return np.where(labels < len(self.classes), labels, np.uint8(UNLABELLED))
