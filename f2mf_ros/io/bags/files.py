"""A ROS 1 or ROS 2 bag, of one file or several, as topics and records."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from f2mf_ros.errors import F2MFError
from f2mf_ros.io.bags.storage import ROS2_SUFFIXES, SUFFIXES, Record, Storage, Topic, open_storage
from f2mf_ros.io.folder import list_files

log = logging.getLogger(__name__)

_SPLIT = re.compile(r"(.*)_\d+(\.db3|\.mcap)(\.zstd)?", re.DOTALL)


def recordings_in(folder: Path) -> dict[Path, list[Path]]:
    """The files of each ROS 2 recording in a folder. Several splits go by a name such as drive_*.mcap."""
    files = [file for file in list_files(folder) if file.name.endswith(ROS2_SUFFIXES) and file.is_file()]
    groups: dict[str, list[Path]] = {}
    for file in files:
        if not (file.suffix == ".zstd" and file.with_suffix("") in files):  # unpacked beside its packed self
            split = _SPLIT.fullmatch(file.name)
            groups.setdefault(f"{split[1]}_*{split[2]}" if split else file.name, []).append(file)
    return {folder / name if len(group) > 1 else group[0]: group for name, group in groups.items()}


def bag_files(path: Path) -> list[Path]:
    """The files of a bag: one storage file, a name from `recordings_in`, or a folder whose metadata.yaml they fit."""
    if path.is_file():
        return [path] if path.name.endswith(SUFFIXES) else []
    if not path.is_dir():
        return recordings_in(path.parent).get(path, []) if "_*." in path.name and path.parent.is_dir() else []
    if not (metadata := path / "metadata.yaml").is_file():
        return []
    groups = list(recordings_in(path).values())
    if len(groups) > 1:  # The metadata says which are the bag's.
        text = metadata.read_text(errors="replace")
        groups = [group for group in groups if re.search(rf"[\s/'\"]{re.escape(group[0].name)}", text)]
    return [file for group in groups for file in group]


def _reason(error: Exception) -> str:
    return str(error)[:200] or type(error).__name__


class Bag:
    def __init__(self, files: list[Path], first: ExitStack) -> None:
        """The first sound file stays open in `first`, since opening may mean unpacking or searching all of it."""
        self.topics: dict[str, Topic] = {}
        self._files = files
        self._open: dict[Path, Storage] = {}
        self._damaged: set[Path] = set()
        causes = []
        for file in files:
            try:
                with ExitStack() as stack:
                    storage = stack.enter_context(open_storage(file))
                    self.topics |= storage.topics()
                    if not self._open:
                        self._open[file] = storage
                        first.push(stack.pop_all())
            except F2MFError:
                raise
            except Exception as error:  # The storage libraries raise errors of many kinds on damaged files.
                causes.append(f"{file} is damaged or not a bag: {_reason(error)}")
        if not self._open:
            raise F2MFError(causes[0])

    def _note_damage(self, file: Path, error: Exception) -> None:
        if file not in self._damaged:
            log.warning("%s is cut off or damaged, so some of it may be lost: %s", file, _reason(error))
        self._damaged.add(file)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        for file in self._files:
            try:
                with ExitStack() as stack:
                    storage = self._open.get(file) or stack.enter_context(open_storage(file))
                    yield from storage.records(topics, partial(self._note_damage, file))
            except F2MFError:
                raise
            except Exception as error:
                self._note_damage(file, error)


@contextmanager
def open_bag(files: list[Path]) -> Iterator[Bag]:
    with ExitStack() as stack:
        yield Bag(files, stack)
