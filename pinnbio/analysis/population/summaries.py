"""The rows of individuals.csv that hold each subject's own summaries, such as its peak or its area."""

from dataclasses import replace

import numpy as np

from pinnbio.analysis.individuals import COLUMNS, subject_columns
from pinnbio.analysis.rows import Part
from pinnbio.model.model import Model
from pinnbio.population.fitted import Fitted
from pinnbio.population.starts import spread_out
from pinnbio.shapes import Floats, distinct_rows, rows_of
from pinnbio.uncertainty.summaries import SummaryReader

MOST_READINGS = 5000  # Each takes several solves, and a few milliseconds in all.


def _subscripts(model: Model, experiments: Floats) -> list[str]:
    """Return what tells one subject's experiments [E, C] apart, in the form "[period=2]"."""
    varied = [(name, own) for name, own in zip(model.conditions, experiments.T, strict=True) if np.ptp(own) > 0]
    if not varied:
        return [""] * len(experiments)
    words = [[f"{name}={model.label(name, level)}" for level in own.tolist()] for name, own in varied]
    return [f"[{', '.join(own)}]" for own in zip(*words, strict=True)]


def _shares_records(model: Model, experiments: Floats) -> bool:
    """Tell whether one run of dose records spans several of these experiments, so that none has its whole curve."""
    records = model.spec.records
    if records is None:
        return False
    schedules, _ = distinct_rows(experiments[:, [model.condition(name) for name in records.schedules]])
    return len(schedules) < len(experiments)


def summary_parts(fitted: Fitted) -> list[Part]:
    """Return each summary of each subject's own curve in each of its experiments, or of some subjects if too many."""
    cohort = fitted.mixed.cohort
    problem = cohort.problem
    summaries = {summary.name: summary for summary in problem.model.summaries.values()}
    if not summaries:
        return []
    sampler = cohort.sampler
    codes = cohort.codes[sampler.owner]
    parameters = fitted.mixed.unknowns.individuals(fitted.theta, fitted.etas_of(codes, sampler.conditions))
    room = max(MOST_READINGS * len(cohort) // (len(summaries) * len(codes)), 1)
    series_of = rows_of(sampler.owner)
    owners = []
    names = []
    values = []
    for subject in spread_out(cohort, room):
        own = series_of[subject]
        is_whole = not _shares_records(problem.model, sampler.conditions[own])
        for series, subscript in zip(own, _subscripts(problem.model, sampler.conditions[own]), strict=True):
            for name, summary in summaries.items():
                reader = SummaryReader(problem, replace(summary, conditions=sampler.conditions[series]))
                owners.append(codes[series])
                names.append(name + subscript)
                values.append(reader.value(parameters[series]) if is_whole else np.nan)
    return [subject_columns(problem, np.array(owners), COLUMNS) | {"parameter": names, "estimate": np.array(values)}]
