"""`python gradients.py FOLDER`, alone or under torchrun: saves one step's gradients for each kind of network."""

import sys
from pathlib import Path

import torch

from f2mf_ros.cli.main import app
from f2mf_ros.system import processes
from f2mf_ros.training.loop import Trainer

folder = Path(sys.argv[1])
train = Trainer.train


def train_and_save(trainer):
    complete = train(trainer)
    model = trainer.task.model
    gradients = {name: parameter.grad for name, parameter in model.named_parameters() if parameter.grad is not None}
    torch.save(
        (gradients, dict(model.named_buffers())),
        folder / f"{trainer.task.card.kind}-{processes.size()}-{processes.rank()}.pt",
    )
    return complete


Trainer.train = train_and_save
small = ["pretrained=false", "crop=64", "model.pixels=6144", "model.backbone=test_resnet", "frozen=[]"]
for kind, arguments, settings in (
    ("segmenter", [folder / "camvid", "--cache", folder], small),
    (
        "forecaster",
        [folder / "drive.mp4", "--weights", sys.argv[2]],
        ["validation_samples=1"],
    ),
    ("flow", [folder / "drive.mp4"], ["crop=[64, 64]", "validation_samples=1"]),
):
    options = [
        word for setting in ("steps=1", "batch=3", "mixed_precision=false", *settings) for word in ("--set", setting)
    ]
    command = ["train", kind, *arguments, "--out", folder / f"{kind}-{processes.size()}", "--device", "cpu", *options]
    app(list(map(str, command)), standalone_mode=False)
