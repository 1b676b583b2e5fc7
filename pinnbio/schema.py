"""Strict validation of model files and settings, with messages written for a modeller."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import pydantic
import yaml

from pinnbio.errors import InputError, suggest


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


def read_bytes(path: Path) -> bytes:
    """The content of one of the user's files."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read '{path}': {error.strerror}. Check the path.") from None


def as_text(content: bytes, origin: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"'{origin}' is not UTF-8 text. Save it again with the encoding UTF-8.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file of keys and values."""
    try:
        content = yaml.load(as_text(read_bytes(path), str(path)), _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(
            f"'{path}'{line} is not valid YAML: {getattr(error, 'problem', error)}. "
            "Check the indentation, the colons and the brackets there."
        ) from None
    if not isinstance(content, dict):
        raise InputError(f"'{path}' holds no 'key: value' pairs. A model file starts with 'states:'.")
    return content
