"""The tree of frames in /tf and /tf_static, with each link at its latest value."""

import math
from typing import Any

import numpy as np


def pose_matrix(position: Any, rotation: Any) -> np.ndarray | None:
    """4x4 from a message's vector and quaternion, or None if they are no pose."""
    x, y, z, w = rotation.x, rotation.y, rotation.z, rotation.w
    length, place = math.hypot(x, y, z, w), (position.x, position.y, position.z)
    if not (0.5 < length < 2 and all(map(math.isfinite, place))):
        return None
    x, y, z, w = x / length, y / length, z / length, w / length
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), place[0]],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), place[1]],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), place[2]],
            [0, 0, 0, 1],
        ]
    )


def frame_name(name: str) -> str:
    """ROS 1 allowed a leading slash, which means nothing."""
    return name.lstrip("/")


class TransformTree:
    def __init__(self) -> None:
        self._links: dict[str, Any] = {}  # by child: the TransformStamped from its parent

    def add(self, message: Any) -> None:
        """Takes a TFMessage."""
        for link in message.transforms:
            self._links[frame_name(link.child_frame_id)] = link

    def _ancestors(self, frame: str) -> list[str]:
        """From the frame itself up to the root."""
        chain = [frame]
        while (link := self._links.get(chain[-1])) and (parent := frame_name(link.header.frame_id)) not in chain:
            chain.append(parent)
        return chain

    def nearest(self, frame: str, name: str) -> str | None:
        """The frame called `name`, in any namespace, that the fewest links separate from `frame`."""
        above = self._ancestors(frame)
        distances = {}
        for other in {*above, *self._links}:
            if other.rpartition("/")[2] == name:
                chain = self._ancestors(other)
                if shared := next((ancestor for ancestor in chain if ancestor in above), None):
                    distances[other] = chain.index(shared) + above.index(shared)
        return min(sorted(distances), key=distances.__getitem__, default=None)

    def lookup(self, frame: str, reference: str) -> np.ndarray | None:
        """The pose of `frame` in `reference`, or None if no chain of sound links joins them."""
        chains = self._ancestors(frame), self._ancestors(reference)
        if (shared := next((ancestor for ancestor in chains[0] if ancestor in chains[1]), None)) is None:
            return None
        poses = []
        for chain in chains:
            pose = np.eye(4)
            for child in chain[: chain.index(shared)]:
                transform = self._links[child].transform
                if (step := pose_matrix(transform.translation, transform.rotation)) is None:
                    return None
                pose = step @ pose
            poses.append(pose)
        return np.linalg.inv(poses[1]) @ poses[0]
