"""cv_bridge is what users read images with, so it is the reference. It runs under the system's Python."""

import json
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from f2mf_ros.io.decode import LAYOUTS, decode_raw
from f2mf_ros.io.messages import Filler

SCRIPT = """
import json, sys
from cv_bridge import CvBridge
from sensor_msgs.msg import Image
results = []
for fields, wanted in json.load(sys.stdin):
    fields["data"] = bytes(fields["data"])
    results.append(CvBridge().imgmsg_to_cv2(Image(**fields), wanted).tolist())
json.dump(results, sys.stdout)
"""
NOT_IN_EVERY_RELEASE = ("nv", "yuyv", "uyvy", "yuv422_yuy2", "8uc", "16uc")


def through_cv_bridge(jobs):
    def run(script, text=""):
        return subprocess.run(
            ["/usr/bin/python3", "-c", script], input=text, capture_output=True, text=True, env={}, cwd="/"
        )

    if run("import cv_bridge, sensor_msgs").returncode:
        pytest.skip("the system's Python has no cv_bridge")
    done = run(SCRIPT, json.dumps(jobs))
    assert not done.returncode, done.stderr
    return list(map(np.array, json.loads(done.stdout)))


def test_every_encoding_decodes_to_cv_bridge_s_pixels():
    rng, messages = np.random.default_rng(0), []
    for name, layout in LAYOUTS.items():
        if not name.startswith(NOT_IN_EVERY_RELEASE):
            step = 8 * layout.channels * layout.sample_bytes
            messages.append(
                {
                    "data": rng.integers(0, 256, 6 * step).tolist(),
                    "height": 6,
                    "width": 8,
                    "step": step,
                    "encoding": name,
                }
            )
    assert len(messages) == 19
    for message, reference in zip(
        messages, through_cv_bridge([(message, "rgb8") for message in messages]), strict=True
    ):
        assert np.array_equal(decode_raw(**{**message, "data": bytes(message["data"])}), reference), message["encoding"]


def test_cv_bridge_reads_every_kind_of_image_that_we_publish():
    values = np.arange(72).reshape(4, 6, 3)
    pictures = [values.astype(np.uint8), values.astype(np.uint8)[..., 0], values[..., :2].astype(np.float32) / 4]
    fill = Filler(lambda kind, header, **fields: SimpleNamespace(**fields), np.ndarray.tolist)
    read = through_cv_bridge([(vars(fill.image(None, picture)), "passthrough") for picture in pictures])
    assert all(np.array_equal(ours, theirs) for ours, theirs in zip(pictures, read, strict=True))
