"""The forward problem: a network's curves from the equations and the initial state, with the solver's beside them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pinnbio.analysis.curves import CURVE_TIMES, curve_parts
from pinnbio.analysis.rows import stacked
from pinnbio.collocation.forward import forward_states
from pinnbio.errors import InputError
from pinnbio.methods import METHODS
from pinnbio.mlp.jobs import Job, train_all
from pinnbio.mlp.surrogate import Frame
from pinnbio.ode.curves import Curves, largest_gap, on_grid, solved_curves
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.optimize.member import Advance, Run
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Stopping, Term
from pinnbio.settings import Settings
from pinnbio.shapes import Floats, grid_rows


def _by_mlp(problem: Problem, p: Floats, states: Floats, settings: Settings, advance: Advance) -> list[Curves]:
    """The recipe's physics and initial terms alone, with the parameters held. `states` [E, T, X] set the scales."""
    terms = {name: term for name, term in settings.paper.terms.items() if term.kind in ("physics", "initial")}
    terms = {name: term.model_copy(update={"at": "random"}) for name, term in terms.items()}
    if not any(term.kind == "initial" for term in terms.values()):
        terms["initial"] = Term(kind="initial")
    held = {"terms": terms, "parameter_rate": 0.0, "validation": 0.0, "stopping": Stopping()}
    recipe = settings.paper.model_copy(update=held)
    scale, start = np.abs(states).max(axis=(0, 1)), problem.space.coordinates(p)
    frame = Frame.of(problem, recipe, states[:, 0].mean(axis=0), np.where(scale > 0, scale, 1))
    jobs = [Job(problem, problem, problem.model.full, seed, start, frame, settings.loss) for seed in settings.seeds.all]
    members = train_all(jobs, recipe, {}, Run(settings, advance))
    return [member.network for member in members if member.network]


def solve(problem: Problem, p: Floats, settings: Settings, advance: Advance) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The curves, and each variable's largest gap from the solver over its largest value."""
    if settings.method not in ("pinn", "paper"):
        raise InputError(f"task=solve needs a network with physics, which {settings.method} lacks. Use pinn or paper.")
    model, experiments = problem.model, problem.data.experiments
    problem = replace(problem, starts=dict(zip(model.parameters, p, strict=True)))
    METHODS[settings.method].check(problem)
    times, states, outputs = np.union1d(problem.times(CURVE_TIMES), problem.data.times), [], []
    for sampler in (Sampler.grid(problem, model.full, times, conditions) for conditions in experiments[:, None]):
        ((_, course),) = sampler.courses(p)
        try:
            states.append(forward_states(course, times))
        except SolverError as error:
            raise InputError(f"The equations cannot be solved: {error}. Check them and the parameters.") from None
        outputs.append(sampler.outputs(states[-1], p))
    values = np.array(outputs)
    if settings.method == "paper":
        members = _by_mlp(problem, p, np.array(states), settings, advance)
        values = np.mean([on_grid(member, times, experiments) for member in members] or [values * np.nan], axis=0)
    solved = on_grid(partial(solved_curves, problem, p, rtol=1e-12), times, experiments)
    time, conditions = grid_rows(times, experiments)
    curves = curve_parts(
        problem,
        settings.method,
        time,
        conditions,
        value=values.reshape(len(time), -1),
        ode=solved.reshape(len(time), -1),
    )
    kinds = ["state"] * len(model.states) + ["observable"] * len(model.observables)
    errors = {"method": settings.method, "kind": kinds, "variable": model.variables}
    return stacked(curves), pd.DataFrame(errors | {"ode_mismatch": largest_gap(solved, values)})
