"""The examples that the forecasters learn from, and that they do learn."""

import numpy as np
import pytest
import torch

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import ReadOptions
from f2mf_ros.models.checkpoint import load_checkpoint, save_checkpoint
from f2mf_ros.models.weights import load_segmenter
from f2mf_ros.ops.grids import centres, read
from f2mf_ros.training.data import sprites
from f2mf_ros.training.recipes import load_recipe
from f2mf_ros.training.recipes.forecaster import ForecasterRecipe, MotionRecipe
from f2mf_ros.training.tasks.forecaster import ForecasterTask
from f2mf_ros.training.tasks.motion import MotionTask, mismatch
from support.drives import street_frames, write_video

CPU = torch.device("cpu")
SMALL = ["batch=2", "validation_samples=2", "kept_batches=2", "reuse=2", "aspect=1.5"]


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return str(write_video(tmp_path_factory.mktemp("drive") / "street.mp4", street_frames(48)))


def motion_task(drive, *settings):
    recipe = load_recipe(MotionRecipe, "motion", "default", [*SMALL, "model={pixels: 24576, width: 8}", *settings])
    return MotionTask(recipe, [drive], [], ReadOptions(), CPU)


def forecaster_task(drive, weights, *settings):
    model = "model={motion: {width: 8}, f2mf: {width: 8}, width: 8}"
    recipe = load_recipe(ForecasterRecipe, "forecaster", "default", [*SMALL, model, *settings])
    return ForecasterTask(recipe, *load_segmenter(weights), [drive], [], ReadOptions(), CPU)


def assert_learns(task):
    """On one batch the loss falls, and every parameter takes part."""
    batch, optimizer = task.batch(0), torch.optim.Adam(task.model.parameters(), 3e-3)
    first = {name: parameter.detach().clone() for name, parameter in task.model.named_parameters()}
    losses = []
    for _ in range(12):
        optimizer.zero_grad()
        losses.append(task.loss(batch))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.97 * losses[0]
    assert [name for name, parameter in task.model.named_parameters() if torch.equal(parameter, first[name])] == []


def test_the_motion_forecaster_learns(drive):
    assert_learns(motion_task(drive))


@pytest.mark.parametrize("ablation", [[], ["model.f2mf=null"], ["model.past_frames=1"]])
def test_every_ablation_of_the_default_learns(drive, tiny_weights, ablation):
    assert_learns(forecaster_task(drive, tiny_weights, *ablation))


@pytest.mark.parametrize("kind", ["reverse", "turn", "stills", "sprites"])
def test_the_target_flow_leads_from_the_future_picture_to_the_present_one(drive, kind):
    batch = motion_task(drive, f"augmentation.{kind}=1", "batch=4").batch(0)
    flow = batch["flow"].flatten(0, 1)[:, :2]
    assert mismatch(flow, batch["pictures"]).mean() < 0.8 * mismatch(0 * flow, batch["pictures"]).mean()
    assert (batch["ages"].diff() < 0).all()
    assert (batch["horizons"] >= 0).all()


def test_a_sprite_s_flow_is_exact():
    rng, like = np.random.default_rng(3), torch.zeros(2, 1, 96, 160)
    paths = torch.from_numpy(sprites.draw_paths(rng, np.array([0, 0.5]), 4)).float()
    present, future = sprites.paste(like, paths, 2 + centres(like)[:, :1], 0)[:, None]
    _, flow = sprites.overrule(torch.zeros(1, 3, 96, 160), torch.zeros(1, 3, 96, 160), paths)
    inside = (flow[:, 2:] == 1) & (future > 1)
    assert inside.sum() > 100
    assert (read(present, centres(like) + flow[:, :2]) - future)[inside].abs().median() < 1e-3


def test_a_batch_depends_on_its_step_alone(drive):
    unbroken, resumed = (motion_task(drive, "augmentation.night=1") for _ in range(2))
    batches = [unbroken.batch(step) for step in range(6)]
    torch.testing.assert_close(resumed.batch(5), batches[5])
    torch.testing.assert_close(batches[3]["flow"][:, :, 0], -batches[1]["flow"][:, :, 0].flip(-1))
    assert not torch.equal(batches[5]["steps"], batches[1]["steps"])


def test_the_default_starts_from_the_motion_forecaster_s_network(drive, tiny_weights, tmp_path):
    motion, path = motion_task(drive, "seed=1"), tmp_path / "motion.safetensors"
    save_checkpoint(path, motion.model, motion.card)
    task = forecaster_task(drive, tiny_weights)
    task.start_from_motion(load_checkpoint(path, "motion"))
    torch.testing.assert_close(task.model.motion.state_dict(), motion.model.motion.state_dict(), atol=1e-3, rtol=0)
    with pytest.raises(F2MFError, match="not those of the recipe"):
        forecaster_task(drive, tiny_weights, "model.motion.width=4").start_from_motion(load_checkpoint(path, "motion"))
