"""The segmenter that is outside: a user's own label maps, which may come later and less often than the frames."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
import torch

from f2mf_ros.classes import UNLABELLED
from f2mf_ros.errors import F2MFError, Fault
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.io.decode import check_size
from f2mf_ros.models.sizing import working_size
from f2mf_ros.runtime.interfaces import Tensors
from f2mf_ros.runtime.maps import Size, sampled, sources
from f2mf_ros.runtime.picture_check import Finding
from f2mf_ros.runtime.stamps import StampJudge

OLDEST_LABELS_NS = 1_200_000_000  # Enough for labels at 1 Hz that take 0.2 s. Older ones miss too much that is new.
STAMP_TOLERANCE_NS = 1_000_000  # A stamp that went through a float of seconds is still its frame's.
MOST_WAITING, MOST_FRAMES = 32, 256  # label maps and frames, which bounds the memory at any rate
FLOW_PIXELS = 384 * 224  # the area at which the motion since the labelled frame is measured


def check_labels(labels: np.ndarray, classes: int) -> np.ndarray:
    """A uint8 copy of a map whose ids are all classes, or 255."""
    if not (isinstance(labels, np.ndarray) and labels.ndim == 2 and labels.dtype.kind in "iu"):
        got = f"{labels.dtype} of shape {labels.shape}" if isinstance(labels, np.ndarray) else type(labels).__name__
        raise F2MFError(f"the labels must be an HxW uint8 array of class ids, not {got}")
    check_size(labels.shape[1], labels.shape[0])
    # The usual case takes one pass: as a byte, 255 + 1 is 0.
    quick = labels.dtype == np.uint8 and (labels + np.uint8(1)).max() <= classes
    if not quick and (wrong := ((labels >= classes) | (labels < 0)) & (labels != UNLABELLED)).any():
        raise F2MFError(
            f"the labels hold the id {labels[wrong].max()}, but {classes} classes are named (ids 0 to {classes - 1}, "
            f"and {UNLABELLED} for unlabelled): name every class in `classes`"
        )
    return np.array(labels, np.uint8, order="C")


@dataclass
class _Picture:
    stamp_ns: int
    grey: np.ndarray
    flow: np.ndarray | None = None  # to the picture before it, once that has been needed


class ExternalLabels:
    """One camera's. It moves the newest labels to each frame, along the flow that it measures between the pictures."""

    def __init__(self) -> None:
        self._arrived: deque[tuple[int, np.ndarray]] = deque(maxlen=MOST_WAITING)  # Other threads append to these two.
        self._skipped: deque[int] = deque(maxlen=MOST_FRAMES)
        self._pictures: deque[_Picture] = deque(maxlen=MOST_FRAMES)
        self._stamps = StampJudge()
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)

    def add(self, labels: np.ndarray, stamp_ns: int) -> None:
        self._arrived.append((stamp_ns, labels))

    def skip(self, stamp_ns: int) -> None:
        self._skipped.append(stamp_ns)

    def __call__(self, frame: Frame, finding: Finding) -> Tensors:
        """Empty if no labels match. `fault` then says why."""
        stamp = frame.stamp_ns
        if not finding.repeated:
            self._remember(frame, finding.shot)
        if (match := self._newest_match(stamp)) is None:
            return {}
        labelled_at, labels = match
        tensors = {"labels": torch.from_numpy(labels)[None, None]}
        if labelled_at < stamp:
            tensors["label_flow"] = torch.from_numpy(self._flow_back(stamp, labelled_at)).permute(2, 0, 1)[None].half()
        return tensors

    def _remember(self, frame: Frame, shot: int) -> None:
        pictures = self._pictures
        verdict = self._stamps.judge(frame.stamp_ns, (frame.rgb.shape, frame.frame_id), shot)
        if verdict.reset:  # No flow leads across the break, so the labels from before it are of no use.
            pictures.clear()
        if verdict.kept:
            pictures.append(_Picture(frame.stamp_ns, _small_grey(frame.rgb)))
            while len(pictures) > 2 and frame.stamp_ns - pictures[1].stamp_ns > OLDEST_LABELS_NS:
                pictures.popleft()

    def _newest_match(self, stamp: int) -> tuple[int, np.ndarray] | None:
        earliest = max(min(self._pictures[0].stamp_ns, stamp), stamp - OLDEST_LABELS_NS)
        known = [stamp, *(picture.stamp_ns for picture in self._pictures), *self._skipped.copy()]
        frames = np.array([seen - stamp for seen in known if earliest <= seen <= stamp])
        for labelled_at, labels in sorted(self._arrived.copy(), key=lambda entry: entry[0])[::-1]:
            if abs(labelled_at - stamp) <= OLDEST_LABELS_NS:
                misses = np.abs(frames - (labelled_at - stamp))
                if misses.min() <= STAMP_TOLERANCE_NS:
                    return stamp + int(frames[misses.argmin()]), labels
        return None

    def _flow_back(self, stamp: int, labelled_at: int) -> np.ndarray:
        """From each cell of the frame at `stamp` to where it was at `labelled_at`."""
        size: Size = self._pictures[-1].grey.shape
        total = np.zeros((*size, 2), np.float32)
        for earlier, later in reversed(list(pairwise(self._pictures))):
            if labelled_at < later.stamp_ns <= stamp:
                if later.flow is None:
                    later.flow = self._flow.calc(later.grey, earlier.grey, None)  # type: ignore[call-overload]
                # Less than the whole step, if the labels are for a frame that was skipped.
                share = min(1.0, (later.stamp_ns - labelled_at) / (later.stamp_ns - earlier.stamp_ns))
                total += share * sampled(later.flow, sources(total, size), cv2.INTER_LINEAR)
        return total

    def fault(self, stamp_ns: int) -> Fault:
        if not (arrived := self._arrived.copy()):
            return Fault("labels", "no labels have come for the camera's frames: check that your segmenter runs")
        behind = (stamp_ns - arrived[-1][0]) / NS_PER_S
        return Fault(
            "labels",
            f"no labels match a frame of the last {OLDEST_LABELS_NS / NS_PER_S:g} s; the newest are stamped "
            f"{abs(behind):.3f} s {'before' if behind > 0 else 'after'} this frame: check that your segmenter still "
            "runs, and that it gives each map the stamp of the frame that it was made from",
        )


def _small_grey(rgb: np.ndarray) -> np.ndarray:
    height, width = working_size(rgb.shape[0], rgb.shape[1], FLOW_PIXELS)
    twice = cv2.cvtColor(cv2.resize(rgb, (2 * width, 2 * height)), cv2.COLOR_RGB2GRAY)
    return cv2.resize(twice, (width, height), interpolation=cv2.INTER_AREA)
