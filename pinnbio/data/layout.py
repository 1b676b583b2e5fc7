"""Which of a table's columns and lines hold what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from pinnbio.data.settings import TableSettings
from pinnbio.data.table import Table, matches, read_table
from pinnbio.errors import InputError, suggest
from pinnbio.model.spec import ModelSpec

Source = tuple[int, pd.Index]  # a column, and lines of it


def names_in(spec: ModelSpec) -> list[str]:
    """All that a table may give this model."""
    return ["time", "variable", "value", *spec.observables, *spec.settings, *spec.inputs]


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, str] = field(default_factory=dict)
    replicates: Sequence[str] = ()
    each: Sequence[str] = ()
    select: Mapping[str, Sequence[str]] = field(default_factory=dict)  # header -> the labels to keep

    @classmethod
    def of(cls, settings: TableSettings) -> "Layout":
        return cls(settings.columns, settings.replicates, settings.each, settings.select)

    def read(self, source: Path | pd.DataFrame, spec: ModelSpec) -> Table:
        return read_table(source, self.wanted(spec))

    def header(self, name: str) -> str:
        return self.columns.get(name, name)

    def wanted(self, spec: ModelSpec) -> list[str]:
        """Every header that the model could use."""
        known = names_in(spec)
        for name in self.columns:
            if name not in known:
                raise InputError(f"columns.{name}: the model has nothing called '{name}'. {suggest(name, known)}")
        return [self.header(name) for name in known]

    def column(self, table: Table, name: str) -> int:
        if name == "time" and name not in self.columns and table.find(name) is None and table.find("date") is not None:
            return table.column("date", "columns.time")
        return table.column(self.header(name), f"columns.{name}")

    def is_long(self, table: Table) -> bool:
        asked = "variable" in self.columns and "value" in self.columns
        return asked or all(table.find(self.header(name)) is not None for name in ("variable", "value"))

    def lines_of(self, table: Table, observable: str) -> pd.Index:
        """The lines of the table that are about an observable."""
        if not self.is_long(table):
            return table.cells.index[: 0 if table.find(self.header(observable)) is None else None]
        labels = table.cells[self.column(table, "variable")]
        spellings = list(labels.unique())
        return labels.index[labels.isin([spellings[i] for i in matches(self.header(observable), spellings)])]

    def present(self, spec: ModelSpec, table: Table) -> ModelSpec:
        """The model with only the observables that the table has, and those that `columns` names."""
        kept = {
            name: one
            for name, one in spec.observables.items()
            if name in self.columns or len(self.lines_of(table, name))
        }
        return spec.model_copy(update={"observables": kept or spec.observables})

    def selected(self, table: Table) -> pd.Index:
        kept = np.ones(len(table.cells), dtype=bool)
        for header, wanted in self.select.items():
            labels = table.cells[table.column(header, "select")]
            known = list(labels.unique())
            for label in wanted:
                if not matches(label, known):
                    raise InputError(f"select.{header}: {table.origin} has no '{label}' there. {suggest(label, known)}")
            kept &= labels.isin([known[place] for label in wanted for place in matches(label, known)])
        return table.cells.index[kept]

    def sources(self, table: Table, names: Sequence[str]) -> list[Source]:
        """Where the values of each of these variables are."""
        if not self.is_long(table):
            if half := {"variable", "value"} & set(self.columns) - set(names):
                self.column(table, ({"variable", "value"} - half).pop())
            columns = [self.column(table, name) for name in names]
            for name, column in zip(names, columns, strict=True):
                if columns.count(column) > 1 and table.headers[column] != self.header(name):
                    raise InputError(f"{table.origin} has no column '{name}'. Name it with columns.{name}=HEADER.")
            return [(column, table.cells.index) for column in columns]
        labels = table.cells[self.column(table, "variable")]
        # A label may be spelled in several ways in one column, unless case is all that tells two observables apart.
        headers = [self.header(name) for name in names]
        owner = {label: matches(label, headers) for label in labels.unique()}
        sources = []
        for place, name in enumerate(names):
            lines = labels.index[labels.isin([label for label in owner if owner[label] == [place]])]
            lines = lines if len(lines) else self.lines_of(table, name)
            if lines.empty:
                raise InputError(
                    f"{table.origin} has no rows for '{self.header(name)}'. Name its label with columns.{name}=LABEL. "
                    + suggest(name, owner)
                )
            sources.append((self.column(table, "value"), lines))
        return sources

    def input_source(self, table: Table, name: str) -> Source:
        """An input may have a column of its own even in a long table."""
        if self.is_long(table) and table.find(self.header(name)) is None:
            return self.sources(table, [name])[0]
        return self.column(table, name), table.cells.index
