"""The files that bags are made of, as topics and serialised messages in the order of their record times.

Each file is read by itself, without metadata.yaml, which a recorder that lost power never wrote.
"""

import heapq
import sqlite3
import struct
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import zstandard
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from rosbags import rosbag1

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.io.bags import ros1

ROS2_SUFFIXES = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")
ROS1_SUFFIXES = (".bag", ".bag.active")  # The second is what a recorder leaves if it is killed.
SUFFIXES = ROS1_SUFFIXES + ROS2_SUFFIXES
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
LARGEST_UNPACKED = 2**30  # bytes of one message or chunk: twice the largest picture that we take


class Topic(NamedTuple):
    kind: str  # the type's name as ROS 2 spells it, such as sensor_msgs/msg/Image
    encoding: str = "cdr"  # or ros1 or protobuf, as in mcap
    definition: bytes = b""  # the type as the file describes it, if it does


class Record(NamedTuple):
    time_ns: int
    topic: str
    data: bytes


# Told of a damaged part that is skipped. Damage that nothing can be read beyond is raised instead.
OnDamage = Callable[[Exception], None]


def _ros2_name(kind: str) -> str:
    """ROS 1 has sensor_msgs/Image, and Foxglove's own tools have foxglove.CompressedVideo."""
    kind = kind.replace("foxglove.", "foxglove_msgs/")
    return kind.replace("/", "/msg/") if kind.count("/") == 1 else kind


class Ros1Storage:
    """Its index is written last. If that is missing, the file is searched, so that it gives all that it has."""

    def __init__(self, path: Path) -> None:
        self._path, self._reader = path, rosbag1.Reader(path)
        self._topics: dict[str, Topic] = {}
        self._no_index: Exception | None = None
        try:
            with self._reader as reader:
                self._topics = {c.topic: Topic(c.msgtype, "ros1", c.msgdef.data.encode()) for c in reader.connections}
        except rosbag1.ReaderError as error:
            self._no_index = error
            with suppress(Exception):  # `records` meets the same damage, and reports it.
                deque(self._search(), maxlen=0)
            if not self._topics:
                raise

    def _search(self) -> Iterator[Record]:
        """Notes the topics as it comes upon them."""
        names = {}
        for fields, data in ros1.scan(self._path):
            if fields[b"op"] == ros1.CONNECTION:
                about, name = ros1.parse_fields(data), fields[b"topic"].decode()
                self._topics[name] = Topic(_ros2_name(about[b"type"].decode()), "ros1", about[b"message_definition"])
                names[fields[b"conn"]] = name
            elif fields[b"op"] == ros1.MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                yield Record(seconds * NS_PER_S + nanoseconds, names[fields[b"conn"]], data)

    def topics(self) -> dict[str, Topic]:
        return self._topics

    def records(self, topics: Collection[str], on_damage: OnDamage) -> Iterator[Record]:
        if self._no_index:
            on_damage(self._no_index)
            yield from (record for record in self._search() if record.topic in topics)
            return
        with self._reader as reader:
            if connections := [c for c in reader.connections if c.topic in topics]:
                for connection, time, data in reader.messages(connections):
                    yield Record(time, connection.topic, data)


class SqliteStorage:
    """Queried directly: rosbags opens the wrong file if the path has a # or a ?, and overlooks a write-ahead log."""

    def __init__(self, path: Path) -> None:
        mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
        self._uri = f"{path.absolute().as_uri()}?{mode}"

    def _connect(self, even_if_cut_off: bool = True) -> closing[sqlite3.Connection]:
        database = sqlite3.connect(self._uri, uri=True, check_same_thread=False)
        # SQLite refuses a file that is shorter than its header says, unless this is on. It is still opened to read.
        database.execute(f"PRAGMA writable_schema={even_if_cut_off}")
        return closing(database)

    def topics(self) -> dict[str, Topic]:
        with self._connect() as database:
            definitions = {}
            with suppress(sqlite3.DatabaseError):  # Humble's bags have none.
                query = (
                    "SELECT topic_type, encoded_message_definition FROM message_definitions WHERE encoding='ros2msg'"
                )
                definitions = dict(database.execute(query))
            return {
                str(name): Topic(str(kind), "cdr", str(definitions.get(kind, "")).encode())
                for name, kind in database.execute("SELECT name, type FROM topics")
            }

    def _rows(self, database: sqlite3.Connection, on_damage: OnDamage) -> Iterator[tuple[int, int, int]]:
        """The row id, topic id and time of each message."""
        columns, seen = "SELECT id, topic_id, timestamp FROM messages", 0
        try:
            with self._connect(even_if_cut_off=False) as whole:
                for row in whole.execute(f"{columns} ORDER BY timestamp, id"):
                    seen = max(seen, row[0])
                    yield row
        except sqlite3.DatabaseError as error:
            on_damage(error)  # The index of times may be what is lost, so the rest comes as it was written.
            while row := database.execute(f"{columns} WHERE id > ? ORDER BY id LIMIT 1", (seen,)).fetchone():
                if row[0] <= seen:
                    raise
                seen = row[0]
                yield row

    def records(self, topics: Collection[str], on_damage: OnDamage) -> Iterator[Record]:
        with self._connect() as database:
            names = {key: name for key, name in database.execute("SELECT id, name FROM topics") if name in topics}
            for row_id, topic_id, time in self._rows(database, on_damage):
                if topic_id in names:
                    try:
                        (data,) = database.execute("SELECT data FROM messages WHERE id = ?", (row_id,)).fetchone()
                        record = Record(int(time), names[topic_id], b"" + data)
                    except (sqlite3.DatabaseError, TypeError, ValueError) as error:
                        on_damage(error)
                    else:
                        yield record


