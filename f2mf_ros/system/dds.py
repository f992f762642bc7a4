"""The environment that ROS and Fast DDS read when they start."""

import os
import sys
import tempfile
from pathlib import Path

from f2mf_ros.errors import F2MFError
from f2mf_ros.system.resources import SHARE

# Through a symbolic link, Kilted would read a profile twice and log errors.
PROFILE = (SHARE / "config" / "fastdds.xml").resolve()
LOOPBACK_PROFILE = (SHARE / "config" / "fastdds_loopback.xml").resolve()
VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")  # up to Jazzy, and from Kilted
FAST_DDS = "rmw_fastrtps_cpp"
SPARE_DOMAINS = range(60, 100)  # far from the usual low ids, and below 102, whose ports Linux may hand out


def users_profile() -> str:
    return next(filter(None, map(os.environ.get, VARIABLES)), "")


def variable() -> str:
    """The one that the sourced ROS reads. The releases' names are alphabetical."""
    return VARIABLES[os.environ.get("ROS_DISTRO", "") >= "kilted"]


def _choose(profile: Path) -> None:
    os.environ.pop(VARIABLES[0], None)  # Kilted warns of it.
    os.environ.update(dict.fromkeys((variable(), VARIABLES[1]), str(profile)))


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _find_log_folder() -> None:
    """rcl refuses to start without one, and a car's home folder is often read-only."""
    if chosen := os.environ.get("ROS_LOG_DIR"):
        if not _is_writable(Path(chosen).expanduser()):
            raise F2MFError(f"ROS cannot write its log to {chosen}: set ROS_LOG_DIR to a folder that is writable")
    elif not _is_writable(usual := Path(os.path.expanduser(os.environ.get("ROS_HOME") or "~/.ros"), "log")):
        os.environ["ROS_LOG_DIR"] = tempfile.mkdtemp(prefix="ros-log-")
        print(f"{usual} is not writable, so ROS_LOG_DIR is {os.environ['ROS_LOG_DIR']}", file=sys.stderr)


def prepare_ros() -> None:
    """Call before rclpy.init."""
    # With ROS_LOCALHOST_ONLY, our UDP transport would undo that setting.
    if not users_profile() and os.environ.get("ROS_LOCALHOST_ONLY") != "1":
        _choose(PROFILE)
    # A Discovery Server tells a plain client only of topics that it already uses, but we look at a camera's type first.
    if os.environ.get("ROS_DISCOVERY_SERVER"):
        os.environ["ROS_SUPER_CLIENT"] = "TRUE"
    _find_log_folder()


def isolate() -> None:
    """Keeps this process and its children off the network, and out of the domain of any running system.

    They run on Fast DDS whatever the user's middleware is, since the profile confines no other. ROS loads the
    middleware with rclpy, so this must come before that import.
    """
    if "rclpy._rclpy_pybind11" in sys.modules and os.environ.get("RMW_IMPLEMENTATION", FAST_DDS) != FAST_DDS:
        raise RuntimeError("rclpy was imported before isolate(), with another middleware")
    _choose(LOOPBACK_PROFILE)
    domain = SPARE_DOMAINS[os.getpid() % len(SPARE_DOMAINS)]
    os.environ.update(RMW_IMPLEMENTATION=FAST_DDS, ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    for name in ("ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS", "ROS2_EASY_MODE"):
        os.environ.pop(name, None)
    _find_log_folder()
