import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).parent


@pytest.mark.skipif(torch.cuda.is_available(), reason="the CUDA tests run on the real GPU")
@pytest.mark.skipif(not hasattr(torch._C, "_ensureCUDADeviceGuardSet"), reason="this torch cannot pretend")
def test_the_cuda_tests_pass_on_a_pretend_gpu():
    script = "import sys, pytest, support.pretend_cuda as gpu; gpu.install(); sys.exit(pytest.main(sys.argv[1:]))"
    paths = os.pathsep.join([str(HERE.parent), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", script, "-q", "-p", "no:cacheprovider", HERE / "test_cuda.py"]
    run = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "skipped" not in run.stdout
