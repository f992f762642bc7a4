"""`f2mf export`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from f2mf_ros.cli import options as o
from f2mf_ros.system.files import staged

if TYPE_CHECKING:
    from torch import Tensor

    from f2mf_ros.inference.graphs import Graph

# Each graph with examples of its inputs, and what export.json says of them.
Parts = tuple[list[tuple["Graph", list["Tensor"]]], dict[str, Any]]


def _whole(weights: str, flow_weights: str, size: tuple[int, int], horizons: Sequence[float]) -> Parts:
    import torch

    from f2mf_ros.inference.forecaster_graphs import ForecasterGraph, MotionGraph
    from f2mf_ros.inference.graphs import FlowGraph, SegmenterGraph
    from f2mf_ros.models.flow.weights import load_flow_network
    from f2mf_ros.models.sizing import working_size
    from f2mf_ros.models.weights import load_weights
    from f2mf_ros.runtime.flow import flow_size

    loaded, (flow_network, _) = load_weights(weights), load_flow_network(flow_weights)
    config, segmenter = loaded.forecaster.config, loaded.segmenter
    image = torch.zeros(1, 3, *working_size(*size, segmenter.config.pixels))
    given = {name: torch.stack([x] * len(config.history), 1) for name, x in segmenter(image)._asdict().items()}
    given["times"] = torch.tensor([*config.history, *horizons])
    graphs: list[tuple[Graph, list[Tensor]]] = [(SegmenterGraph(segmenter), [image])]
    if loaded.forecaster.measure_motion:
        motion = MotionGraph(loaded.forecaster.measure_motion)
        (given["steps"],) = motion(given["grey"])
        graphs.append((motion, [given["grey"]]))
    slots = config.networks_for(horizons)
    forecaster = ForecasterGraph(loaded.forecaster, segmenter.decoder, len(loaded.classes), slots)
    graphs.append((forecaster, [given[name] for name in forecaster.inputs]))
    graphs.append((FlowGraph(flow_network), [torch.zeros(1, 3, *flow_size(*size, flow_network.config.pixels))] * 2))
    return graphs, {"classes": loaded.classes.names, "history": config.history}


def _motion_only(size: tuple[int, int], horizons: Sequence[float]) -> Parts:
    import torch

    from f2mf_ros.inference.forecaster_graphs import MotionForecasterGraph, MotionGraph
    from f2mf_ros.models.forecasting.weights import load_motion_forecaster
    from f2mf_ros.models.sizing import working_size
    from f2mf_ros.ops.lucas_kanade import measure_flow

    model, _ = load_motion_forecaster()
    config, motion = model.config, MotionGraph(measure_flow)
    config.networks_for(horizons)
    height, width = working_size(*size, config.pixels)
    grey = torch.zeros(1, len(config.history), 1, height // 2, width // 2)
    (steps,) = motion(grey)
    inputs = [torch.tensor([*config.history, *horizons]), steps, torch.zeros(1, 1, *steps.shape[-2:])]
    return [(motion, [grey]), (MotionForecasterGraph(model), inputs)], {"history": config.history}


def export(
    out: Annotated[Path, Option(help="The folder for the ONNX files.")],
    size: o.Size = "1280x720",
    horizons: o.Horizons = None,
    weights: o.Weights = "default",
    flow_weights: o.FlowWeights = "default",
    motion_only: Annotated[
        bool, Option("--motion-only", help="Write only the motion forecaster, for use with your own segmenter.")
    ] = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Write the networks as ONNX files, for one camera size."""
    camera_size = o.parse_size(size)
    o.check_output(out, (weights, flow_weights), overwrite)

    from f2mf_ros.inference import engines
    from f2mf_ros.inference.fast import optimise
    from f2mf_ros.runtime.pipeline import HORIZONS

    wanted = horizons or HORIZONS
    graphs, about = (
        _motion_only(camera_size, wanted) if motion_only else _whole(weights, flow_weights, camera_size, wanted)
    )
    with staged(out) as draft:
        draft.mkdir()
        for graph, inputs in graphs:
            shapes = tuple(tuple(tensor.shape) for tensor in inputs)
            (draft / f"{graph.name}.onnx").write_bytes(engines.export(optimise(graph, half=False), shapes))
        (draft / "export.json").write_text(json.dumps(about | {"horizons": wanted}, indent=2))
    print(f"wrote {out}: {', '.join(f'{graph.name}.onnx' for graph, _ in graphs)}")
