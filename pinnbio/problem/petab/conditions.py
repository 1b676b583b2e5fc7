"""PEtab's condition table as the conditions of a model file, and formulas of them.

A column of numbers becomes a condition. Any other column becomes a formula that picks its cell by the condition
`condition`, whose levels are the table's rows.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

from pinnbio.errors import InputError, suggest
from pinnbio.model.sbml.document import Sbml
from pinnbio.problem.petab.files import Files, number, row_named
from pinnbio.problem.petab.observables import SD_COLUMN, cell_formula

NOT_EQUILIBRATED = "(none)"  # the level of `before` in an experiment that has no pre-equilibration
_OTHER_HEADERS = ("time", "variable", "value", SD_COLUMN)  # of the long table that the measurements become


def _by_level(condition: str, formulas: Sequence[str], first: int = 0) -> str:
    """Return the formula that is each of these at its own level of a condition. It halves them, to stay shallow."""
    if len(set(formulas)) == 1:
        return formulas[0]
    half = len(formulas) // 2
    lower = _by_level(condition, formulas[:half], first)
    upper = _by_level(condition, formulas[half:], first + half)
    return f"where({condition} < {first + half - 0.5}, {lower}, {upper})"


class Conditions:
    """The conversion of the table. `in_formulas` are the names that the observables use."""

    def __init__(self, files: Files, sbml: Sbml, in_formulas: Collection[str]) -> None:
        self.columns: dict[str, list[Any]] = {}  # condition -> its cell for each measurement
        self.levels: dict[str, list[str]] = {}  # of the conditions whose cells are labels
        self.values: dict[str, str] = {}  # the formulas that replace values of the model, or add to them
        self.resets: dict[str, str] = {}  # the values that states take after pre-equilibration
        self.equilibrate: dict[str, Any] = {}

        self._sbml = sbml
        self._in_formulas = in_formulas
        self._parameters = files.parameters
        self._during = [row["simulationConditionId"] for row in files.measurements]
        self._before = [row.get("preequilibrationConditionId") or NOT_EQUILIBRATED for row in files.measurements]
        used = dict.fromkeys([*self._during, *self._before])
        self._rows = {name: row_named(name, files.conditions, "condition") for name in used if name != NOT_EQUILIBRATED}
        self._level = self._add_levels()
        headers = dict.fromkeys(header for row in self._rows.values() for header in row)
        for header in headers:
            if header not in ("conditionId", "conditionName"):
                self._add_column(header)

    def _is_free_header(self, name: str) -> bool:
        """Return whether the table can have this column, given that its headers are matched in any case."""
        return name.lower() not in [header.lower() for header in (*_OTHER_HEADERS, *self.columns)]

    def _add_condition(self, wish: str, cells: list[Any]) -> str:
        name = self._sbml.names.fresh(wish)
        while not self._is_free_header(name):
            name = self._sbml.names.fresh(name)
        self.columns[name] = cells
        return name

    def _add_levels(self) -> str:
        """Add the conditions that name an experiment's rows, and return the first. With one row it needs none."""
        levels = list(self._rows)
        level = ""
        if len(levels) > 1:
            level = self._add_condition("condition", self._during)
            self.levels[level] = levels
        if set(self._before) != {NOT_EQUILIBRATED}:
            before = self._add_condition("before", self._before)
            self.levels[before] = [*levels, NOT_EQUILIBRATED]
            self.equilibrate = {"at": {level: before} if level else {}, "when": f"{before} < {len(levels) - 0.5}"}
        return level

    def _add_column(self, header: str) -> None:
        name = self._sbml.names.of(header)
        if header in self._parameters or name in self._sbml.rules:
            raise InputError(
                f"The condition table sets '{header}', which the parameter table or a rule sets too. Keep one."
            )
        cells = {level: row.get(header, "") for level, row in self._rows.items()}
        numbers = {level: number(cell) for level, cell in cells.items()}
        are_numbers = all(value is not None and math.isfinite(value) for value in numbers.values())
        if are_numbers and self._is_free_header(name) and not self._sbml.is_state(name):
            self.columns[name] = [numbers[level] for level in self._during]
            if self.equilibrate:
                earlier = [numbers.get(level, 0) for level in self._before]
                self.equilibrate["at"][name] = self._add_condition(f"{name}_before", earlier)
        else:
            self._add_formula(header, list(cells.values()))

    def _add_formula(self, header: str, cells: list[str]) -> None:
        """Add a column as a formula. An empty cell keeps the model's own value, or the pre-equilibrated state."""
        name = self._sbml.names.of(header)
        if name not in self._sbml.values and name not in self._in_formulas:
            raise InputError(
                f"The condition table sets '{header}', which the model lacks. {suggest(header, self._sbml.values)}"
            )
        own = self._sbml.values.get(name) or ""
        if not own and not all(cells):
            raise InputError(f"'{header}' has no value in the model, nor in every condition. Give it one.")
        given = [cell_formula(cell, self._sbml) if cell else "" for cell in cells]
        self.values[name] = _by_level(self._level, [formula or own for formula in given])
        if self.equilibrate and self._sbml.is_state(name) and any(given):
            self.resets[name] = _by_level(self._level, [formula or name for formula in given])
