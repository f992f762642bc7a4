"""Print the table of docs/segmentation.md.

python benchmarks/segmenter.py DATA [WEIGHTS...]    # DATA holds bdd/, camvid/, kitti/ and drives/
"""

from itertools import islice, pairwise
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from tabulate import tabulate

from f2mf_ros.classes import CAMVID, UNLABELLED
from f2mf_ros.datasets.boxes import find_boxed
from f2mf_ros.datasets.labelled import find_labelled
from f2mf_ros.datasets.regions import read_regions
from f2mf_ros.evaluation.baselines import dis_flow
from f2mf_ros.evaluation.metrics import Calibration
from f2mf_ros.evaluation.references import GROUPS, HUMAN_BOXES, Reference, from_box, group_mask
from f2mf_ros.io.decode import read_picture
from f2mf_ros.io.sources import find_drives, open_source
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime import Pipeline

EGO_VEHICLES = Path(__file__).with_name("bdd_val_ego_vehicle.csv")  # model-labelled polygons
FLICKER_FRAMES = 6  # of each drive


def segment(pipeline, rgb):
    pipeline.reset()
    return pipeline.step(rgb, 0)


def box_counts(labels, boxes, group):
    """The road users that are found and all of them, and the group's pixels that stray and all of them."""
    reference = Reference(HUMAN_BOXES, [user for user in map(from_box, boxes) if user.group == group])
    found = [user.coverage(labels, CAMVID) >= user.least_coverage for user in reference.required(labels.shape)]
    marked = group_mask(labels, CAMVID, group)
    return sum(found), len(found), (marked & ~reference.allowed(labels.shape)).sum(), marked.sum()


def against_boxes(pipeline, data):
    found, regions = find_boxed(data / "bdd" / "val"), read_regions(EGO_VEHICLES)
    scores = {(group, night): np.zeros(4) for group in GROUPS[::-1] for night in (False, True)}
    ego_pixels, refused = [], 0
    for picture, boxes, night in zip(found.pictures, found.boxes, found.night, strict=True):
        result = segment(pipeline, read_picture(picture))
        refused += bool(result.fault)
        for group in GROUPS:
            scores[group, night] += box_counts(result.labels, boxes, group)
        inside = np.zeros_like(result.labels)
        for region in regions.get(picture.stem, ()):
            if len(region.polygon):
                cv2.fillPoly(inside, [region.corners(inside.shape)], 1)
        ego_pixels.append(result.labels[inside > 0])
    return {
        f"{name} found / stray, {'night' if night else 'day'}": f"{100 * hits / users:.1f} / {100 * stray / marked:.1f}"
        for (name, night), (hits, users, stray, marked) in scores.items()
    } | {
        "pictures refused as a camera fault": refused,
        "the ego vehicle's pixels that are unlabelled": f"{(np.concatenate(ego_pixels) == UNLABELLED).mean():.0%}",
    }


def against_labels(pipeline, split):
    labelled, confusion, calibration = find_labelled(split).mapped(CAMVID), Confusion(len(CAMVID)), Calibration()
    for index in range(len(labelled)):
        rgb, truth = labelled[index]
        result, known = segment(pipeline, rgb), truth != UNLABELLED
        confusion.add(truth, result.labels)
        calibration.add(result.confidence[known], (result.labels == truth)[known])
    road = confusion.counts[CAMVID.names.index("road")]
    return {
        f"{labelled.name}: mIoU": f"{confusion.miou():.1f}",
        f"{labelled.name}: IoU by class": " ".join(f"{iou:.0f}" for iou in confusion.iou()),
        f"{labelled.name}: calibration error": f"{calibration.error():.3f}",
        f"{labelled.name}: road that is unlabelled": f"{road[-1] / road.sum():.1%}",
    }


def flicker(pipeline, data):
    """The share of pixels whose label differs from that of the same spot, by DIS's flow, in the next frame."""
    changed = []
    for drive in find_drives([data / "drives" / "val", data / "drives" / "other"]):
        views = [(f.rgb, segment(pipeline, f.rgb).labels) for f in islice(open_source(drive), FLICKER_FRAMES)]
        for (first, before), (second, after) in pairwise(views):
            ends = np.indices(before.shape, np.float32)[::-1].transpose(1, 2, 0) + dis_flow(first, second)
            followed = cv2.remap(after, ends, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
            changed.append((followed != before).mean())
    return {"flicker": f"{np.mean(changed):.1%}"}


def main(data: Path, weights: Annotated[list[str] | None, typer.Argument()] = None, device: str = "auto") -> None:
    columns = {}
    for name in weights or ["default"]:
        pipeline = Pipeline(device=device, weights=name)
        columns[name] = against_boxes(pipeline, data) | flicker(pipeline, data)
        for split in ("kitti/val", "camvid/test"):
            columns[name] |= against_labels(pipeline, data / split)
    rows = [[row, *(column[row] for column in columns.values())] for row in next(iter(columns.values()))]
    print(tabulate(rows, ["", *columns], "github", disable_numparse=True))


if __name__ == "__main__":
    typer.run(main)
