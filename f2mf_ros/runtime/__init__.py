"""Running the networks on a stream of frames, with no ROS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from f2mf_ros.runtime.flow import FlowEstimator
    from f2mf_ros.runtime.pipeline import Forecast, Pipeline, Result

__all__ = ["FlowEstimator", "Forecast", "Pipeline", "Result"]


def __getattr__(name: str) -> Any:
    """Imports torch only for those who use it: the player and the history do not."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'flow' if name == 'FlowEstimator' else 'pipeline'}"), name)
