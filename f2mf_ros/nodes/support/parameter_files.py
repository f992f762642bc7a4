"""Parameters as users write them, in files and on the command line. The launch files use this too, so it is light."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml

from f2mf_ros.errors import F2MFError

FILE_OPTION, VALUE_OPTIONS = "--params-file", ("-p", "--param")
ALL_NODES = "/**"
PACKAGE_NAMES = {"f2mf", "f2mf_ros"}  # keys that people try for the package as a whole
CAMERA = re.compile(r"([A-Za-z]\w*)=((?:/[A-Za-z_]\w*)+)(?:@(.+))?", re.ASCII)


class CameraEntry(NamedTuple):
    name: str
    topic: str
    device: str | None


def camera_entries(entries: Sequence[str]) -> list[CameraEntry]:
    """The parameter `cameras`."""
    cameras: dict[str, CameraEntry] = {}
    for entry in filter(None, entries):
        if not (match := CAMERA.fullmatch(entry.strip())) or match[1] in cameras:
            raise F2MFError(
                "cameras must look like front=/camera/image_raw or rear=/rear/image@cuda:1, "
                f"each with its own name, not {entry!r}"
            )
        cameras[match[1]] = CameraEntry(*match.groups())
    return list(cameras.values())


def split_list(value: Any) -> Any:
    """The items of text such as `a,b` or `['a', 'b']`. Anything else is returned as it is."""
    return [item.strip(" '\"") for item in value.strip().strip("[]").split(",")] if isinstance(value, str) else value


class _Loader(yaml.SafeLoader):
    """Launch writes its lists with a Python tag, which rcl ignores."""


yaml.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_sequence, _Loader)


def _load(path: str | Path) -> Any:
    try:
        return yaml.load(Path(path).read_bytes(), _Loader)
    except OSError as error:
        raise F2MFError(f"cannot read the parameter file {path}: {error.strerror}") from error
    except yaml.YAMLError:  # rcl explains
        return None


def _sections(tree: Any, key: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each node's key, with nested namespaces joined, and its parameters."""
    for name, inner in tree.items() if isinstance(tree, dict) else ():
        if name != "ros__parameters":
            yield from _sections(inner, f"{key}/{str(name).strip('/')}")
        elif isinstance(inner, dict):
            yield key, inner


def _matches(key: str, node: str) -> bool:
    parts = [{"**": r"(/\w+)*", "*": r"/\w+"}.get(part, f"/{re.escape(part)}") for part in key.split("/") if part]
    return re.fullmatch("".join(parts), node) is not None


def values_for(path: str | Path, node: str) -> dict[str, Any]:
    """What the file sets for the node of this full name."""
    sections = _sections(_load(path))
    return {name: value for key, values in sections if _matches(key, node) for name, value in values.items()}


def _as_floats(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: _as_floats(inner) for name, inner in tree.items()}
    if isinstance(tree, list) and {type(item) for item in tree} == {int, float}:
        return [float(item) for item in tree]
    return tree


def _mended_file(path: str, set_later: set[str]) -> str | None:
    """The file's new text, if it needs one. Adds the names that it sets for all nodes to `set_later`."""
    tree = _load(path)
    mended = _as_floats(tree)
    for key, values in _sections(mended):
        if key != ALL_NODES:  # rcl would let it win over /** in a later file, such as that of the launch arguments.
            for name in set_later.intersection(values):
                del values[name]
    set_later.update(name for key, values in _sections(mended) if key == ALL_NODES for name in values)
    return None if repr(mended) == repr(tree) else yaml.safe_dump(mended, sort_keys=False)


@contextmanager
def mended_arguments(arguments: Sequence[str]) -> Iterator[list[str]]:
    """The command line with lists such as [0, 0, 1, 0.8], which rcl refuses, made of floats, and the last word winning.

    A file that must change for that is replaced by a temporary copy of the same name.
    """
    mended, set_later = list(arguments), set[str]()
    with ExitStack() as copies:
        for index, (option, argument) in reversed(list(enumerate(pairwise(arguments), 1))):
            if option == FILE_OPTION and (text := _mended_file(argument, set_later)) is not None:
                copy = Path(copies.enter_context(TemporaryDirectory()), Path(argument).name)
                copy.write_text(text)
                mended[index] = str(copy)
            elif option in VALUE_OPTIONS:
                name, _, text = argument.partition(":=")
                set_later.add(name)
                with suppress(yaml.YAMLError):  # rcl explains
                    if isinstance(value := yaml.safe_load(text), list) and (uniform := _as_floats(value)) is not value:
                        mended[index] = f"{name}:={uniform}"
        yield mended


def check_keys(arguments: Sequence[str], nodes: Mapping[str, Collection[str]]) -> None:
    """Refuses a section that was meant for our nodes but would not reach them.

    `nodes` has the parameters of each node that could run in our namespace, by the node's full name. The same file may
    hold sections for other packages, and for our nodes in other namespaces.
    """
    known = {name for parameters in nodes.values() for name in parameters}
    our_names = PACKAGE_NAMES | {node.rpartition("/")[2] for node in nodes}
    our_namespaces = {""} | {node.rpartition("/")[0] for node in nodes}
    for path in (argument for option, argument in pairwise(arguments) if option == FILE_OPTION):
        for key, values in _sections(_load(path)):
            namespace, _, name = key.rpartition("/")
            reached = [node for node in nodes if _matches(key, node)]
            only_ours = all(p in known or p == "use_sim_time" or str(p).startswith("qos_overrides") for p in values)
            has_our_name = name.removesuffix("_node") in our_names and namespace.removesuffix("/**") in our_namespaces
            if not reached and not (only_ours and has_our_name):
                continue
            for parameter in sorted(known.intersection(values)):
                owners = [node for node in nodes if parameter in nodes[node]]
                if not set(owners) & set(reached):
                    owner = next((node for node in owners if node.endswith(f"/{name}")), owners[0])
                    raise F2MFError(
                        f"{Path(path).name} sets {parameter} under the key {key}, where no node would get it: "
                        f"use the key /** for all nodes, or {owner}"
                    )
