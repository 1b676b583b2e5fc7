"""From a model and a table to a problem."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pinnbio.data.layout import Layout
from pinnbio.data.measurements import Measurements
from pinnbio.data.reading import Reading
from pinnbio.data.settings import TableSettings
from pinnbio.data.table import Table, read_table
from pinnbio.errors import InputError
from pinnbio.model.model import Model
from pinnbio.model.spec import ModelSpec, read_model
from pinnbio.problem.checks import check
from pinnbio.problem.problem import Problem


def _with_ranges(spec: ModelSpec, data: Measurements) -> ModelSpec:
    """An unknown function spans the times, or the measurements of its state, unless the model file says otherwise."""
    functions = {}
    for name, function in spec.functions.items():
        direct = [seen.value == function.of and not seen.increments for seen in spec.observables.values()]
        values = (
            np.append(data.times, spec.origin) if function.of == "t" else data.value[np.array(direct)[data.observable]]
        )
        if function.over is None and len(np.unique(values)) < 2:
            raise InputError(
                f"The function '{name}' depends on {function.of}, which is not measured. "
                "Give the range that it should span, as in 'over: [0, 100]'."
            )
        functions[name] = function.model_copy(
            update={"over": function.over or (float(values.min()), float(values.max()))}
        )
    return spec.model_copy(update={"functions": functions}) if functions else spec


def problem_of(spec: ModelSpec, table: Table, layout: Layout) -> Problem:
    model, read = Model(spec), Reading(table, spec, layout)
    if spec.functions:
        model = Model(_with_ranges(spec, read.data))
    # With `each`, every group lays out its own levels.
    model = model.at_levels(read.labels, read.data.experiments[: 1 if layout.each else None])
    problem = Problem(model, read.data, table, layout, read.account, read.inputs)
    if not layout.each:
        check(problem)
    return problem


def load_problem(
    model: str | Path | Mapping[str, Any] | ModelSpec,
    data: str | Path | pd.DataFrame,
    columns: Mapping[str, str] | None = None,
    replicates: str | Sequence[str] | None = None,
    each: str | Sequence[str] = (),
) -> Problem:
    """The problem made of a model, as a file or a mapping, and a table, as a file or a DataFrame."""
    spec = read_model(Path(model)) if isinstance(model, str | Path) else ModelSpec.parse(model, "The model")
    layout = Layout.of(
        TableSettings.parse({"columns": columns or {}, "replicates": replicates, "each": each}, "load_problem")
    )
    return problem_of(
        spec, read_table(data if isinstance(data, pd.DataFrame) else Path(data), layout.wanted(spec)), layout
    )
