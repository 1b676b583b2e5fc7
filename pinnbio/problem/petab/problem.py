"""A PEtab problem of format 1 as a model file and a long table."""

import io
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import sympy

from pinnbio.data.layout import names_in
from pinnbio.data.table import Table, parse_table
from pinnbio.errors import InputError, suggest
from pinnbio.model.sbml.document import Sbml
from pinnbio.model.sbml.mathematics import formula, name_of, parsed, symbol
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.petab.parameters import number, parameters_and_constants
from pinnbio.schema import as_text, read_bytes, read_yaml

Row = dict[str, str]
NONE = "(none)"  # the level of an experiment that is not equilibrated
REQUIRED = {
    "parameter": ("parameterId", "estimate"),
    "condition": ("conditionId",),
    "observable": ("observableId", "observableFormula", "noiseFormula"),
    "measurement": ("observableId", "simulationConditionId", "measurement", "time"),
}


def _files(path: Path) -> dict[str, list[Path]]:
    index = read_yaml(path)
    if not re.fullmatch(r"1(\.\d+)*", str(index["format_version"])):
        raise InputError(f"'{path}' is in PEtab format {index['format_version']}, and only format 1 is supported.")
    if index.get("extensions"):
        raise InputError(f"'{path}' uses PEtab extensions, which are not supported. Remove them.")
    problems = index.get("problems")
    if not (isinstance(problems, list) and len(problems) == 1 and isinstance(problems[0], Mapping)):
        raise InputError(f"'{path}' must list one problem under 'problems'. Several models at once are not supported.")
    listed = {kind: problems[0].get(f"{kind}_files") for kind in ("sbml", "condition", "observable", "measurement")}
    files = {
        kind: [one] if isinstance(one, str) else one
        for kind, one in (listed | {"parameter": index.get("parameter_file")}).items()
    }
    for kind, names in files.items():
        if not (names and isinstance(names, list)) or (kind == "sbml" and len(names) > 1):
            raise InputError(
                f"'{path}' must name {'one SBML file' if kind == 'sbml' else f'its {kind} files'}. Correct it."
            )
    return {kind: [path.parent / str(name) for name in names or ()] for kind, names in files.items()}


def _rows(paths: Sequence[Path], kind: str) -> list[Row]:
    rows: list[Row] = []
    for path in paths:
        try:
            table = pd.read_csv(
                io.StringIO(as_text(read_bytes(path), str(path))), sep="\t", dtype=str, na_filter=False, index_col=False
            )
        except ValueError as error:
            raise (
                error
                if isinstance(error, InputError)
                else InputError(f"'{path}' is not a tab-separated table. Check it.")
            ) from None
        table = table.rename(columns=str.strip).map(str.strip).replace(["nan", "NaN"], "")
        for column in set(REQUIRED[kind]) - set(table):
            raise InputError(f"'{path}' has no column '{column}', which PEtab's {kind} table needs. Add it.")
        rows += [row for row in table.to_dict("records") if any(row.values())]
    return rows


def _by_name(rows: Sequence[Row], key: str) -> dict[str, Row]:
    for name, _ in filter(lambda pair: pair[1] > 1, Counter(row[key] for row in rows).items()):
        raise InputError(f"The {key} '{name}' is given twice. Keep one.")
    return {row[key]: row for row in rows}


def _known(name: str, table: Mapping[str, Row], key: str) -> Row:
    if name not in table:
        raise InputError(f"The measurement table has the {key} '{name}', which is not defined. {suggest(name, table)}")
    return table[name]


def _chosen(condition: str, values: Sequence[str], first: int = 0) -> str:
    """The formula that has each value at its own level of a condition."""
    if len(set(values)) == 1:
        return values[0]
    half = len(values) // 2
    lower, upper = _chosen(condition, values[:half], first), _chosen(condition, values[half:], first + half)
    return f"where({condition} < {first + half - 0.5}, {lower}, {upper})"


