"""The options and the run that the `f2mf train` commands share."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from f2mf_ros.cli.fleet import join_processes

if TYPE_CHECKING:
    from f2mf_ros.training.loop import Task

Out = Annotated[Path, Option(help="The folder for the weights.")]
RecipeName = Annotated[str, Option("--recipe", help="The name of a shipped recipe, or a YAML file.")]
Overrides = Annotated[list[str] | None, Option("--set", help="Change the recipe, like steps=100 or model.width=64.")]
Minutes = Annotated[float, Option(min=0, help="Stop after this long, ready to resume.", show_default=False)]
FitMinutes = Annotated[
    float,
    Option(min=0.001, help="Shorten the whole schedule, so that training ends after this long.", show_default=False),
]
Start = Annotated[str, Option(help="Fine-tune these weights: a name, a folder or a checkpoint.", show_default=False)]


def run_task(
    task: "Task", out: Path, device: str, workers: int, minutes: float, start: str, fit_minutes: float = math.inf
) -> None:
    from f2mf_ros.models.checkpoint import load_checkpoint
    from f2mf_ros.models.flow.weights import load_flow_checkpoint
    from f2mf_ros.models.weights import find_weights
    from f2mf_ros.system import processes
    from f2mf_ros.training.loop import Run, Trainer

    if start and task.card.kind == "flow":
        task.start_from(load_flow_checkpoint(start))
    elif start:
        path = Path(start) if Path(start).is_file() else find_weights(start) / f"{task.card.kind}.safetensors"
        task.start_from(load_checkpoint(path, task.card.kind))
    trainer = Trainer(task, Run(out, join_processes(device), workers, minutes, fit_minutes))
    complete = trainer.train()
    stopped = f"stopped at step {trainer.progress.step} of {task.recipe.steps}; run the same command to resume"
    if processes.leads():
        print(f"wrote {trainer.checkpoint}" if complete else stopped)
