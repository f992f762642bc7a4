"""Scoring optical flow beside zero flow and DIS."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import cv2
import numpy as np

from f2mf_ros.datasets.flow_sets import FlowPair
from f2mf_ros.errors import F2MFError
from f2mf_ros.evaluation.baselines import dis_flow
from f2mf_ros.evaluation.metrics import FlowError

Method = Callable[[np.ndarray, np.ndarray], np.ndarray]

BASELINES: dict[str, Method] = {
    "DIS medium": dis_flow,
    "zero flow": lambda first, second: np.zeros((*first.shape[:2], 2), np.float32),
}


def pull_back(second: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """What each pixel of the first picture finds at the end of its flow."""
    ends = np.indices(flow.shape[:2], np.float32)[::-1].transpose(1, 2, 0) + flow
    return cv2.remap(second, ends, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def warping_error(first: np.ndarray, second: np.ndarray, flow: np.ndarray) -> float:
    """The mean difference, in levels of 255, that the flow leaves. It needs no true flow."""
    return float(cv2.absdiff(first, pull_back(second, flow)).mean())


def evaluate_flow(pairs: Iterable[FlowPair], methods: Mapping[str, Method]) -> dict[str, Any]:
    errors = {name: FlowError() for name in methods}
    for pair in pairs:
        for name, method in methods.items():
            errors[name].add(pair.flow, method(pair.first, pair.second))
    if not (count := len(next(iter(errors.values())).pairs)):
        raise F2MFError("nothing could be scored: the true flow is unknown at every pixel")
    means = {name: {key: round(mean, 3) for key, mean in error.means().items()} for name, error in errors.items()}
    return {"against": "true flow", "pairs": count, "methods": means}
