import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from f2mf_ros.errors import F2MFError
from f2mf_ros.io import decode
from f2mf_ros.io.decode import LAYOUTS, BitDepth, decode_compressed, decode_raw

RED_BGR = np.full((32, 32, 3), (0, 0, 255), np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def packed(suffix, pixels):
    return cv2.imencode(suffix, pixels)[1].tobytes()


@pytest.mark.parametrize(
    ("encoding", "data", "height", "width", "step", "rgb"),
    [
        ("bgra8", [10, 20, 30, 255], 1, 1, 4, (30, 20, 10)),
        ("yuv422", [90, 81, 240, 81], 1, 2, 4, (254, 0, 0)),
        ("uyvy", [90, 81, 240, 81], 1, 2, 4, (254, 0, 0)),
        ("yuv422_yuy2", [81, 90, 81, 240], 1, 2, 4, (254, 0, 0)),
        ("yuyv", [81, 90, 81, 240], 1, 2, 4, (254, 0, 0)),
        ("nv12", [81, 81, 81, 81, 90, 240], 2, 2, 2, (254, 0, 0)),
        ("nv21", [81, 81, 81, 81, 240, 90], 2, 2, 2, (254, 0, 0)),
    ],
)
def test_known_pixels(encoding, data, height, width, step, rgb):
    assert np.abs(decode_raw(bytes(data), height, width, step, encoding).astype(int) - rgb).max() <= 2


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer(pattern, bits):
    mosaic = np.tile(np.array([{"r": 200, "g": 100, "b": 50}[c] for c in pattern]).reshape(2, 2), (4, 4))
    mosaic = (mosaic * (257 if bits == 16 else 1)).astype(f"uint{bits}")
    name = f"bayer_{pattern}{bits}"
    assert (decode_raw(mosaic.tobytes(), 8, 8, bits, name)[2:-2, 2:-2] == (200, 100, 50)).all()
    assert (decode_compressed(packed(".png", mosaic), f"{name}; png compressed ")[2:-2, 2:-2] == (200, 100, 50)).all()


@pytest.mark.parametrize("encoding", LAYOUTS)
def test_padding_changes_nothing(encoding):
    layout = LAYOUTS[encoding]
    rows = NOISE.reshape(48, -1)[: 9 if encoding.startswith("nv") else 6, : 8 * layout.channels * layout.sample_bytes]
    padded = np.pad(rows, ((0, 0), (0, 3)), constant_values=9)
    clean = decode_raw(rows.tobytes(), 6, 8, rows.shape[1], encoding)
    assert clean.shape == (6, 8, 3)
    assert np.array_equal(decode_raw(padded.tobytes(), 6, 8, padded.shape[1], encoding), clean)


def mono16(*values):
    return np.array(values, "<u2").tobytes(), 1, len(values), 2 * len(values), "mono16"


def test_sixteen_bits_in_either_order():
    assert decode_raw(b"\x80\x00", 1, 1, 2, "mono16", big_endian=True).max() == 128


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("encoding", ["mono16", "rgb16", "bgra16", "bayer_rggb16"])
def test_the_depth_of_a_sensor_is_learnt(bits, encoding):
    channels = LAYOUTS[encoding].channels
    eight = np.dstack([NOISE, np.full((48, 64), 255, np.uint8)])[..., :channels]
    deep = np.rint(eight * ((2**bits - 1) / 255)).astype("<u2")
    deep[0, 0], deep[..., 3:] = 65535, 65535  # a frame counter in the first row, and opaque alpha
    expected = decode_raw(eight.tobytes(), 48, 64, 64 * channels, encoding.replace("16", "8"))
    assert cv2.absdiff(decode_raw(deep.tobytes(), 48, 64, 128 * channels, encoding), expected)[2:].max() <= 1


def test_a_learnt_depth_holds_in_the_dark():
    depth = BitDepth()
    assert [decode_raw(*mono16(peak), depth=depth).max() for peak in (4095, 800)] == [255, 50]


def test_a_given_depth_is_used_and_a_wrong_one_is_named(caplog, monkeypatch):
    monkeypatch.setattr(decode.log, "filters", [])
    assert decode_raw(*mono16(512), depth=BitDepth(12)).max() == 32
    assert not caplog.text
    assert decode_raw(*mono16(4095), depth=BitDepth(16)).max() == 16
    assert "bit_depth" in caplog.text
    with pytest.raises(F2MFError, match=r"bit_depth is 10.*4095"):
        decode_raw(*mono16(4095), depth=BitDepth(10))


def test_pillow_keeps_its_own_limit_on_size():
    assert Image.MAX_IMAGE_PIXELS == 1024**3 // 4 // 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((bytes(11), 2, 2, 6, "rgb8"), "11 bytes.*12"),
        ((bytes(12), 2, 2, 5, "rgb8"), "step is 5"),
        ((b"", 2, 0, 0, "rgb8"), "0x2"),
        ((bytes(4), 2, 2, 2, "rainbow"), "rainbow"),
        ((bytes(8), 2, 2, 4, "16UC1"), "depth"),
        ((bytes(16), 2, 2, 8, "32FC1"), "depth"),
        ((bytes(6), 1, 3, 6, "yuyv"), "even"),
        ((b"", 2, 8193, 8193, "mono8"), "8192"),
    ],
)
def test_bad_raw_frames_are_refused_with_the_cause(arguments, words):
    with pytest.raises(F2MFError, match=words):
        decode_raw(*arguments)


