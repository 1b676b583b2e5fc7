"""A run's groups in the order of its table, and how each of them fared."""

from functools import cached_property

import numpy as np
import pandas as pd

from pinnbio.analysis.flatness import POOR_R2
from pinnbio.result import Result
from pinnbio.shapes import Flags, Floats, Ints


class Roster:
    """Numbers the groups [G] from 0, fitted or not. A fit without `each` counts as one group."""

    def __init__(self, result: Result) -> None:
        self.result = result
        table = result.problem.table
        self.headers = [table.headers[table.column(name, "each")] for name in result.problem.layout.each]
        self.labels = result.metrics[result.label_columns].drop_duplicates(ignore_index=True)

    def __len__(self) -> int:
        return self.result.group_count

    def numbers(self, table: pd.DataFrame) -> Ints:
        """Return the group of each row of a table that starts with the groups' labels."""
        if not self.headers or table.empty:
            return np.zeros(len(table), dtype=np.intp)
        rows = pd.MultiIndex.from_frame(table.iloc[:, : len(self.headers)])
        return np.asarray(pd.MultiIndex.from_frame(self.labels).get_indexer(rows))

    def among(self, table: pd.DataFrame) -> Flags:
        """Return which groups have a row in the table."""
        return np.bincount(self.numbers(table), minlength=len(self)) > 0

    @cached_property
    def names(self) -> list[str]:
        """Each group's name for a sentence, such as "mouse 7"."""
        return [
            ", ".join(f"{header} {label}" for header, label in zip(self.headers, labels, strict=True))
            for labels in self.labels.to_numpy().tolist()
        ]

    @cached_property
    def short_names(self) -> list[str]:
        """Each group's labels without their headers."""
        return [", ".join(labels) for labels in self.labels.to_numpy().tolist()]

    def fitting_name(self, group: int, room: int) -> str:
        """Return a group's name, without the headers if it would have more letters than there is room for."""
        name = self.names[group]
        return name if len(name) <= room else self.short_names[group]

    @cached_property
    def _scores(self) -> pd.DataFrame:
        rows = self.result.answer_rows("metrics")
        return rows.set_index(self.numbers(rows)).reindex(range(len(self)))

    def score(self, column: str) -> Floats:
        """Return a column of metrics.csv for each group's answer, with NaN where it has none."""
        return np.where(self.has_answer, self._scores[column].to_numpy(float), np.nan)

    @cached_property
    def has_answer(self) -> Flags:
        if not self.result.has_answer:
            return np.zeros(len(self), dtype=bool)
        parameters = self.result.parameters  # A network without the ODE has an answer, and no rows here.
        return ~self.among(parameters[parameters["note"].isin(["no_answer", "not_fitted"])])

    @cached_property
    def is_flat(self) -> Flags:
        """Whether a flat line fits the group as well as the model does."""
        parameters = self.result.parameters
        return self.among(parameters[parameters["note"] == "no_change"])

    def with_test(self, verdict: str, *tests: str) -> Flags:
        """Return the groups in which any of these tests of the residuals had this verdict."""
        table = self.result.diagnostics
        return self.among(table[table["test"].isin(tests) & (table["verdict"] == verdict)])

    @cached_property
    def r2(self) -> Floats:
        """Each group's R², or NaN if there was no variation to explain, so that no empty well counts as a poor fit."""
        return np.where(self.is_flat, np.nan, self.score("r2"))

    @cached_property
    def explains_little(self) -> Flags:
        return self.r2 < POOR_R2

    @cached_property
    def lacks_fit(self) -> Flags:
        """Whether the group's residuals are not the noise that the model assumes."""
        return self.with_test("flagged", "pattern", "size")

    @cached_property
    def fits(self) -> Flags:
        """Whether the group has an answer that follows its data."""
        return self.has_answer & ~(self.is_flat | self.explains_little | self.lacks_fit)

    @cached_property
    def is_determined(self) -> Flags:
        """Whether each of the group's estimates that can affect a measurement has both limits."""
        parameters = self.result.parameters
        is_open = ~parameters["verdict"].isin(["identified", ""]) & (parameters["note"] != "no_path")
        return self.has_answer & ~self.among(parameters[is_open])

    def poorest(self, count: int) -> list[int]:
        """Return the groups with the lowest R², from the lowest."""
        order = np.argsort(self.r2, kind="stable")[:count]
        return [int(group) for group in order if np.isfinite(self.r2[group])]
