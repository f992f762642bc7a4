import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from f2mf_ros.classes import CAMVID
from f2mf_ros.msg import Forecast
from f2mf_ros.nodes.outputs import FILL
from support.ros import until

EXAMPLE = Path(__file__).parents[2] / "examples" / "pedestrian_warning.py"
# Where ROS has no cv_bridge, Debian's serves.
WITH_CV_BRIDGE = "import sys; sys.path.append('/usr/lib/python3/dist-packages'); import cv_bridge"


def pedestrian_at(column):
    labels = np.full((90, 160), 3, np.uint8)
    labels[60:75, column : column + 5] = CAMVID.names.index("pedestrian")
    maps = SimpleNamespace(labels=labels, confidence=np.full_like(labels, 200), target_stamp=0, history_stamps=())
    return FILL.forecast(FILL.header(0, "camera"), maps, CAMVID.names)


def test_it_warns_only_of_a_pedestrian_in_the_corridor(probe):
    if b"Traceback" in subprocess.run([sys.executable, "-c", WITH_CV_BRIDGE], capture_output=True).stderr:
        pytest.skip("there is no cv_bridge that was built for this NumPy")
    script = f"{WITH_CV_BRIDGE}, runpy; runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')"
    example = probe.run(sys.executable, "-c", script, "--ros-args", "-r", f"__ns:={probe.get_namespace()}")
    publisher, expired = probe.create_publisher(Forecast, "forecast", 1), pedestrian_at(78)
    expired.expired = True
    until(lambda: publisher.publish(expired) or "expired" in example.log)
    publisher.publish(pedestrian_at(2))
    time.sleep(0.5)
    assert "pedestrian is forecast" not in example.log
    assert until(lambda: publisher.publish(pedestrian_at(78)) or "pedestrian is forecast" in example.log)
