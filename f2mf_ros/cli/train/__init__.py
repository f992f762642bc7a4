"""`f2mf train`."""

from typer import Typer

from f2mf_ros.cli.train.flow import flow
from f2mf_ros.cli.train.forecaster import forecaster
from f2mf_ros.cli.train.motion import motion
from f2mf_ros.cli.train.paper import paper
from f2mf_ros.cli.train.segmenter import segmenter, teacher

app = Typer(help="Train a network. Run the same command again to resume.", no_args_is_help=True)

for command in (teacher, segmenter, motion, forecaster, paper, flow):
    app.command()(command)
