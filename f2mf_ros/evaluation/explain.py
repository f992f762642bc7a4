"""The paper's figure 7: which pixels of the past frames decided one pixel's forecast."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np
import torch
from torch import Tensor

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.io.colors import Colors, grid, overlay
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.models.sizing import resize_picture, working_size
from f2mf_ros.models.weights import Weights
from f2mf_ros.ops.sampling import upsample
from f2mf_ros.runtime.pipeline import Pipeline
from f2mf_ros.runtime.stamps import MAX_GAP_NS

TOP_SHARE = 0.001  # of the pixels are drawn, as in the paper
REPLAYED_S = 1.5  # of frames go through the pipeline: enough to fill any history, and to find a frozen picture
RED, GREEN = (255, 0, 0), (0, 255, 0)


@dataclass(frozen=True)
class Explanation:
    frames: list[Frame]  # oldest first
    horizon: float
    pixel: tuple[int, int]  # x, y
    labels: np.ndarray  # the forecast
    probability: float  # of the pixel's class
    deciding: np.ndarray  # Txhxw at the working size: the largest gradients

    @property
    def label(self) -> int:
        return int(self.labels[self.pixel[::-1]])


def history_at(frames: Iterable[Frame], seconds: float, pipeline: Pipeline) -> list[Frame]:
    """The frames that `pipeline` forecasts from, at the frame nearest to `seconds` after the first."""
    recent: deque[tuple[float, Frame]] = deque()
    first = None
    for frame in frames:
        first = frame.stamp_ns if first is None else first
        recent.append((elapsed := (frame.stamp_ns - first) / NS_PER_S, frame))
        while abs(elapsed - recent[0][0]) > REPLAYED_S:
            recent.popleft()
        if elapsed >= seconds:
            break
    last = int(np.argmin([abs(time - seconds) for time, _ in recent]))
    if abs(recent[last][0] - seconds) > MAX_GAP_NS / NS_PER_S / 2:
        raise F2MFError(f"there is no frame at {seconds:g} s; the last one read is at {recent[-1][0]:.2f} s")
    pipeline.reset()
    kept = {}
    for _, frame in islice(recent, last + 1):
        if (result := pipeline.process(frame)).verdict.kept:
            kept[frame.stamp_ns] = frame
    if not result.forecasts:
        filling = f"that takes {pipeline.engine.history_ages[0]:g} s of frames before it"
        cause = filling if result.verdict.kept else result.fault or result.verdict.value
        raise F2MFError(f"there is no forecast at {seconds:g} s: {cause}")
    return [kept[stamp] for stamp in result.forecasts[0].history_stamps]


def explain(
    weights: Weights, device: torch.device, frames: list[Frame], horizon: float, pixel: tuple[int, int]
) -> Explanation:
    """The gradients of the pixel's largest log-probability. Measured motion has none, so it counts as given."""
    height, width = frames[-1].rgb.shape[:2]
    if not (0 <= pixel[0] < width and 0 <= pixel[1] < height):
        raise F2MFError(f"the pixel {pixel[0]} {pixel[1]} is outside the {width}x{height} picture")
    segmenter, forecaster = weights.segmenter.to(device), weights.forecaster.to(device)
    slots, size = forecaster.networks_for([horizon]), working_size(height, width, segmenter.config.pixels)
    images = torch.cat([resize_picture(torch.tensor(frame.rgb, device=device), size) for frame in frames])
    classes = len(weights.classes)  # A further channel is the ego vehicle, which is not forecast.
    features, present, grey = segmenter(images.requires_grad_())
    history = Encoded(features[None], present[None, :, :classes], grey[None])
    ages = images.new_tensor([[(frames[-1].stamp_ns - frame.stamp_ns) / NS_PER_S for frame in frames]])
    future = forecaster(
        history, ages, images.new_tensor([[horizon]]), slots, lambda x: segmenter.decoder(x)[:, :classes]
    )
    logits = upsample(future.logits, (height, width))[0]
    decision: Tensor = logits[:, pixel[1], pixel[0]].log_softmax(0).max()
    strength = torch.autograd.grad(decision, images)[0].abs().sum(1)
    deciding = strength > strength.flatten().topk(1 + round(TOP_SHARE * strength.numel())).values[-1]
    labels = logits.detach().max(0).indices.byte().cpu().numpy()
    return Explanation(frames, horizon, pixel, labels, decision.exp().item(), deciding.cpu().numpy())


def draw(explanation: Explanation, names: tuple[str, ...], colors: Colors) -> np.ndarray:
    """The past frames with the deciding pixels in red, and the forecast. The pixel is in a green square."""
    now, panels = explanation.frames[-1], []
    size = explanation.deciding.shape[:0:-1]
    for frame, deciding in zip(explanation.frames, explanation.deciding, strict=True):
        panel = cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA)
        panel[cv2.dilate(deciding.view(np.uint8), np.ones((2, 2), np.uint8)) > 0] = RED
        age = (now.stamp_ns - frame.stamp_ns) / NS_PER_S
        panels.append((f"{age:.2f} s ago" if age else "now", panel))
    title = f"in {explanation.horizon:g} s: {names[explanation.label]}, {explanation.probability:.0%}"
    panels.append((title, cv2.resize(overlay(now.rgb, explanation.labels, colors), size, interpolation=cv2.INTER_AREA)))
    x, y = (np.multiply(explanation.pixel, size) / now.rgb.shape[1::-1]).astype(int).tolist()
    for _, panel in panels:
        cv2.rectangle(panel, (x - 7, y - 7), (x + 7, y + 7), GREEN, 2)
    return grid(panels)
