"""The command line, run in this process."""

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
