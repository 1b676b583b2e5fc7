"""Strict validation of model files and settings, with messages written for a modeller."""

import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import pydantic

from pinnbio.errors import InputError, suggest

# In the place of a fault, pydantic also names the branch of a union that it tried. Users never typed those.
_UNION_BRANCH = re.compile(r"\[|^(constrained-)?(str|float)$")


class Schema(pydantic.BaseModel):
    """A section of a model file or of the settings. Unknown keys are errors."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        given = cls.expand(_with_plain_numbers(given))
        if isinstance(given, Mapping):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.offered_keys())}")
        return given

    @classmethod
    def offered_keys(cls) -> list[str]:
        """Return the keys that a message lists for a user to choose from."""
        return list(cls.model_fields)

    @classmethod
    def expand(cls, given: Any) -> Any:
        """Return the long form of a section that was given in its short form."""
        return given

    @classmethod
    def parse(cls, given: Any, origin: str) -> Self:
        """Validate `given`, which `origin` names in the message if it is wrong."""
        try:
            return cls.model_validate(given)
        except pydantic.ValidationError as error:
            raise InputError(f"{origin}: {_describe(error)}") from None


def as_list(given: Any) -> Any:
    """Return a value for which a list is expected. One item may be given without brackets, and None is no item."""
    if given is None:
        return []
    return given if isinstance(given, list | tuple) else [given]


ONE_OR_MORE = pydantic.BeforeValidator(as_list)


def _spelled_truth(given: Any) -> Any:
    return str(given).lower() if isinstance(given, bool) else given


# Names, or labels in a table. YAML and Hydra read the labels true and false as truth values.
Texts = Annotated[list[Annotated[str, pydantic.BeforeValidator(_spelled_truth)]], ONE_OR_MORE]


def _with_plain_numbers(given: Any) -> Any:
    """Turn NumPy's numbers and arrays, and fractions, into Python's own, so that they mean what those would."""
    if type(given).__module__ == "numpy":
        return given.tolist()
    if isinstance(given, numbers.Number) and not isinstance(given, int | float | complex):
        return float(given)  # type: ignore[arg-type]
    if isinstance(given, Mapping):
        return {key: _with_plain_numbers(value) for key, value in given.items()}
    if isinstance(given, list | tuple):
        return [_with_plain_numbers(value) for value in given]
    return given


def _place(location: Sequence[str | int]) -> str:
    """Return the dotted key of a fault."""
    return ".".join(key for key in map(str, location) if not _UNION_BRANCH.search(key))


def _choices(error: pydantic.ValidationError, place: str) -> list[str]:
    """Return the words that are allowed at a place, in all the forms that its value may take."""
    choices = []
    for fault in error.errors():
        if fault["type"] == "literal_error" and _place(fault["loc"]) == place:
            choices += re.findall(r"'([^']*)'", fault["ctx"]["expected"]) or [fault["ctx"]["expected"].lower()]
    return choices


def _describe(error: pydantic.ValidationError) -> str:
    # A value that may take several forms fails once for each: the deepest failure is the one that was meant.
    fault = max(error.errors(), key=lambda fault: (fault["type"] == "value_error", len(fault["loc"])))
    place = _place(fault["loc"])
    if fault["type"] == "missing":
        return f"'{place}' is missing. Add it."
    if fault["type"] == "value_error":
        reason = str(fault["ctx"]["error"])
    elif fault["type"] == "literal_error":
        reason = f"{fault['input']!r:.60} is not allowed. {suggest(str(fault['input']), _choices(error, place))}"
    elif fault["input"] is None:
        reason = "the value is missing. Write 'name: value' with a space after the colon, and numbers without commas."
    elif fault["type"] in ("model_type", "dict_type"):
        reason = f"expected 'key: value' pairs, found {fault['input']!r:.60}."
    else:
        reason = f"{fault['msg'].replace('Input', 'it')}, found {fault['input']!r:.60}."
    return f"in '{place}', {reason}" if place else reason
