"""Writes the requirements and constraints under which pip leaves this Python's torch, NumPy, OpenCV and so on alone."""

import re
import sys
import sysconfig
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

KEPT = {
    "numpy": "numpy",
    "torch": "torch",
    "torchvision": "torchvision",
    "opencv-python-headless": "cv2",
    "onnxruntime": "onnxruntime",
}

venv = Path(sys.argv[1])
present = {package for package, module in KEPT.items() if find_spec(module)}
lines = (Path(__file__).parents[1] / "requirements.txt").read_text().split()
(venv / "requirements.txt").write_text("\n".join(line for line in lines if re.split("[<>=]", line)[0] not in present))
# Any build of these serves, under whatever name, and nothing else asks pip for them.
pinned = present - {"opencv-python-headless", "onnxruntime"}
constraints = [f"{package}=={metadata.version(package)}" for package in pinned]
(venv / "constraints.txt").write_text("\n".join([*constraints, "setuptools<80"]))  # colcon's limit
# If this Python is itself a virtual environment, the new one sees its packages too.
if Path(sys.prefix).resolve() not in (Path(sys.base_prefix).resolve(), venv.resolve()):
    next(venv.glob("lib/python3*/site-packages")).joinpath("outer.pth").write_text(sysconfig.get_path("purelib"))
