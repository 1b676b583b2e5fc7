"""What changes within one subject of a population: occasions that carry over, and covariates that must be inputs."""

import numpy as np
import pandas as pd

from pinnbio.data.reading import TableReading
from pinnbio.errors import InputError
from pinnbio.model.dosing import InputSpec
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.dosing import columns_behind
from pinnbio.problem.problem import Problem

MOST_CARRIED = 12  # occasions. Each adds a sensitivity to every solve, and a dimension to every subject's integral.


def with_occasions_as_inputs(spec: ModelSpec, read: TableReading) -> ModelSpec:
    """Return the model with an input for each column of occasions that changes while a subject's doses run on."""
    changes = read.scheduled.changes if read.scheduled else {}
    per_columns = {parameter.per for parameter in spec.estimated.values()}
    running = [
        name for name in spec.occasion_columns if name in changes and name not in {*spec.conditions, *per_columns}
    ]
    for name in running:
        labels = pd.Series(read.labels[name])
        if pd.to_numeric(labels, errors="coerce").isna().any():
            raise InputError(
                f"{read.table.where(changes[name])}: '{name}' changes while the subject's doses run on. Number the "
                "occasions, or give that row evid 3 or 4 if the subject starts afresh."
            )
    inputs = {name: InputSpec(kind="hold") for name in running}
    return spec.model_copy(update={"inputs": spec.inputs | inputs}) if running else spec


def with_occasion_levels(spec: ModelSpec, read: TableReading) -> ModelSpec:
    """Return the model with the levels that the table has of each input that gives occasions."""
    levels = {}
    for place, name in enumerate(spec.inputs):
        if name in spec.occasion_columns and read.inputs is not None:
            levels[name] = np.unique(read.inputs.value[read.inputs.observable == place]).tolist()
            if not 1 < len(levels[name]) <= MOST_CARRIED:
                raise InputError(
                    f"'{name}' has {len(levels[name])} occasion(s) that follow each other without a fresh start, and "
                    f"needs 2 to {MOST_CARRIED}. Number each subject's occasions from 1, or join some."
                )
    return spec if levels == spec.occasion_levels else spec.model_copy(update={"occasion_levels": levels})


def _follow_each_other(series: pd.DataFrame, is_covariate: bool) -> bool:
    """Tell whether each subject's series, given by their times and first lines, are parts of one time course."""
    series = series.sort_values(["subject", "first"])
    by_subject = series.groupby("subject")
    earlier = by_subject.shift().dropna()
    later = series.loc[earlier.index]
    if earlier.empty or not (later["first"] > earlier["last"]).all():
        return False
    if (series["last"] > series["first"]).any():
        return True
    # One sample from each of two experiments is at two times too, but nothing says that those are in order.
    is_in_order = by_subject.size().max() > 2 or (later["line"] > earlier["line"]).all()
    return bool(is_covariate and is_in_order)


def check_covariates(problem: Problem) -> None:
    """Refuse a column that changes in the course of each subject, where the states depend on it as on a constant.

    Every experiment is solved from the initial time, as if its values had always held.
    """
    model = problem.model
    spec = model.spec
    data = problem.data
    lasting = columns_behind(model, model.full.upstream(model.full.states))
    for place, name in enumerate(model.conditions):
        if name not in lasting:
            continue
        rows = pd.DataFrame(
            {"subject": data.subject, "level": data.conditions[:, place], "time": data.time, "line": data.line}
        )
        series = rows.groupby(["subject", "level"]).agg(
            first=("time", "min"), last=("time", "max"), line=("line", "min")
        )
        is_covariate = spec.is_numeric(name)
        if _follow_each_other(series.reset_index(), is_covariate):
            remedy = "Move it from 'conditions' to" if is_covariate else "Code it as numbers under"
            raise InputError(
                f"{problem.table.origin}: '{name}' changes within the course of a subject, but the states depend on it "
                f"as on a constant. {remedy} 'inputs: {{{name}: hold}}'. If each value is an experiment of its own, "
                "count its times from its own start."
            )
