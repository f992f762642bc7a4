"""The Fast DDS profiles that ship with the package."""

import os
from pathlib import Path

from f2mf_ros.system.resources import SHARE

# Through a symbolic link, Kilted would read a profile twice and log errors.
PROFILE = (SHARE / "config" / "fastdds.xml").resolve()
LOOPBACK_PROFILE = (SHARE / "config" / "fastdds_loopback.xml").resolve()
VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")  # up to Jazzy, and from Kilted


def users_profile() -> str:
    return next(filter(None, map(os.environ.get, VARIABLES)), "")


def variable() -> str:
    """The one that the sourced ROS reads. The releases' names are alphabetical."""
    return VARIABLES[os.environ.get("ROS_DISTRO", "") >= "kilted"]


def _choose(profile: Path) -> None:
    os.environ.pop(VARIABLES[0], None)  # Kilted warns of it.
    os.environ.update(dict.fromkeys((variable(), VARIABLES[1]), str(profile)))


def use_our_profile() -> None:
    """Unless the user has one. With ROS_LOCALHOST_ONLY, our UDP transport would undo that setting."""
    if not users_profile() and os.environ.get("ROS_LOCALHOST_ONLY") != "1":
        _choose(PROFILE)


def isolate() -> None:
    """Keeps this process and its children off the network, and out of the domain of any running system."""
    _choose(LOOPBACK_PROFILE)
    os.environ.update(ROS_DOMAIN_ID=str(60 + os.getpid() % 40), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    for name in ("ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS"):
        os.environ.pop(name, None)
