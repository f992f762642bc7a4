"""An observation as a `Features` message, and back."""

import time
from typing import Any

import torch

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.nodes.inference import Handover, Stopwatch
from f2mf_ros.nodes.outputs import FILL
from f2mf_ros.runtime.observation import Observation


def pack(handover: Handover, camera_stamp: int) -> Any:
    seen, watch = handover.seen, handover.watch
    tensors = [
        FILL.make("f2mf_ros/msg/Tensor", name=name, shape=list(shape), data=FILL.bytes_of(data))
        for name, (shape, data) in seen.to_tensors().items()
    ]
    watch.lap("transport")
    return FILL.make(
        "f2mf_ros/msg/Features",
        header=FILL.header(seen.stamp_ns, seen.frame_id),
        height=seen.size[0],
        width=seen.size[1],
        crop=list(seen.crop),
        segmenter=seen.segmenter,
        tensors=tensors,
        camera_stamp=FILL.time(camera_stamp),
        stage_names=list(watch.seconds),
        stage_seconds=list(watch.seconds.values()),
        sent=FILL.time(time.time_ns()),
    )


def resume_stopwatch(message: Any) -> Stopwatch:
    seconds = dict(zip(message.stage_names, map(float, message.stage_seconds), strict=False))
    on_the_way = (time.time_ns() - stamp_ns(message.sent)) / NS_PER_S
    if 0 < on_the_way < 60:  # Otherwise the clocks differ, or the message is from a bag.
        seconds["transport"] = seconds.get("transport", 0.0) + on_the_way
    return Stopwatch(seconds)


def unpack(message: Any, device: torch.device) -> Observation:
    header, size = message.header, (message.height, message.width)
    tensors = {tensor.name: (tensor.shape, tensor.data) for tensor in message.tensors}
    return Observation.from_tensors(
        stamp_ns(header.stamp), header.frame_id, size, message.crop, message.segmenter, tensors, device
    )
