"""A segmenter's training data: pools of pictures with full or partial labels, each with its share of the crops."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from f2mf_ros.classes import UNLABELLED, Classes
from f2mf_ros.ops.confusion import joint_counts
from f2mf_ros.system.processes import progress_bar

Example = tuple[np.ndarray, np.ndarray]  # a picture and its labels
Loader = Callable[[], Example]

KEPT_BYTES = 5 << 30  # of a pool stay in memory. The rest is read again for each crop.


class Pool:
    """Examples of one origin, with an index of where each class is."""

    def __init__(self, examples: Sequence[Example | Loader], classes: int, share: float, description: str) -> None:
        self.share, self.description = share, description
        self._examples, rows, kept = list(examples), [], 0
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
            loaded = threads.map(self.__getitem__, range(len(examples)))
            for index, (rgb, labels) in enumerate(progress_bar(loaded, "labels", "picture", total=len(examples))):
                rows.append(joint_counts(labels, labels, 256).diagonal()[:classes])
                if (kept := kept + rgb.nbytes + labels.nbytes) < KEPT_BYTES:
                    self._examples[index] = (rgb, labels)
        counts = np.array(rows)
        # Square roots favour rare classes, without drawing the same few pictures all the time.
        self._picture_odds = np.sqrt(counts) / np.sqrt(counts).sum(0).clip(1)
        rarity = np.where(counts.any(0), 1 / np.sqrt(counts.sum(0).clip(1)), 0)
        self._class_odds = rarity / rarity.sum() if rarity.any() else None

    def __getitem__(self, index: int) -> Example:
        example = self._examples[index]
        return example() if callable(example) else example

    def draw(self, rng: np.random.Generator, rare: bool) -> tuple[Example, tuple[int, int] | None, int]:
        """An example and, if `rare`, a point (x, y) and its class, which is drawn with odds that favour the rare."""
        if not rare or self._class_odds is None:
            return self[int(rng.integers(len(self._examples)))], None, UNLABELLED
        label = rng.choice(len(self._class_odds), p=self._class_odds)
        rgb, labels = self[rng.choice(len(self._examples), p=self._picture_odds[:, label])]
        y, x = divmod(int(rng.choice(np.flatnonzero(labels == label))), labels.shape[1])
        return (rgb, labels), (x, y), label


@dataclass
class SegmenterData:
    classes: Classes
    pools: list[Pool]
    held_out: list[Example]  # chooses the checkpoint

    def pool(self, rng: np.random.Generator) -> Pool:
        shares = np.array([pool.share for pool in self.pools])
        return self.pools[rng.choice(len(shares), p=shares / shares.sum())]
