"""The folder for what is slow to compute and the same in every run, and the names of its entries."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

from platformdirs import user_cache_path


def _can_write_in(folder: Path) -> bool:
    """Tried with a file that leaves no trace, since permissions do not tell of a disk that is mounted read-only."""
    try:
        TemporaryFile(dir=next(place for place in (folder, *folder.parents) if place.exists())).close()
    except OSError:
        return False
    return True


def cache_folder() -> Path:
    """The user's own, or, where the home folder is read-only as on many cars, one in the temporary folder."""
    if _can_write_in(usual := user_cache_path("f2mf")):
        return usual
    with suppress(OSError):
        (spare := Path(gettempdir(), f"f2mf-cache-{os.getuid()}")).mkdir(mode=0o700, exist_ok=True)
        # Engines in the cache are run, so it must not be a folder that another user has prepared.
        if (status := spare.lstat()).st_uid == os.getuid() and not status.st_mode & 0o022:
            return spare
    return usual


CACHE = cache_folder()


def digest(*parts: str | bytes) -> str:
    """A name that changes when any of the parts does."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return hashed.hexdigest()[:32]
