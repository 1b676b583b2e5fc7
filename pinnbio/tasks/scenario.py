"""Experiments that have not been done: combinations of levels, and tables without measurements."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pinnbio.data.layout import Layout
from pinnbio.data.names import matches
from pinnbio.data.reading import Reading
from pinnbio.data.table import Table, read_table
from pinnbio.errors import InputError, suggest
from pinnbio.model import dates
from pinnbio.model.model import Model
from pinnbio.model.spec import ModelSpec, ObservableSpec
from pinnbio.problem.checks import check_inputs
from pinnbio.problem.groups import split
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

MAX_EXPERIMENTS = 10_000  # more than anyone would read, so it is taken for a mistake in the levels
_PLACEHOLDER = "\0"  # the name of a made-up observable, which no table can have as a header


def combined(model: Model, known: Floats, levels: Mapping[str, Sequence[Any]], key: str) -> Floats:
    """Return the conditions [E, C] of every combination of the `levels`.

    Conditions without new levels take their values from each of the `known` experiments in turn. `key` is the setting
    that gave the levels, for messages.
    """
    unknown = [name for name in levels if name not in model.conditions]
    if unknown:
        raise InputError(f"{key}: '{unknown[0]}' is no condition. {suggest(unknown[0], model.conditions)}")
    combinations = math.prod(len(own) for own in levels.values())
    if combinations == 0 or combinations * len(known) > MAX_EXPERIMENTS:
        raise InputError(f"{key} must give from 1 to {MAX_EXPERIMENTS:,} experiments. Change its levels.")
    if not model.conditions:
        return known

    columns = [model.condition(name) for name in levels]
    codes = [[_code(model, name, level, key) for level in own] for name, own in levels.items()]
    blocks = []
    for combination in product(*codes):
        block = known.copy()
        block[:, columns] = combination
        blocks.append(block)
    return np.unique(np.concatenate(blocks), axis=0)


def _code(model: Model, condition: str, level: object, key: str) -> float:
    """Return the number that stands for a level: the level itself, or its code if the condition has named levels."""
    labels = model.labels.get(condition)
    if labels is not None:
        found = matches(str(level), list(labels.values()))
        if not found:
            raise InputError(f"{key}.{condition}: '{level}' is no level. {suggest(str(level), labels.values())}")
        return list(labels)[found[0]]
    try:
        value = float(str(level))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{key}.{condition}: '{level}' is not a number. Give a list, such as [0,1,10].")
    return value


def planned_in(problem: Problem, source: Path | pd.DataFrame) -> list[Problem]:
    """Read the times, conditions and inputs of a table that needs no observables, as the problem's own were read.

    If the table has the columns of `each`, there is a problem for each of its groups.
    """
    spec = problem.model.spec
    needed = {"time", *spec.settings, *spec.inputs}
    layout = Layout({name: header for name, header in problem.layout.columns.items() if name in needed})
    table = read_table(source, layout.wanted(spec))
    layout = replace(layout, each=[name for name in problem.layout.each if table.find(name) is not None])
    table = _with_placeholder(table)

    read = Reading(table, _placeholder_spec(problem, table, layout), layout, pooling=True)
    planned = replace(problem, data=read.data, table=table, layout=layout, account=read.account, inputs=read.inputs)
    groups = split(planned)
    for group in groups:
        check_inputs(group)
    return groups


def _with_placeholder(table: Table) -> Table:
    """Give every row a made-up measurement, since the reader drops the rows that have none."""
    headers = [*table.headers, _PLACEHOLDER]
    cells = table.cells.assign(**{_PLACEHOLDER: "1"}).set_axis(range(len(headers)), axis=1)
    return replace(table, headers=headers, cells=cells)


def _placeholder_spec(problem: Problem, table: Table, layout: Layout) -> ModelSpec:
    """Return a model that observes only the placeholder, and codes levels and counts time as the fitted one does."""
    model = problem.model
    origin = problem.account.origin  # the date or the clock time that the fit counted from, if any
    time_column = layout.time_column(table, model.spec)
    times = pd.Series([], dtype=str) if time_column is None else table.cells[time_column]
    has_dates = times.map(dates.is_date).any()
    if has_dates and not dates.is_date(origin):
        raise InputError(f"{table.origin} has dates, but the fit has no single date to count from. Give elapsed times.")
    counts_from_origin = origin and (has_dates or times.map(dates.is_clock).any())
    return model.spec.model_copy(
        update={
            "observables": {_PLACEHOLDER: ObservableSpec(value="0")},
            "levels": {name: list(labels.values()) for name, labels in model.labels.items()},
            "initial_time": origin if counts_from_origin else model.spec.origin,
        }
    )
