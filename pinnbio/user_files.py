"""A user's files: reading their bytes and their text, and reading and writing YAML."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from bs4 import UnicodeDammit

from pinnbio.errors import InputError

# Reading takes many times a file's size in memory. Larger files than these are more likely named by mistake.
MAX_TABLE_MB = 200
MAX_YAML_MB = 2
_MAX_YAML_ENTRIES = 10**6  # A few nested aliases can stand for billions of them.


def _is_open_formula(node: yaml.Node) -> bool:
    return isinstance(node.value, str) and node.value.count("(") > node.value.count(")")


class _Loader(yaml.SafeLoader):
    """YAML as modellers write it: NO is nitric oxide, 1e-3 is a number, and a formula may hold commas."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        pairs: list[tuple[yaml.Node, yaml.Node]] = []
        keys: set[str] = set()
        for key, value in node.value:
            previous = pairs[-1][1] if pairs else None
            if node.flow_style and previous and _is_open_formula(previous) and value.value == "":
                previous.value = f"{previous.value}, {key.value}"  # YAML split `{rate: max(a, b)}` at the comma.
            elif str(key.value) in keys:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            else:
                pairs.append((key, value))
                keys.add(str(key.value))
        node.value = pairs
        return super().construct_mapping(node, deep)


_SCALARS = {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|\.inf)",
}
_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in rules if not tag.endswith((":bool", ":int", ":float", ":timestamp"))]
    for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


class _Dumper(yaml.SafeDumper):
    """Writes YAML with quotes around any text that `_Loader` would take for a number, such as the labels 08 and 1E5."""


for _tag, _pattern in _SCALARS.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^({_pattern})$"), None)


def read_bytes(path: Path, megabytes: int = MAX_TABLE_MB) -> bytes:
    """Return the content of one of the user's files."""
    limit = megabytes * 10**6
    too_large = InputError(f"'{path}' is too large. The limit for such a file is {megabytes} MB.")
    try:
        if path.stat().st_size > limit:
            raise too_large
        with path.open("rb") as file:
            content = file.read(limit + 1)  # A pipe or a device states no size.
    except OSError as error:
        raise InputError(f"Cannot read '{path}': {error.strerror}. Check the path.") from None
    if len(content) > limit:
        raise too_large
    return content


def as_text(content: bytes, origin: str) -> str:
    """Return the text of a file that has a byte-order mark, is in UTF-8, or is in Windows' Western encoding."""
    if not content:
        return ""
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(
            f"'{origin}' is not text in a known encoding. Save it as UTF-8 or, if it is a workbook, as .xlsx."
        )
    return text


def _count_entries(node: Any, counted: dict[int, float]) -> float:
    """Return how many entries a YAML document has once its aliases are written out."""
    if not isinstance(node, dict | list):
        return 1
    if id(node) not in counted:
        counted[id(node)] = math.inf  # An alias may stand inside its own anchor.
        children = node.values() if isinstance(node, dict) else node
        counted[id(node)] = 1 + sum(_count_entries(child, counted) for child in children)
    return counted[id(node)]


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the keys and values in a YAML file."""
    return parse_yaml(as_text(read_bytes(path, MAX_YAML_MB), str(path)), f"'{path}'")


def parse_yaml(text: str, origin: str) -> dict[str, Any]:
    """Return the keys and values in YAML text, which `origin` names in the message if it is wrong."""
    try:
        content = yaml.load(text, _Loader)
    except RecursionError:
        raise InputError(f"{origin} is too deeply nested. Check its brackets.") from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(
            f"{origin}{line} is not valid YAML: {getattr(error, 'problem', error)}. "
            "Check the indentation, the colons and the brackets there."
        ) from None
    if _count_entries(content, {}) > _MAX_YAML_ENTRIES:
        raise InputError(f"{origin} is too large once its aliases are written out. Remove some of them.")
    if not isinstance(content, dict):
        raise InputError(f"{origin} holds no 'key: value' pairs. A model file starts with 'states:'.")
    return content


def as_yaml(content: Mapping[str, Any]) -> str:
    """Return the text of a YAML file that `parse_yaml` reads back as this content."""
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
