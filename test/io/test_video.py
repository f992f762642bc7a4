import struct
from contextlib import suppress

import av
import numpy as np
import pytest

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import Camera, Frame, ReadOptions
from f2mf_ros.io.sources import open_source
from support.drives import MS, street_frames, write_video
from support.encoded import number_of, write_encoded


@pytest.fixture(params=[1, 4])
def threads(request, monkeypatch):
    monkeypatch.setattr("cv2.getNumThreads", lambda: request.param)


def test_a_video_keeps_its_variable_rate(tmp_path):
    stamps = [0, 30 * MS, 100 * MS, 120 * MS, 400 * MS]
    path = write_video(tmp_path / "vidéo: 1.mp4", [Frame(street_frames(1)[0].rgb, stamp) for stamp in stamps])
    assert [frame.stamp_ns for frame in open_source(path)] == stamps


def test_a_video_with_a_rotation_tag_is_upright(tmp_path):
    path = write_video(tmp_path / "phone.mp4", street_frames(2))
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = struct.pack(">5i", 0, 1 << 16, 0, -(1 << 16), 0)  # turn clockwise to show
    path.write_bytes(content)
    assert np.abs(next(open_source(path)).rgb.astype(int) - np.rot90(street_frames(2)[0].rgb, -1)).mean() < 8


@pytest.mark.parametrize("suffix", ["avi", "mp4", "mkv", "ts", "flv", "mpg"])
def test_b_frames_come_in_order_with_even_stamps(tmp_path, suffix, caplog, threads):
    frames = list(open_source(write_encoded(tmp_path / f"a.{suffix}", b_frames=2)))
    assert [number_of(frame.rgb) for frame in frames] == list(range(24))
    assert set(np.diff([frame.stamp_ns for frame in frames])) == {40 * MS}
    assert not caplog.text


def test_a_bare_stream_needs_a_rate(tmp_path):
    path = write_encoded(tmp_path / "a.h264", 3, b_frames=1)
    with pytest.raises(F2MFError, match="--fps"):
        open_source(path)
    frames = open_source(path, ReadOptions(fps=10))
    assert [(number_of(frame.rgb), frame.stamp_ns) for frame in frames] == [(i, i * 100 * MS) for i in range(3)]


@pytest.mark.parametrize(("aspect", "width"), [(2, 192), (0.75, 72)])
def test_pixels_are_made_square(tmp_path, aspect, width):
    path = write_encoded(tmp_path / "a.mp4", 2, size=(96, 96), pixel_aspect=aspect)
    assert next(open_source(path)).rgb.shape == (96, width, 3)


def test_a_field_of_view_and_a_height_give_a_camera(tmp_path):
    frame = next(open_source(write_encoded(tmp_path / "a.mp4", 2), ReadOptions(camera_height=1.3, field_of_view=70)))
    assert frame.camera == Camera.from_field_of_view(70, (96, 160), 1.3)


def test_damage_costs_only_the_frames_that_ffmpeg_cannot_read(tmp_path, caplog, threads):
    path = write_encoded(tmp_path / "a.mp4", 60, b_frames=2)
    content = bytearray(path.read_bytes())
    content[len(content) // 5 : len(content) // 3] = bytes(len(content) // 3 - len(content) // 5)
    path.write_bytes(content)
    readable = []
    with av.open(str(path)) as container:
        for packet in container.demux():
            with suppress(av.FFmpegError):
                readable += [round(frame.time * 1000) * MS for frame in packet.decode()]
    assert 40 < len(readable) < 60
    assert [frame.stamp_ns for frame in open_source(path)] == readable
    assert "damaged" in caplog.text


@pytest.mark.parametrize("suffix", ["mkv", "avi", "flv"])
def test_a_video_that_is_cut_off_says_so(tmp_path, suffix, caplog):
    path = write_encoded(tmp_path / f"a.{suffix}", 60)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 20 < len(list(open_source(path))) < 40
    assert "cut off" in caplog.text


def test_a_tag_that_is_not_utf_8_does_no_harm(tmp_path):
    path = write_encoded(tmp_path / "a.mp4", 2)
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert len(list(open_source(path))) == 2
