"""Giving each subject's dose records to its own measurements.

With dose records, the columns of `replicates` tell experiments apart as conditions do. A subject whose clock starts
again at a reset has one more experiment each time, which the column `restart` counts.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pinnbio.data.doses import NO_STATE, Doses, Steady
from pinnbio.data.keys import Keys
from pinnbio.data.measurements import Measurements
from pinnbio.data.table import Table
from pinnbio.errors import InputError
from pinnbio.model.dosing import RecordsSpec, Route
from pinnbio.model.spec import ModelSpec
from pinnbio.shapes import Floats, Ints

RESTART = "restart"


@dataclass(frozen=True)
class Scheduled:
    """A table's contents, with the conditions that tell schedules apart after the model's own."""

    data: Measurements
    inputs: Measurements | None
    doses: Doses
    records: RecordsSpec
    labels: dict[str, dict[float, str]]
    first_values: pd.DataFrame  # by line, each condition as it is first given in that line's schedule
    changes: dict[str, int]  # the conditions that change between two resets, each with the first line where it does


def scheduled(
    table: Table, spec: ModelSpec, keys: Keys, data: Measurements, inputs: Measurements | None, doses: Doses
) -> Scheduled:
    """Return the measurements, inputs and doses with the schedules that they belong to."""
    input_lines = [] if inputs is None else [inputs.line]
    lines = pd.Index(np.unique(np.concatenate([data.line, doses.line, *input_lines])))
    rows = keys.rows(lines)
    subject = keys.subject_of(lines)
    occasions = rows[
        [spec.experiment_columns.index(name) for name in spec.occasion_columns if name in spec.experiment_columns]
    ]
    is_new_occasion = (occasions.groupby(subject).ffill().groupby(subject).diff().fillna(0) != 0).any(axis=1)
    restart = _restarts(table, rows["time"], subject, lines.isin(doses.line[doses.reset]) | is_new_occasion)
    schedule = [subject, restart]
    _check_dose_times(table, spec, doses)

    names = list(spec.experiment_columns)
    labels = dict(keys.labels)
    schedules = []
    extra = []
    for column in keys.replicates:
        if column in keys.condition_columns:
            schedules.append(names[keys.condition_columns.index(column)])
        else:
            schedules.append(table.headers[column])
            codes, labels[table.headers[column]] = keys.coded(table.headers[column], column, lines)
            extra.append(codes)
    if restart.any():
        schedules.append(f"{RESTART}_" if RESTART in names else RESTART)
        labels[schedules[-1]] = {float(count): str(count) for count in range(restart.max() + 1)}
        extra.append(restart.to_numpy(dtype=float))
    extra_columns = np.array(extra).reshape(len(extra), len(lines)).T

    def extended(conditions: Floats, own_lines: Ints) -> Floats:
        return np.column_stack([conditions, extra_columns[lines.get_indexer(own_lines)]])

    own = rows[list(range(len(names)))].set_axis(names, axis=1)
    varies = own.groupby(schedule).nunique().max() > 1
    read = _read_at_doses(spec, own.loc[doses.line, varies], inputs, doses)
    doses = replace(doses, conditions=extended(doses.conditions, doses.line), columns=read.to_numpy(dtype=float))
    is_record = pd.Series(lines.isin(doses.line), lines)
    earlier = is_record.groupby([*schedule, rows["time"]]).cumsum() - is_record
    data = replace(data, conditions=extended(data.conditions, data.line), order=earlier.loc[data.line].to_numpy())
    if inputs is not None:
        inputs = _one_per_time(spec, inputs, subject)
        inputs = replace(inputs, conditions=extended(inputs.conditions, inputs.line))
    return Scheduled(
        data=Measurements.joined([data]),
        inputs=inputs,
        doses=doses,
        records=RecordsSpec(routes=_routes(spec, doses), schedules=schedules, columns=list(read)),
        labels=labels,
        first_values=own.groupby(schedule).transform("first"),
        changes=_changes(own, schedule, doses),
    )


def _restarts(table: Table, time: pd.Series, subject: pd.Series, may_restart: pd.Series) -> pd.Series:
    """Return how often each line's subject has started its clock again. Only a reset or an occasion may do that."""
    previous = time.groupby(subject).shift()
    backwards = time < previous
    faulty = time.index[backwards & ~may_restart]
    if len(faulty):
        line = faulty[0]
        raise InputError(
            f"{table.where(line)}: the time goes back from {previous[line]:g} to {time[line]:g} within one subject's "
            "dose records. Sort its rows by time, or give this row evid 3 or 4 if its clock starts again. If another "
            "subject begins here, name the columns that tell subjects apart with replicates= or each=."
        )
    return backwards.groupby(subject).cumsum()


def _check_dose_times(table: Table, spec: ModelSpec, doses: Doses) -> None:
    early = doses[doses.time < spec.origin]
    if early:
        raise InputError(
            f"{table.where(early.line[0])} has a dose record at time {early.time[0]:g}, before the initial values "
            f"hold at {spec.origin:g}. Set 'initial_time' in the model to the time of the first dose."
        )
    endless = doses[np.isinf(doses.time)]
    if endless:
        raise InputError(f"{table.where(endless.line[0])} has a dose record without a finite time. Give its time.")


def _read_at_doses(spec: ModelSpec, varying: pd.DataFrame, inputs: Measurements | None, doses: Doses) -> pd.DataFrame:
    """Return the columns that may differ between a subject's doses, as they are in the rows of the doses."""
    columns = varying[[name for name in varying if name in spec.conditions]].copy()
    for place, name in enumerate(spec.inputs):
        assert inputs is not None
        samples = inputs[inputs.observable == place]
        columns[name] = pd.Series(samples.value).groupby(samples.line).mean().reindex(doses.line)
    return columns


def _one_per_time(spec: ModelSpec, inputs: Measurements, subject: pd.Series) -> Measurements:
    """Of an input's rows at one time, keep the first if it holds before that time, and the last if it holds after."""
    inputs = inputs[np.argsort(inputs.line, kind="stable")]
    keys = pd.DataFrame({"subject": subject.loc[inputs.line].to_numpy(), "time": inputs.time})
    keys["run"] = keys.groupby("subject")["time"].diff().lt(0).groupby(keys["subject"]).cumsum()
    keys["input"] = inputs.observable
    kind = np.array([one.kind for one in spec.inputs.values()])[inputs.observable]
    superseded = ((kind == "next") & keys.duplicated(keep="first")) | ((kind == "hold") & keys.duplicated(keep="last"))
    return inputs[~superseded.to_numpy()]


def _routes(spec: ModelSpec, doses: Doses) -> dict[str, list[Route]]:
    """Return the routes by which each state gets doses."""
    given = set(zip(doses.state.tolist(), doses.route.tolist(), strict=True)) - {(NO_STATE, Route.BOLUS)}
    routes = {name: [route for route in Route if (place, route) in given] for place, name in enumerate(spec.states)}
    return {name: own for name, own in routes.items() if own}


def _changes(conditions: pd.DataFrame, schedule: list[pd.Series], doses: Doses) -> dict[str, int]:
    """Return the conditions that change while the states run on, each with the first line where it does."""
    fresh_starts = conditions.index.isin(doses.line[doses.reset | (doses.steady == Steady.REPLACING)])
    fresh_start_count = pd.Series(fresh_starts, conditions.index).groupby(schedule).cumsum()
    changed = conditions.notna() & (conditions != conditions.groupby([*schedule, fresh_start_count]).transform("first"))
    return {name: changed[name].idxmax() for name in conditions if changed[name].any()}
