"""Print the table of docs/planning.md.

python benchmarks/scene.py DATA           # DATA holds odometry/, drives/val/ and drives/jaad_people.csv
python benchmarks/scene.py DATA --time    # only the time that the scene adds to a frame
"""

import csv
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import f2mf_ros  # isort: skip  # noqa: F401  (before torch, as in the nodes and the commands)

import numpy as np
import typer
from scipy.optimize import linear_sum_assignment
from tabulate import tabulate

from f2mf_ros.frame import NS_PER_S, Camera, Frame
from f2mf_ros.io.bags.writer import BagWriter
from f2mf_ros.io.sources import open_source
from f2mf_ros.runtime import Pipeline
from f2mf_ros.scene import Grid, Object, Scene
from f2mf_ros.scene.grid import OCCUPIED
from f2mf_ros.scene.instances import shared_areas
from f2mf_ros.scene.lens import turn_matrix
from f2mf_ros.scene.messages import SceneMessages
from f2mf_ros.scene.tracks import overlaps
from f2mf_ros.system.memory import keep_freed_memory

HORIZON = 1.0  # seconds
FARTHEST = 25.0  # metres
LEAST_IOU = 0.3
PEOPLE = ("pedestrian", "bicyclist")
COVERED = 0.2  # of a person's box, as when a segmenter is scored against boxes
LOWEST_PERSON = 40  # pixels
CAR = np.mgrid[-0.8:2.7:0.25, -0.75:0.8:0.25].reshape(2, -1).T  # points under the car, from its origin

Rows = dict[int, dict[str, dict[str, str]]]  # by frame, then by id


def read_rows(path: Path, id_column: str, clip: str | None = None) -> Rows:
    rows: Rows = defaultdict(dict)
    with path.open() as file:
        for row in csv.DictReader(file):
            if row[id_column] != "-1" and row.get("clip") == clip:
                rows[int(row["frame"])][row[id_column]] = row
    return rows


def numbers(row: dict[str, str], names: str) -> np.ndarray:
    return np.array([float(row[name]) for name in names.split()])


def box_of(row: dict[str, str]) -> np.ndarray:
    return numbers(row, "left top right bottom")


def middle(box: Sequence[float]) -> np.ndarray:
    return np.reshape(box, (2, 2)).mean(0)


def match(rows: dict[str, dict[str, str]], objects: Sequence[Object]) -> dict[str, int]:
    """For each true object that was found, the index of ours. Each of ours counts for one."""
    if not rows or not objects:
        return {}
    scores = overlaps(np.array([box_of(row) for row in rows.values()]), np.array([o.box for o in objects]))
    pairs = zip(*linear_sum_assignment(scores * (scores >= LEAST_IOU), maximize=True), strict=True)
    return {list(rows)[i]: j for i, j in pairs if scores[i, j] >= LEAST_IOU}


def nearest_point(row: dict[str, str], to: np.ndarray) -> np.ndarray:
    """Of a 3D box's underside."""
    centre, half, axes = numbers(row, "x y"), numbers(row, "length width") / 2, turn_matrix(float(row["yaw"]))
    return centre + axes @ np.clip(axes.T @ (to - centre), -half, half)


def moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return points @ pose[:2, :2].T + pose[:2, 3]


def marked_near(grid: Grid, point: np.ndarray, metres: float) -> bool:
    cells = (np.argwhere(grid.cells >= OCCUPIED)[:, ::-1] + 0.5) * grid.resolution + grid.origin
    return bool((np.hypot(*(cells - point).T) <= metres).any())


