"""Cutting a problem up: into independent groups, and into measurements to fit and to test on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pinnbio.data.measurements import Measurements
from pinnbio.data.table import read_table
from pinnbio.errors import InputError
from pinnbio.problem.problem import Problem
from pinnbio.settings import Holdout
from pinnbio.shapes import Ints


def _rows_by_group(problem: Problem, data: Measurements, columns: list[int]) -> dict[tuple[str, ...], Ints]:
    labels = problem.table.cells.loc[data.line, columns].reset_index(drop=True)
    found = labels.groupby(columns).indices.items()
    return {
        key if isinstance(key, tuple) else (key,): rows
        for key, rows in sorted(found, key=lambda one: data.line[one[1]].min())
    }


def split(problem: Problem) -> list[Problem]:
    """A problem for each combination of labels in the `each` columns, in the table's order."""
    table, model, inputs = problem.table, problem.model, problem.inputs
    columns = [table.column(name, "each") for name in problem.layout.each]
    if not columns:
        return [problem]
    headers, nothing, groups = [table.headers[column] for column in columns], np.empty(0, dtype=np.intp), []
    measured = _rows_by_group(problem, problem.data, columns) | dict.fromkeys(problem.account.unmeasured, nothing)
    fed = {} if inputs is None else _rows_by_group(problem, inputs, columns)
    by_level = model.spec.uses("per")
    for labels, rows in measured.items():
        data = problem.data[rows]
        groups.append(
            replace(
                problem,
                model=model.at_levels(model.labels, data.experiments) if data and by_level else model,
                data=data,
                inputs=None if inputs is None else inputs[fed.get(labels, nothing)],
                labels=dict(zip(headers, labels, strict=True)),
            )
        )
    return groups


def hold_out(problem: Problem, holdout: Holdout) -> Problem:
    """The problem with some of its times moved from `data` to `test`."""
    times = np.unique(problem.data.time)
    held = np.random.default_rng(holdout.seed).permutation(times)[: round(holdout.share * len(times))]
    if holdout.keep:
        held = times[~np.isclose(times[:, None], holdout.keep, rtol=1e-9, atol=0).any(axis=1)]
    tested = np.isin(problem.data.time, held)
    if tested.all():
        raise InputError("'holdout' leaves no measurement to fit. Keep times that the table has, or lower the share.")
    return replace(problem, data=problem.data[~tested], test=problem.data[tested]) if tested.any() else problem


def with_starts(problems: Sequence[Problem], path: Path) -> list[Problem]:
    """The problems, each starting from its group's estimates in an earlier run's parameters.csv."""
    table = read_table(path, ["parameter", "estimate"])
    keys = [table.column(name, "each") for name in problems[0].labels]
    names, estimates = table.cells[table.column("parameter", "starts")], table.column("estimate", "starts")
    found: dict[tuple[str, ...], dict[str, float]] = {}
    values = table.numbers(estimates, table.cells.index)
    for labels, name, value in zip(table.cells[keys].to_numpy(), names, values, strict=True):
        found.setdefault(tuple(labels), {})[name] = value

    def starts(problem: Problem) -> Mapping[str, float]:
        given = found.get(tuple(problem.labels.values()), {})
        for name in np.array(list(problem.model.parameters))[problem.model.named] if problem.data else ():
            if not np.isfinite(given.get(name, np.nan)):
                raise InputError(f"{path} has no estimate of {name} {problem.name}".strip() + ". Check 'starts'.")
        return given

    return [replace(problem, starts=starts(problem)) for problem in problems]
