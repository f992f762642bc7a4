"""Damaged input gives a result or an F2MFError, never another exception and never a huge allocation.

By default each parser gets a few seeded cases. F2MF_FUZZ_SECONDS=20 gives each that much CPU time of new ones.
"""

import json
import os
import random
import resource
import shutil
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest
from mcap.writer import CompressionType
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Frame, ReadOptions
from f2mf_ros.io.flow_files import flo_bytes, kitti_bytes, read_flow
from f2mf_ros.io.images import ImageDecoder
from f2mf_ros.io.labels import decode_labels
from f2mf_ros.io.sources import find_drives, open_source
from f2mf_ros.models.checkpoint import METADATA_KEY
from f2mf_ros.models.weights import load_weights
from support.drives import EPOCH, MS, write_bag, write_mcap
from support.encoded import numbered, packets, write_encoded
from support.side_messages import FILL, OPTICAL, TYPES, camera_info, link, make, odometry, transforms

SECONDS = float(os.environ.get("F2MF_FUZZ_SECONDS", 0))
MORE_MEMORY = 2 * 2**30
SMALL = numbered(0, (16, 24))
EDGES = [
    value.to_bytes(size, order)
    for size in (2, 4, 8)
    for order in ("little", "big")
    for value in (0, 1, 8193, 2 ** (8 * size - 1) - 1, 2 ** (8 * size) - 1)
]
EDGES += [np.array(value).tobytes() for value in (np.nan, np.inf, 1e300, -1.0, 1e-310)]


@pytest.fixture(autouse=True)
def capped_memory():
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (in_use + MORE_MEMORY, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, limits)


def fuzz(attempt, quick_cases):
    """Calls `attempt` with one random generator after another. A failure names the seed that repeats it."""
    deadline = time.process_time() + SECONDS
    for seed in count(time.time_ns()) if SECONDS else range(quick_cases):
        try:
            with suppress(F2MFError):
                attempt(random.Random(seed))
        except Exception as error:
            raise AssertionError(f"seed {seed}: {error!r}") from error
        if SECONDS and time.process_time() > deadline:
            return


def damaged(original, rng):
    data = bytearray(original)
    for _ in range(rng.choice((1, 1, 2, 8))):
        # Headers and indexes, where a parser has most to get wrong, are near the ends.
        near = int(rng.expovariate(1 / 100))
        place = rng.choice((near, -near, rng.getrandbits(32), rng.getrandbits(32))) % max(len(data), 1)
        patch = rng.choice((rng.randbytes(1), rng.randbytes(1), rng.choice(EDGES), rng.choice(EDGES), bytes(200)))
        removed = rng.choices((len(patch), 0, len(data)), (12, 1, 1))[0]
        data[place : place + removed] = patch
    return bytes(data)


def assert_picture(rgb):
    assert (rgb.dtype, rgb.ndim, rgb.shape[2]) == (np.uint8, 3, 3)


def read_all(source, **options):
    for frame in open_source(source, ReadOptions(**options)):
        assert_picture(frame.rgb)
        assert frame.pose is None or np.isfinite(frame.pose).all()


def compressed(data, format):
    return make("sensor_msgs/msg/CompressedImage", FILL.header(1, ""), format, np.frombuffer(data, np.uint8))


def test_compressed_pictures_and_labels():
    kinds = [(suffix, SMALL) for suffix in (".jpg", ".png", ".bmp", ".tif", ".ppm", ".webp")]
    kinds += [(suffix, SMALL[..., 0].astype(depth)) for suffix in (".png", ".tif", ".pgm") for depth in ("u1", "u2")]
    files = [cv2.imencode(*kind)[1].tobytes() for kind in kinds]

    def attempt(rng):
        message = compressed(damaged(rng.choice(files), rng), rng.choice(("", "bayer_rggb8; png compressed ")))
        with suppress(F2MFError):
            assert decode_labels(message).ndim == 2
        for picture in ImageDecoder().feed(message):
            assert_picture(picture.rgb())

    fuzz(attempt, 300)


def test_video_packets():
    def attempt(rng):
        codec, decoder = rng.choice(("h264", "h265", "vp9")), ImageDecoder()
        for _, data in packets(codec)[7:13]:
            with suppress(F2MFError):
                for picture in decoder.feed(compressed(damaged(data, rng) if rng.random() < 0.3 else data, codec)):
                    assert_picture(picture.rgb())
        decoder.drain()

    fuzz(attempt, 40)


