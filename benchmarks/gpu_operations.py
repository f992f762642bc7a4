"""Count a frame's GPU operations and host syncs, with no GPU: on the pretend one of the tests.

python benchmarks/gpu_operations.py [--size 1024x512] [--weights default] [--names]
"""

import sys
from collections.abc import Callable
from pathlib import Path

import typer
from tabulate import tabulate

sys.path.append(str(Path(__file__).parents[1] / "test"))

from support import pretend_cuda

WARM_UP = 7  # frames, until the history is full and every graph is captured


def main(size: str = "1024x512", weights: str = "default", names: bool = False) -> None:
    """`names` also lists the operations."""
    pretend_cuda.install()
    from f2mf_ros.cli.options import parse_size
    from f2mf_ros.datasets.synthetic.street import Street
    from f2mf_ros.runtime import FlowEstimator, Pipeline

    street, rows = Street(size=parse_size(size)), []
    pictures = [street.render(frame / 10).rgb for frame in range(WARM_UP + 1)]
    pipeline, estimate = Pipeline(device="cuda", weights=weights), FlowEstimator("cuda")
    for frame, rgb in enumerate(pictures[:-1]):
        pipeline.step(rgb, frame * 10**8)
    estimate(*pictures[:2])

    def count(name: str, work: Callable) -> object:
        pretend_cuda.operations.clear()
        pretend_cuda.syncs.clear()
        result = work()
        rows.append([name, pretend_cuda.operations.total(), pretend_cuda.syncs.total()])
        if names:
            print(f"{name}: {dict(pretend_cuda.operations.most_common())}; syncs: {dict(pretend_cuda.syncs)}\n")
        return result

    result = count("a frame, with two horizons", lambda: pipeline.step(pictures[-1], WARM_UP * 10**8))
    count("each label map that is read", lambda: result.forecasts[0].labels)
    count("optical flow", lambda: estimate(*pictures[:2]))
    print(tabulate(rows, ["", "GPU operations", "host syncs"], "github"))


if __name__ == "__main__":
    typer.run(main)
