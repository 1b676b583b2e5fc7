"""Curves of a fitted model for new times, levels or doses."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pinnbio.analysis.curves import COLUMNS, CURVE_TIMES, band_columns, curve_parts, with_jumps
from pinnbio.analysis.rows import Part, labelled, stacked
from pinnbio.errors import InputError
from pinnbio.methods import METHODS
from pinnbio.model.spec import ModelSpec
from pinnbio.ode.curves import solved_curves, windowed
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.parallel import parallel_map
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.shapes import Floats, grid_rows
from pinnbio.tasks.scenario import combined, planned_in
from pinnbio.tasks.settings import Prediction
from pinnbio.uncertainty.bands import bands
from pinnbio.uncertainty.wald import Wald


def _rows(problem: Problem, values: Floats, wanted: Prediction, planned: Problem | None) -> tuple[Floats, Floats]:
    known = (planned or problem).data.experiments
    settings, origin = (
        combined(problem.model, known, wanted.conditions, "predict.conditions"),
        problem.model.initial_time,
    )
    if wanted.times:
        return grid_rows(np.unique(wanted.times), settings)
    if planned and wanted.until is None and not wanted.conditions:
        rows = np.unique(np.c_[planned.data.conditions, planned.data.time], axis=0)
        return rows[:, -1], rows[:, :-1]
    end = wanted.until if wanted.until is not None else planned.data.times.max() if planned else problem.horizon
    return with_jumps(problem, values, np.linspace(origin, end, CURVE_TIMES), settings)


def _parts(result: Result, wanted: Prediction, job: tuple[Problem, Floats, Problem | None]) -> list[Part]:
    (fitted, values, planned), problem = job, job[0]
    if wanted.doses is not None:
        spec = fitted.model.spec.model_dump(exclude_unset=True) | {"doses": wanted.doses}
        problem = fitted.with_spec(ModelSpec.parse(spec, "predict.doses"))
    if planned:
        problem = replace(problem, inputs=planned.inputs)
    time, conditions = _rows(problem, values, wanted, planned)
    if time.min() < problem.model.initial_time:
        raise InputError(
            f"The time {time.min():g} lies before the initial time {problem.model.initial_time:g}. Choose later ones."
        )
    curves = windowed(problem, partial(solved_curves, problem, values))(time, conditions)
    if np.isnan(curves).all():
        try:
            Sampler(problem, problem.model.search, time, conditions).values(values[problem.model.searched])
        except SolverError as error:
            raise InputError(f"There is no prediction{f' for {fitted.name}' * bool(fitted.name)}: {error}.") from None
    limits = {}
    if result.settings.intervals != "none" and METHODS[result.settings.method].solved:
        with suppress(SolverError):
            limits = band_columns(bands(Wald(fitted, values), problem, curves, time, conditions))
    parts = curve_parts(problem, result.settings.method, time, conditions, value=curves, **limits)
    return [labelled(part, fitted.labels) for part in parts]


def _planned(result: Result, table: str | Path | pd.DataFrame) -> list[tuple[Problem, Floats, Problem | None]]:
    """Each fitted group with its own rows of the table, or with all of them if the table names no groups."""
    jobs: list[tuple[Problem, Floats, Problem | None]] = []
    groups = planned_in(result.problem, table if isinstance(table, pd.DataFrame) else Path(table))
    named = [place for place, name in enumerate(result.problem.layout.each) if name in groups[0].layout.each]
    fitted: dict[tuple[str, ...], list[tuple[Problem, Floats]]] = {}
    for answer in result.answers:
        fitted.setdefault(tuple(list(answer[0].labels.values())[place] for place in named), []).append(answer)
    for group in groups:
        if (key := tuple(group.labels.values())) not in fitted:
            raise InputError(f"The fit has no estimates for {group.name}. Remove its rows, or correct its label.")
        jobs += [(*answer, group) for answer in fitted[key]]
    return jobs


def predict(result: Result, wanted: Prediction, table: str | Path | pd.DataFrame | None = None) -> pd.DataFrame:
    """In the form of predictions.csv. The curves are the solver's, whichever method gave the estimates."""
    if not result.answers:
        raise InputError(
            "The fit has no estimates to predict from. Fit a model with equations until a member is accepted."
        )
    if wanted.times and wanted.until is not None:
        raise InputError("Give predict.times or predict.until, not both.")
    jobs = [(*answer, None) for answer in result.answers] if table is None else _planned(result, table)
    return stacked((part for parts in parallel_map(partial(_parts, result, wanted), jobs) for part in parts), COLUMNS)
