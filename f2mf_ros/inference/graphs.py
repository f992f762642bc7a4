"""The parts of a frame's way that a back end runs whole: tensors in, a tuple of tensors out."""

from torch import Tensor, nn

from f2mf_ros.models.segmentation.swiftnet import Encoded


class Graph(nn.Module):
    """The names are those in exported files."""

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    variant = ""  # what, besides the weights and the inputs' shapes, decides the graph
    suits_openvino = False  # whether, on a CPU, it is faster there in fp32 than in torch


class SegmenterGraph(Graph):
    name, inputs, outputs = "segmenter", ("image",), Encoded._fields

    def __init__(self, segmenter: nn.Module) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.segmenter(image))


class FlowGraph(Graph):
    name, inputs, outputs = "flow", ("first", "second"), ("flow",)

    def __init__(self, network: nn.Module, **options: bool) -> None:
        super().__init__()
        self.network, self._options, self.variant = network, options, str(options)

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, ...]:
        return (self.network(first, second, **self._options).flows[0],)
