from types import SimpleNamespace as Message

import cv2
import numpy as np
import pytest

from f2mf_ros.errors import F2MFError
from f2mf_ros.io.images import ImageDecoder, is_video
from f2mf_ros.io.labels import decode_labels, label_names
from support.encoded import number_of, numbered, packets


def header(stamp):
    return Message(stamp=Message(sec=0, nanosec=stamp), frame_id="eye")


def decode(sent, format="", decoder=None):
    """The stamp and the number of each picture. The stamp in nanoseconds is the number that it was sent under."""
    decoder = decoder or ImageDecoder()
    pictures = [
        p for stamp, data in sent for p in decoder.feed(Message(header=header(stamp), format=format, data=data))
    ]
    return [(picture.stamp_ns, number_of(picture.rgb())) for picture in pictures + decoder.drain()]


def right(*numbers):
    return [(number, number) for number in numbers]


@pytest.mark.parametrize(
    ("codec", "format"),
    [
        ("h264", "h264"),
        ("h264", "libx264"),
        ("h264", ""),
        ("h264", "jpeg"),
        ("h265", "hevc_nvenc"),
        ("h265", "hevc;nv12;bgr8;bgr8"),
        ("h265", "h264"),
        ("vp8", "libvpx"),
        ("vp9", "libvpx-vp9"),
        ("av1", "av1"),
    ],
)
def test_every_packet_gives_its_picture_whatever_the_format_is_called(codec, format):
    assert decode(packets(codec), format) == right(*range(24))


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_a_picture_comes_out_with_its_own_packet(codec):
    decoder = ImageDecoder()
    for number, data in packets(codec):
        (picture,) = decoder.feed(Message(timestamp=header(number).stamp, frame_id="eye", format=codec, data=data))
        assert (picture.stamp_ns, picture.frame_id) == (number, "eye")
    assert np.abs(picture.rgb().astype(int) - numbered(23)).mean() < 20


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_b_frames_get_their_stamps_whether_packets_are_stamped_as_shown_or_as_sent(codec):
    sent = packets(codec, 2)
    assert [number for number, _ in sent] != list(range(24))
    assert decode(sent) == decode(enumerate(data for _, data in sent)) == right(*range(24))


@pytest.mark.parametrize("codec", ["h264", "h265", "vp9"])
def test_a_late_subscriber_waits_for_a_key_frame_and_says_so(codec):
    decoder = ImageDecoder()
    assert decode(packets(codec)[3:10], codec, decoder) == []
    assert "7 video packets" in decoder.waiting
    assert decode(packets(codec)[10:], codec, decoder) == right(*range(10, 24))
    assert not decoder.waiting


@pytest.mark.parametrize(("codec", "more"), [("h264", ""), ("h264", ":cqm=jvt:slices=3"), ("h265", "")])
@pytest.mark.parametrize(("lost", "next_key"), [(4, 10), (10, 20)])
def test_no_picture_that_depends_on_a_lost_packet_comes_out(codec, more, lost, next_key):
    sent = [packet for packet in packets(codec, more=more) if packet[0] != lost]
    assert decode(sent) == right(*range(lost), *range(next_key, 24))


def test_parameter_sets_may_come_once_in_a_message_of_their_own():
    sent = [
        (number, data[data.find(b"\0\0\1\x65") :] if number % 10 == 0 else data) for number, data in packets("h264")
    ]
    first = packets("h264")[0][1]
    assert decode([(0, first[: first.find(b"\0\0\1\x65")]), *sent[:4], *sent[5:]]) == right(*range(4), *range(10, 24))


def test_a_camera_may_start_again_with_another_codec():
    assert decode(packets("h264")[:5] + packets("h265")[10:15]) == right(*range(5), *range(10, 15))


def test_packets_without_start_codes_are_refused_with_the_cause():
    with pytest.raises(F2MFError, match="Annex B"):
        decode([(0, b"\0\0\2\x10" + bytes(99))], "h264")


def test_a_still_picture_is_decoded_only_when_it_is_read():
    jpeg = cv2.imencode(".jpg", numbered(3))[1]
    assert not is_video(Message(encoding="mjpeg", data=jpeg))
    assert decode([(3, jpeg)], "jpeg") == right(3)
    (picture,) = ImageDecoder().feed(Message(header=header(0), format="jpeg", data=jpeg[:300]))
    with pytest.raises(F2MFError, match="300 bytes"):
        picture.rgb()


def test_the_encoding_can_be_overridden():
    message = Message(header=header(0), data=bytes([1, 2, 3] * 2), height=1, width=2, step=6, encoding="rgb8")
    assert ImageDecoder("bgr8").feed(message)[0].rgb().tolist() == [[[3, 2, 1]] * 2]


def raw(pixels, encoding):
    return Message(data=pixels.tobytes(), height=2, width=2, step=pixels.nbytes // 2, encoding=encoding)


IDS = np.array([[0, 1], [200, 255]], np.uint8)


@pytest.mark.parametrize(
    "message",
    [raw(IDS, "mono8"), raw(IDS, "8UC1"), raw(IDS.astype("<u2"), "16UC1"), Message(data=cv2.imencode(".png", IDS)[1])],
)
def test_labels_keep_their_ids(message):
    assert np.array_equal(decode_labels(message), IDS)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (raw(np.zeros((2, 2, 3), np.uint8), "rgb8"), "rgb8.*mono8"),
        (raw(IDS.astype("<u2") + 1, "mono16"), "256"),
        (Message(data=cv2.imencode(".jpg", IDS)[1]), "JPEG"),
        (Message(data=cv2.imencode(".png", numbered(0))[1]), "colours"),
    ],
)
def test_what_is_no_label_map_is_refused_with_the_cause(message, words):
    with pytest.raises(F2MFError, match=words):
        decode_labels(message)


def test_a_label_info_names_classes_by_id():
    entries = [Message(class_id=i, class_name=name) for i, name in ((2, "person"), (0, "road"), (255, "void"))]
    assert label_names(Message(class_map=entries)) == ("road", "class_1", "person")
