"""Tables of simulated measurements, each row labelled as such."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from sympy import Expr

from pinnbio.analysis.rows import stacked
from pinnbio.data.inputs import with_inputs
from pinnbio.data.layout import Layout
from pinnbio.data.measurements import Measurements
from pinnbio.data.reading import Account
from pinnbio.data.table import Table, parse_table
from pinnbio.errors import InputError, suggest
from pinnbio.model.formula import number, parse_formula
from pinnbio.model.model import Model
from pinnbio.model.spec import ModelSpec
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import SIMULATED, Problem
from pinnbio.shapes import Floats, grid_rows
from pinnbio.tasks.scenario import combined
from pinnbio.tasks.settings import Simulation

MAX_ROWS = 5_000_000
NOISE = 0.05  # relative, where the plan names none


def layout_of(spec: ModelSpec, plan: Simulation, measured: Problem | None) -> Problem:
    """A problem with the plan's times and conditions, and no real values. What the plan omits comes from `measured`."""
    times = np.unique(plan.times or (spec.origin + np.linspace(0, plan.span, plan.samples) if plan.span else []))
    if measured is not None:
        model, known, times = measured.model, measured.data.experiments, times if len(times) else measured.data.times
    elif not len(times):
        raise InputError("This task needs times. Add simulate.span=100, simulate.times=[1,2,4] or data=PATH.csv.")
    elif spec.inputs or any(function.over is None for function in spec.functions.values()):
        raise InputError("The model's inputs, or the ranges of its functions, come from a table. Add data=PATH.csv.")
    elif missing := [name for name in spec.settings if name not in plan.conditions]:
        raise InputError(f"This task needs levels of '{missing[0]}'. Add simulate.conditions.{missing[0]}=[0,1].")
    else:
        named = {name: plan.conditions[name] for name in spec.settings if name not in spec.conditions} | spec.levels
        known = np.zeros((1, len(spec.settings)))
        model = Model(spec).at_levels(
            {name: {float(code): one for code, one in enumerate(own)} for name, own in named.items()}, known
        )
    if times[0] < spec.origin or times[-1] == spec.origin:
        raise InputError(f"The times must lie after the initial time {spec.origin:g}. Change them, or 'initial_time'.")
    settings, count = combined(model, known, plan.conditions, "simulate.conditions"), len(model.observables)
    if len(times) * len(settings) > MAX_ROWS:
        raise InputError(f"The simulation would have over {MAX_ROWS:,} rows. Lower its samples or levels.")
    time, conditions = grid_rows(times, settings)
    # Values of 0 leave the starts of initial values as the model file has them.
    data = Measurements.blank(
        time.repeat(count), conditions.repeat(count, axis=0), np.tile(np.arange(count), len(time))
    )
    previous, since = np.tile(np.append(spec.origin, times[:-1]), len(settings)), data.since.copy()
    for place, observable in enumerate(spec.observables.values()):
        if observable.increments:
            since[place::count] = np.maximum(time - observable.window, spec.origin) if observable.window else previous
    table, inputs = Table("the plan", [], pd.DataFrame(), b""), measured.inputs if measured else None
    return Problem(
        model.at_levels(model.labels, settings), replace(data, since=since), table, Layout(), Account(), inputs
    )


def true_values(
    problem: Problem, plan: Simulation, given: Mapping[str, float] = {}, random: np.random.Generator | None = None
) -> Floats:
    """The parameters [P]. With `random`, those of one curve: varied, and with its own `uniform` between -1 and 1."""
    names = list(problem.model.parameters)
    values = {**dict(zip(names, problem.space.start, strict=True)), **given}
    values["uniform"] = random.uniform(-1, 1) if random else values.get("uniform", 0.0)
    for name in plan.variation.keys() - {*values, *plan.truth}:
        raise InputError(f"simulate.variation: '{name}' is unknown. {suggest(name, values)}")
    for name in plan.truth.keys() - {*names, *problem.model.slots, *problem.model.spec.parameters}:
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
    slots = [
        slot if slot in plan.truth and name not in plan.truth else name
        for name, (slot, _) in zip(names, problem.model.origins, strict=True)
    ]
    return np.array([values[name] for name in slots])


def _noise_scales(problem: Problem, plan: Simulation, clean: Floats) -> Floats:
    """The plan's `noise` is relative: the SD of the logarithm, or a negative binomial's spread beyond Poisson's."""
    relative = NOISE * (not plan.sd) if plan.noise is None else plan.noise
    return np.where(problem.noise.logged | problem.noise.counted, relative, np.hypot(relative * clean, plan.sd))


def simulate(problem: Problem, plan: Simulation) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A wide table at the problem's times and conditions, and each curve's true parameters."""
    model, data, random = problem.model, problem.data, np.random.default_rng(plan.seed)
    count, levels = len(model.observables), {column: list(labels) for column, labels in plan.groups.items()}
    if math.prod([len(data) // count, *map(len, levels.values()), *plan.subjects.values()]) > MAX_ROWS:
        raise InputError(f"The simulation would have over {MAX_ROWS:,} rows. Lower its samples or subjects.")
    levels |= {column: [str(subject + 1) for subject in range(number)] for column, number in plan.subjects.items()}
    sampler, tables, truths = Sampler(problem, model.search, *data.places), [], []
    time, conditions = data.time[::count], data.conditions[::count]
    where = {"time": time, **dict(zip(model.conditions, model.written(conditions), strict=True))}
    fed = [with_inputs(one[:0], problem.signals(one), data.times) for one in data.experiments]
    where |= dict(zip(model.spec.inputs, np.concatenate(fed).T, strict=True))
    for combination in product(*levels.values()):
        labels = dict(zip(levels, combination, strict=True))
        given = {name: value for column, group in plan.groups.items() for name, value in group[labels[column]].items()}
        truth = true_values(problem, plan, given, random)
        try:
            clean = data.pick(sampler.values(truth[model.searched], rtol=1e-12))
        except SolverError as error:
            raise InputError(f"The model cannot be simulated: {error}. Check simulate.truth and the starts.") from None
        scale = _noise_scales(problem, plan, clean)
        noisy = np.where(scale > 0, problem.noise.draw(random, clean, np.where(scale > 0, scale, 1)), clean)
        columns = {"": noisy} | ({"_true": clean, "_sd": problem.noise.sd(clean, scale)} if scale.any() else {})
        table = {
            name + suffix: own[place::count]
            for suffix, own in columns.items()
            for place, name in enumerate(model.observables)
        }
        tables.append({**labels, **where, **table} | dict([SIMULATED]))
        truths.append({**labels, "parameter": list(model.parameters), "value": truth})
    return stacked(tables), stacked(truths)


def simulated_table(spec: ModelSpec, plan: Simulation, layout: Layout) -> Table:
    """A built-in model's own data, which have no noise unless the plan asks for some."""
    frame = simulate(layout_of(spec, plan, None), plan.model_copy(update={"noise": plan.noise or 0.0}))[0]
    return parse_table(frame.to_csv(index=False).encode(), "simulated data", layout.wanted(spec))
