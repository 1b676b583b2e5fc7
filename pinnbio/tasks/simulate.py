"""Tables of simulated measurements, each row labelled as such."""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
from sympy import Expr

from pinnbio.errors import InputError, suggest
from pinnbio.problem.formula import number, parse_formula
from pinnbio.problem.problem import SIMULATED, Problem, load_problem
from pinnbio.problem.spec import ModelSpec
from pinnbio.shapes import Floats
from pinnbio.solver.integrate import SolverError
from pinnbio.solver.sampler import Sampler
from pinnbio.tasks.plan import Simulation

MAX_ROWS = 5_000_000
NOISE = 0.05  # relative, where the plan names none


def layout_of(spec: ModelSpec, plan: Simulation, measured: Problem | None) -> Problem:
    """A problem with the plan's times and conditions, and no real values. What the plan omits comes from `measured`."""
    origin = spec.initial_time or 0.0
    times = plan.times or (origin + np.linspace(0, plan.span, plan.samples) if plan.span else [])
    if not len(times) and measured is None:
        raise InputError("This task needs times. Add simulate.span=100, simulate.times=[1,2,4] or data=PATH.csv.")
    for name in plan.conditions.keys() - set(spec.conditions):
        raise InputError(f"simulate.conditions: '{name}' is no condition. {suggest(name, spec.conditions)}")
    table = pd.DataFrame({"time": times if len(times) or measured is None else np.unique(measured.data.time)})
    if missing := [name for name in spec.conditions if name not in plan.conditions]:
        if measured is None:
            raise InputError(f"This task needs levels of '{missing[0]}'. Add simulate.conditions.{missing[0]}=[0,1].")
        settings = pd.DataFrame(measured.data.experiments, columns=spec.conditions)
        table = table.merge(settings[missing].drop_duplicates(), how="cross")
    for name, levels in plan.conditions.items():
        table = table.merge(pd.DataFrame({name: levels}), how="cross")
    plain = {name: one.model_copy(update={"sd": None}) for name, one in spec.observables.items()}
    spec = spec.model_copy(update={"observables": plain, "initial_time": origin})
    # Values of 0 leave the starts of initial values as the model file has them.
    return load_problem(spec, table.assign(**{name: float(bool(one.relative_to)) for name, one in plain.items()}))


def true_values(
    problem: Problem, plan: Simulation, given: Mapping[str, float] = {}, random: np.random.Generator | None = None
) -> Floats:
    """The parameters [P]. With `random`, those of one curve: varied, and with its own `uniform` between -1 and 1."""
    names = list(problem.model.parameters)
    values = {**dict(zip(names, problem.space.start, strict=True)), **given}
    values["uniform"] = random.uniform(-1, 1) if random else values.get("uniform", 0.0)
    for name in plan.variation.keys() - {*values, *plan.truth}:
        raise InputError(f"simulate.variation: '{name}' is unknown. {suggest(name, values)}")
    for name in plan.truth.keys() - {*names, *problem.model.spec.parameters}:
        raise InputError(f"simulate.truth: '{name}' is no parameter. {suggest(name, names)}")

    def lookup(name: str) -> Expr:
        if name not in values:
            raise InputError(f"Unknown name '{name}' in simulate.truth. {suggest(name, values)}")
        return number(values[name])

    for name in [*(name for name in values if name not in plan.truth), *plan.truth]:
        if name in plan.truth:
            values[name] = float(parse_formula(plan.truth[name], lookup, f"simulate.truth.{name}"))
        if random and name in plan.variation:
            values[name] *= math.exp(random.normal(0, plan.variation[name]))
    return np.array([values[name] for name in names])


def simulate(problem: Problem, plan: Simulation) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A wide table at the problem's times and conditions, and each curve's true parameters."""
    model, random = problem.model, np.random.default_rng(plan.seed)
    times, settings = np.unique(problem.data.time), problem.data.experiments
    levels = {column: list(labels) for column, labels in plan.groups.items()}
    if math.prod([len(times), len(settings), *map(len, levels.values()), *plan.subjects.values()]) > MAX_ROWS:
        raise InputError(f"The simulation would have over {MAX_ROWS:,} rows. Lower its samples or subjects.")
    levels |= {column: [str(subject + 1) for subject in range(count)] for column, count in plan.subjects.items()}
    sampler, tables, truths = Sampler.grid(problem, model.search, times, settings), [], []
    where = {"time": sampler.time, **dict(zip(model.conditions, sampler.setting.T, strict=True))}
    for combination in product(*levels.values()):
        labels = dict(zip(levels, combination, strict=True))
        given = {name: value for column, group in plan.groups.items() for name, value in group[labels[column]].items()}
        truth = true_values(problem, plan, given, random)
        try:
            clean = sampler.values(truth[model.searched], rtol=1e-12)
        except SolverError as error:
            raise InputError(f"The model cannot be simulated: {error}. Check simulate.truth and the starts.") from None
        sd = np.hypot((NOISE * (not plan.sd) if plan.noise is None else plan.noise) * clean, plan.sd)
        table = {
            **labels,
            **where,
            **dict(zip(model.observables, (clean + sd * random.normal(size=sd.shape)).T, strict=True)),
        }
        if sd.any():
            table |= {f"{name}_true": column for name, column in zip(model.observables, clean.T, strict=True)}
            table |= {f"{name}_sd": column for name, column in zip(model.observables, sd.T, strict=True)}
        tables.append(pd.DataFrame(table | dict([SIMULATED])))
        truths.append(pd.DataFrame({**labels, "parameter": list(model.parameters), "value": truth}))
    return pd.concat(tables, ignore_index=True), pd.concat(truths, ignore_index=True)
