"""`f2mf doctor`."""

import os
import platform
import shutil
from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

from typer import Exit, Option

from f2mf_ros.cli.options import Device, Weights
from f2mf_ros.errors import F2MFError
from f2mf_ros.system.dds import FAST_DDS, PROFILE, users_profile, variable

SHARED_MEMORY_MB = 256  # a 64 MB segment each for the camera driver, our nodes and RViz


class Advice(NamedTuple):
    """Works, but could be better."""

    text: str


Finding = str | Advice


def _python() -> Finding:
    return f"{platform.python_version()} on {platform.machine()}"


def _torch() -> Finding:
    try:
        import torch
        import torchvision

        torch.zeros(1).numpy()
    except (ImportError, RuntimeError) as error:
        raise F2MFError(
            f"{error}: install a torch and torchvision that match each other and NumPy, or run `make setup`"
        ) from error
    return f"torch {torch.__version__}, torchvision {torchvision.__version__}"


def _cuda(device: str) -> Finding:
    from f2mf_ros.system.device import choose_device, describe_device

    try:
        return describe_device(choose_device(device if device.startswith("cuda") else "cuda"))
    except F2MFError:
        if device.startswith("cuda"):
            raise
        return Advice(
            "no usable GPU, so the CPU runs the networks; if there is one, "
            "check `nvidia-smi` and that torch is a CUDA build"
        )


def _weights(weights: str, device: str) -> Finding:
    from f2mf_ros.runtime.engine import Engine

    engine = Engine(weights, device)
    text = f"{weights}: {len(engine.classes)} classes, on {engine.description}"
    return Advice(f"{text}; a faster path failed its check: update torch and the driver") if engine.demoted else text


def _ros(needed: bool) -> Finding:
    try:
        from f2mf_ros.nodes.doctor import describe_ros
    except ImportError as error:
        text = f"{error}: for the nodes, source the workspace's install/setup.bash, or .venv/env.sh after `make setup`"
        if needed:
            raise F2MFError(text) from error
        return Advice(text)
    return describe_ros()


def _dds() -> Finding:
    if "fastrtps" not in os.environ.get("RMW_IMPLEMENTATION", FAST_DDS):
        return Advice(
            f"our profile is for Fast DDS, not {os.environ['RMW_IMPLEMENTATION']}: tune that for large images"
        )
    if not (profile := users_profile()):
        return Advice(f"the camera driver may lose large frames: start it with {variable()}={PROFILE}")
    if not os.path.isfile(profile):
        raise F2MFError(f"the profile {profile} does not exist: set {variable()}={PROFILE}")
    if (free := shutil.disk_usage("/dev/shm").free >> 20) < SHARED_MEMORY_MB:
        return Advice(f"/dev/shm has only {free} MB free: run a container with --ipc=host or --shm-size=1g")
    return profile


def _camera(topic: str) -> Finding:
    _ros(needed=True)
    from f2mf_ros.nodes.doctor import describe_camera

    return describe_camera(topic)


def doctor(
    topic: Annotated[str, Option(help="Also listen to this camera topic for a few seconds.")] = "",
    weights: Weights = "default",
    device: Device = "auto",
) -> None:
    """Check this machine, and say how to mend what is wrong. Exits with 1 if something is."""
    checks: dict[str, Callable[[], Finding]] = {
        "Python": _python,
        "torch": _torch,
        "CUDA": partial(_cuda, device),
        "weights": partial(_weights, weights, device),
        "ROS": partial(_ros, needed=False),
        "DDS": _dds,
    }
    if topic:
        checks["camera"] = partial(_camera, topic)
    failed = False
    for name, check in checks.items():
        try:
            finding = check()
            verdict, text = ("note", finding.text) if isinstance(finding, Advice) else ("ok", finding)
        except Exception as error:  # A broken installation can raise anything, and the other checks still count.
            verdict, text, failed = "FAIL", str(error).partition("\n")[0], True
        print(f"{verdict:5}{name:9}{text}", flush=True)
    raise Exit(int(failed))
