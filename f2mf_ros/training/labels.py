"""What the teacher's and the segmenter's training share: the held-out frames and the loss on labels."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from f2mf_ros.classes import UNLABELLED, Classes
from f2mf_ros.errors import F2MFError
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.training.parallel import total

Example = tuple[np.ndarray, np.ndarray]  # a picture and its labels

RUN = 4  # Neighbouring frames look alike, so they are held out in runs.


def hold_out(count: int, share: float) -> tuple[list[int], list[int]]:
    """Indices to train on, and indices to choose the checkpoint on."""
    if count < 2:
        raise F2MFError(f"training needs at least 2 labelled frames, but there is {count}")
    run = min(RUN, max(1, int(count * share)))
    period = min(count, round(run / share))
    held = [i for i in range(count) if i % period >= period - run]
    return sorted(set(range(count)) - set(held)), held


def overlap_loss(probabilities: Tensor, target: Tensor) -> Tensor:
    """One minus the batch's soft IoU, averaged over classes. Unlike cross-entropy it cares for small ones."""
    both, wanted, given = total(
        torch.stack([x.sum((0, 2, 3)) for x in (probabilities * target, target, probabilities)])
    )
    either = given + wanted - both
    weight = wanted / (wanted + 8)  # A class with a few pixels has a noisy IoU.
    return 1 - (weight * both / (either + 1)).sum() / weight.sum().clamp_min(1e-6)


def label_shares(labels: Tensor, classes: int, size: Sequence[int]) -> Tensor:
    """BxHxW ids to Bxclassesxhxw: each class's share of a cell. Unlabelled pixels count for none."""
    fine = F.interpolate(labels[:, None], (2 * size[0], 2 * size[1]), mode="nearest-exact")
    ids = torch.arange(classes, device=labels.device, dtype=labels.dtype).view(1, -1, 1, 1)
    hits = (fine == ids).to(torch.uint8)
    return (hits[..., ::2, ::2] + hits[..., 1::2, ::2] + hits[..., ::2, 1::2] + hits[..., 1::2, 1::2]) / 4


def label_loss(logits: Tensor, shares: Tensor, overlap: float) -> Tensor:
    log_probabilities = logits.float().contiguous().log_softmax(1)
    loss = -total((shares * log_probabilities).sum()) / total(shares.sum()).clamp_min(1)
    if overlap:
        loss = loss + overlap * overlap_loss(log_probabilities.exp() * shares.sum(1, keepdim=True), shares)
    return loss


def to_labels(logits: Tensor, size: Sequence[int], threshold: float = 0.0) -> np.ndarray:
    """1xKxhxw logits to an id map of `size`, unlabelled where no class reaches `threshold`."""
    sureness, labels = upsample(logits.float(), tuple(size))[0].softmax(0).max(0)
    return labels.masked_fill(sureness < threshold, UNLABELLED).byte().cpu().numpy()


def score_held_out(
    classes: Classes, held: Iterable[Example], segment: Callable[[np.ndarray], Tensor]
) -> dict[str, float]:
    confusion = Confusion(len(classes))
    for rgb, truth in held:
        confusion.add(truth, to_labels(segment(rgb), truth.shape))
    return {"miou": confusion.miou(), "miou_moving": confusion.miou(classes.moving)}