class _Conversion:
    def __init__(self, path: Path) -> None:
        files = _files(path)
        self._sbml, self._measurements = Sbml(files["sbml"][0]), _rows(files["measurement"], "measurement")
        listed = _by_name(_rows(files["parameter"], "parameter"), "parameterId")
        parameters, constants = parameters_and_constants({name_of(name): row for name, row in listed.items()})
        self._taken = {
            *self._sbml.values,
            *self._sbml.rules,
            *parameters,
            *constants,
            "time",
            "variable",
            "value",
            "sd",
        }
        self._model: dict[str, Any] = {"conditions": [], "levels": {}}
        self._columns: dict[str, list[Any]] = {"time": [row["time"] for row in self._measurements]}
        self._declared, self._values, self._resets = {*parameters, *constants}, dict[str, str](), dict[str, str]()
        self._add_conditions(_by_name(_rows(files["condition"], "condition"), "conditionId"))
        observables = self._observables(_by_name(_rows(files["observable"], "observable"), "observableId"))

        content = self._sbml.content(self._declared, self._values)
        content["constants"] |= constants
        content["events"] = [{"time": "0", "set": self._resets}] * bool(self._resets) + content["events"]
        name = path.parent.resolve().name if path.stem == "problem" else path.stem
        own = {"name": name, "parameters": parameters, "observables": observables, "initial_time": 0}
        self.spec = ModelSpec.parse(
            {key: value for key, value in (content | self._model).items() if value} | own, str(path)
        )
        self.table = parse_table(
            pd.DataFrame(self._columns).to_csv(index=False).encode(), "its measurement table", names_in(self.spec)
        )

    def _condition(self, wish: str, cells: list[Any], levels: list[str] | None = None, own: bool = False) -> str:
        """Add a condition with this column, under a name that is free unless it is the model's `own`."""
        name = wish
        while not own and name.lower() in map(str.lower, self._taken):
            name += "_"
        self._taken.add(name)
        self._model["conditions"].append(name)
        self._model["levels"] |= {name: levels} if levels else {}
        self._columns[name] = cells
        return name

    def _add_conditions(self, table: dict[str, Row]) -> None:
        """A column of numbers becomes a condition. Any other becomes a formula of the experiment's level."""
        during = [row["simulationConditionId"] for row in self._measurements]
        before = [row.get("preequilibrationConditionId") or NONE for row in self._measurements]
        levels = [level for level in dict.fromkeys([*during, *before]) if level != NONE]
        rows, settling = [_known(level, table, "condition") for level in levels], set(before) != {NONE}
        condition, meanwhile = self._condition("condition", during, levels) if len(levels) > 1 else "", {}
        if settling:
            earlier = self._condition("before", before, [*levels, NONE])
            meanwhile = {condition: earlier} if condition else {}
            self._model["equilibrate"] = {"at": meanwhile, "when": f"{earlier} < {len(levels) - 0.5}"}
        for column in dict.fromkeys(key for row in rows for key in row if key not in ("conditionId", "conditionName")):
            name, cells = name_of(column), [row.get(column, "") for row in rows]
            if name in self._declared or name in self._sbml.rules:
                raise InputError(
                    f"The condition table sets '{column}', which the parameter table or a rule sets too. Keep one."
                )
            numbers, is_state = dict(zip(levels, map(number, cells), strict=True)), self._sbml.is_state(name)
            if (
                not is_state
                and all(value is not None and math.isfinite(value) for value in numbers.values())
                and name.lower() not in ("time", "variable", "value", "sd")
            ):
                self._declared.add(self._condition(name, [numbers[level] for level in during], own=True))
                if settling:
                    meanwhile[name] = self._condition(f"{name}_before", [numbers.get(level, 0) for level in before])
                continue
            if name not in self._sbml.values:
                raise InputError(
                    f"The condition table sets '{column}', which the model lacks. {suggest(column, self._sbml.values)}"
                )
            stated, given = (
                self._sbml.values[name],
                [cell and (name_of(cell) if number(cell) is None else repr(float(cell))) for cell in cells],
            )
            if stated is None and not all(given):
                raise InputError(f"'{column}' has no value in the model, nor in every condition. Give it one.")
            self._values[name] = _chosen(condition, [text or formula(stated) for text in given])
            if is_state and settling and any(given):
                self._resets[name] = _chosen(condition, [text or name for text in given])

    def _overrides(self, row: Row, kind: str, needed: set[str]) -> dict[sympy.Expr, sympy.Expr]:
        cells = [cell.strip() for cell in row.get(f"{kind}Parameters", "").split(";") if cell.strip()]
        given = {f"{kind}Parameter{rank}_{row['observableId']}": cell for rank, cell in enumerate(cells, 1)}
        for name in sorted(
            name
            for name in needed - given.keys()
            if re.fullmatch(rf"{kind}Parameter\d+_{re.escape(row['observableId'])}", name)
        ):
            raise InputError(
                f"A measurement of {row['observableId']} gives no value for {name}. Add it under {kind}Parameters."
            )
        return {
            symbol(name): symbol(cell) if number(cell) is None else sympy.Float(float(cell), 17)
            for name, cell in given.items()
        }

    def _observables(self, table: dict[str, Row]) -> dict[str, dict[str, Any]]:
        """An observable whose overrides differ between rows becomes several, numbered in the order of the table."""
        formulas: dict[str, list[sympy.Expr]] = {}
        variants: dict[str, list[dict[str, Any]]] = {}
        places, sds = [], []
        for row in self._measurements:
            name, definition = row["observableId"], _known(row["observableId"], table, "observableId")
            scale, law = (
                definition.get("observableTransformation") or "lin",
                definition.get("noiseDistribution") or "normal",
            )
            if scale not in ("lin", "log", "log10") or law not in ("normal", "laplace"):
                raise InputError(
                    f"The observable {name} has {law} noise on the scale {scale}, which PEtab format 1 does not have."
                )
            if name not in formulas:
                formulas[name] = [
                    parsed(definition[key], f"the {key} of {name}", self._sbml.model)
                    for key in REQUIRED["observable"][1:]
                ]
            needed = {part.name for one in formulas[name] for part in one.free_symbols}
            rule = self._overrides(row, "observable", needed) | self._overrides(row, "noise", needed)
            value, sd = (one.xreplace(rule) for one in formulas[name])
            sd = (sd if name in self._taken else sd.xreplace({symbol(name): value})) * (
                math.log(10) if scale == "log10" else 1
            )
            entry = {"value": formula(value), "noise": "log" * (scale != "lin") + law} | (
                {"sd": "sd"} if sd.is_number else {"sd_formula": formula(sd)}
            )
            own = variants.setdefault(name, [])
            own += [entry] * (entry not in own)
            places.append((name, own.index(entry)))
            sds.append(float(sd) if sd.is_number else math.nan)
        labels = {
            (name, rank): name + f"({rank + 1})" * (len(own) > 1)
            for name, own in variants.items()
            for rank in range(len(own))
        }
        self._columns |= {
            "variable": [labels[place] for place in places],
            "value": [row["measurement"] for row in self._measurements],
        }
        self._columns |= {} if all(map(math.isnan, sds)) else {"sd": sds}
        return {label: variants[name][rank] for (name, rank), label in labels.items()}


@lru_cache(maxsize=1)
def _converted(path: Path) -> _Conversion:
    return _Conversion(path)


def spec_of(path: Path) -> ModelSpec:
    _converted.cache_clear()  # the files may have changed
    return _converted(path).spec


def table_of(path: Path) -> Table:
    return _converted(path).table
