import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def files_in(folder, pattern="*"):
    return {path.relative_to(folder) for path in folder.rglob(pattern) if path.is_file()}


def test_pip_installs_every_module_weight_recipe_and_message(tmp_path):
    steps = ["egg_info", "--egg-base", tmp_path, "build_py", "--build-lib", tmp_path]
    subprocess.run([sys.executable, "setup.py", *steps], cwd=ROOT, check=True, capture_output=True)
    assert files_in(tmp_path / "f2mf_ros", "*.py") == files_in(ROOT / "f2mf_ros", "*.py")
    for name in ("weights", "config", "msg"):
        assert files_in(tmp_path / "f2mf_ros" / "share" / name) == files_in(ROOT / name)


@pytest.fixture
def set_up_beside(tmp_path):
    """Runs keep_installed.py as on a machine that has these modules, and gives its requirements and constraints."""

    def run(**versions):
        main = runpy.run_path(str(ROOT / "scripts" / "keep_installed.py"))["main"]
        (tmp_path / "lib" / "python3" / "site-packages").mkdir(parents=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(main.__globals__, "find_spec", versions.get)
            patch.setitem(main.__globals__, "JETSON", tmp_path / "none")
            patch.setattr("importlib.metadata.version", versions.get)
            main(tmp_path)
        return [(tmp_path / name).read_text().splitlines() for name in ("requirements.txt", "constraints.txt")]

    return run


def test_set_up_keeps_a_jetson_s_builds_and_stays_on_numpy_1(set_up_beside):
    needed, limits = set_up_beside(numpy="1.21.5", cv2="4.8", torch="2.3.0a0+nv24.4", torchvision="0.18.0a0")
    assert not [line for line in needed if line.startswith(("torch", "opencv"))]
    assert {"torch==2.3.0a0+nv24.4", "torchvision==0.18.0a0", "numpy>=1.21.5,<2"} < set(limits)
    assert set(needed) < set((ROOT / "requirements.txt").read_text().splitlines())


@pytest.mark.parametrize(("torch", "words"), [("2.1.0", "2.3 or later"), ("2.5.0a0+nv24.8", "torchvision")])
def test_a_torch_that_pip_cannot_complete_is_named(set_up_beside, torch, words):
    with pytest.raises(SystemExit, match=words):
        set_up_beside(torch=torch)
