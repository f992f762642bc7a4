"""What the first half of a frame's steps hands to the second. Between split nodes it is a `Features` message."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from f2mf_ros.errors import F2MFError, Fault
from f2mf_ros.frame import Camera
from f2mf_ros.inference.fast import download, upload
from f2mf_ros.io.decode import check_size
from f2mf_ros.runtime.interfaces import Tensors
from f2mf_ros.runtime.picture_check import Finding
from f2mf_ros.runtime.region import check_crop

FINDING = "finding"  # the picture check's, as bytes: repeated or not, the shot's number, and the fault in UTF-8
DTYPES = {1: "u1", 2: "<f2"}  # by the bytes of one value


@dataclass(frozen=True)
class Observation:
    stamp_ns: int
    frame_id: str
    size: tuple[int, int]  # the camera's height and width
    crop: tuple[float, ...]
    segmenter: str  # its fingerprint
    tensors: Tensors  # empty if there is a fault
    finding: Finding
    camera: Camera | None = None
    pose: np.ndarray | None = None

    @property
    def fault(self) -> Fault | None:
        return self.finding.fault

    def to_tensors(self) -> dict[str, tuple[tuple[int, ...], np.ndarray]]:
        """By name, each tensor's shape and its bytes."""
        arrays = {name: download(tensor) for name, tensor in self.tensors.items()}
        fault, repeated, shot = self.finding
        text = f"{fault.kind}:{fault}" if fault else ""
        arrays[FINDING] = np.frombuffer(bytes([repeated, shot]) + text.encode(), np.uint8)
        return {name: (array.shape, array.reshape(-1).view(np.uint8)) for name, array in arrays.items()}

    @classmethod
    def from_tensors(
        cls,
        stamp_ns: int,
        frame_id: str,
        size: tuple[int, int],
        crop: Sequence[float],
        segmenter: str,
        packed: Mapping[str, tuple[Sequence[int], Any]],
        device: torch.device,
    ) -> "Observation":
        """The reverse of `to_tensors`."""
        check_size(size[1], size[0])
        tensors, finding = {}, Finding()
        for name, (shape, data) in packed.items():
            raw, count = np.frombuffer(data, np.uint8), math.prod(map(int, shape))
            if name == FINDING and len(raw) >= 2:
                kind, _, message = raw[2:].tobytes().decode(errors="replace").partition(":")
                finding = Finding(Fault(kind, message) if message else None, bool(raw[0]), int(raw[1]))
                continue
            if len(shape) != 4 or shape[0] != 1 or not count or len(raw) not in (count, 2 * count):
                raise F2MFError(f"the bytes of the features' tensor {name!r} do not fill its shape")
            tensors[name] = upload(raw.view(DTYPES[len(raw) // count]).reshape(tuple(shape)), device)
        if not tensors and not finding.fault:
            raise F2MFError("every tensor of the features is missing")
        return cls(stamp_ns, frame_id, size, check_crop(crop), segmenter, tensors, finding)
