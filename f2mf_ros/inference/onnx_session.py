"""Sessions of ONNX Runtime. It is imported only here and only when used, since on a Jetson that alone can abort.

Run as a program, this file builds a TensorRT engine, and needs no torch. See `onnx_backend.OnnxRuntime.build`.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from f2mf_ros.errors import F2MFError

TENSORRT, CUDA, CPU = "TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"


def new_session(model: Path, provider: str, gpu: int | None, threads: int) -> Any:
    """On `provider`, or an error. TensorRT keeps its engines beside the model."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case it was imported before this package had set its switch
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores between runs.
    engines = {"trt_fp16_enable": True, "trt_engine_cache_enable": True, "trt_engine_cache_path": str(model.parent)}
    settings = {TENSORRT: {"device_id": gpu, **engines}, CUDA: {"device_id": gpu}, CPU: {}}
    names = list(settings)[list(settings).index(provider) :]  # Each takes the operators that the one before lacks.
    if provider in onnxruntime.get_available_providers():
        session = onnxruntime.InferenceSession(str(model), options, [(name, settings[name]) for name in names])
        # A build lists a provider even if its libraries are missing. The session then has the next, on the first GPU.
        if session.get_providers()[0] == provider:
            session.disable_fallback()
            return session
    raise F2MFError(f"ONNX Runtime cannot use its {provider}: install onnxruntime-gpu and the libraries that it needs")


if __name__ == "__main__":
    built = new_session(Path(sys.argv[1]), TENSORRT, int(sys.argv[2]), 1)
    built.run(None, {given.name: np.ones(given.shape, np.float32) for given in built.get_inputs()})
