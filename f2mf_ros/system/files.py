"""Writing a file or folder so that it appears whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A scratch path of the same name, which replaces `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".f2mf-", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        if path.is_dir():
            shutil.rmtree(path)
        elif draft.is_dir():
            path.unlink(missing_ok=True)
        draft.replace(path)


def write_whole(path: Path, data: bytes) -> None:
    with staged(path) as draft:
        draft.write_bytes(data)
