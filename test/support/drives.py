"""Small drives and labelled sets, written as users have them."""

from contextlib import closing
from functools import cache

import cv2
import numpy as np
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from f2mf_ros.datasets.labelled import LABEL_IDS
from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.frame import Frame
from f2mf_ros.io.flow_files import flo_bytes, kitti_bytes
from f2mf_ros.io.messages import Filler
from f2mf_ros.io.video import VideoWriter
from f2mf_ros.system.files import write_whole

MS = 1_000_000
SINTEL = (("clean", 1, "png"), ("clean", 2, "png"), ("flow", 1, "flo"))
EPOCH = 1_700_000_000_000 * MS


@cache
def street(size=(90, 160)):
    return Street(1, size)


@cache
def street_frames(count, size=(90, 160), interval_ms=100):
    return [Frame(street(size).render(i * interval_ms / 1000).rgb, EPOCH + i * interval_ms * MS) for i in range(count)]


def write_picture(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes())
    return path


def write_video(path, frames):
    with closing(VideoWriter(path)) as writer:
        for frame in frames:
            writer.write(frame.rgb, frame.stamp_ns)
    return path


def write_bag(
    path, frames, topics=("/camera/image",), storage="SQLITE3", compression=None, change=lambda i, message: None
):
    """ROS 1 if `path` ends in .bag. Frames are recorded 100 ms apart, whatever their stamps."""
    ros1 = path.suffix == ".bag"
    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    fill = Filler(
        lambda kind, **fields: types.types[kind](**fields, **({"seq": 0} if ros1 and "Header" in kind else {}))
    )
    writer = (
        rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    )
    if compression and ros1:
        writer.set_compression(writer.CompressionFormat[compression])
        writer.chunk_threshold = 100_000
    elif compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    kind = "sensor_msgs/msg/Image"
    with writer:
        connections = [writer.add_connection(topic, kind, typestore=types) for topic in topics]
        for i, frame in enumerate(frames):
            message = fill.image(fill.header(frame.stamp_ns, frame.frame_id), frame.rgb)
            change(i, message)
            for connection in connections:
                writer.write(
                    connection,
                    EPOCH + i * 100 * MS,
                    (types.serialize_ros1 if ros1 else types.serialize_cdr)(message, kind),
                )
    return path


def write_mcap(path, topics, encoding="cdr", definition=b"", **layout):
    """`topics` maps a name and a type to record times and bytes. Each topic is written whole before the next."""
    with path.open("wb") as file:
        writer = McapWriter(file, **layout)
        writer.start()
        for (name, kind), records in topics.items():
            schema = writer.register_schema(
                kind, {"cdr": "ros2msg", "ros1": "ros1msg"}.get(encoding, encoding), definition
            )
            channel = writer.register_channel(name, encoding, schema)
            for time, data in records:
                writer.add_message(channel, time, bytes(data), time)
        writer.finish()
    return path


def write_camvid(root, count=6, split="train", size=(90, 160)):
    for i in range(count):
        view = street(size).render(i / 10)
        write_picture(root / split / f"frame_{i}.png", view.rgb)
        write_picture(root / f"{split}annot" / f"frame_{i}.png", view.labels)
    return root


def write_cityscapes(root, split="train", clips=3, sequences=False):
    for clip in range(clips):
        for i in range(30) if sequences else [19]:
            view, name = street().render(clip + 0.06 * i), f"{split}/bonn/bonn_{clip:06}_{i:06}"
            if sequences:
                write_picture(root / "leftImg8bit_sequence" / f"{name}_leftImg8bit.png", view.rgb)
            if i == 19:
                write_picture(root / "leftImg8bit" / f"{name}_leftImg8bit.png", view.rgb)
                write_picture(
                    root / "gtFine" / f"{name}_gtFine_labelIds.png", np.array(list(LABEL_IDS), np.uint8)[view.labels]
                )
    return root


def write_flow_set(root, layout, count=3):
    frames = street_frames(count + 1)
    for i in range(count):
        names = {
            "chairs": [f"data/{i:05}_{end}" for end in ("img1.ppm", "img2.ppm", "flow.flo")],
            "sintel": [f"training/{part}/alley/frame_{i + n:04}.{end}" for part, n, end in SINTEL],
            "kitti": [
                f"training/{part}/{i:06}_{n}.png" for part, n in (("image_2", 10), ("image_2", 11), ("flow_occ", 10))
            ],
            "middlebury": [
                f"other-data/{i}/frame10.png",
                f"other-data/{i}/frame11.png",
                f"other-gt-flow/{i}/flow10.flo",
            ],
        }[layout]
        for name, frame in zip(names[:2], frames[i:], strict=False):
            write_picture(root / name, frame.rgb)
        flow = street().flow(i / 10, (i + 1) / 10)
        write_whole(root / names[2], (kitti_bytes if layout == "kitti" else flo_bytes)(flow))
    return root
