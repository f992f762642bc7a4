"""`f2mf explain`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from f2mf_ros.cli import options as o
from f2mf_ros.errors import F2MFError
from f2mf_ros.system.files import write_whole


def explain(
    source: o.Source,
    at: Annotated[float, Option(min=0, help="Seconds since the source's first frame, as in the report.")],
    pixel: Annotated[tuple[int, int], Option(help="X and Y in the forecast, from the top left.")],
    horizon: Annotated[float, Option(help="Seconds ahead.")] = 0.54,
    out: Annotated[Path, Option(help="A .png or .jpg picture.")] = Path("explanation.png"),
    weights: o.Weights = "default",
    device: o.Device = "auto",
    topic: o.Topic = "",
    fps: o.Fps = 0,
    encoding: o.Encoding = "",
    bit_depth: o.BitDepth = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Draw which pixels of the past frames decided one pixel's forecast."""
    import cv2

    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.io.sources import open_source

    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise F2MFError(f"--out must end in .png or .jpg, not {out.name}")
    o.check_output(out, (source, weights), overwrite)
    frames = open_source(source, ReadOptions(topic, fps, encoding, bit_depth))

    from f2mf_ros.evaluation import explain as figure
    from f2mf_ros.models.weights import load_weights
    from f2mf_ros.runtime.pipeline import Pipeline

    if weights == "large":
        raise F2MFError("large's maps are only moved along the flow, so there is nothing to explain: use other weights")
    pipeline, loaded = Pipeline([horizon], device, weights, fast=False), load_weights(weights)
    history = figure.history_at(frames, at, pipeline)
    explanation = figure.explain(loaded, pipeline.engine.device, history, horizon, pixel)
    picture = figure.draw(explanation, loaded.classes.names, loaded.classes.colors)
    write_whole(out, cv2.imencode(out.suffix.lower(), picture[..., ::-1])[1].tobytes())
    shares = explanation.deciding.sum((1, 2)) / max(1, explanation.deciding.sum())
    print(
        f"wrote {out}: {loaded.classes.names[explanation.label]}, {explanation.probability:.0%}; "
        f"the deciding pixels by frame, oldest first: {', '.join(f'{share:.0%}' for share in shares)}"
    )
