"""A bag's video topics, and what it holds beside the pictures."""

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory, timestamp_pb2
from rosbags.typesys import Stores, get_types_from_msg

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import ReadOptions
from f2mf_ros.io.bags.message_types import known_types
from f2mf_ros.io.sources import SideMessage, open_recording, open_source
from support.drives import EPOCH, MS, write_mcap
from support.encoded import number_of, numbered, packets
from support.side_messages import FILL, OPTICAL, TYPES, K, camera_info, link, make, odometry, transforms


def at(index):
    return EPOCH + round(index * 100) * MS


def bag(tmp_path, topics, types=TYPES, **settings):
    """`topics` maps a name to its messages, each with the frame number at which it was recorded."""
    serialise = types.serialize_ros1 if settings.get("encoding") == "ros1" else types.serialize_cdr
    stored = {
        (name, messages[0][1].__msgtype__): [(at(i), serialise(m, m.__msgtype__)) for i, m in messages]
        for name, messages in topics.items()
    }
    return write_mcap(tmp_path / "a.mcap", stored, chunk_size=5000, **settings)


def assert_numbers(path, numbers):
    assert [(f.stamp_ns, number_of(f.rgb)) for f in open_source(path)] == [(at(i), i) for i in numbers]


VIDEO_TYPES = {
    "sensor_msgs/msg/CompressedImage": lambda header, codec, data: (header, codec, data),
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": lambda header, codec, data: (header, 0, 0, codec, 0, 0, 0, data),
    "foxglove_msgs/msg/CompressedVideo": lambda header, codec, data: (header.stamp, header.frame_id, data, codec),
    "h264_msgs/msg/Packet": lambda header, codec, data: (header, 0, data),
}


def video_topic(kind, codec, sent):
    fields = (VIDEO_TYPES[kind](FILL.header(at(i), "camera"), codec, np.frombuffer(data, np.uint8)) for i, data in sent)
    return {"/camera/video": [(i, make(kind, *values)) for i, values in enumerate(fields)]}


@pytest.mark.parametrize("kind", VIDEO_TYPES)
@pytest.mark.parametrize(("codec", "b_frames"), [("h264", 0), ("h265", 2)])
def test_a_video_topic_gives_its_frames_with_their_stamps(tmp_path, kind, codec, b_frames, caplog):
    assert_numbers(bag(tmp_path, video_topic(kind, codec, packets(codec, b_frames))), range(24))
    assert not caplog.text


def test_a_recording_that_starts_between_key_frames_says_what_is_lost(tmp_path, caplog):
    kind = "sensor_msgs/msg/CompressedImage"
    assert_numbers(bag(tmp_path, video_topic(kind, "h264", packets("h264")[3:])), range(10, 24))
    assert "7 video packets" in caplog.text
    with pytest.raises(F2MFError, match="no key frame"):
        open_source(bag(tmp_path, video_topic(kind, "h264", packets("h264")[3:9])))


def test_a_type_is_read_as_the_bag_defines_it(tmp_path):
    kind = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
    definition = "std_msgs/Header header\nuint8[] data\nint32 img_width\nstring encoding"
    types = known_types(Stores.ROS2_HUMBLE, get_types_from_msg(definition, kind))
    messages = [
        (i, types.types[kind](FILL.header(at(i), ""), np.frombuffer(data, np.uint8), 160, "libx264"))
        for i, data in packets("h264")
    ]
    assert_numbers(bag(tmp_path, {"/camera/ffmpeg": messages}, types, definition=definition.encode()), range(24))


def test_foxglove_s_own_video_messages(tmp_path):
    files, field = descriptor_pb2.FileDescriptorSet(), descriptor_pb2.FieldDescriptorProto
    timestamp_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    file = files.file.add(name="v.proto", package="foxglove", syntax="proto3", dependency=[files.file[0].name])
    fields = file.message_type.add(name="CompressedVideo").field
    fields.add(name="timestamp", number=1, type=field.TYPE_MESSAGE, type_name=".google.protobuf.Timestamp")
    for number, name in enumerate(("frame_id", "data", "format"), 2):
        fields.add(name=name, number=number, type=field.TYPE_BYTES if name == "data" else field.TYPE_STRING)
    video = message_factory.GetMessages(files.file)["foxglove.CompressedVideo"]
    stamps = [dict(zip(("seconds", "nanos"), divmod(at(i), 1000 * MS), strict=True)) for i in range(24)]
    records = [
        (i, video(timestamp=stamps[i], data=data, format="h264").SerializeToString()) for i, data in packets("h264")
    ]
    topics = {("/video", "foxglove.CompressedVideo"): records}
    assert_numbers(write_mcap(tmp_path / "a.mcap", topics, "protobuf", files.SerializeToString()), range(24))


def images(count=12, size=(48, 80)):
    return [(i, FILL.image(FILL.header(at(i), "camera"), numbered(i, size))) for i in range(count)]


MOUNTING = transforms(link("base_link", "camera", (1, 0, 1.5), OPTICAL))


def drive():
    """The calibration and the mounting come after the first frames, and the odometry has a rate of its own."""
    return {
        "/front/image_raw": images(),
        "/front/camera_info": [(4.5, camera_info())],
        "/rear/camera_info": [(0, camera_info(k=K * [2, 2, 1], frame="rear"))],
        "/tf_static": [(7.5, MOUNTING)],
        "/odom": [(i / 3 + 2, odometry(at(i / 3 - 0.2), (at(i / 3 - 0.2) - EPOCH) / 1e8, 0)) for i in range(40)],
        "/wheels/odometry": [(0, odometry(EPOCH, 0, 0))],
    }


