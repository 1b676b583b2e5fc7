"""Cutting a problem up: into independent groups, and into measurements to fit and to test on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pinnbio.data.table import Table, parse_table
from pinnbio.errors import InputError
from pinnbio.problem.problem import Problem
from pinnbio.settings import Holdout
from pinnbio.shapes import Ints
from pinnbio.user_files import read_bytes

Labels = tuple[str, ...]  # a group's, one for each column of `each`

_SAME_TIME = 1e-9  # the relative difference between a time as it was typed and as it was read
_NO_ROWS = np.empty(0, dtype=np.intp)


def _rows_by_group(table: Table, lines: Ints, columns: list[int]) -> dict[Labels, Ints]:
    """Return each group's places among the lines, with the groups in the table's order."""
    labels = table.cells.loc[lines, columns].reset_index(drop=True)
    groups = sorted(labels.groupby(columns).indices.items(), key=lambda group: lines[group[1]].min())
    return {key if isinstance(key, tuple) else (key,): rows for key, rows in groups}


def split(problem: Problem) -> list[Problem]:
    """Return a problem for each combination of labels in the `each` columns, in the table's order."""
    table = problem.table
    columns = [table.column(name, "each") for name in problem.layout.each]
    if not columns:
        return [problem]
    headers = [table.headers[column] for column in columns]
    measured = _rows_by_group(table, problem.data.line, columns) | dict.fromkeys(problem.account.unmeasured, _NO_ROWS)
    fed = {} if problem.inputs is None else _rows_by_group(table, problem.inputs.line, columns)
    has_levels = problem.model.depends_on_levels
    dosed = _rows_by_group(table, problem.doses.line, columns) if problem.doses else {}
    groups = []
    for labels, rows in measured.items():
        data = problem.data[rows]
        model = problem.model
        if has_levels and data:
            model = model.at_levels(model.labels, data.experiments)
        inputs = None if problem.inputs is None else problem.inputs[fed.get(labels, _NO_ROWS)]
        doses = None if problem.doses is None else problem.doses[dosed.get(labels, _NO_ROWS)]
        named = dict(zip(headers, labels, strict=True))
        groups.append(replace(problem, model=model, data=data, inputs=inputs, doses=doses, labels=named))
    return groups


def hold_out(problem: Problem, holdout: Holdout) -> Problem:
    """Return the problem with some of its times moved from `data` to `test`."""
    if holdout and problem.model.spec.is_timeless:
        raise InputError("'holdout' keeps times out of the fit, and this model has none. Use lodo=CONDITION.")
    times = np.unique(problem.data.time)
    if holdout.keep:
        kept = np.isclose(times[:, None], holdout.keep, rtol=_SAME_TIME, atol=0).any(axis=1)
        held = times[~kept]
    else:
        shuffled = np.random.default_rng(holdout.seed).permutation(times)
        held = shuffled[: round(holdout.share * len(times))]
    tested = np.isin(problem.data.time, held)
    if tested.all():
        raise InputError("'holdout' leaves no measurement to fit. Keep times that the table has, or lower the share.")
    if not tested.any():
        return problem
    return replace(problem, data=problem.data[~tested], test=problem.data[tested])


def _read_estimates(path: Path, headers: Sequence[str]) -> dict[Labels, dict[str, float]]:
    """Return the estimates in a run's parameters.csv, by group and by name."""
    table = parse_table(read_bytes(path), str(path), ["parameter", "estimate"])
    groups = table.cells[[table.column(header, "each") for header in headers]].to_numpy()
    names = table.cells[table.column("parameter", "starts")]
    values = table.numbers(table.column("estimate", "starts"), table.cells.index)
    estimates: dict[Labels, dict[str, float]] = {}
    for labels, name, value in zip(groups, names, values, strict=True):
        estimates.setdefault(tuple(labels), {})[name] = value
    return estimates


def _check_starts(problem: Problem, starts: Mapping[str, float], path: Path) -> None:
    for name, is_named in zip(problem.model.parameters, problem.model.named, strict=True):
        if is_named and not np.isfinite(starts.get(name, np.nan)):
            what = f"{name} {problem.name}".strip()
            raise InputError(f"{path} has no estimate of {what}. Check 'starts'.")


def with_starts(problems: Sequence[Problem], path: Path) -> list[Problem]:
    """Return the problems, each starting from its group's estimates in an earlier run's parameters.csv."""
    estimates = _read_estimates(path, list(problems[0].labels))
    started = []
    for problem in problems:
        starts = estimates.get(tuple(problem.labels.values()), {})
        if problem.data:
            _check_starts(problem, starts, path)
        started.append(replace(problem, starts=starts))
    return started
