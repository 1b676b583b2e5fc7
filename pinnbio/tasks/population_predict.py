"""Predictions from a population: for its typical subject, for one of its own subjects, or for a new one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pinnbio.analysis.curves import COLUMNS, CURVE_TIMES, axis_of
from pinnbio.analysis.population.curves import curve_parts, population_columns, solvable
from pinnbio.analysis.rows import Part, labelled, stacked
from pinnbio.data.measurements import Measurements
from pinnbio.data.names import matches
from pinnbio.errors import InputError, suggest
from pinnbio.population.arms import Arms
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.shapes import Floats, Ints, distinct_rows, rows_of
from pinnbio.tasks.new_table import NewTable, has_measurements
from pinnbio.tasks.population import BLOCK_VALUES, Population, draw_count, population_rows
from pinnbio.tasks.requests import Request, explain_failure, requests_in, scenario_of, stated_times
from pinnbio.tasks.settings import Prediction
from pinnbio.tasks.subject_predict import own_parts

MOST_VALUES = 50_000_000  # rows times draws, which take a few seconds. A larger prediction has fewer draws.


def _blocks(conditions: Floats, draws: int) -> Iterator[Ints]:
    """Yield the rows of some whole experiments at a time."""
    _, experiment = distinct_rows(conditions)
    earlier_rows = np.bincount(experiment).cumsum() - np.bincount(experiment)
    _, block = np.unique(earlier_rows * draws // BLOCK_VALUES, return_inverse=True)
    yield from rows_of(block[experiment])


def _typical_parts(population: Population, request: Request, wanted: Prediction, method: str) -> list[Part]:
    """Return the typical subject's curves with their bands, and the population's range."""
    problem = scenario_of(request, wanted)
    is_known = np.ones(len(problem.data), dtype=bool)
    if not request.planned:
        is_known = np.isin(problem.data.experiment, Arms(problem, axis_of(problem)).typical)
    all_times, all_conditions = population_rows(problem, request, wanted, is_known)
    draws = draw_count(len(all_times), MOST_VALUES)
    parts = []
    for rows in _blocks(all_conditions, draws):
        time = all_times[rows]
        conditions = all_conditions[rows]
        variables, values = solvable(problem, request.estimates, time, conditions)
        if np.isnan(values).all():
            explain_failure(problem, request, time, conditions)
        source = population.draws or population.wald
        columns = population_columns(population.unknowns, population.theta, source, variables, values, draws)
        parts += curve_parts(problem, method, stated_times(time, request.planned), conditions, **columns)
    return parts


def _codes_named(problem: Problem, label: str) -> list[int]:
    """Return the codes of the fitted subjects with this label. Labels from several columns are joined by commas."""
    codes = np.unique(problem.data.subject).tolist()
    labels = [problem.account.subjects.labels[code] for code in codes]
    found = matches(label, [", ".join(own) for own in labels]) or matches(label, [own[-1] for own in labels])
    return [codes[place] for place in found]


def _check_named(result: Result, labels: list[str]) -> None:
    for label in labels:
        if not any(_codes_named(problem, label) for problem, _ in result.answers):
            known = [", ".join(own) for own in result.problem.account.subjects.labels]
            raise InputError(f"predict.subject: the fit has no subject '{label}'. {suggest(label, known)}")


def _new_subjects_parts(
    population: Population, request: Request, listed: Problem, wanted: Prediction, method: str
) -> list[Part]:
    """Return the curves of each subject in a table of measurements. `listed` has its rows without a value too."""
    assert request.planned is not None
    measured = replace(request.planned, labels=request.fitted.labels)
    codes = np.unique(measured.data.subject).tolist()
    if len(codes) < len(np.unique(listed.data.subject)):
        raise InputError(
            "Some of the table's subjects have measurements and others have none. Predict for those in a table of "
            "their own."
        )
    # The fitted measurements stay in the problem, under no subject's code, for their levels of `per` and their horizon.
    fitted = scenario_of(request, Prediction()).data
    unowned = replace(fitted, subject=np.full(len(fitted), -1))
    listed_times = listed.data.times
    if wanted.until is None and not wanted.times:
        last_dose = measured.doses.time.max() if measured.doses else -np.inf
        wanted = wanted.model_copy(update={"until": max(request.fitted.horizon, last_dose, *listed_times)})
    if len(listed_times) >= CURVE_TIMES:  # The even times are then fine enough.
        listed_times = np.empty(0)
    parts = []
    for code in codes:
        subject = _only(measured, code)
        own = Request(replace(subject, data=Measurements.joined([unowned, subject.data])), request.estimates)
        parts += own_parts(population, subject, own, wanted, method, listed_times)
    return parts


def _only(problem: Problem, code: int) -> Problem:
    return replace(problem, data=problem.data[problem.data.subject == code], test=None)


def predict_population(result: Result, wanted: Prediction, table: NewTable | None) -> pd.DataFrame:
    """Return the curves in the form of predictions.csv. A table with measurements is one of new subjects."""
    is_measured = table is not None and has_measurements(result.problem, table)
    if is_measured and wanted.subject:
        raise InputError(
            "The table has measurements, so it describes new subjects, and predict.subject names a fitted one. "
            "Drop predict.subject, or take the measurements out."
        )
    _check_named(result, wanted.subject)
    measured = {}
    if table is not None and is_measured:
        measured = {request.fitted.name: request for request in requests_in(table, result, measured=True)}
    method = result.settings.method
    parts = []
    for request in requests_in(table, result):
        population = Population(result, request.fitted)
        own: list[Part] = []
        if request.planned and request.fitted.name in measured:
            own = _new_subjects_parts(population, measured[request.fitted.name], request.planned, wanted, method)
        elif not wanted.subject:
            own = _typical_parts(population, request, wanted, method)
        for label in wanted.subject:
            for code in _codes_named(request.fitted, label):
                own += own_parts(population, _only(request.fitted, code), request, wanted, method, np.empty(0))
        parts += [labelled(part, request.fitted.labels) for part in own]
    return stacked(parts, COLUMNS)
