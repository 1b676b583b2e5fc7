"""The curves of a fitted model at new times, under new conditions or with new doses."""

from functools import partial

import numpy as np
import pandas as pd

from pinnbio.analysis.curves import COLUMNS, band_columns, curve_parts, drawn_columns
from pinnbio.analysis.rows import Part, labelled, stacked
from pinnbio.errors import InputError
from pinnbio.methods import METHODS
from pinnbio.ode.curves import solved_curves, windowed
from pinnbio.ode.formulas import SolverError
from pinnbio.parallel import parallel_map
from pinnbio.problem.problem import Problem
from pinnbio.result import Answer, Result
from pinnbio.shapes import Floats
from pinnbio.tasks.new_table import NewTable
from pinnbio.tasks.population_predict import predict_population
from pinnbio.tasks.requests import Request, explain_failure, requests_in, rows_to_predict, scenario_of, stated_times
from pinnbio.tasks.settings import Prediction
from pinnbio.uncertainty.assessment import bands_around
from pinnbio.uncertainty.linearising import wald_at


def predict(result: Result, wanted: Prediction, table: NewTable | None = None) -> pd.DataFrame:
    """Return the solver's curves at the estimates, whichever method gave them, in the form of predictions.csv."""
    if not result.answers:
        raise InputError(
            "The fit has no estimates to predict from. Fit a model with equations until a member is accepted."
        )
    if wanted.times and wanted.until is not None:
        raise InputError("Give predict.times or predict.until, not both.")
    if result.problem.layout.is_population:
        return predict_population(result, wanted, table)
    if wanted.subject:
        raise InputError("predict.subject needs a population. Fit with subjects=COLUMN, or drop it.")
    by_group = parallel_map(partial(_predict_group, result, wanted), requests_in(table, result))
    return stacked((part for parts in by_group for part in parts), COLUMNS)


def _predict_group(result: Result, wanted: Prediction, request: Request) -> list[Part]:
    """Return one group's rows of predictions.csv."""
    settings = result.settings
    problem = scenario_of(request, wanted)
    time, conditions = rows_to_predict(problem, request, wanted)
    curves = windowed(problem, partial(solved_curves, problem, request.estimates))(time, conditions)
    if np.isnan(curves).all():
        explain_failure(problem, request, time, conditions)
    columns = {"value": curves}
    draws = result.draws_of(request.fitted)
    if draws is not None:
        columns = drawn_columns(draws.of_curves(problem, curves, time, conditions))
    elif settings.intervals not in ("none", "posterior") and METHODS[settings.method].solved:
        columns |= _band_columns(result, problem, request, curves, time, conditions)
    parts = curve_parts(problem, settings.method, stated_times(time, request.planned), conditions, **columns)
    return [labelled(part, request.fitted.labels) for part in parts]


def _band_columns(
    result: Result, problem: Problem, request: Request, curves: Floats, time: Floats, conditions: Floats
) -> dict[str, Floats]:
    """Return the columns of the 95% bands around the curves [R, V], or none if the solver fails on them."""
    others = result.other_optima(Answer(request.fitted, request.estimates))
    try:
        bands = bands_around(wald_at(request.fitted, request.estimates), others, result.settings)
        return band_columns(bands.of_curves(problem, curves, time, conditions))
    except SolverError:
        return {}
