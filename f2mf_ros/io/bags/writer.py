"""Writing a ROS 2 bag, with no ROS installed."""

from pathlib import Path
from typing import Any

from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from f2mf_ros.io.messages import Filler
from f2mf_ros.io.outputs import BAG_MARK
from f2mf_ros.system.resources import SHARE


class BagWriter:
    """mcap with zstd chunks, in which label maps take next to no room."""

    def __init__(self, path: Path) -> None:
        self._types = get_typestore(Stores.ROS2_HUMBLE)
        for text in (SHARE / "msg").glob("*.msg"):
            self._types.register(get_types_from_msg(text.read_text(), f"f2mf_ros/msg/{text.stem}"))
        self.filler = Filler(lambda kind, **fields: self._types.types[kind](**fields))
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.set_custom_data(*BAG_MARK)
        self._writer.open()
        self._connections: dict[str, Any] = {}

    def write(self, topic: str, time_ns: int, message: Any) -> None:
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(topic, kind, typestore=self._types)
        self._writer.write(self._connections[topic], time_ns, self._types.serialize_cdr(message, kind))

    def close(self) -> None:
        self._writer.close()
