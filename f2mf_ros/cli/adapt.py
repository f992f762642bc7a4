"""`f2mf adapt`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from f2mf_ros.cli import options as o
from f2mf_ros.cli.fleet import join_processes
from f2mf_ros.system.cache import CACHE

if TYPE_CHECKING:
    from f2mf_ros.training.adapt import Outcome


def _show(outcome: "Outcome", out: Path) -> None:
    from tabulate import tabulate

    excerpts, comparison = outcome
    print(f"Against the teacher's labels of what was held out: {excerpts.words}")
    for title, before in comparison.before.items():
        rows = [[name, iou, comparison.after[title][name]] for name, iou in before.items()]
        if title in comparison.means:
            rows.append(["mIoU", *comparison.means[title]])
        print(tabulate(rows, [f"IoU, {title}", "before", "after"], floatfmt=".1f"), end="\n\n")
    for drive, note in excerpts.notes.items():
        print(f"{drive}: {note}")
    if comparison.unchecked:
        print(f"not checked, as the held-out drives show none: {', '.join(comparison.unchecked)}")
    why = f" ({'; '.join(comparison.losses)})" if comparison.losses else ""
    print(f"wrote {out}" if comparison.better else f"the new weights are no better{why}, so {out} holds the old ones")


def adapt(
    sources: o.Sources,
    out: Annotated[Path, Option(help="A new folder for the weights.")],
    minutes: Annotated[float, Option(min=0, max=100_000, help="The time budget.")] = 15,
    weights: o.Weights = "default",
    teacher: o.TeacherPath = o.TEACHER,
    device: o.Device = "auto",
    topic: o.Topic = "",
    fps: o.Fps = 0,
    encoding: o.Encoding = "",
    bit_depth: o.BitDepth = 0,
    crop: o.Crop = (0, 0, 1, 1),
    mask: o.Mask = None,
    cache: o.Cache = CACHE,
    workers: o.Workers = 0,
) -> None:
    """Suit the weights to a camera, from unlabelled drives. Run the same command again to resume."""
    from f2mf_ros.frame import ReadOptions
    from f2mf_ros.io.sources import find_drives
    from f2mf_ros.runtime.region import check_crop
    from f2mf_ros.system import processes
    from f2mf_ros.training.adapt import Adaptation, Job
    from f2mf_ros.training.teacher import Teacher

    job = Job(
        find_drives(sources), ReadOptions(topic, fps, encoding, bit_depth), check_crop(crop), mask, weights, minutes
    )
    chosen = join_processes(device)
    outcome = Adaptation(job, Teacher(teacher, chosen, cache), out.absolute(), chosen, workers).run()
    if processes.leads():
        _show(outcome, out)
