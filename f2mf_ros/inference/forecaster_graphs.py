"""The forecasters' graphs. `times` holds the ages of the history's frames and then the horizons, in seconds."""

from collections.abc import Callable

from torch import Tensor, nn

from f2mf_ros.inference.graphs import Graph
from f2mf_ros.models.forecasting.forecaster import Forecaster
from f2mf_ros.models.forecasting.fusion import FusionForecaster
from f2mf_ros.models.forecasting.motion import MotionForecaster
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.ops.grids import cells_per_unit
from f2mf_ros.ops.lucas_kanade import measure_flow


class MotionGraph(Graph):
    """Measures the flow from each of 1xTx1xHxW grey pictures to the one before."""

    name, inputs, outputs = "motion", ("grey",), ("steps",)

    def __init__(self, measure: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._measure, self.variant = measure, measure.__name__
        self.suits_openvino = measure is measure_flow

    def forward(self, grey: Tensor) -> tuple[Tensor, ...]:
        return (self._measure(grey[:, :, 0]),)


class ForecasterGraph(Graph):
    """Its inputs are those that this forecaster reads."""

    name = "forecaster"

    def __init__(self, forecaster: Forecaster, decoder: nn.Module, classes: int, slots: tuple[int, ...]) -> None:
        super().__init__()
        self.forecaster, self.decoder, self.classes = forecaster, decoder, classes
        self.slots, self.variant = slots, str(slots)
        self.suits_openvino = isinstance(forecaster, FusionForecaster)
        self.inputs = ("times", *forecaster.reads, *["steps"] * bool(forecaster.measure_motion))
        self.outputs = ("future_logits", "calibration" if forecaster.calibrates else "confidence", "flow", "novelty")

    def _decode(self, features: Tensor) -> Tensor:
        return self.decoder(features)[:, : self.classes]  # A further channel is the ego vehicle's.

    def forward(self, times: Tensor, features: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
        ages, horizons = times[None].split([len(self.forecaster.config.history), len(self.slots)], 1)
        given = dict(zip(self.inputs[2:], others, strict=True))
        history = Encoded(
            features.float(), given.get("logits", features)[:, :, : self.classes], given.get("grey", features)
        )
        future = self.forecaster(history, ages, horizons, self.slots, self._decode, given.get("steps"))
        trust = future.calibration if self.forecaster.calibrates else future.confidence
        return future.logits, trust, future.flow, future.novelty


class MotionForecasterGraph(Graph):
    """The flow and its expected error are in cells of their own grid."""

    name, inputs, outputs = "motion_forecaster", ("times", "steps", "foreground"), ("flow", "flow_error")
    suits_openvino = True

    def __init__(self, forecaster: MotionForecaster) -> None:
        super().__init__()
        self.forecaster = forecaster

    def forward(self, times: Tensor, steps: Tensor, foreground: Tensor) -> tuple[Tensor, ...]:
        frames = len(self.forecaster.config.history)
        moved, error = self.forecaster(steps, times[None, :frames], times[None, frames:], foreground)
        return moved.flow * cells_per_unit(moved.flow), error
