"""A ROS 1 or ROS 2 bag as a source."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame, ReadOptions
from f2mf_ros.io.decode import decode_message
from f2mf_ros.io.folder import list_files
from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.io.storage import SUFFIXES, open_storage, unpack_message

log = logging.getLogger(__name__)

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")


def _files(path: Path) -> list[Path]:
    """A folder of ROS 1 bags is a folder of drives, so only ROS 2's files count as splits."""
    if not path.is_dir():
        return [path] if path.name.endswith(SUFFIXES) else []
    splits = [file for file in list_files(path) if file.is_file() and file.name.endswith(SUFFIXES[1:])]
    return [file for file in splits if file.with_suffix("") not in splits]  # unpacked beside its packed self


def is_bag(path: Path) -> bool:
    """Whether `path` is one recording: a storage file, or a folder with the splits of one."""
    files = _files(path)
    recordings = {file.name.rsplit("_", 1)[0] for file in files}
    return len(recordings) == 1 or (bool(files) and (path / "metadata.yaml").exists())


def _choose_topic(path: Path, topics: dict[str, str], wanted: str) -> str:
    cameras = sorted(topic for topic, kind in topics.items() if kind in IMAGE_TYPES)
    matches = [topic for topic in cameras if not wanted or topic.strip("/") == wanted.strip("/")]
    if len(matches) == 1:
        return matches[0]
    if not cameras:
        raise F2MFError(f"{path} has no image topic; its topics are: {', '.join(sorted(topics)) or 'none'}")
    problem = f"has no image topic {wanted}" if wanted else "has several image topics"
    raise F2MFError(f"{path} {problem}; choose with --topic (topic:= in ROS) from: {', '.join(cameras)}")


def _reason(error: Exception) -> str:
    return str(error)[:200] or type(error).__name__


def _records(path: Path, wanted: str) -> Iterator[tuple[str, int, bytes]]:
    """The type, record time and bytes of each of the camera's messages."""
    # The storage libraries raise errors of many kinds on damaged files.
    topics: dict[str, str] = {}
    damaged = {}
    files = _files(path)
    for file in files:
        try:
            with open_storage(file) as storage:
                topics |= storage.topics()
        except Exception as error:
            damaged[file] = f"{file} is damaged or not a bag: {_reason(error)}"
    if len(damaged) == len(files):
        raise F2MFError(damaged[files[0]])
    topic = _choose_topic(path, topics, wanted)
    for file in files:
        try:
            with open_storage(file) as storage:
                for time, data in storage.messages(topic):
                    yield topics[topic], time, data
        except Exception as error:
            log.warning("%s is cut off or damaged, and is read up to there: %s", file, _reason(error))


def read_bag(path: Path, options: ReadOptions) -> Iterator[Frame]:
    ros1 = path.suffix == ".bag" and path.is_file()
    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    good, dropped, first_cause, said_zero = 0, 0, "", False
    for index, (kind, recorded, data) in enumerate(_records(path, options.topic)):
        try:
            message: Any = (
                types.deserialize_ros1(data, kind) if ros1 else types.deserialize_cdr(unpack_message(data), kind)
            )
            rgb = decode_message(message, options.encoding, options.bit_depth)
        except (ValueError, SerdeError, zstandard.ZstdError) as error:
            dropped, first_cause = dropped + 1, first_cause or str(error)
            continue
        stamp = round(index * NS_PER_S / options.fps) if options.fps else stamp_ns(message.header.stamp)
        if stamp == 0 and not options.fps:
            if not said_zero:
                log.warning("%s has header stamps of zero, so its record times are used", path)
            stamp, said_zero = recorded, True
        good += 1
        yield Frame(rgb, stamp, message.header.frame_id)
    if dropped and not good:
        raise F2MFError(f"{path} holds no readable frame: {first_cause}")
    if dropped:
        log.warning("dropped %d of the frames in %s, the first because %s", dropped, path, first_cause)