def score_drive(scenes: Sequence[Scene], poses: Sequence[np.ndarray], rows: Rows, camera: Camera) -> dict[str, float]:
    """Frames before the first second is over are left out of the speed only."""
    ahead = round(HORIZON * NS_PER_S * (len(scenes) - 1) / (scenes[-1].stamp_ns - scenes[0].stamp_ns))
    values = defaultdict(list)
    for i, scene in enumerate(scenes):
        # With a learnt mounting, the vehicle's origin is under the camera.
        origin = camera.pose[:2, 3] - scene.camera.pose[:2, 3] if scene.camera else np.zeros(2)
        now, later, grid = scene.objects(), scene.objects(HORIZON), scene.grid(HORIZON)
        then = np.linalg.solve(poses[i], poses[i + ahead]) if grid and i + ahead < len(scenes) else None
        found = match(rows[i], now)
        for name, row in rows[i].items():
            point = nearest_point(row, camera.pose[:2, 3])
            if row["occluded"] != "0" or np.hypot(*point) > FARTHEST:
                continue
            values["found"].append(name in found)
            if name in found and grid:
                values["range"].append(abs(np.hypot(*now[found[name]].position + origin) / np.hypot(*point) - 1))
            if then is not None and name in rows[i + ahead]:
                movement = moved(numbers(rows[i + ahead][name], "x y"), then) - numbers(row, "x y")
                values["marked"].append(marked_near(grid, point + movement - origin, 1.0))
                if name in found:
                    ours = later[found[name]].position - now[found[name]].position
                    values["movement"].append(np.hypot(*ours - movement))
        if then is not None:
            values["driven"].append(any(grid.at(*point) >= OCCUPIED for point in moved(CAR, then) - origin))
        if i >= ahead and grid:
            true = (
                math.dist(poses[i][:2, 3], poses[i - 1][:2, 3]) * NS_PER_S / (scene.stamp_ns - scenes[i - 1].stamp_ns)
            )
            values["speed"].append(abs((scene.status.speed or 0) / true - 1))
    x, y, z = camera.pose[:3, 2]
    return {
        **{name: np.mean(values[name]) for name in ("found", "marked", "driven")},
        **{name: np.median(values[name]) for name in ("range", "movement", "speed")},
        "pitch": abs(scenes[-1].status.pitch - math.degrees(math.asin(-z))),
        "yaw": abs(scenes[-1].status.yaw - math.degrees(math.atan2(y, x))),
    }


def people_errors(scenes: dict[int, Scene], rows: Rows, fps: int = 30) -> list[tuple[float, float, bool]]:
    """For each person and frame: our error of their movement over a second, its length, and if they have their own box.

    The error is NaN for someone whom none of our people covers. Both are pixels, between the middles of boxes.
    """
    errors = []
    for frame, scene in scenes.items():
        ours = [
            pair for pair in zip(scene.objects(), scene.objects(HORIZON), strict=True) if pair[0].class_name in PEOPLE
        ]
        boxes = np.array([now.box for now, _ in ours] + [(0, 0, 0, 0)])
        future = rows[frame + round(HORIZON * fps)]
        counted = {
            name: row
            for name, row in rows[frame].items()
            if row["occluded"] == "0" and float(row["bottom"]) - float(row["top"]) >= LOWEST_PERSON
        }
        own = match(counted, [now for now, _ in ours])
        for name in counted.keys() & future.keys():
            box = box_of(counted[name])
            best = own.get(name, overlaps(box[None], boxes).argmax())
            movement, error = middle(box_of(future[name])) - middle(box), math.nan
            if shared_areas(box[None], boxes)[0, best] >= COVERED * np.prod(box[2:] - box[:2]):
                error = np.hypot(*middle(ours[best][1].box) - middle(boxes[best]) - movement)
            errors.append((error, np.hypot(*movement), name in own))
    return errors


def score_people(errors: Sequence[tuple[float, float, bool]]) -> dict[str, float]:
    ours, still, own = np.array(errors).T
    found = np.isfinite(ours)
    return {
        "covered": found.mean(),
        "own": own.mean(),
        "median": np.median(ours[found]) / np.median(still[found]),
        "mean": ours[found].mean() / still[found].mean(),
    }


def scenes_of(pipeline: Pipeline, frames: Iterable[Frame]) -> dict[int, Scene]:
    pipeline.reset()
    return {i: scene for i, frame in enumerate(frames) if (scene := pipeline.process(frame).scene)}


