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
from pinnbio.parallel import spread
from pinnbio.problem.measurements import Measurements
from pinnbio.problem.problem import Problem
from pinnbio.problem.spec import ModelSpec
from pinnbio.result import Result
from pinnbio.shapes import Floats, grid_rows
from pinnbio.solver.curves import solved_curves, windowed
from pinnbio.solver.formulas import SolverError
from pinnbio.solver.sampler import Sampler
from pinnbio.tasks.scenario import combined, planned_in
from pinnbio.tasks.settings import Prediction
from pinnbio.uncertainty.bands import bands
from pinnbio.uncertainty.wald import Wald

Planned = tuple[Measurements, Measurements | None]


def _rows(problem: Problem, values: Floats, wanted: Prediction, planned: Planned | None) -> tuple[Floats, Floats]:
    known = (planned[0] if planned else problem.data).experiments
    settings, origin = (
        combined(problem.model, known, wanted.conditions, "predict.conditions"),
        problem.model.initial_time,
    )
    if wanted.times:
        return grid_rows(np.unique(wanted.times), settings)
    if planned and wanted.until is None and not wanted.conditions:
        rows = np.unique(np.c_[planned[0].setting, planned[0].time], axis=0)
        return rows[:, -1], rows[:, :-1]
    end = wanted.until if wanted.until is not None else planned[0].times.max() if planned else problem.horizon
    return with_jumps(problem, values, np.linspace(origin, end, CURVE_TIMES), settings)


def _parts(result: Result, wanted: Prediction, planned: Planned | None, answer: tuple[Problem, Floats]) -> list[Part]:
    (fitted, values), problem = answer, answer[0]
    if wanted.doses is not None:
        spec = fitted.model.spec.model_dump(exclude_unset=True) | {"doses": wanted.doses}
        problem = fitted.with_spec(ModelSpec.parse(spec, "predict.doses"))
    if planned:
        problem = replace(problem, inputs=planned[1])
    time, setting = _rows(problem, values, wanted, planned)
    if time.min() < problem.model.initial_time:
        raise InputError(
            f"The time {time.min():g} lies before the initial time {problem.model.initial_time:g}. Choose later ones."
        )
    curves = windowed(problem, partial(solved_curves, problem, values))(time, setting)
    if np.isnan(curves).all():
        try:
            Sampler(problem, problem.model.search, time, setting).values(values[problem.model.searched])
        except SolverError as error:
            raise InputError(f"There is no prediction{f' for {fitted.name}' * bool(fitted.name)}: {error}.") from None
    limits = {}
    if result.settings.intervals != "none" and METHODS[result.settings.method].solved:
        with suppress(SolverError):
            limits = band_columns(bands(Wald(fitted, values), problem, curves, time, setting))
    parts = curve_parts(problem, result.settings.method, time, setting, value=curves, **limits)
    return [labelled(part, fitted.labels) for part in parts]


def predict(result: Result, wanted: Prediction, table: str | Path | pd.DataFrame | None = None) -> pd.DataFrame:
    """In the form of predictions.csv. The curves are the solver's, whichever method gave the estimates."""
    if not result.answers:
        raise InputError(
            "The fit has no estimates to predict from. Fit a model with equations until a member is accepted."
        )
    if wanted.times and wanted.until is not None:
        raise InputError("Give predict.times or predict.until, not both.")
    planned = (
        None if table is None else planned_in(result.problem, table if isinstance(table, pd.DataFrame) else Path(table))
    )
    return stacked(
        (part for parts in spread(partial(_parts, result, wanted, planned), result.answers) for part in parts), COLUMNS
    )
