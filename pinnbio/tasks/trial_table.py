"""A simulated trial as one table that can be fitted again, with any dose records among its samples."""

import numpy as np
import pandas as pd

from pinnbio.analysis.rows import Part
from pinnbio.data.doses import Doses
from pinnbio.data.records import Evid
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, distinct_rows, rows_of
from pinnbio.tasks.dose_table import rank_within_time, record_table
from pinnbio.tasks.trial_design import Trial


def _condition_columns(study: Problem, time: Floats, conditions: Floats, inputs_under: Floats) -> Part:
    """Return the columns of the conditions and the inputs, without those that told the study's own subjects apart.

    The inputs are those of the experiments `inputs_under` [R, C].
    """
    model = study.model
    spec = model.spec
    schedules = spec.records.schedules if spec.records else []
    others = {*spec.subjects, *schedules} - {*spec.conditions, *spec.occasion_columns}
    written = zip(model.conditions, model.written(conditions), strict=True)
    columns = {name: column for name, column in written if name not in others}
    if spec.inputs:
        values = np.empty((len(time), len(spec.inputs)))
        experiments, experiment = distinct_rows(inputs_under)
        for own, rows in zip(experiments, rows_of(experiment), strict=True):
            values[rows] = np.column_stack([signal.at(time[rows]) for signal in study.signals(own)])
        columns |= zip(spec.inputs, values.T, strict=True)
    return columns


def _dose_records(study: Problem, firsts: Floats) -> tuple[Doses, Ints]:
    """Return the records of schedules that begin with the experiments `firsts` [n, C], and each record's schedule."""
    assert study.doses is not None
    own = [study.doses_in(conditions) for conditions in firsts]
    lines = [np.empty(0, dtype=np.intp) if doses is None else doses.line for doses in own]
    places = pd.Index(study.doses.line).get_indexer(np.concatenate(lines))
    return study.doses[places], np.arange(len(firsts)).repeat(list(map(len, lines)))


def trial_table(study: Problem, trial: Trial, measured: Part, header: str) -> pd.DataFrame:
    """Return the table with these `measured` columns, and with the new subjects numbered in the column `header`."""
    model = study.model
    samples = trial.data[:: len(model.observables)]
    columns: Part = {header: samples.subject + 1}
    if not model.spec.is_timeless:
        columns["time"] = samples.time
    columns |= _condition_columns(study, samples.time, samples.conditions, samples.conditions)
    table = pd.DataFrame(columns | measured)
    if not study.doses:
        return table

    assert model.spec.records is not None
    keys = samples.conditions[:, [model.condition(name) for name in model.spec.records.schedules]]
    _, first, schedule = np.unique(
        np.column_stack([samples.subject, keys]), axis=0, return_index=True, return_inverse=True
    )
    doses, dose_schedule = _dose_records(study, samples.conditions[first])
    of_samples = samples.conditions[first[dose_schedule]]
    is_own = ~np.isnan(doses.conditions) & ~np.isin(model.conditions, trial.changed)
    conditions = _condition_columns(study, doses.time, np.where(is_own, doses.conditions, of_samples), of_samples)
    records = record_table(study, doses).assign(**conditions, **{header: samples.subject[first[dose_schedule]] + 1})

    rows = pd.concat([table.assign(evid=int(Evid.MEASUREMENT)), records], ignore_index=True)
    rank = rank_within_time(samples.order, records.groupby([dose_schedule, doses.time]).cumcount())
    return rows.iloc[np.lexsort([rank, rows["time"], np.append(schedule, dose_schedule)])].reset_index(drop=True)
