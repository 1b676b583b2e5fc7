"""Strict validation of model files and settings, with messages written for a modeller."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import pydantic
import yaml
from charset_normalizer import from_bytes

from pinnbio.errors import InputError, suggest

MAX_TABLE_MB, MAX_YAML_MB = 200, 2


class Schema(pydantic.BaseModel):
    """A section of a model file or of the settings. Unknown keys are errors."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        given = cls.expand(given)
        if isinstance(given, Mapping):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
        return given

    @classmethod
    def expand(cls, given: Any) -> Any:
        """The long form of a section that was given in its short form."""
        return given

    @classmethod
    def parse(cls, given: Any, origin: str) -> Self:
        """Validate `given`, which `origin` names in the message if it is wrong."""
        try:
            return cls.model_validate(given)
        except pydantic.ValidationError as error:
            raise InputError(f"{origin}: {_describe(error)}") from None


def _describe(error: pydantic.ValidationError) -> str:
    # A value that may take several forms fails once for each: the deepest failure is the one that was meant.
    fault = max(error.errors(), key=lambda fault: (fault["type"] == "value_error", len(fault["loc"])))
    place = ".".join(str(key) for key in fault["loc"] if not re.search(r"\[|^(constrained-)?(str|float)$", str(key)))
    if fault["type"] == "missing":
        return f"'{place}' is missing. Add it."
    if fault["type"] == "value_error":
        reason = str(fault["ctx"]["error"])
    elif fault["type"] in ("model_type", "dict_type"):
        reason = f"expected 'key: value' pairs, found {fault['input']!r:.60}."
    else:
        reason = f"{fault['msg'].replace('Input', 'it')}, found {fault['input']!r:.60}."
    return f"in '{place}', {reason}" if place else reason


class _Loader(yaml.SafeLoader):
    """YAML as modellers write it: NO is nitric oxide, 1e-3 is a number, and a formula may hold commas."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        pairs: list[tuple[yaml.Node, yaml.Node]] = []
        for key, value in node.value:
            last = pairs[-1][1].value if pairs else None
            if node.flow_style and isinstance(last, str) and last.count("(") > last.count(")") and value.value == "":
                pairs[-1][1].value = f"{last}, {key.value}"  # YAML split `{rate: max(a, b)}` at the comma
            elif any(key.value == earlier.value for earlier, _ in pairs):
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            else:
                pairs.append((key, value))
        node.value = pairs
        return super().construct_mapping(node, deep)


_Loader.yaml_implicit_resolvers = {
    first: [rule for rule in rules if not rule[0].endswith((":bool", ":int", ":float", ":timestamp"))]
    for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _tag, _pattern in {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|\.inf)",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^({_pattern})$"), None)


def read_bytes(path: Path, megabytes: int = MAX_TABLE_MB) -> bytes:
    """The content of one of the user's files."""
    try:
        with path.open("rb") as file:
            content = file.read(megabytes * 10**6 + 1) if path.stat().st_size <= megabytes * 10**6 else None
    except OSError as error:
        raise InputError(f"Cannot read '{path}': {error.strerror}. Check the path.") from None
    if content is None or len(content) > megabytes * 10**6:
        raise InputError(f"'{path}' is too large. The limit for such a file is {megabytes} MB.")
    return content


def as_text(content: bytes, origin: str) -> str:
    """The text of a file in UTF-8, or in one of the two encodings that Windows programs save."""
    found = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10, preemptive_behaviour=False)
    if not found or "\0" in (text := str(min(found, key=lambda reading: reading.encoding == "cp1252"))):
        raise InputError(
            f"'{origin}' is not text in a known encoding. Save it as UTF-8 or, if it is a workbook, as .xlsx."
        )
    return text


def _entries(node: Any, known: dict[int, float]) -> float:
    if isinstance(node, dict | list) and id(node) not in known:
        known[id(node)] = float("inf")  # an alias may stand inside its own anchor
        known[id(node)] = 1 + sum(_entries(one, known) for one in (node.values() if isinstance(node, dict) else node))
    return known.get(id(node), 1)


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file of keys and values."""
    try:
        content = yaml.load(as_text(read_bytes(path, MAX_YAML_MB), str(path)), _Loader)
    except RecursionError:
        raise InputError(f"'{path}' is too deeply nested. Check its brackets.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(
            f"'{path}'{line} is not valid YAML: {getattr(error, 'problem', error)}. "
            "Check the indentation, the colons and the brackets there."
        ) from None
    if _entries(content, {}) > 10**6:
        raise InputError(f"'{path}' is too large once its aliases are written out. Remove some of them.")
    if not isinstance(content, dict):
        raise InputError(f"'{path}' holds no 'key: value' pairs. A model file starts with 'states:'.")
    return content
