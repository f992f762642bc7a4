"""The command line, run in this process or under torchrun."""

import os
import socket
import subprocess
import sys
from unittest.mock import patch

import pytest

from f2mf_ros.cli.main import main


def f2mf(*arguments):
    """Returns None on success, and otherwise the exit status or the one-line error."""
    with patch.object(sys, "argv", ["f2mf", *map(str, arguments)]), pytest.raises(SystemExit) as stopped:
        main()
    assert "\n" not in str(stopped.value.code)
    return stopped.value.code or None


def torchrun(*arguments):
    """Two processes that meet on the loopback interface."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    return subprocess.run(
        [*launcher, f"--master-port={port}", *map(str, arguments)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )
