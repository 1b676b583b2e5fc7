"""Which of a table's columns and lines hold what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from pinnbio.data.frames import as_csv
from pinnbio.data.names import matches, quoted
from pinnbio.data.numbers import is_missing
from pinnbio.data.settings import TableOptions, TableSettings
from pinnbio.data.table import Table, parse_table
from pinnbio.errors import InputError, suggest
from pinnbio.model.spec import ModelSpec
from pinnbio.shapes import Flags
from pinnbio.user_files import read_bytes

RECORD_COLUMNS = ("amt", "evid", "mdv", "cmt", "rate", "dur", "ii", "addl", "ss", "cens")

_WELL = re.compile(r"[A-P]\d\d?")
_LEAST_WELLS = 3  # Fewer such headers may be names, as those of the compartments C1 and C2 are.

# The headers that stand for a name which the table lacks.
_OTHER_HEADERS = {"time": "date", "value": "dv", "variable": "dvid"}


@dataclass(frozen=True)
class Source:
    """Where the values of one observable or input are."""

    column: int
    lines: pd.Index


def names_in(spec: ModelSpec) -> list[str]:
    """Return the names of all that a table may give this model."""
    own = ["time", "variable", "value", *spec.observables, *spec.experiment_columns, *spec.inputs]
    return [*own, "dv", *RECORD_COLUMNS, *spec.dosing_columns]


@dataclass(frozen=True)
class Layout:
    """The user's settings about a table, and what follows from them for any one table."""

    columns: Mapping[str, str] = field(default_factory=dict)
    replicates: Sequence[str] = ()  # the columns that tell subjects apart, whether they are pooled or not
    each: Sequence[str] = ()
    select: Mapping[str, Sequence[str]] = field(default_factory=dict)  # header -> the labels to keep
    across: str | None = None
    options: TableOptions = field(default_factory=TableOptions)
    is_population: bool = False  # whether each subject has random effects

    @classmethod
    def of(cls, settings: TableSettings) -> "Layout":
        across = "time" if settings.across and settings.across.lower() == "time" else settings.across
        if settings.subjects and settings.replicates:
            raise InputError(
                "Give 'subjects', which lets subjects differ, or 'replicates', which pools them, but not both. "
                "Repeated measurements within a subject need no setting."
            )
        return cls(
            columns=settings.columns,
            replicates=settings.subjects or settings.replicates,
            each=settings.each,
            select=settings.select,
            across=across,
            options=settings.table,
            is_population=bool(settings.subjects),
        )

    @property
    def subjects_key(self) -> str:
        """The setting that named the subjects' columns."""
        return "subjects" if self.is_population else "replicates"

    def read(self, source: Path | pd.DataFrame, spec: ModelSpec) -> Table:
        """Return the table that a file or a DataFrame holds for this model."""
        wanted = self.wanted(spec)
        if isinstance(source, Path):
            return parse_table(read_bytes(source), str(source), wanted, self.options, self.across)
        content = as_csv(source, spec, {name: self.header(name) for name in names_in(spec)})
        return parse_table(content, "The table", wanted, self.options, self.across)

    def settings(self) -> TableSettings:
        """Return the settings that give this layout."""
        given = {
            "columns": self.columns,
            self.subjects_key: self.replicates,
            "each": self.each,
            "select": self.select,
            "across": self.across,
            "table": self.options,
        }
        return TableSettings.parse(given, "The settings")

    def header(self, name: str) -> str:
        return self.columns.get(name, name)

    def wanted(self, spec: ModelSpec) -> list[str]:
        """Return every header that the model could use."""
        known = names_in(spec)
        for name in self.columns:
            if name not in known:
                raise InputError(f"columns.{name}: the model has nothing called '{name}'. {suggest(name, known)}")
        headers = [self.header(name) for name in known]
        if self.across:
            headers += [*self.each, *self.replicates]
        return list(dict.fromkeys(headers))

    def find(self, table: Table, name: str) -> int | None:
        """Return the column that holds something of the model, or None if there is none."""
        if name in self.columns or name not in _OTHER_HEADERS:
            return table.find(self.header(name))
        column = table.find(name)
        if column is None and (name == "time" or not table.options.first_rules):
            return table.find(self.header(_OTHER_HEADERS[name]))
        return column

    def column(self, table: Table, name: str) -> int:
        """Return the column that holds something which the model needs."""
        column = self.find(table, name)
        return table.column(self.header(name), f"columns.{name}") if column is None else column

    def time_column(self, table: Table, spec: ModelSpec) -> int | None:
        """Return the column of the times. A model in which time has no part, such as a dose response, needs none."""
        if not spec.is_timeless or "time" in self.columns:
            return self.column(table, "time")
        return table.find("time")

    def is_long(self, table: Table) -> bool:
        """Return whether one column holds all values, and another says which variable each is of."""
        if "variable" in self.columns and "value" in self.columns:
            return True
        variable = self.find(table, "variable")
        if variable is None or self.find(table, "value") is None:
            return False
        if matches(self.header("variable"), [table.headers[variable]]):
            return True
        # Dose records may have a `dvid` although only one thing was measured. It is 0 in the rows of doses.
        return sum(not is_missing(label) and label != "0" for label in table.cells[variable].unique()) > 1

    def present(self, spec: ModelSpec, table: Table) -> ModelSpec:
        """Return the model with only the observables that the table has, and those that `columns` names."""
        kept = {name: one for name, one in spec.observables.items() if name in self.columns or self._has(table, name)}
        return spec.model_copy(update={"observables": kept or spec.observables})

    def _has(self, table: Table, name: str) -> bool:
        if self.is_long(table):
            return not self._lines_labelled(table, name).empty
        return bool(matches(self.header(name), table.headers))

    def has_values(self, table: Table, spec: ModelSpec) -> bool:
        """Return whether the table has any measurement other than 0, which a plan of an experiment has not."""
        headers = [self.header(name) for name in (*spec.observables, "value", "dv")]
        columns = [table.cells[column] for column in table.columns_headed(headers)]
        return bool(self.across) or any(np.nan_to_num(table.number_format.loosely(one)).any() for one in columns)

    def selections(self, table: Table) -> dict[int, Flags]:
        """Return, for each column that `select` names, the rows that have one of the chosen labels."""
        selections: dict[int, Flags] = {}
        for header, wanted in self.select.items():
            column = table.column(header, "select")
            known = table.cells[column].unique().tolist()
            chosen = []
            for label in wanted:
                found = matches(label, known) or _same_number(label, known, table)
                if not found:
                    raise InputError(f"select.{header}: {table.origin} has no '{label}' there. {suggest(label, known)}")
                chosen += [known[place] for place in found]
            selections[column] = np.asarray(table.cells[column].isin(chosen)) & selections.get(column, True)
        return selections

    def sources(self, table: Table, names: Sequence[str]) -> list[Source]:
        """Return where the values of each of these observables are."""
        if not names:
            return []
        if self.is_long(table):
            return self._long_sources(table, names)
        stated = {"variable", "value"} & set(self.columns) - set(names)
        if stated:
            self.column(table, "value" if "variable" in stated else "variable")  # This names the half that is missing.
        columns = [self._wide_column(table, name, only=len(names) == 1) for name in names]
        for name, column in zip(names, columns, strict=True):
            if columns.count(column) > 1 and table.headers[column] != self.header(name):
                raise InputError(f"{table.origin} has no column '{name}'. Name it with columns.{name}=HEADER.")
        return [Source(column, table.cells.index) for column in columns]

    def input_source(self, table: Table, name: str) -> Source:
        """Return where the values of an input are. It may have a column of its own even in a long table."""
        if self.is_long(table) and not matches(self.header(name), table.headers):
            return self._long_sources(table, [name])[0]
        return Source(self._wide_column(table, name, only=False), table.cells.index)

    def _wide_column(self, table: Table, name: str, only: bool) -> int:
        """Return the first column with a variable's header. A model's `only` observable may be headed `dv`."""
        found = matches(self.header(name), table.headers)
        if len({table.headers[column] for column in found}) == 1:
            return found[0]
        if not found and name not in self.columns and ("dv" in self.columns or table.find("dv") is not None):
            if only:
                return self.column(table, "dv")
            raise InputError(
                f"{table.origin} has no column '{name}'. Name it with columns.{name}=HEADER. If 'dv' holds several "
                "variables, name the column that tells them apart with columns.variable=HEADER."
            )
        wells = [header for header in table.headers if _WELL.fullmatch(header)]
        if only and not found and name not in self.columns and len(wells) >= _LEAST_WELLS:
            raise InputError(
                f"{table.origin} has no column '{name}'. If its columns {quoted(wells)} are wells, add across=well "
                f"each=well. Otherwise name the right one with columns.{name}=HEADER. "
                + suggest(name, filter(None, table.headers))
            )
        return self.column(table, name)

    def _lines_labelled(self, table: Table, name: str) -> pd.Index:
        labels = table.cells[self.column(table, "variable")]
        spellings = labels.unique().tolist()
        return labels.index[labels.isin([spellings[place] for place in matches(self.header(name), spellings)])]

    def _long_sources(self, table: Table, names: Sequence[str]) -> list[Source]:
        labels = table.cells[self.column(table, "variable")]
        # A label may be spelled in several ways in one column, unless case is all that tells two observables apart.
        headers = [self.header(name) for name in names]
        owners = {label: matches(label, headers) for label in labels.unique()}
        sources = []
        for place, name in enumerate(names):
            lines = labels.index[labels.isin([label for label in owners if owners[label] == [place]])]
            if lines.empty:
                lines = self._lines_labelled(table, name)
            if lines.empty:
                raise InputError(
                    f"{table.origin} has no rows for '{self.header(name)}'. Name its label with columns.{name}=LABEL. "
                    + suggest(name, owners)
                )
            sources.append(Source(self.column(table, "value"), lines))
        return sources


def _same_number(label: str, labels: Sequence[str], table: Table) -> list[int]:
    """Return the places of the labels that spell the same number in another way, as 10.0 does 10."""
    numbers = table.number_format.loosely(pd.Series(labels, dtype=str))
    return list(np.flatnonzero(numbers == pd.to_numeric(label, errors="coerce")))
