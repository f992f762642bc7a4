"""The outline of the object in each box, model-labelled by Segment Anything 2."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch

from f2mf_ros.datasets.boxes import Box
from f2mf_ros.errors import F2MFError
from f2mf_ros.models.sizing import IMAGENET_MEAN, IMAGENET_STD, resize_picture
from f2mf_ros.training.data.partial import BOX_MARGIN

SIDE = 1024  # pixels. The model sees every picture as a square of this side.
LEAST_QUALITY = 0.5  # the model's own estimate of an outline's IoU
LEAST_FILL = 0.15  # of a box. A smaller outline is of a lamp or a window, and not of the whole object.


class Outliner:
    def __init__(self, name: str, device: torch.device) -> None:
        """`name` is on the model hub. It is loaded when it is first needed."""
        self._name, self._device, self._lock = name, device, threading.Lock()

    @cached_property
    def _network(self) -> Any:
        from transformers import Sam2Model

        try:
            return Sam2Model.from_pretrained(self._name, dtype=torch.float32).to(self._device).eval()
        except OSError as error:
            raise F2MFError(
                f"cannot get {self._name} from huggingface.co ({error}): try --set outlines=null"
            ) from error

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray, boxes: Sequence[Box]) -> list[np.ndarray | None]:
        """For each box, the logits of its object in `box.window(BOX_MARGIN)`, or None if the model fails on it."""
        if not boxes:
            return []
        device, (height, width) = self._device, rgb.shape[:2]
        mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device).view(2, 3, 1, 1)
        image = (resize_picture(torch.from_numpy(rgb).to(device), (SIDE, SIDE)) - mean) / std
        prompts = torch.tensor([[box[1:] for box in boxes]]) * SIDE / torch.tensor([width, height] * 2)
        with self._lock, torch.autocast(device.type, enabled=device.type == "cuda"):
            found = self._network(pixel_values=image, input_boxes=prompts.to(device), multimask_output=False)
        masks, qualities = found.pred_masks[0, :, 0].float().cpu().numpy(), found.iou_scores.flatten().tolist()
        outlines = []
        for box, mask, quality in zip(boxes, masks, qualities, strict=True):
            logits = cv2.resize(mask, (width, height))[box.window(BOX_MARGIN)]
            outlines.append(
                logits if quality > LEAST_QUALITY and (logits > 0).sum() > LEAST_FILL * logits.size else None
            )
        return outlines
