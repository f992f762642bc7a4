import os
from importlib.util import find_spec
from itertools import count

import pytest

from f2mf_ros.system.dds import isolate

# Without ROS, the rest of the tests still run.
collect_ignore_glob = [] if find_spec("rclpy") else ["test_*.py"]
isolate()  # before any test's module imports rclpy
NUMBERS = count()


@pytest.fixture(scope="session")
def ros():
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture
def probe(ros):
    from support.ros import Probe

    probe = Probe(f"/test{os.getpid()}_{next(NUMBERS)}")
    yield probe
    probe.close()
