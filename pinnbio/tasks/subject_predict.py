"""The predicted curves of one subject of a population, given its own measurements."""

import numpy as np

from pinnbio.analysis.curves import COLUMNS, band_columns
from pinnbio.analysis.individuals import subject_columns
from pinnbio.analysis.population.curves import OBSERVED, curve_parts, periods, solvable
from pinnbio.analysis.rows import Part
from pinnbio.errors import InputError
from pinnbio.population.draws import even_normals
from pinnbio.population.individual import Individual
from pinnbio.population.variables import observable_scales
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, distinct_rows, grid_rows
from pinnbio.tasks.population import BLOCK_VALUES, Population, draw_count, population_rows
from pinnbio.tasks.requests import Request, explain_failure, scenario_of, stated_times
from pinnbio.tasks.settings import Prediction
from pinnbio.uncertainty.population.bands import ranges
from pinnbio.uncertainty.posterior.population_bands import subject_draws

LEADING_COLUMNS = ("method", "kind", "variable")


def _with_rows(time: Floats, conditions: Floats, more_time: Floats, more_conditions: Floats) -> tuple[Floats, Floats]:
    """Return the rows in order, with those further ones that lie within their span."""
    more = np.column_stack([more_conditions, more_time])[more_time <= time.max()]
    rows, _ = distinct_rows(np.vstack([np.column_stack([conditions, time]), more]))
    return rows[:, -1], rows[:, :-1]


def _within_own_periods(subject: Problem, time: Floats, conditions: Floats) -> tuple[Floats, Floats]:
    """Return the rows without those of an experiment, such as a period, that the subject is not in at their time."""
    is_kept = np.ones(len(time), dtype=bool)
    for period in periods(subject, subject.data):
        is_own = (conditions == subject.data.conditions[period.rows[0]]).all(axis=1)
        is_kept[is_own] = (time[is_own] > period.begin) & (time[is_own] <= period.end)
    return time[is_kept], conditions[is_kept]


def _observed(subject: Problem, time: Floats, conditions: Floats) -> Floats:
    """Return the subject's mean measurement [R, O] in each row, or NaN where it has none or only a limit."""
    data = subject.data[subject.data.censoring == 0]
    sampled = np.column_stack([data.conditions, data.instants])
    rows, place = distinct_rows(np.vstack([np.column_stack([conditions, time]), sampled]))
    sums = np.zeros((len(rows), len(subject.model.observables)))
    counts = np.zeros_like(sums)
    np.add.at(sums, (place[len(time) :], data.observable), data.value)
    np.add.at(counts, (place[len(time) :], data.observable), 1)
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)[place[: len(time)]]


def _named(part: Part, subject: Problem) -> Part:
    """Return the part with the subject's labels, beside any of another subject whose doses it is given."""
    labels = subject_columns(subject, subject.data.subject[:1], COLUMNS) if subject.account.subjects else {}
    named = {name: part[name] for name in LEADING_COLUMNS}
    for header, (label,) in labels.items():
        is_taken = header in part and not (part[header] == label).all()
        named[f"subjects.{header}" if is_taken else header] = label
    return named | part


def _solved(population: Population, subject: Problem) -> Individual:
    """Return the subject with its most likely random effects, or refuse one that the model cannot solve."""
    individual = Individual(subject, population.unknowns, population.theta)
    if not individual.is_solved:
        subjects = subject.account.subjects
        whose = subjects.name(subject.data.subject[0]) if subjects else "the new subject"
        raise InputError(
            f"No curve of this population can give the measurements of {whose}. Check its doses and times."
        )
    return individual


def own_parts(
    population: Population, subject: Problem, request: Request, wanted: Prediction, method: str, listed_times: Floats
) -> list[Part]:
    """Return the most likely curves of the one subject that `subject` has the measurements of, with their bands.

    Unless other times are `wanted`, the curves pass through its samples' times and through the `listed_times`.
    """
    individual = _solved(population, subject)
    problem = scenario_of(request, wanted)
    time, conditions = population_rows(problem, request, wanted, problem.data.subject == subject.data.subject[0])
    if not wanted.times:
        time, conditions = _with_rows(time, conditions, *grid_rows(listed_times, distinct_rows(conditions)[0]))
    columns = {}
    if not (request.planned or wanted.conditions) and wanted.doses is None:
        if not wanted.times:
            time, conditions = _with_rows(time, conditions, subject.data.instants, subject.data.conditions)
        time, conditions = _within_own_periods(subject, time, conditions)
        columns[OBSERVED] = _observed(subject, time, conditions)

    variables, _ = solvable(problem, request.estimates, time, conditions)
    experiments = variables.sampler.conditions
    values = variables.at(individual.likeliest(experiments))[0, :, : variables.count]
    if np.isnan(values).all():
        explain_failure(problem, request, time, conditions)
    draws = draw_count(len(time), BLOCK_VALUES)
    if population.draws is None:
        parameters = individual.drawn(experiments, draws)
        scales = observable_scales(population.unknowns, population.theta)
    else:
        parameters, scales = subject_draws(population.draws, population.unknowns, subject, experiments, draws)
    noise = np.random.default_rng(1).permutation(even_normals(len(parameters), 1)[:, 0])
    limits = np.concatenate(ranges(variables, parameters, scales, noise))
    # The lower and the upper limits take turns. Each band is widened to hold the curve itself.
    limits[::2] = np.minimum(limits[::2], values)
    limits[1::2] = np.maximum(limits[1::2], values)
    columns |= {"value": np.where(np.isfinite(values), values, np.nan)} | band_columns(limits)
    parts = curve_parts(problem, method, stated_times(time, request.planned or subject), conditions, **columns)
    return [_named(part, subject) for part in parts]
