"""The files that bags are made of, as topics and serialised messages.

Each file is read by itself, without metadata.yaml, which a recorder that lost power never wrote.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zstandard
from mcap.reader import SeekingReader
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader
from rosbags import rosbag1

SUFFIXES = (".bag", ".db3", ".mcap", ".db3.zstd", ".mcap.zstd")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Ros1Storage:
    def __init__(self, path: Path) -> None:
        self._reader = rosbag1.Reader(path)

    def topics(self) -> dict[str, str]:
        with self._reader as reader:
            return {connection.topic: connection.msgtype for connection in reader.connections}

    def messages(self, topic: str) -> Iterator[tuple[int, bytes]]:
        with self._reader as reader:
            for _, time, data in reader.messages([c for c in reader.connections if c.topic == topic]):
                yield time, data


class SqliteStorage:
    """Queried directly: rosbags opens the wrong file if the path has a # or a ?, and overlooks a write-ahead log."""

    def __init__(self, path: Path) -> None:
        mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
        self._uri = f"{path.absolute().as_uri()}?{mode}"

    def _query(self, sql: str, *values: str) -> Iterator[Any]:
        with closing(sqlite3.connect(self._uri, uri=True, check_same_thread=False)) as database:
            yield from database.execute(sql, values)

    def topics(self) -> dict[str, str]:
        return dict(self._query("SELECT name, type FROM topics"))

    def messages(self, topic: str) -> Iterator[tuple[int, bytes]]:
        return self._query(
            "SELECT timestamp, data FROM messages WHERE topic_id IN (SELECT id FROM topics WHERE name = ?) ORDER BY id",
            topic,
        )


class McapStorage:
    """Read front to back, so that a file that was cut off gives all that it still has."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def _records(self) -> Iterator[Any]:
        with self._path.open("rb") as file:
            yield from StreamReader(file, record_size_limit=self._path.stat().st_size + 2**30).records

    def topics(self) -> dict[str, str]:
        records: list[Any] = []
        with suppress(Exception), self._path.open("rb") as file:
            if summary := SeekingReader(file).get_summary():
                records = [*summary.schemas.values(), *summary.channels.values()]
        if not records:  # The summary is written last.
            try:
                for record in self._records():
                    if isinstance(record, Schema | Channel):
                        records.append(record)
            except Exception:
                if not records:
                    raise
        names = {record.id: record.name for record in records if isinstance(record, Schema)}
        return {record.topic: names.get(record.schema_id, "") for record in records if isinstance(record, Channel)}

    def messages(self, topic: str) -> Iterator[tuple[int, bytes]]:
        channels = set()
        for record in self._records():
            if isinstance(record, Channel) and record.topic == topic:
                channels.add(record.id)
            elif isinstance(record, Message) and record.channel_id in channels:
                yield record.log_time, record.data


Storage = Ros1Storage | SqliteStorage | McapStorage
STORAGES: dict[str, type[Storage]] = {".bag": Ros1Storage, ".db3": SqliteStorage, ".mcap": McapStorage}


@contextmanager
def open_storage(path: Path) -> Iterator[Storage]:
    if path.suffix != ".zstd":
        yield STORAGES[path.suffix](path)
        return
    with TemporaryDirectory() as scratch:
        plain = Path(scratch, path.stem)
        with path.open("rb") as packed, plain.open("wb") as file:
            zstandard.ZstdDecompressor().copy_stream(packed, file)
        with open_storage(plain) as storage:
            yield storage


def unpack_message(data: bytes) -> bytes:
    """Undoes rosbag2's compression by message. No CDR message starts with zstd's magic number."""
    return zstandard.ZstdDecompressor().decompressobj().decompress(data) if data[:4] == ZSTD_MAGIC else data
