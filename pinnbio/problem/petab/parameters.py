"""PEtab's parameter table as the parameters and constants of a model file."""

import math
from collections.abc import Mapping
from typing import Any

from pinnbio.errors import InputError, suggest

_BASES = {"lin": None, "log": math.e, "log10": 10.0}
_PRIORS = (
    "uniform",
    "normal",
    "laplace",
    "logNormal",
    "logLaplace",
    "parameterScaleUniform",
    "parameterScaleNormal",
    "parameterScaleLaplace",
)


def number(text: str) -> float | None:
    """None for a name, and NaN for an empty cell."""
    try:
        return float(text or "nan") if not text[:1].isalpha() or text.lower() in ("nan", "inf") else None
    except ValueError:
        return None


def _stated(row: Mapping[str, str], column: str, needed: bool = True) -> float:
    value = number(row.get(column, ""))
    if value is None or (needed and math.isnan(value)):
        raise InputError(
            f"The parameter table has no number under {column} for {row['parameterId']}. Fill that cell in."
        )
    return value


def _law(row: Mapping[str, str], use: str, base: float | None) -> dict[str, Any] | None:
    """The distribution under the columns that start with `use`, if the row gives one."""
    kind, text, name = (
        row.get(f"{use}PriorType") or "parameterScaleUniform",
        row.get(f"{use}PriorParameters", ""),
        row["parameterId"],
    )
    if kind not in _PRIORS:
        raise InputError(f"The {use} prior '{kind}' of {name} is not one of PEtab format 1. {suggest(kind, _PRIORS)}")
    shape, scaled = kind.removeprefix("parameterScale").lower(), kind.startswith("parameterScale") and base is not None
    if not text and shape == "uniform":
        return {"kind": "log" * scaled + shape, "between": (_stated(row, "lowerBound"), _stated(row, "upperBound"))}
    numbers = [value for part in text.split(";") if (value := number(part.strip())) is not None]
    if len(numbers) != 2:
        raise InputError(f"The {use} prior of {name} needs two numbers, as in '0;1'. Correct it.")
    first, second = numbers
    if shape == "uniform":
        return {
            "kind": "log" * scaled + shape,
            "between": (base**first, base**second) if scaled and base else (first, second),
        }
    if scaled and base:
        return {"kind": f"log{shape}", "centre": base**first, "sd": second * math.log(base)}
    if shape.startswith("log"):
        return {"kind": shape, "centre": math.exp(first), "sd": second, "per_unit": True}
    return {"kind": shape, "centre": first, "sd": second}


def _parameter(row: Mapping[str, str]) -> dict[str, Any]:
    """The start is the middle of the bounds. The nominal value is the published answer, and no fit may see it."""
    if (scale := row.get("parameterScale") or "lin") not in _BASES:
        raise InputError(f"The parameterScale '{scale}' of {row['parameterId']} is unknown. {suggest(scale, _BASES)}")
    low, high, nominal = _stated(row, "lowerBound"), _stated(row, "upperBound"), _stated(row, "nominalValue", False)
    prior, draw = (_law(row, use, _BASES[scale]) for use in ("objective", "initialization"))
    if prior and "between" in prior:
        low, high, prior = max(low, prior["between"][0]), min(high, prior["between"][1]), None
    if (
        draw
        and "between" in draw
        and not (math.isfinite(sum(draw["between"])) and (draw["between"][0] > 0 or draw["kind"] == "uniform"))
    ):
        draw = None
    start = math.sqrt(low * high) if low > 0 and scale != "lin" else (low + high) / 2
    entry = {
        "start": start if math.isfinite(start) else min(max(1.0, low), high),
        "bounds": (low, high),
        "prior": prior,
        "draw": draw,
    }
    return {
        key: value
        for key, value in (entry | {"nominal": None if math.isnan(nominal) else nominal}).items()
        if value is not None
    }


def parameters_and_constants(rows: Mapping[str, Mapping[str, str]]) -> tuple[dict[str, Any], dict[str, float]]:
    """`rows` are by name."""
    for row in rows.values():
        if number(row["estimate"]) not in (0, 1):
            raise InputError(
                f"The parameter table has '{row['estimate']}' under estimate for {row['parameterId']}. Write 0 or 1."
            )
    estimated = {name: _parameter(row) for name, row in rows.items() if number(row["estimate"])}
    return estimated, {name: _stated(row, "nominalValue") for name, row in rows.items() if name not in estimated}
