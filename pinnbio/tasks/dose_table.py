"""Simulated samples together with the dose records that they follow, as one table that can be fitted again."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from pinnbio.data.doses import MODEL_DURATION, MODEL_RATE, Doses
from pinnbio.data.records import Evid
from pinnbio.data.table import SIMULATED_MARK
from pinnbio.model.dosing import Route
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, distinct_rows

_RATE_CODES = {Route.MODEL_RATE: MODEL_RATE, Route.MODEL_CONSTANT: MODEL_RATE, Route.MODEL_DURATION: MODEL_DURATION}


def at_own_samples(problem: Problem, measured: Problem) -> Problem:
    """Return the problem with a blank measurement of each observable wherever the table has a sample."""
    data = measured.data
    firsts = np.unique(np.column_stack([data.conditions, data.instants]), axis=0, return_index=True)[1]
    count = len(problem.model.observables)
    samples = data[firsts.repeat(count)]
    blank = data.blank(samples.time, samples.conditions, np.tile(np.arange(count), len(firsts)))
    return replace(problem, data=replace(blank, order=samples.order))


def record_table(problem: Problem, doses: Doses) -> pd.DataFrame:
    """Return the columns that NONMEM's users would write for these records."""
    is_dose = doses.count > 0
    has_rate = np.isin(doses.route, [Route.RATE, Route.CONSTANT])
    columns = {
        "time": doses.time,
        "evid": np.where(doses.reset, np.where(is_dose, Evid.RESET_AND_DOSE, Evid.RESET), Evid.DOSE),
        "amt": doses.amount,
        "cmt": np.where(is_dose, np.array(problem.model.states)[doses.state], ""),
        "rate": np.where(has_rate, doses.pace, [_RATE_CODES.get(route, 0) for route in doses.route]),
        "dur": np.where(doses.route == Route.DURATION, doses.pace, 0),
        "ii": doses.interval,
        "addl": np.maximum(doses.count - 1, 0),
        "ss": doses.steady,
    }
    needed = ("time", "evid", "amt", "cmt")
    return pd.DataFrame({name: values for name, values in columns.items() if name in needed or values.any()})


def rank_within_time(records_before: Ints, record_numbers: pd.Series) -> Floats:
    """Return a key that sorts the samples, and then the records, among those of their own time.

    A sample that follows k records stands between the k-th record and the next, which has the number k.
    """
    return np.append(records_before, record_numbers + 0.5)


def _dose_rows(problem: Problem, conditions: Floats) -> pd.DataFrame:
    """Return one experiment's dose records, with its conditions and inputs."""
    model = problem.model
    assert model.spec.records is not None
    doses = problem.doses_in(conditions)
    if doses is None:
        return pd.DataFrame({"time": np.empty(0)})
    rows = record_table(problem, doses)
    written = model.written(np.tile(conditions, (len(doses), 1)))
    rows = rows.assign(**dict(zip(model.conditions, written, strict=True)))
    for name, values in zip(model.spec.records.columns, doses.columns.T, strict=True):
        labels = model.labels.get(name)
        rows[name] = [labels.get(code) for code in values] if labels else values
    for name, signal in zip(model.spec.inputs, problem.signals(conditions), strict=True):
        rows[name] = signal.at(doses.time)
    return rows


def with_dose_rows(problem: Problem, samples: pd.DataFrame, curve: Collection[str], varied: list[str]) -> pd.DataFrame:
    """Return one curve's samples with the dose records among them, each subject's rows in the order of events.

    `curve` names the columns that label the whole curve. Each level of the `varied` conditions repeats the subjects.
    """
    model = problem.model
    assert model.spec.records is not None
    data = problem.data[:: len(model.observables)]
    keys = [model.condition(name) for name in (*varied, *model.spec.records.schedules)]
    schedule = distinct_rows(data.conditions[:, keys])[1]
    parts = []
    for number in range(schedule.max() + 1):
        own = schedule == number
        doses = _dose_rows(problem, data.conditions[own][0])
        doses = doses.assign(**{name: samples[name].iloc[0] for name in (*curve, *SIMULATED_MARK)})
        rows = pd.concat([samples[own].assign(evid=int(Evid.MEASUREMENT)), doses])
        rank = rank_within_time(data.order[own], doses.groupby("time").cumcount())
        parts.append(rows.iloc[np.lexsort([rank, rows["time"]])])
    return pd.concat(parts, ignore_index=True)
