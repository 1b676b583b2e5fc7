"""Experiments that have not been done: combinations of levels, and tables without measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pinnbio.data.layout import Layout
from pinnbio.data.reading import Reading
from pinnbio.data.table import matches, read_table
from pinnbio.errors import InputError, suggest
from pinnbio.model import dates
from pinnbio.model.model import Model
from pinnbio.model.spec import ObservableSpec
from pinnbio.problem.checks import check_inputs
from pinnbio.problem.groups import split
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

MAX_EXPERIMENTS = 10_000
_MARK = "\0"  # a header that no table has


def _code(model: Model, condition: str, level: object, key: str) -> float:
    if (labels := model.labels.get(condition)) is not None:
        if not (found := matches(str(level), list(labels.values()))):
            raise InputError(f"{key}.{condition}: '{level}' is no level. {suggest(str(level), labels.values())}")
        return list(labels)[found[0]]
    try:
        if np.isfinite(value := float(str(level))):
            return value
    except ValueError:
        pass
    raise InputError(f"{key}.{condition}: '{level}' is not a number. Give a list, such as [0,1,10].")


def combined(model: Model, known: Floats, levels: Mapping[str, Sequence[Any]], key: str) -> Floats:
    """Settings [E, C]: every combination of the `levels`, with each of the `known` settings of the other conditions."""
    for name in levels.keys() - set(model.conditions):
        raise InputError(f"{key}: '{name}' is no condition. {suggest(name, model.conditions)}")
    if len(known) * np.prod([len(own) for own in levels.values()], dtype=float) > MAX_EXPERIMENTS or not all(
        levels.values()
    ):
        raise InputError(f"{key} must give from 1 to {MAX_EXPERIMENTS:,} experiments. Change its levels.")
    rows = []
    for combination in product(*([_code(model, name, one, key) for one in own] for name, own in levels.items())):
        rows.append(known.copy())
        rows[-1][:, list(map(model.condition, levels))] = combination
    return np.unique(np.concatenate(rows), axis=0) if model.conditions else known


def planned_in(problem: Problem, source: Path | pd.DataFrame) -> list[Problem]:
    """The times, conditions and inputs in a table that needs no observables. They count as the problem's do.

    If the table has the columns of `each`, there is a problem for each of its groups.
    """
    model, spec = problem.model, problem.model.spec
    known = {"time", *spec.settings, *spec.inputs}
    layout = Layout({name: header for name, header in problem.layout.columns.items() if name in known})
    table = read_table(source, layout.wanted(spec))
    layout = replace(layout, each=[name for name in problem.layout.each if table.find(name) is not None])
    table = replace(
        table,
        headers=[*table.headers, _MARK],
        cells=table.cells.assign(**{_MARK: "1"}).set_axis(range(len(table.headers) + 1), axis=1),
    )
    origin = problem.account.origin
    times = table.cells[layout.column(table, "time")]
    if times.map(dates.is_date).any() and not dates.is_date(origin):
        raise InputError(f"{table.origin} has dates, but the fit has no single date to count from. Give elapsed times.")
    changes = {
        "observables": {_MARK: ObservableSpec(value="0")},
        "levels": {name: list(labels.values()) for name, labels in model.labels.items()},
        "initial_time": origin
        if times.map(lambda cell: dates.is_date(cell) or dates.is_clock(cell)).any() and origin
        else spec.origin,
    }
    read = Reading(table, spec.model_copy(update=changes), layout, pooling=True)
    groups = split(
        replace(problem, data=read.data, table=table, layout=layout, account=read.account, inputs=read.inputs)
    )
    for group in groups:
        check_inputs(group)
    return groups
