"""From a model and a table to a problem."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinnbio.data.frames import TableSource, path_or_frame
from pinnbio.data.layout import Layout
from pinnbio.data.measurements import Measurements
from pinnbio.data.reading import TableReading
from pinnbio.data.schedules import Scheduled
from pinnbio.data.settings import TableSettings
from pinnbio.data.table import Table
from pinnbio.errors import InputError
from pinnbio.model.model import Model
from pinnbio.model.python_values import ModelSource, plain, spec_of
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.checks import check
from pinnbio.problem.dosing import checked_for, rests_at_zero, with_dosing_columns
from pinnbio.problem.occasions import with_occasion_levels, with_occasions_as_inputs
from pinnbio.problem.problem import Problem


def _range_of(name: str, spec: ModelSpec, data: Measurements) -> tuple[float, float]:
    """Return the span of what an unknown function depends on: the times, or the measurements of its state."""
    argument = spec.functions[name].of
    if argument == "t":
        values = np.append(data.times, spec.origin)
    else:
        is_direct = np.array([seen.value == argument and not seen.increments for seen in spec.observables.values()])
        values = data.value[is_direct[data.observable]]
    if len(np.unique(values)) < 2:
        raise InputError(
            f"The function '{name}' depends on {argument}, which is not measured. "
            "Give the range that it should span, as in 'over: [0, 100]'."
        )
    return float(values.min()), float(values.max())


def _with_ranges(spec: ModelSpec, data: Measurements) -> ModelSpec:
    """Return the model with a range for each unknown function that the model file gives none."""
    functions = {
        name: function.model_copy(update={"over": function.over or _range_of(name, spec, data)})
        for name, function in spec.functions.items()
    }
    return spec.model_copy(update={"functions": functions})


def _read(spec: ModelSpec, table: Table, layout: Layout, planned: bool) -> tuple[Model, TableReading]:
    subjects = list(layout.replicates) if layout.is_population and spec.inputs else []
    if subjects != spec.subjects:
        spec = spec.model_copy(update={"subjects": subjects})
    model = Model(spec)
    return model, TableReading(table, spec, layout, rests_at_zero(model), planned)


def problem_of(spec: ModelSpec, table: Table, layout: Layout, planned: bool = False) -> Problem:
    """Return the problem that a table poses for a model. A `planned` one has samples, but no values yet."""
    if layout.options.first_rules and spec.events:  # In runs of release 0.2, no `when` fired at the start.
        events = [event.model_copy(update={"at_start": False}) if event.when else event for event in spec.events]
        spec = spec.model_copy(update={"events": events})
    spec = with_dosing_columns(spec.with_records(None), table, layout)
    if spec.has_random_effects and not (layout.is_population or planned):
        raise InputError(
            "The model has random effects, but nothing says who the subjects are. Add subjects=COLUMN, "
            "or take 'random', 'occasions' and 'correlated' out of the model."
        )
    model, read = _read(spec, table, layout, planned)
    spec = with_occasions_as_inputs(model.spec, read)
    if spec is not model.spec:
        model, read = _read(spec, table, layout, planned)
    spec = with_occasion_levels(model.spec, read)
    if spec.functions:
        spec = _with_ranges(spec, read.data)
    if read.scheduled:
        spec = spec.with_records(read.scheduled.records)
    if spec is not model.spec:
        model = Model(spec)
    problem = _joined(model, read, layout)
    if not (layout.each or planned):
        check(problem)
    return problem


def _joined(model: Model, read: TableReading, layout: Layout) -> Problem:
    """Return the problem of a model and what was read for it."""
    contents = checked_for(model, read.table, read.scheduled) if read.scheduled else read
    # With `each`, every group lays out its own levels later.
    experiments = contents.data.experiments[:1] if layout.each else contents.data.experiments
    return Problem(
        model=model.at_levels(contents.labels, experiments),
        data=contents.data,
        table=read.table,
        layout=layout,
        account=read.account,
        inputs=contents.inputs,
        doses=contents.doses if isinstance(contents, Scheduled) else None,
    )


def load_problem(
    model: ModelSource,
    data: TableSource,
    columns: Mapping[str, str] | None = None,
    replicates: str | Sequence[str] | None = None,
    each: str | Sequence[str] = (),
    *,
    subjects: str | Sequence[str] | None = None,
    select: Mapping[str, Any] | None = None,
    across: str | None = None,
    table: Mapping[str, Any] | None = None,
) -> Problem:
    """Return the problem made of a model and a table, in any of the forms that `pinnbio.fit` takes for your own.

    The other arguments are the command line's settings of those names, as in `table={"clock": "m:ss"}`.
    """
    spec = spec_of(model)
    settings = {
        "columns": columns or {},
        "replicates": replicates,
        "subjects": subjects,
        "each": each,
        "select": select or {},
        "across": across,
        "table": table or {},
    }
    layout = Layout.of(TableSettings.parse(plain(settings, spec.time_unit), "load_problem"))
    return problem_of(spec, layout.read(path_or_frame(data), spec), layout)
