"""The parts of a frame's way that a back end runs whole: tensors in, a tuple of tensors out."""

from torch import Tensor, nn

from f2mf_ros.models.forecasting.forecaster import Forecaster
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.ops.motion import measure_motion


class Graph(nn.Module):
    """The names are those in exported files."""

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    variant = ""  # what, besides the weights and the inputs' shapes, decides the graph


class SegmenterGraph(Graph):
    name, inputs, outputs = "segmenter", ("image",), Encoded._fields

    def __init__(self, segmenter: nn.Module) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.segmenter(image))


class MotionGraph(Graph):
    name, inputs, outputs = "motion", ("grey",), ("steps",)

    def forward(self, grey: Tensor) -> tuple[Tensor, ...]:
        return (measure_motion(grey[:, :, 0]),)


class ForecasterGraph(Graph):
    """A forecaster with no detail path takes only the first two inputs."""

    name, outputs = "forecaster", ("future_logits", "confidence", "flow", "novelty")
    inputs = ("times", "features", "logits", "grey", "steps")

    def __init__(self, forecaster: Forecaster, decoder: nn.Module, slots: tuple[int, ...]) -> None:
        super().__init__()
        self.forecaster, self.decoder, self.slots, self.variant = forecaster, decoder, slots, str(slots)

    def forward(self, times: Tensor, features: Tensor, *detail: Tensor) -> tuple[Tensor, ...]:
        ages, horizons = times[None].split([len(self.forecaster.config.history), len(self.slots)], 1)
        logits, grey, steps = detail or (features,) * 3  # never read
        history = Encoded(features.float(), logits, grey)
        future = self.forecaster(history, ages, horizons, self.slots, self.decoder, steps)
        return future.logits, future.confidence, future.flow, future.novelty


class FlowGraph(Graph):
    name, inputs, outputs = "flow", ("first", "second"), ("flow",)

    def __init__(self, network: nn.Module, **options: bool) -> None:
        super().__init__()
        self.network, self._options, self.variant = network, options, str(options)

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, ...]:
        return (self.network(first, second, **self._options).flows[0],)
