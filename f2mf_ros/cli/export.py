"""`f2mf export`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from f2mf_ros.cli import options as o
from f2mf_ros.system.files import staged


def export(
    out: Annotated[Path, Option(help="The folder for the ONNX files.")],
    size: o.Size = "1280x720",
    horizons: o.Horizons = None,
    weights: o.Weights = "default",
    flow_weights: o.FlowWeights = "default",
    overwrite: o.Overwrite = False,
) -> None:
    """Write the networks as ONNX files, for one camera size."""
    height, width = o.parse_size(size)
    o.check_output(out, (weights, flow_weights), overwrite)

    import torch

    from f2mf_ros.inference import forecaster_graphs, graphs, onnx_backend
    from f2mf_ros.inference.fast import optimise
    from f2mf_ros.models.flow.weights import load_flow_network
    from f2mf_ros.models.sizing import working_size
    from f2mf_ros.models.weights import load_weights
    from f2mf_ros.runtime.flow import flow_size
    from f2mf_ros.runtime.pipeline import HORIZONS

    loaded, (network, _), wanted = load_weights(weights), load_flow_network(flow_weights), horizons or HORIZONS
    config, segmenter = loaded.forecaster.config, loaded.segmenter
    forecaster = forecaster_graphs.ForecasterGraph(
        loaded.forecaster, segmenter.decoder, len(loaded.classes), config.networks_for(wanted)
    )
    image = torch.zeros(1, 3, *working_size(height, width, segmenter.config.pixels))
    given = {name: torch.stack([x] * len(config.history), 1) for name, x in segmenter(image)._asdict().items()}
    given["times"] = torch.tensor([*config.history, *wanted])
    pair = [torch.zeros(1, 3, *flow_size(height, width, network.config.pixels))] * 2
    parts: list[tuple[graphs.Graph, list[torch.Tensor]]] = [(graphs.SegmenterGraph(segmenter), [image])]
    if loaded.forecaster.measure_motion:
        motion = forecaster_graphs.MotionGraph(loaded.forecaster.measure_motion)
        (given["steps"],) = motion(given["grey"])
        parts.append((motion, [given["grey"]]))
    parts.append((forecaster, [given[name] for name in forecaster.inputs]))
    parts.append((graphs.FlowGraph(network), pair))

    about = {"classes": loaded.classes.names, "history": config.history, "horizons": wanted}
    with staged(out) as draft:
        draft.mkdir()
        for graph, inputs in parts:
            shapes = tuple(tuple(tensor.shape) for tensor in inputs)
            (draft / f"{graph.name}.onnx").write_bytes(onnx_backend.export(optimise(graph, half=False), shapes))
        (draft / "export.json").write_text(json.dumps(about, indent=2))
    print(f"wrote {out}: {', '.join(f'{graph.name}.onnx' for graph, _ in parts)}")
