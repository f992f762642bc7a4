"""Running the networks on a stream of frames, with no ROS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from f2mf_ros.frame import Camera

if TYPE_CHECKING:
    from f2mf_ros.runtime.engine import Engine
    from f2mf_ros.runtime.flow import FlowEstimator
    from f2mf_ros.runtime.pipeline import Pipeline
    from f2mf_ros.runtime.results import Forecast, Result
    from f2mf_ros.runtime.segmenters import Preprocessing

__all__ = ["Camera", "Engine", "FlowEstimator", "Forecast", "Pipeline", "Preprocessing", "Result"]

_MODULES = {
    "Engine": "engine",
    "FlowEstimator": "flow",
    "Forecast": "results",
    "Pipeline": "pipeline",
    "Preprocessing": "segmenters",
    "Result": "results",
}


def __getattr__(name: str) -> Any:
    """Imports torch only for those who use it: the player and the history do not."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
