import tempfile

import pytest

from f2mf_ros.system.cache import cache_folder
from f2mf_ros.system.files import staged


@pytest.mark.parametrize("name", ["out", "old"])
def test_a_folder_is_replaced_whole_or_kept(tmp_path, name):
    (out := tmp_path / name).mkdir()
    (out / "before").touch()
    with pytest.raises(FileNotFoundError), staged(out):
        pass
    assert [path.name for path in tmp_path.rglob("*")] == [name, "before"]
    with staged(out) as draft:
        (draft / "after").mkdir(parents=True)
    assert [path.name for path in tmp_path.rglob("*")] == [name, "after"]


def test_the_cache_moves_to_a_private_temporary_folder_if_home_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home := tmp_path / "home"))
    assert cache_folder() == home / "f2mf"
    assert not any(tmp_path.iterdir())
    home.touch()  # Not even root can make a folder in a file.
    spare = cache_folder()
    assert (spare.parent, spare.stat().st_mode & 0o777, cache_folder()) == (tmp_path, 0o700, spare)
    spare.chmod(0o777)
    assert cache_folder() != spare
