"""Telling what f2mf wrote from a user's own files, so that --overwrite deletes only what can be made again."""

import re
from pathlib import Path

BAG_MARK = "written_by", "f2mf_ros"  # a key and its value in the custom_data of our bags' metadata.yaml

# For each kind of folder that we write: a file in it, what that file says, and the names of all its files.
_OUR_FOLDERS = (
    ("metadata.yaml", "{}: {}".format(*BAG_MARK), r"metadata\.yaml|[^/]+\.mcap"),
    ("frames.csv", "file,stamp_ns", r"(frames|objects)\.csv|classes\.json|(present/|t\d+/)?\d{6,}\.(png|flo)"),
    ("export.json", '"horizons"', r"export\.json|\w+\.onnx"),
)


def why_not_ours(path: Path) -> str:
    """Why the file or folder at `path` must not be replaced, or "" if it may be."""
    if not path.is_dir():
        return (
            "it is a recording"
            if path.name.endswith((".bag", ".active", ".db3", ".mcap", ".zstd", "metadata.yaml"))
            else ""
        )
    for marker, text, names in _OUR_FOLDERS:
        if (path / marker).is_file() and text in (path / marker).read_text(errors="replace"):
            files = [file.relative_to(path) for file in path.rglob("*") if not file.is_dir()]
            added = [file for file in files if not re.fullmatch(names, file.as_posix()) and file.name != ".DS_Store"]
            bags = [file for file in files if file.suffix == ".mcap"]
            added += [file for file in bags if len(bags) > 1 and file.stem != path.name]
            return f"it also holds {min(added)}, which f2mf did not write" if added else ""
    return f"it is a {'bag' if (path / 'metadata.yaml').exists() else 'folder'} that f2mf did not write"