def drive_table(pipeline: Pipeline, frames: Sequence[Frame], rows: Rows) -> str:
    camera = frames[-1].camera
    # The bag's first picture is a few milliseconds older than its first odometry.
    poses = [np.eye(4) if frame.pose is None else frame.pose for frame in frames]
    unmounted = replace(camera, pose=None, height=camera.pose[2, 3])
    columns = {
        "TF and odometry": frames,
        "TF alone": [replace(frame, pose=None) for frame in frames],
        "`camera_height` alone": [replace(frame, pose=None, camera=unmounted) for frame in frames],
    }
    scores = [score_drive([*scenes_of(pipeline, own).values()], poses, rows, camera) for own in columns.values()]
    lines = (  # with the first column in which each is measured
        ("Objects found", "{found:.0%}", 0),
        ("Median error of the range", "{range:.1%}", 0),
        ("Median error of the movement over 1 s", "{movement:.2f} m", 0),
        ("Objects whose place after 1 s is marked in the grid", "{marked:.0%}", 0),
        ("Frames in which the car's own place after 1 s is marked", "{driven:.1%}", 0),
        ("Median error of the speed", "{speed:.1%}", 1),
        ("Error of the learnt pitch and yaw", "{pitch:.2f}°, {yaw:.2f}°", 2),
    )
    cells = [[name, *[""] * first, *(form.format(**own) for own in scores[first:])] for name, form, first in lines]
    return tabulate(cells, ["", *columns], "github")


def people_table(pipeline: Pipeline, drives: Path) -> str:
    errors = []
    for video in sorted((drives / "val").glob("jaad_*.mp4")):
        rows = read_rows(drives / "jaad_people.csv", "person", video.stem)
        errors += people_errors(scenes_of(pipeline, open_source(str(video))), rows)
    scores = score_people(errors)
    lines = (
        ("People found and forecast", "{covered:.0%}"),
        ("People with a box of their own", "{own:.0%}"),
        ("Error of their movement over 1 s, as a share of standing still (median, mean)", "{median:.2f}, {mean:.2f}"),
    )
    return tabulate([[name, form.format(**scores)] for name, form in lines], ["", "No geometry"], "github")


def added_time(pipeline: Pipeline, frames: Sequence[Frame]) -> str:
    """A frame is the pipeline's step and all its label and confidence maps. The scene adds all of its messages."""
    pipeline.reset()
    seconds = []
    with TemporaryDirectory() as folder:
        writer = BagWriter(Path(folder) / "bag")
        messages = SceneMessages(writer.filler, {})
        for frame in frames:
            started = time.perf_counter()
            result = pipeline.process(frame)
            _ = [(shown.labels, shown.confidence) for shown in (result, *result.forecasts)]
            mapped = time.perf_counter()
            scene = result.scene
            tracked = time.perf_counter()
            _ = [messages.make(topic, scene, pipeline.horizons) for topic in messages.topics(pipeline.horizons)]
            seconds.append((mapped - started, tracked - mapped, time.perf_counter() - tracked))
        writer.close()
    frame_ms, tracking, outputs = 1000 * np.median(seconds[10:], 0)
    return (
        f"Tracking adds {tracking:.1f} ms to a frame of {frame_ms:.1f} ms, and all messages {outputs:.1f} ms more: "
        f"{(tracking + outputs) / frame_ms:.0%} in all."
    )


def main(data: Path, only_time: bool = typer.Option(False, "--time"), weights: str = "default") -> None:
    keep_freed_memory()
    pipeline, bag = Pipeline(weights=weights), data / "odometry" / "kitti_0005"
    frames = list(open_source(str(bag)))
    if not only_time:
        print(drive_table(pipeline, frames, read_rows(bag.with_name("kitti_0005_objects.csv"), "object")), end="\n\n")
        print(people_table(pipeline, data / "drives"), end="\n\n")
    print(added_time(pipeline, frames))


if __name__ == "__main__":
    typer.run(main)