@pytest.mark.parametrize("format", ["jpeg", "", "jpg", "rgb8; jpeg compressed bgr8", "bgr8; jpeg compressed bgr8"])
def test_a_red_jpeg_is_red_whatever_its_format_says_first(format):
    assert np.abs(decode_compressed(packed(".jpg", RED_BGR), format).astype(int) - (255, 0, 0)).max() <= 2


def test_grey_jpeg_png_and_padded_jpeg():
    assert (decode_compressed(packed(".jpg", np.full((8, 8), 90, np.uint8)), "mono8; jpeg compressed ") == 90).all()
    assert np.array_equal(decode_compressed(packed(".png", NOISE), "png"), NOISE[..., ::-1])
    assert np.array_equal(
        decode_compressed(packed(".jpg", NOISE) + bytes(99)), decode_compressed(packed(".jpg", NOISE))
    )


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.95])
def test_a_cut_off_picture_is_refused(suffix, share):
    whole = packed(suffix, NOISE)
    with pytest.raises(F2MFError):
        decode_compressed(whole[: int(share * len(whole))])


@pytest.mark.parametrize("format", ["16UC1; compressedDepth png", "32FC1; compressedDepth", "16UC1; png compressed "])
def test_compressed_depth_is_refused(format):
    with pytest.raises(F2MFError, match="depth"):
        decode_compressed(packed(".png", np.ones((4, 4), np.uint16)), format)


def test_a_huge_declared_size_is_refused_from_the_header():
    png, jpeg = bytearray(packed(".png", NOISE)), bytearray(packed(".jpg", NOISE))
    png[16:24] = struct.pack(">II", 60000, 60000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    start = jpeg.index(b"\xff\xc0") + 5
    jpeg[start : start + 4] = struct.pack(">HH", 60000, 60000)
    for data in (png, jpeg):
        with pytest.raises(F2MFError, match=r"too large.*8192"):
            decode_compressed(data)


@settings(max_examples=400)
@given(
    st.binary(max_size=64),
    st.integers(1, 9),
    st.integers(0, 6),
    st.integers(0, 6),
    st.integers(0, 50),
    st.sampled_from([*LAYOUTS, "", "x"]),
    st.booleans(),
)
def test_any_raw_frame_is_a_picture_or_a_refusal(data, repeats, height, width, step, encoding, big_endian):
    with suppress(F2MFError):
        rgb = decode_raw(data * repeats, height, width, step, encoding, big_endian)
        assert (rgb.shape, rgb.dtype) == ((height, width, 3), np.uint8)


@settings(max_examples=300)
@given(st.sampled_from([".jpg", ".png", ".bmp", ".tif", ".ppm"]), st.integers(0, 700), st.binary(max_size=6))
def test_any_damaged_file_is_a_picture_or_a_refusal(suffix, position, damage):
    data = bytearray(packed(suffix, NOISE[:8, :8]))
    data[position % len(data) : position % len(data) + len(damage)] = damage
    with suppress(F2MFError):
        rgb = decode_compressed(data)
        assert (rgb.shape[2], rgb.dtype) == (3, np.uint8)
