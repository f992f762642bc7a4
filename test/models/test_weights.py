import json
import shutil

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.checkpoint import load_checkpoint
from f2mf_ros.models.weights import load_weights
from f2mf_ros.system.resources import SHARE
from support.weights import write_tiny_weights


@pytest.fixture
def folder(tiny_weights, tmp_path):
    return shutil.copytree(tiny_weights, tmp_path / "weights")


def rewrite(path, **changes):
    with safe_open(path, "pt") as file:
        card = json.loads(file.metadata()["f2mf"])
    save_file(
        {name: tensor.clone() for name, tensor in load_file(path).items()}, path, {"f2mf": json.dumps(card | changes)}
    )


def test_the_shipped_checkpoints_are_fp16_and_say_what_they_are():
    paths = list((SHARE / "weights").rglob("*.safetensors"))
    kinds = {kind: kind for kind in ("teacher", "segmenter", "forecaster", "motion", "flow")}
    kinds |= {"flownets": "flow", "flownetc": "flow"}
    assert {path.stem for path in paths} == kinds.keys()
    assert sum(path.stat().st_size for path in paths) < 50e6
    for path in paths:
        checkpoint = load_checkpoint(path, kinds[path.stem])
        card = checkpoint.card
        assert len(card.classes.names) == len(card.classes.colors) == (0 if card.kind in ("flow", "motion") else 11)
        assert card.training["data"] and card.training["recipe"] and card.scores
        assert {tensor.dtype for tensor in checkpoint.tensors.values()} <= {torch.float16, torch.int64}


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "cut off"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "damaged"),
        (lambda path: save_file({"x": torch.ones(1)}, path), "not an f2mf_ros checkpoint"),
        (lambda path: rewrite(path, format_version=2, novelty=1), "newer.*update"),
        (lambda path: rewrite(path, architecture={"wings": 2}), "wings"),
        (lambda path: rewrite(path, architecture={}), "do not fit"),
        (lambda path: shutil.copy(path.with_name("segmenter.safetensors"), path), "holds a segmenter"),
    ],
)
def test_a_bad_checkpoint_is_refused_with_the_cause(folder, damage, words):
    damage(folder / "forecaster.safetensors")
    with pytest.raises(F2MFError, match=words):
        load_weights(folder)


def test_a_forecaster_refuses_another_segmenter(folder, tmp_path):
    shutil.copy(write_tiny_weights(tmp_path, seed=1) / "segmenter.safetensors", folder)
    with pytest.raises(F2MFError, match="was trained on segmenter"):
        load_weights(folder)


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(F2MFError, match="one of: default"):
        load_weights("defualt")
