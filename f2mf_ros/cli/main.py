"""The entry point. Subcommands import torch only when they run, so that help and mistakes are quick."""

import logging
import sys

from typer import Typer

from f2mf_ros.cli import adapt, bench, doctor, evaluate, explain, export, fetch, flow, forecast, train
from f2mf_ros.errors import F2MFError
from f2mf_ros.system.memory import keep_freed_memory
from f2mf_ros.system.signals import unwinding_on_signals

app = Typer(
    help="Future semantic maps and flow from a vehicle's camera.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    forecast.forecast,
    flow.flow,
    evaluate.evaluate,
    adapt.adapt,
    explain.explain,
    export.export,
    bench.bench,
    doctor.doctor,
    fetch.fetch,
):
    app.command()(command)
app.add_typer(train.app, name="train")


def main() -> None:
    keep_freed_memory()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("f2mf_ros").setLevel(logging.INFO)
    logging.getLogger("timm").setLevel(logging.ERROR)  # It warns about the classifier, which we leave out on purpose.
    logging.getLogger("huggingface_hub").propagate = False  # It has a handler of its own.
    try:
        with unwinding_on_signals():
            app(prog_name="f2mf")
    except (F2MFError, OSError) as error:
        sys.exit(f"f2mf: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"f2mf: this needs the Python module {error.name}, which is not installed (see docs/install.md)")
