"""Writing a file or folder so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A scratch path of the same name, which replaces `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".f2mf-", dir=path.parent) as scratch:
        draft, old = Path(scratch, path.name), Path(scratch, "new" if path.name == "old" else "old")
        yield draft
        try:
            if os.path.lexists(path) and (path.is_dir() or draft.is_dir()):  # Only a file can replace a file at once.
                path.rename(old)
            draft.replace(path)
        finally:
            if os.path.lexists(old) and not os.path.lexists(path):
                old.rename(path)


def write_whole(path: Path, data: bytes) -> None:
    with staged(path) as draft:
        draft.write_bytes(data)
