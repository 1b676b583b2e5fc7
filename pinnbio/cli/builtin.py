"""Built-in models with their own data, and with a user's."""

from pinnbio.problem.measurements import Layout
from pinnbio.problem.problem import Problem
from pinnbio.problem.spec import ModelSpec
from pinnbio.problem.table import Table, parse_table
from pinnbio.tasks.plan import Simulation
from pinnbio.tasks.simulate import layout_of, simulate


def simulated_table(spec: ModelSpec, plan: Simulation, layout: Layout) -> Table:
    """Without noise, unless the plan asks for some."""
    frame = simulate(layout_of(spec, plan, None), plan.model_copy(update={"noise": plan.noise or 0.0}))[0]
    return parse_table(frame.to_csv(index=False).encode(), "simulated data", layout.wanted(spec))


def own_table_problem(spec: ModelSpec, table: Table, layout: Layout) -> Problem:
    """A user's table need not hold every observable of a built-in model, but must hold those named in `columns`."""
    present = {
        name: observable
        for name, observable in spec.observables.items()
        if name in layout.columns or len(layout.lines_of(table, name))
    }
    return Problem.of(spec.model_copy(update={"observables": present or spec.observables}), table, layout)
