"""Running the networks on a stream of frames, with no ROS."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from f2mf_ros.runtime.pipeline import Forecast, Pipeline, Result

__all__ = ["Forecast", "Pipeline", "Result"]


def __getattr__(name: str) -> Any:
    """Imports torch only for those who use it: the player and the history do not."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from f2mf_ros.runtime import pipeline

    return getattr(pipeline, name)
