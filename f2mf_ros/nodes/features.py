"""An observation as a `Features` message, and back."""

import math
import time
from typing import Any

import numpy as np
import torch

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.inference.fast import download, upload
from f2mf_ros.io.decode import check_size
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.nodes.inference import Handover, Stopwatch
from f2mf_ros.nodes.outputs import FILL
from f2mf_ros.runtime.region import check_crop
from f2mf_ros.runtime.stages import Observation


def pack(handover: Handover, camera_stamp: int) -> Any:
    seen, watch = handover.seen, handover.watch
    tensors = [
        FILL.make("f2mf_ros/msg/Tensor", name=name, shape=list(tensor.shape), data=FILL.bytes_of(download(tensor)))
        for name, tensor in seen.encoded._asdict().items()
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
    check_size(message.width, message.height)
    given, tensors = {tensor.name: tensor for tensor in message.tensors}, []
    for name in Encoded._fields:
        if (
            name not in given
            or len(given[name].shape) != 4
            or len(given[name].data) != 2 * math.prod(given[name].shape)
        ):
            raise F2MFError(f"the features' tensor {name!r} is missing, or its bytes do not fill its shape")
        tensors.append(upload(np.frombuffer(given[name].data, "<f2").reshape(tuple(given[name].shape)), device))
    size, crop = (message.height, message.width), check_crop(message.crop)
    return Observation(
        stamp_ns(message.header.stamp), message.header.frame_id, message.segmenter, Encoded(*tensors), size, crop
    )
