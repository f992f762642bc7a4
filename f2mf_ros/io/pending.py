"""What the readers of all sources give: frames that are not yet decoded, and the messages recorded beside them."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Frame
from f2mf_ros.io.images import Picture

log = logging.getLogger(__name__)

MOST_THREADS = 4  # enough for 4K JPEGs at a camera's rate


@dataclass(frozen=True)
class SideMessage:
    role: str  # camera_info, odom, tf or tf_static
    kind: str  # the type's name in ROS 2
    data: bytes  # as ROS 2 serialises it
    stamp_ns: int


@dataclass(frozen=True)
class PendingFrame:
    picture: Picture
    complete: Callable[[Frame], Frame]  # adds what is known beside the picture


class Losses:
    """Counts the messages or files that could not be read, for one warning at the end."""

    def __init__(self, what: str) -> None:
        self._what, self._count = what, 0
        self.first_cause = ""

    def add(self, error: Exception) -> None:
        self._count += 1
        self.first_cause = self.first_cause or str(error)

    def report(self) -> None:
        if self._count:
            log.warning("dropped %d of the %s, the first because %s", self._count, self._what, self.first_cause)


def _started(
    items: Iterable[PendingFrame | SideMessage], threads: int
) -> Iterator[tuple[PendingFrame, Callable[[], np.ndarray]] | SideMessage]:
    """The same items, each frame with a way to get its pixels, while those of the next few are being decoded."""
    queue: deque[tuple[PendingFrame, Callable[[], np.ndarray]] | SideMessage] = deque()
    frames = 0
    with ThreadPoolExecutor(threads, "decode") as pool:
        try:
            for item in items:
                if isinstance(item, SideMessage):
                    queue.append(item)
                else:
                    rgb, parallel = item.picture.rgb, threads > 1 and item.picture.any_order
                    queue.append((item, pool.submit(rgb).result if parallel else rgb))
                    frames += 1
                while queue and (frames >= threads or isinstance(queue[0], SideMessage)):
                    frames -= not isinstance(queue[0], SideMessage)
                    yield queue.popleft()
        except F2MFError:
            yield from queue  # What came before the fault is sound.
            raise
        yield from queue


def decode_frames(source: str, items: Iterable[PendingFrame | SideMessage]) -> Iterator[Frame | SideMessage]:
    """Decodes on several threads and keeps the order. A picture that is damaged costs only its own frame."""
    losses, any_good = Losses(f"frames in {source}"), False
    for item in _started(items, min(max(cv2.getNumThreads(), 1), MOST_THREADS)):
        if isinstance(item, SideMessage):
            yield item
            continue
        pending, pixels = item
        try:
            frame = Frame(pixels(), pending.picture.stamp_ns, pending.picture.frame_id)
        except F2MFError as error:
            losses.add(error)
        else:
            any_good = True
            yield pending.complete(frame)
    if not any_good:
        raise F2MFError(f"{source} holds no readable frame" + (losses.first_cause and f": {losses.first_cause}"))
    losses.report()
