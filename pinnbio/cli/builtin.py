"""Built-in models with their own data, and with a user's."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pinnbio.errors import InputError
from pinnbio.problem.measurements import Layout
from pinnbio.problem.problem import Problem
from pinnbio.problem.spec import ModelSpec, ParameterSpec
from pinnbio.problem.table import Table, parse_table, read_table
from pinnbio.solver.integrate import SolverError
from pinnbio.solver.sampler import Sampler

if TYPE_CHECKING:
    from pinnbio.cli.config import Bundled


def bundled_problem(spec: ModelSpec, bundled: "Bundled", layout: Layout, folder: Path) -> Problem:
    """On its own data, a model's initial values are known: they are the starts in its file."""
    states = {
        name: state.model_copy(update={"initial": repr(state.initial.start)})
        for name, state in spec.states.items()
        if isinstance(state.initial, ParameterSpec)
    }
    spec = spec.model_copy(update={"states": spec.states | states})
    if bundled.file:
        return Problem.of(spec, read_table(folder / bundled.file, layout.wanted(spec)), layout)

    def problem_of(frame: pd.DataFrame) -> Problem:
        table = parse_table(frame.to_csv(index=False).encode(), "simulated data", layout.wanted(spec))
        return Problem.of(spec, table, layout)

    times = np.array(bundled.times or np.linspace(0, bundled.span, bundled.samples))
    frame = pd.DataFrame({"time": times, **dict.fromkeys(spec.observables, 1.0), "origin": "simulated"})
    blank = problem_of(frame)
    model = blank.model
    truth = np.array([bundled.truth.get(name, parameter.start) for name, parameter in model.parameters.items()])
    try:
        sampler = Sampler(blank, model.search, times, np.empty((len(times), 0)))
        frame[model.observables] = sampler.values(truth[model.searched], rtol=1e-12)
    except SolverError as error:
        raise InputError(f"The model's data cannot be simulated: {error}. Check the changes made to it.") from None
    return problem_of(frame)


def own_table_problem(spec: ModelSpec, table: Table, layout: Layout) -> Problem:
    """A user's table need not hold every observable of a built-in model, but must hold those named in `columns`."""
    present = {
        name: observable
        for name, observable in spec.observables.items()
        if name in layout.columns or len(layout.lines_of(table, name))
    }
    return Problem.of(spec.model_copy(update={"observables": present or spec.observables}), table, layout)
