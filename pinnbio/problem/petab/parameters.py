"""PEtab's parameter table as the parameters and constants of a model file."""

import math
from collections.abc import Mapping
from typing import Any

from pinnbio.errors import InputError, suggest
from pinnbio.problem.petab.files import Row, number

_BASES = {"lin": None, "log": math.e, "log10": 10.0}  # of each parameterScale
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


def _stated(row: Row, column: str) -> float:
    value = number(row.get(column, ""))
    if value is None or math.isnan(value):
        raise InputError(
            f"The parameter table has no number under {column} for {row['parameterId']}. Fill that cell in."
        )
    return value


def _distribution(row: Row, use: str, base: float | None) -> dict[str, Any]:
    """Return the distribution under the columns that start with `use`. By default it is even between the bounds."""
    name = row["parameterId"]
    kind = row.get(f"{use}PriorType") or "parameterScaleUniform"
    if kind not in _PRIORS:
        raise InputError(f"The {use} prior '{kind}' of {name} is not one of PEtab format 1. {suggest(kind, _PRIORS)}")
    shape = kind.removeprefix("parameterScale").lower()
    if not kind.startswith("parameterScale"):
        base = None  # its numbers are on the linear scale

    text = row.get(f"{use}PriorParameters", "")
    if not text and shape == "uniform":
        bounds = (_stated(row, "lowerBound"), _stated(row, "upperBound"))
        return {"kind": "loguniform" if base else "uniform", "between": bounds}
    cells = [number(cell.strip()) for cell in text.split(";")]
    numbers = [value for value in cells if value is not None]
    if len(numbers) != 2:
        raise InputError(f"The {use} prior of {name} needs two numbers, as in '0;1'. Correct it.")

    first, second = numbers
    if shape == "uniform" and base:
        return {"kind": "loguniform", "between": (base**first, base**second)}
    if shape == "uniform":
        return {"kind": "uniform", "between": (first, second)}
    if base:
        return {"kind": f"log{shape}", "centre": base**first, "sd": second * math.log(base)}
    if shape.startswith("log"):
        return {"kind": shape, "centre": math.exp(first), "sd": second, "per_unit": True}
    return {"kind": shape, "centre": first, "sd": second}


def _can_be_drawn(distribution: Mapping[str, Any]) -> bool:
    if "between" not in distribution:
        return True
    low, high = distribution["between"]
    return math.isfinite(low + high) and (low > 0 or distribution["kind"] == "uniform")


def _middle(low: float, high: float, is_logged: bool) -> float:
    """Return the middle of the bounds, or the value nearest to 1 if one of them is infinite."""
    middle = math.sqrt(low * high) if is_logged and low > 0 else (low + high) / 2
    return middle if math.isfinite(middle) else min(max(1.0, low), high)


def _parameter(row: Row) -> dict[str, Any]:
    """Return an estimated parameter. The nominal value is the published answer, so no fit may start from it."""
    scale = row.get("parameterScale") or "lin"
    if scale not in _BASES:
        raise InputError(f"The parameterScale '{scale}' of {row['parameterId']} is unknown. {suggest(scale, _BASES)}")
    low = _stated(row, "lowerBound")
    high = _stated(row, "upperBound")
    entry: dict[str, Any] = {}

    prior = _distribution(row, "objective", _BASES[scale])
    if "between" in prior:  # an even prior only narrows the bounds
        low = max(low, prior["between"][0])
        high = min(high, prior["between"][1])
    else:
        entry["prior"] = prior
    if low == high:
        return {"start": low, "fixed": True}

    draw = _distribution(row, "initialization", _BASES[scale])
    if _can_be_drawn(draw):
        entry["draw"] = draw
    entry["nominal"] = _stated(row, "nominalValue") if row.get("nominalValue") else "unknown"
    return {"start": _middle(low, high, scale != "lin"), "bounds": (low, high), **entry}


def parameters_and_constants(rows: Mapping[str, Row]) -> tuple[dict[str, Any], dict[str, float]]:
    """Return the two sections of the model file. `rows` are by their names in formulas."""
    parameters = {}
    constants = {}
    for name, row in rows.items():
        estimate = number(row["estimate"])
        if estimate not in (0, 1):
            raise InputError(
                f"The parameter table has '{row['estimate']}' under estimate for {row['parameterId']}. Write 0 or 1."
            )
        if estimate:
            parameters[name] = _parameter(row)
        else:
            constants[name] = _stated(row, "nominalValue")
    return parameters, constants
