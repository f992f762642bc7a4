"""The forecasters that a checkpoint or a recipe can describe. The names of its settings tell which one it is."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, RootModel, Tag

from f2mf_ros.models.forecasting.detail import DetailConfig
from f2mf_ros.models.forecasting.f2mf import F2MFConfig
from f2mf_ros.models.forecasting.fusion import FusionConfig


def _without_unused_detail(settings: Any) -> Any:
    """Checkpoints of the paper's model from release 0.2 say `detail_width: 0`."""
    if isinstance(settings, dict) and settings.get("detail_width") == 0:
        return {name: value for name, value in settings.items() if name != "detail_width"}
    return settings


def _family(settings: Any) -> str:
    names = dict(settings)
    return "fusion" if "motion" in names else "detail" if "detail_width" in names else "paper"


AnyForecasterConfig = Annotated[
    Annotated[FusionConfig, Tag("fusion")]
    | Annotated[DetailConfig, Tag("detail")]
    | Annotated[F2MFConfig, Tag("paper")],
    Discriminator(_family),
    BeforeValidator(_without_unused_detail),
]


class Architecture(RootModel[AnyForecasterConfig]):
    """`root` is the configuration."""
