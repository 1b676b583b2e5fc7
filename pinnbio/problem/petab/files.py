"""Reading the index and the tables of a PEtab problem of format 1."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pinnbio.errors import InputError, suggest
from pinnbio.user_files import as_text, read_bytes, read_yaml

Row = dict[str, str]
_REQUIRED_COLUMNS = {
    "parameter": ("parameterId", "estimate"),
    "condition": ("conditionId",),
    "observable": ("observableId", "observableFormula", "noiseFormula"),
    "measurement": ("observableId", "simulationConditionId", "measurement", "time"),
}


@dataclass(frozen=True)
class Files:
    """What a problem's index names. Every table but that of the measurements is by the identifiers of its rows."""

    sbml: Path
    parameters: dict[str, Row]
    conditions: dict[str, Row]
    observables: dict[str, Row]
    measurements: list[Row]


def number(text: str) -> float | None:
    """Return a cell's number, which is NaN if it is empty, or None if it holds a name."""
    if text[:1].isalpha() and text.lower() not in ("nan", "inf"):
        return None
    try:
        return float(text or "nan")
    except ValueError:
        return None


def row_named(name: str, table: Mapping[str, Row], kind: str) -> Row:
    if name not in table:
        raise InputError(f"The measurement table has the {kind} '{name}', which is not defined. {suggest(name, table)}")
    return table[name]


def read_files(path: Path) -> Files:
    index = read_yaml(path)
    problem = _only_problem(index, path)
    models = _paths(problem.get("sbml_files"), "sbml", path)
    if len(models) > 1:
        raise InputError(f"'{path}' must name one SBML file. Correct it.")

    def rows(kind: str, listed: Any) -> list[Row]:
        return [row for file in _paths(listed, kind, path) for row in _rows(file, kind)]

    return Files(
        sbml=models[0],
        parameters=_by_name(rows("parameter", index.get("parameter_file")), "parameterId"),
        conditions=_by_name(rows("condition", problem.get("condition_files")), "conditionId"),
        observables=_by_name(rows("observable", problem.get("observable_files")), "observableId"),
        measurements=rows("measurement", problem.get("measurement_files")),
    )


def _only_problem(index: Mapping[str, Any], path: Path) -> Mapping[str, Any]:
    if not re.fullmatch(r"1(\.\d+)*", str(index["format_version"])):
        raise InputError(f"'{path}' is in PEtab format {index['format_version']}, and only format 1 is supported.")
    if index.get("extensions"):
        raise InputError(f"'{path}' uses PEtab extensions, which are not supported. Remove them.")
    problems = index.get("problems")
    if not (isinstance(problems, list) and len(problems) == 1 and isinstance(problems[0], Mapping)):
        raise InputError(f"'{path}' must list one problem under 'problems'. Several models at once are not supported.")
    return problems[0]


def _paths(listed: Any, kind: str, index: Path) -> list[Path]:
    names = [listed] if isinstance(listed, str) else listed
    if not (names and isinstance(names, list)):
        raise InputError(f"'{index}' must name its {kind} files. Correct it.")
    return [index.parent / str(name) for name in names]


def _rows(path: Path, kind: str) -> list[Row]:
    text = as_text(read_bytes(path), str(path))
    try:
        table = pd.read_csv(io.StringIO(text), sep="\t", dtype=str, na_filter=False, index_col=False)
    except ValueError:
        raise InputError(f"'{path}' is not a tab-separated table. Check it.") from None
    table = table.rename(columns=str.strip).map(str.strip).replace(["nan", "NaN"], "")
    missing = [column for column in _REQUIRED_COLUMNS[kind] if column not in table]
    if missing:
        raise InputError(f"'{path}' has no column '{missing[0]}', which PEtab's {kind} table needs. Add it.")
    return [row for row in table.to_dict("records") if any(row.values())]


def _by_name(rows: Sequence[Row], key: str) -> dict[str, Row]:
    named: dict[str, Row] = {}
    for row in rows:
        if row[key] in named:
            raise InputError(f"The {key} '{row[key]}' is given twice. Keep one.")
        named[row[key]] = row
    return named