@pytest.mark.parametrize("info_topic", ["/front/camera_info", "/calibration"])
def test_every_frame_has_its_camera_and_pose(tmp_path, info_topic):
    topics = drive()
    topics[info_topic] = topics.pop("/front/camera_info")
    frames = list(open_source(bag(tmp_path, topics)))
    assert [frame.pose[0, 3] for frame in frames] == pytest.approx(range(12))
    (camera,) = {frame.camera for frame in frames}
    assert (camera.size, camera.k[0, 0], camera.pose[2, 3]) == ((48, 80), 50, 1.5)


def test_a_frame_rate_changes_the_stamps_and_keeps_the_poses(tmp_path):
    frames = list(open_source(bag(tmp_path, drive()), ReadOptions(fps=5)))
    assert (frames[3].stamp_ns, frames[3].pose[0, 3]) == (600 * MS, pytest.approx(3))


def test_odometry_can_be_chosen_and_one_of_no_use_is_named(tmp_path, caplog):
    path = bag(tmp_path, drive())
    assert [frame.pose for frame in open_source(path, ReadOptions(odom="wheels/odometry"))] == [None] * 12
    assert "/wheels/odometry" in caplog.text
    with pytest.raises(F2MFError, match=r"no odometry topic /gps.*/odom, /wheels/odometry"):
        open_source(path, ReadOptions(odom="/gps"))


def test_a_height_with_no_calibration_is_refused(tmp_path):
    with pytest.raises(F2MFError, match=r"no CameraInfo.*field_of_view"):
        open_source(bag(tmp_path, {"/image": images()}), ReadOptions(camera_height=1.4))


def test_side_messages_come_among_the_frames_as_they_were_recorded(tmp_path):
    items = list(open_recording(bag(tmp_path, drive())))
    roles = [getattr(item, "role", "frame") for item in items if getattr(item, "role", "") != "odom"]
    assert roles == ["frame"] * 5 + ["camera_info"] + ["frame"] * 3 + ["tf_static"] + ["frame"] * 4
    assert (TYPES.deserialize_cdr(items[-1].data, items[-1].kind).child_frame_id, items[-1].stamp_ns) == (
        "base_link",
        at(12.8),
    )


def test_side_messages_of_ros_1_are_given_as_ros_2_s(tmp_path):
    stored = {
        (name, message.__msgtype__.replace("/msg", "")): [
            (EPOCH, TYPES.cdr_to_ros1(TYPES.serialize_cdr(message, message.__msgtype__), message.__msgtype__))
        ]
        for name, message in (("/camera_info", camera_info()), ("/tf_static", MOUNTING), ("/image", images(1)[0][1]))
    }
    info, mounting, frame = open_recording(write_mcap(tmp_path / "a.mcap", stored, "ros1"))
    assert (frame.camera.k[0, 0], frame.camera.pose[2, 3]) == (50, 1.5)
    assert TYPES.deserialize_cdr(info.data, info.kind).k[0] == 100
    assert TYPES.deserialize_cdr(mounting.data, mounting.kind).transforms[0].child_frame_id == "camera"


def labels(indices, delay=0, shift=0, encoding="mono8"):
    maps = [
        (i + delay, FILL.image(FILL.header(at(i) + shift, "camera"), np.full((4, 6), i, np.uint8))) for i in indices
    ]
    for _, message in maps:
        message.encoding = encoding
    return maps


@pytest.mark.parametrize(("delay", "every"), [(0, 1), (-0.5, 1), (3.5, 3), (40, 2)])
def test_labels_that_are_later_slower_and_smaller_find_their_frames(tmp_path, delay, every, caplog):
    classes = [make("vision_msgs/msg/VisionClass", i, name) for i, name in enumerate(("road", "person"))]
    info = make("vision_msgs/msg/LabelInfo", FILL.header(0, ""), classes, 0.0)
    topics = {"/image": images(), "/my/labels": labels(range(0, 12, every), delay, 100), "/my/label_info": [(2, info)]}
    frames = list(open_source(bag(tmp_path, topics), ReadOptions(labels="/my/labels")))
    assert [None if f.labels is None else f.labels[0, 0] for f in frames] == [
        None if i % every else i for i in range(12)
    ]
    assert {frame.label_names for frame in frames} == {("road", "person")}
    assert not caplog.text


@pytest.mark.parametrize(
    ("maps", "wanted", "words"),
    [
        (labels(range(12), shift=30 * MS), "/labels", "none of the 12 label maps on /labels.*stamp"),
        (labels(range(12), encoding="rgb8"), "/labels", "/labels.*rgb8.*mono8"),
        (labels(range(12)), "/other", "no image topic /other.*--labels"),
    ],
)
def test_labels_of_no_use_are_refused_with_the_cause(tmp_path, maps, wanted, words):
    with pytest.raises(F2MFError, match=words):
        list(open_source(bag(tmp_path, {"/image": images(), "/labels": maps}), ReadOptions(labels=wanted)))


def test_a_real_drive_has_its_camera_and_poses(data, caplog):
    items = list(open_recording(data / "odometry" / "kitti_0005", ReadOptions("/camera/image_raw")))
    frames = [item for item in items if not isinstance(item, SideMessage)]
    (camera,) = {frame.camera for frame in frames}
    assert (camera.k[0, 0], camera.pose[2, 3]) == pytest.approx((721.5, 1.66), abs=0.05)
    speeds = 10 * np.linalg.norm(np.diff([frame.pose[:3, 3] for frame in frames], axis=0), axis=1)
    assert len(frames) == 154
    assert 2 < speeds.min() < speeds.max() < 8
    assert not caplog.text
