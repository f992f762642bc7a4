"""Future semantic maps and flow from a vehicle's camera."""

import os
import sys
from pkgutil import extend_path

# In a checkout this folder hides the built package, which holds the generated `f2mf_ros.msg`.
__path__ = extend_path(__path__, __name__)

# After each operation torch's threads spin for about 6 ms, on the cores that ONNX Runtime and OpenCV then need.
# This shortens that. If it comes too late, `inference.cpu.free_cores` takes over.
TORCH_CAME_FIRST = "torch" in sys.modules
os.environ.setdefault("GOMP_SPINCOUNT", "20000")

# Nothing leaves the machine. Each library reads its switch when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
