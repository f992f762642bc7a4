"""Where the weights, recipes and message texts that ship with the package are."""

from importlib.resources import files
from pathlib import Path

SHARE = Path(str(files("f2mf_ros"))) / "share"
