"""Reading a ROS 1 bag from front to back, for one that lacks the index that a recorder writes last."""

import bz2
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.frame

MAGIC = b"#ROSBAG V2.0\n"
MESSAGE, CHUNK, CONNECTION = b"\x02", b"\x05", b"\x07"  # values of a record's field `op`
# Unlike the plain functions, these give what they can of a chunk that is cut off.
_DECOMPRESSORS: dict[bytes, Callable] = {b"bz2": bz2.BZ2Decompressor, b"lz4": lz4.frame.LZ4FrameDecompressor}

Fields = dict[bytes, bytes]


def _sized(stream: BinaryIO, end: int, whole: bool = True) -> bytes:
    """The bytes that follow their own length."""
    prefix = stream.read(4)
    length, left = int.from_bytes(prefix, "little"), end - stream.tell()
    if len(prefix) < 4 or (whole and length > left):
        raise EOFError("it ends within a record")
    return stream.read(min(length, left))


def parse_fields(header: bytes) -> Fields:
    stream, fields = io.BytesIO(header), {}
    while stream.tell() < len(header):
        name, _, value = _sized(stream, len(header)).partition(b"=")
        fields[name] = value
    return fields


def _records(stream: BinaryIO, end: int) -> Iterator[tuple[Fields, bytes]]:
    while stream.tell() < end:
        fields = parse_fields(_sized(stream, end))
        data = _sized(stream, end, whole=fields[b"op"] != CHUNK)
        if fields[b"op"] != CHUNK:
            yield fields, data
            continue
        # The chunk that was being written has a length of zero, so its records come next in this loop.
        if fields[b"compression"] != b"none":
            data = _DECOMPRESSORS[fields[b"compression"]]().decompress(data, int.from_bytes(fields[b"size"], "little"))
        yield from _records(io.BytesIO(data), len(data))


def scan(path: Path) -> Iterator[tuple[Fields, bytes]]:
    """The fields and data of each record, with the chunks unpacked."""
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise ValueError("it does not start like a ROS 1 bag")
        yield from _records(file, path.stat().st_size)