class _Piece(NamedTuple):
    """A chunk of an mcap file, or a message outside any chunk."""

    start_ns: int
    offset: int
    channels: Collection[int]  # empty if not known


class McapStorage:
    """Its summary is written last. If that is missing, the file is searched, so that it gives all that it has."""

    def __init__(self, path: Path) -> None:
        self._path, self._size = path, path.stat().st_size
        self._schemas: dict[int, Schema] = {}
        self._channels: dict[int, Channel] = {}
        self._pieces: list[_Piece] = []
        self._damage: Exception | None = None
        with path.open("rb") as file:
            reader = SeekingReader(file, record_size_limit=self._size)
            with suppress(Exception):
                if (summary := reader.get_summary()) and summary.channels and summary.schemas:
                    self._schemas, self._channels = summary.schemas, summary.channels
                    for chunk in summary.chunk_indexes:
                        channels = tuple(chunk.message_index_offsets)
                        self._pieces.append(_Piece(chunk.message_start_time, chunk.chunk_start_offset, channels))
            if not self._pieces:
                self._search(file)

    def _read(self, file: BinaryIO, offset: int) -> Iterator[Any]:
        file.seek(offset)
        return StreamReader(file, skip_magic=offset > 0, emit_chunks=True, record_size_limit=self._size).records

    def _search(self, file: BinaryIO) -> None:
        offset = 0
        try:
            for outer in self._read(file, 0):
                try:
                    self._note(_unpack_chunk(outer), offset)
                except Exception as error:
                    self._damage = error
                offset = file.tell()
        except Exception as error:
            if not self._channels:
                raise
            self._damage = error

    def _note(self, records: list[Any], offset: int) -> None:
        self._schemas |= {record.id: record for record in records if isinstance(record, Schema)}
        self._channels |= {record.id: record for record in records if isinstance(record, Channel)}
        if messages := [record for record in records if isinstance(record, Message)]:
            start = min(message.log_time for message in messages)
            self._pieces.append(_Piece(start, offset, tuple({message.channel_id for message in messages})))

    def topics(self) -> dict[str, Topic]:
        topics = {}
        for channel in self._channels.values():
            schema = self._schemas.get(channel.schema_id)
            kind = _ros2_name(schema.name) if schema else ""
            described = schema and schema.encoding in ("ros1msg", "ros2msg", "protobuf")
            topics[channel.topic] = Topic(kind, channel.message_encoding, schema.data if schema and described else b"")
        return topics

    def records(self, topics: Collection[str], on_damage: OnDamage) -> Iterator[Record]:
        names = {key: channel.topic for key, channel in self._channels.items() if channel.topic in topics}
        pieces = [piece for piece in self._pieces if not piece.channels or names.keys() & set(piece.channels)]
        waiting: list[tuple[int, int, Record]] = []  # a heap, since chunks may overlap in time
        order = count()
        with self._path.open("rb") as file:
            for piece in sorted(pieces):
                while waiting and waiting[0][0] <= piece.start_ns:
                    yield heapq.heappop(waiting)[2]
                try:
                    contents = _unpack_chunk(next(self._read(file, piece.offset)))
                except Exception as error:
                    on_damage(error)
                    continue
                for message in contents:
                    if isinstance(message, Message) and message.channel_id in names:
                        record = Record(message.log_time, names[message.channel_id], message.data)
                        heapq.heappush(waiting, (message.log_time, next(order), record))
        while waiting:
            yield heapq.heappop(waiting)[2]
        if self._damage:
            on_damage(self._damage)


def _unpack_chunk(record: Any) -> list[Any]:
    """The records in a chunk, or any other record by itself."""
    if not isinstance(record, Chunk):
        return [record]
    declared = zstandard.frame_content_size(record.data) if record.compression == "zstd" else 0
    if (size := max(record.uncompressed_size, declared)) > LARGEST_UNPACKED:
        raise ValueError(f"a chunk claims to hold {size} bytes")
    return breakup_chunk(record, validate_crc=True)


Storage = Ros1Storage | SqliteStorage | McapStorage
STORAGES: dict[str, type[Storage]] = {
    ".bag": Ros1Storage,
    ".active": Ros1Storage,
    ".db3": SqliteStorage,
    ".mcap": McapStorage,
}


def _unpack_file(packed: BinaryIO, plain: Path) -> None:
    """As much as is sound. The reader of the plain file then finds that it is cut off."""
    with plain.open("wb") as file:
        try:
            zstandard.ZstdDecompressor().copy_stream(packed, file)
        except zstandard.ZstdError:
            if not file.tell():
                raise


@contextmanager
def open_storage(path: Path) -> Iterator[Storage]:
    """Raises F2MFError if the machine is at fault, and errors of many kinds if the file is damaged."""
    try:
        path.open("rb").close()
    except OSError as error:
        raise F2MFError(f"cannot read {path}: {error.strerror}") from error
    if path.suffix != ".zstd":
        yield STORAGES[path.suffix](path)
        return
    with path.open("rb") as packed, ExitStack() as cleanup:
        try:
            plain = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="f2mf-")), path.stem)
            _unpack_file(packed, plain)
        except OSError as error:
            raise F2MFError(
                f"cannot unpack {path} in the temporary folder {tempfile.tempdir or ''}: {error.strerror}; "
                "make room there, or set TMPDIR to another folder"
            ) from error
        yield STORAGES[plain.suffix](plain)


def unpack_message(data: bytes) -> bytes:
    """Undoes rosbag2's compression by message. No CDR message starts with zstd's magic number."""
    if data[:4] != ZSTD_MAGIC:
        return data
    if (size := zstandard.frame_content_size(data)) > LARGEST_UNPACKED:
        raise ValueError(f"a message claims to hold {size} bytes")
    return zstandard.decompress(data, max_output_size=LARGEST_UNPACKED)
