"""Finding the drives in a folder: bags, videos and folders of pictures, in any mix."""

import logging
from collections.abc import Iterable
from pathlib import Path

from f2mf_ros.io.bags.files import bag_files, recordings_in
from f2mf_ros.io.bags.storage import ROS1_SUFFIXES, ROS2_SUFFIXES
from f2mf_ros.io.folder import PICTURE_SUFFIXES, list_files

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".flv", ".wmv", ".asf", ".ogv", ".mxf", ".nut"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".y4m", ".ivf"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
}
# Files that are no recordings, and so are not worth naming when they are left out.
SIDECAR_SUFFIXES = {
    *(".txt", ".md", ".csv", ".json", ".yaml", ".yml", ".xml", ".ini", ".log", ".html", ".pdf", ".py", ".sh"),
    *(".gpx", ".nmea", ".srt", ".thm", ".db", ".db3-wal", ".db3-shm"),
}


def _drives_in(folder: Path, left_out: list[Path], visited: set[Path]) -> list[Path]:
    if folder.resolve() in visited:  # A link leads back here.
        return []
    visited.add(folder.resolve())
    entries, recordings = list_files(folder), recordings_in(folder)
    folders = [entry for entry in entries if entry.is_dir()]
    files = [e for e in entries if not e.is_dir() and e.suffix.lower() not in SIDECAR_SUFFIXES]
    if own := bag_files(folder):
        left_out += [file for file in files if file not in own and file.with_suffix("") not in own]
        return [folder]

    named = {group[0]: name for name, group in recordings.items()}
    named |= {
        file: file for file in files if file.suffix.lower() in VIDEO_SUFFIXES or file.name.endswith(ROS1_SUFFIXES)
    }
    stems = {file.stem for file in named}
    pictures = [file for file in files if file.suffix.lower() in PICTURE_SUFFIXES]
    others = set(files) - set(pictures) - named.keys()
    left_out += [file for file in files if file in others and not file.name.endswith(ROS2_SUFFIXES)]
    pictures = [picture for picture in pictures if picture.stem not in stems]  # without the videos' thumbnails

    inside = {entry: _drives_in(entry, left_out, visited) for entry in folders}
    drives = [drive for entry in entries for drive in ([named[entry]] if entry in named else inside.get(entry, []))]
    if len(pictures) > 1 or (pictures and not drives):
        # Folders of pictures inside one are its labels, depth maps or thumbnails.
        companions = [drive for drive in drives if drive.is_dir() and not recordings_in(drive)]
        left_out += companions
        return [folder, *(drive for drive in drives if drive not in companions)]
    left_out += pictures
    return [folder] if len(drives) == 1 and drives[0] in recordings else drives


def drives_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The drives in and below a folder, itself first if it is one, and what else there might be mistaken for one."""
    left_out: list[Path] = []
    return _drives_in(folder, left_out, set()), left_out


def name_left_out(folder: Path, left_out: list[Path]) -> None:
    if left_out:
        names = ", ".join(str(path.relative_to(folder)) for path in left_out[:10])
        more = f" and {len(left_out) - 10} more" if len(left_out) > 10 else ""
        log.warning("in %s, left out %s%s: to read one, name it as a source", folder, names, more)


def find_drives(sources: Iterable[str | Path], labels: str = "") -> list[str]:
    """The sources, with each folder of drives replaced by the drives in it. Folders called `labels` are no drives."""
    found: list[str] = []
    for source in sources:
        if not (path := Path(source).expanduser()).is_dir():
            found.append(str(source))
            continue
        drives, left_out = (
            [entry for entry in entries if not (labels and entry != path and entry.name == Path(labels).name)]
            for entries in drives_in(path)
        )
        name_left_out(path, left_out)
        # A folder with nothing to read is left for `open_source` to explain.
        found += [str(source if drive == path else drive) for drive in drives or [path]]
    return list(dict.fromkeys(found))
