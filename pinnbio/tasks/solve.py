"""The forward problem: a network's curves from the equations and the initial state, with the solver's beside them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pinnbio.analysis.curves import CURVE_TIMES, curve_table
from pinnbio.device import choose_device
from pinnbio.errors import InputError
from pinnbio.methods.member import Advance, Curves, on_grid, solved_curves
from pinnbio.methods.mlp import Job, train_all
from pinnbio.networks.forward import ForwardNetwork
from pinnbio.networks.surrogate import Frame
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Stopping, Term
from pinnbio.settings import Settings
from pinnbio.shapes import Floats, grid_rows
from pinnbio.solver.integrate import SolverError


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
    jobs = [Job(problem, problem, problem.model.full, seed, start, frame) for seed in settings.seeds.all]
    members = train_all(jobs, recipe, settings.loss, {}, choose_device(settings.device), advance)
    return [member.network for member in members if member.network]


def solve(problem: Problem, p: Floats, settings: Settings, advance: Advance) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The curves, and each variable's largest gap from the solver over its largest value."""
    if settings.method not in ("pinn", "paper"):
        raise InputError(f"task=solve needs a network with physics, which {settings.method} lacks. Use pinn or paper.")
    model, experiments = problem.model, problem.data.experiments
    problem = replace(problem, starts=dict(zip(model.parameters, p, strict=True)))
    times = np.union1d(problem.times(CURVE_TIMES), problem.data.time)
    try:
        networks = [ForwardNetwork(model.full, p, c, times) for c in experiments[:, None]]
    except SolverError as error:
        raise InputError(f"The equations cannot be solved: {error}. Check them and the parameters.") from None
    values = np.array([network.outputs(times) for network in networks])
    if settings.method == "paper":
        members = _by_mlp(problem, p, np.array([network.states(times) for network in networks]), settings, advance)
        values = np.mean([on_grid(member, times, experiments) for member in members] or [values * np.nan], axis=0)
    solved = on_grid(partial(solved_curves, problem, p, rtol=1e-12), times, experiments)
    with np.errstate(all="ignore"):
        gap, size = (
            np.where(np.isfinite(solved), np.abs(part), 0).max(axis=(0, 1)) for part in (values - solved, solved)
        )
    time, setting = grid_rows(times, experiments)
    values, solved = (part.reshape(len(time), -1) for part in (values, solved))
    table = curve_table(problem, settings.method, time, setting, values, np.full_like(values, np.nan), solved)
    kinds = ["state"] * len(model.states) + ["observable"] * len(model.observables)
    errors = {"method": settings.method, "kind": kinds, "variable": model.variables}
    return table, pd.DataFrame(errors | {"ode_mismatch": gap / np.where(size > 0, size, 1)})
