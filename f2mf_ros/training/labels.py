"""What the teacher's and the segmenter's training share: the held-out frames and the loss on labels."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.classes import Classes
from f2mf_ros.errors import F2MFError
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.training.data.pools import Example
from f2mf_ros.training.parallel import total

FEW_PIXELS = 8  # A class with so few in a batch has a noisy IoU, and counts half.
RUN = 4  # Neighbouring frames look alike, so they are held out in runs.


def hold_out(count: int, share: float) -> tuple[list[int], list[int]]:
    """Indices to train on, and indices to choose the checkpoint on."""
    if count < 2:
        raise F2MFError(f"training needs at least 2 labelled frames, but there is {count}")
    run = min(RUN, max(1, int(count * share)))
    period = min(count, round(run / share))
    held = [i for i in range(count) if i % period >= period - run]
    return sorted(set(range(count)) - set(held)), held


def _iou_loss(right: Tensor, wanted: Tensor, wrong: Tensor) -> Tensor:
    """One minus the soft IoU, averaged over classes. Unlike cross-entropy it cares for small ones."""
    weight = wanted / (wanted + FEW_PIXELS)
    return 1 - (weight * right / (wanted + wrong + 1)).sum() / weight.sum().clamp_min(1e-6)


def label_loss(logits: Tensor, labels: Tensor, allowed: Tensor, overlap: float) -> Tensor:
    """BxKxhxw logits against BxHxW partial labels. `allowed` is 256xK: the classes that each label allows.

    The cross-entropy is that of the sum of the allowed classes. In the soft IoU, only a class that a label rules out
    is wrong, and only one that it names is right.
    """
    index = F.interpolate(labels[:, None], logits.shape[-2:], mode="nearest-exact").flatten().long()
    # Classes by pixels: with the pixels last, a CPU works on many at once.
    probabilities = logits.transpose(0, 1).flatten(1).float().contiguous().softmax(0)
    table = allowed.T.float()
    mask, count = table.index_select(1, index), table.sum(0)[index]
    kept = probabilities * mask
    informative = (count < len(table)).sum().float()
    loss = -total((kept.sum(0) + 1e-20).log().sum()) / total(informative).clamp_min(1)
    if overlap:
        named = (count == 1).float()
        sums = [(kept * named).sum(1), (mask * named).sum(1), (probabilities - kept).sum(1)]
        loss = loss + overlap * _iou_loss(*total(torch.stack(sums)))
    return loss


def score_held_out(
    classes: Classes, held: Iterable[Example], segment: Callable[[np.ndarray], Tensor]
) -> dict[str, float]:
    confusion = Confusion(len(classes))
    for rgb, truth in held:
        confusion.add(truth, upsample(segment(rgb).float(), truth.shape)[0].argmax(0).byte().cpu().numpy())
    return {"miou": confusion.miou(), "miou_moving": confusion.miou(classes.moving)}