def drive_topics():
    stamps = [EPOCH + i * 100 * MS for i in range(3)]
    topics = {
        "/image": [FILL.image(FILL.header(stamp, "camera"), SMALL[:2, :4]) for stamp in stamps],
        "/labels": [FILL.image(FILL.header(stamp, "camera"), SMALL[:2, :2, 0]) for stamp in stamps],
        "/camera_info": [camera_info(distortion=(0.1, 0, 0, 0))],
        "/tf_static": [transforms(link("base_link", "camera", (1, 0, 1.5), OPTICAL))],
        "/odom": [odometry(stamp + MS, i, 0) for i, stamp in enumerate(stamps)],
    }
    return {
        (name, kind): [(stamp, bytes(TYPES.serialize_cdr(m, kind))) for stamp, m in zip(stamps, messages, strict=False)]
        for name, messages in topics.items()
        for kind in [messages[0].__msgtype__]
    }


def test_messages_in_a_sound_bag(tmp_path):
    topics = drive_topics()

    def attempt(rng):
        topic = rng.choice(list(topics))
        spoilt = topics | {topic: [(time, damaged(data, rng)) for time, data in topics[topic]]}
        read_all(write_mcap(tmp_path / "a.mcap", spoilt), labels="/labels")

    fuzz(attempt, 100)


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap", "plain.mcap", "db3.zstd", "mp4", "mkv", "avi", "ts"])
def test_recordings(tmp_path, kind):
    path, frames = tmp_path / f"a.{kind}", [Frame(SMALL, EPOCH + i) for i in range(3)]
    if kind == "bag":
        write_bag(path, frames)
    elif kind.startswith("db3"):
        shutil.copy(
            write_bag(tmp_path / "a", frames, compression="FILE" if "zstd" in kind else "MESSAGE") / path.name, path
        )
    elif kind == "mcap":
        write_mcap(path, drive_topics(), chunk_size=500)
    elif kind == "plain.mcap":
        write_mcap(path, drive_topics(), compression=CompressionType.NONE, enable_crcs=False)
    else:
        write_encoded(path, 4, b_frames=1, size=(32, 32))
    original = path.read_bytes()

    def attempt(rng):
        path.write_bytes(damaged(original, rng))
        read_all(path, topic="/image" if "mcap" in kind else "")

    fuzz(attempt, 30)


def test_names_and_times_of_pictures(tmp_path):
    words = [
        "1700000000",
        "1700000000050",
        "20231114_221320",
        "20239999999999",
        "0" * 19,
        "9" * 30,
        "7",
        "1e99",
        "²",
        "٣",
    ]
    words += [
        ".",
        "_",
        "-",
        " ",
        "ms",
        "s",
        "cam",
        "a_000001_000002_leftImg8bit",
        "_*.mcap",
        "\n",
        "é",
        "\udcff",
        "1.5",
    ]
    picture = cv2.imencode(".png", SMALL[..., 0])[1].tobytes()

    def attempt(rng):
        shutil.rmtree(tmp_path)
        parts = rng.choices([*words, "{}", "{}", "{}"], k=rng.randint(1, 4))
        texts = ["".join(parts).format(*[rng.choice((i, i * 37, *words))] * 4) for i in range(3)]
        for folder in ("frames", "labels"):
            (tmp_path / folder).mkdir(parents=True)
            for i, text in enumerate(texts):
                (tmp_path / folder / f"{text if rng.random() < 0.9 else i}.png").write_bytes(picture)
        if rng.random() < 0.3:
            (tmp_path / "timestamps.txt").write_bytes(os.fsencode("\n".join(texts)))
        for drive in find_drives([tmp_path], "labels"):
            read_all(drive, labels=rng.choice(("", "labels")), fps=rng.choice((0, 0, 10)))

    fuzz(attempt, 100)


def test_flow_files(tmp_path):
    files = {"a.flo": flo_bytes(SMALL[..., :2] / 8), "a.png": kitti_bytes(SMALL[..., :2] / 8)}

    def attempt(rng):
        name = rng.choice(list(files))
        (tmp_path / name).write_bytes(damaged(files[name], rng))
        flow = read_flow(tmp_path / name)
        assert (flow.shape[2], np.isinf(flow).any()) == (2, False)

    fuzz(attempt, 200)


def with_one_change(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        key = rng.choice(
            [*value, *["architecture"] * 9 * ("architecture" in value)]
            if isinstance(value, dict)
            else range(len(value))
        )
        value[key] = with_one_change(value[key], rng)
        return value
    return rng.choice([None, True, 0, -1, 1, 3, 10**5, 10**30, 0.5, float("nan"), "", "x", [], [0], [[]], {}])


def test_checkpoints(tmp_path):
    stored = Path(__file__).with_name("stored") / "format_1"

    def attempt(rng):
        shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
        name = rng.choice(("segmenter.safetensors", "forecaster.safetensors"))
        if rng.random() < 0.2:
            (tmp_path / name).write_bytes(damaged((stored / name).read_bytes(), rng))
        else:
            with safe_open(stored / name, "pt") as file:
                card = with_one_change(json.loads(file.metadata()[METADATA_KEY]), rng)
            save_file(load_file(stored / name), tmp_path / name, {METADATA_KEY: json.dumps(card)})
        load_weights(tmp_path)

    fuzz(attempt, 15)
