"""Writes the requirements and constraints under which pip leaves this Python's torch, OpenCV and so on alone.

Usage: keep_installed.py VENV. It needs nothing but Python, as it runs before anything is installed.
"""

import re
import sys
import sysconfig
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

# By package: its module. Any build of these serves, under whatever name it was installed.
KEPT = {"torch": "torch", "torchvision": "torchvision", "opencv-python-headless": "cv2", "onnxruntime": "onnxruntime"}
JETSON = Path("/etc/nv_tegra_release")


def check_torch(present: set[str]) -> None:
    """pip cannot mend these cases: it would replace torch, or add a torchvision that fails to import beside it."""
    if "torch" not in present:
        if JETSON.exists():
            sys.exit("On a Jetson, install NVIDIA's torch and torchvision first: those on PyPI do not use its GPU.")
        return
    version = metadata.version("torch")
    if [int(number) for number in re.findall(r"\d+", version)[:2]] < [2, 3]:
        sys.exit(f"torch {version} is installed, but f2mf_ros needs 2.3 or later: upgrade it first.")
    if "torchvision" not in present and ("+" in version or JETSON.exists()):
        sys.exit(f"torch {version} is not PyPI's build: first install the torchvision that was built for it.")


def constraints(present: set[str]) -> list[str]:
    lines = [f"{name}=={metadata.version(name)}" for name in ("torch", "torchvision") if name in present]
    # What was compiled for NumPy 1, as cv_bridge was, works with any later 1.x but not with 2. It may have to rise:
    # Ubuntu 22.04 has 1.21.5, and ONNX Runtime needs 1.21.6.
    if find_spec("numpy") and (numpy := metadata.version("numpy")).startswith("1."):
        lines.append(f"numpy>={numpy},<2")
    return [*lines, "setuptools<80"]  # colcon's limit


def main(venv: Path) -> None:
    present = {package for package, module in KEPT.items() if find_spec(module)}
    check_torch(present)
    lines = (Path(__file__).parents[1] / "requirements.txt").read_text().splitlines()
    needed = [line for line in lines if re.split("[<>=]", line)[0] not in present]
    (venv / "requirements.txt").write_text("\n".join(needed))
    (venv / "constraints.txt").write_text("\n".join(constraints(present)))
    # If this Python is itself a virtual environment, the new one sees its packages too.
    if Path(sys.prefix).resolve() not in (Path(sys.base_prefix).resolve(), venv.resolve()):
        next(venv.glob("lib/python3*/site-packages")).joinpath("outer.pth").write_text(sysconfig.get_path("purelib"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
