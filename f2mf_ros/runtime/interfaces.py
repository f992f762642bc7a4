"""What a segmenter and a forecaster must do to run in a `Pipeline`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from f2mf_ros.frame import Frame

# All that is kept of a frame. Each tensor is fp16 or uint8, has four axes of which the first is 1, and travels
# between split nodes under its name.
Tensors = dict[str, Tensor]
DrawLabels = Callable[[tuple[int, int]], np.ndarray]  # uint8 ids at a height and a width


class Segmenter(Protocol):
    def __call__(self, frame: Frame) -> Tensors:
        """Either `logits`, 1xKxhxw, or `labels`, 1x1xhxw uint8, at any resolution, and whatever its forecaster reads.

        One further channel of `logits`, after the classes, stands for the vehicle that carries the camera.
        """


class Prediction(NamedTuple):
    """A forecaster's answer for one horizon. Each map can have a resolution of its own."""

    flow: Tensor  # 2xhxw, from each future cell to where it is now, in cells
    logits: Tensor | None = None  # Kxhxw; without them, the present's labels are moved along the flow
    confidence: Tensor | None = None  # 1xhxw: how likely the class with the highest logit is
    novelty: Tensor | None = None  # 1xhxw: the share that was not carried over from what was seen
    flow_error: Tensor | None = None  # 1xhxw: the expected length of the flow's error, in the flow's cells
    calibration: Tensor | None = None  # in place of `confidence`: what `ops.labels.calibrated` takes with the logits
    person_threshold: float | None = None  # a place that is this likely to be a person is labelled as one


class Forecaster(Protocol):
    """It keeps no frames, so several cameras can share one."""

    history_ages: tuple[float, ...]  # the wanted ages of the frames in seconds, oldest first; the last is 0
    trained_horizons: tuple[float, ...]  # one or more that it can forecast, the longest last
    inputs: tuple[str, ...]  # the tensors that it reads of each frame

    def check_horizons(self, horizons: Sequence[float]) -> None:
        """Raises F2MFError for a horizon that it cannot forecast."""

    def encode(self, rgb: np.ndarray) -> Tensors:
        """Those of `inputs` that the segmenter does not give.

        One of the two must give `grey`, the picture in 0..1 at about 384x224, in which the tracker follows points.
        """

    def __call__(
        self,
        history: Sequence[tuple[int, Tensors]],
        horizons: Sequence[float],
        memory: dict[Any, Any],
        labels: DrawLabels | None = None,
    ) -> list[Prediction]:
        """`history` has a stamp and tensors for each of `history_ages`.

        `memory` is for work that a later frame can reuse. It belongs to one camera, and is emptied with its history.
        `labels` draws the present's map, for a forecaster that does not read the segmenter's tensors.
        """
