"""Tables of simulated measurements, each row labelled as such."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from pinnbio.analysis.rows import Part, stacked
from pinnbio.data.account import Account
from pinnbio.data.inputs import with_inputs
from pinnbio.data.layout import Layout
from pinnbio.data.measurements import Measurements
from pinnbio.data.table import SIMULATED_MARK, Table, parse_table
from pinnbio.errors import InputError
from pinnbio.model.model import Model
from pinnbio.model.spec import ModelSpec
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, grid_rows, rows_of
from pinnbio.tasks.dose_table import with_dose_rows
from pinnbio.tasks.scenario import combined
from pinnbio.tasks.settings import Simulation
from pinnbio.tasks.truth import true_values

MAX_ROWS = 5_000_000  # about the largest table that could be read back to fit it
DEFAULT_NOISE = 0.05  # the relative SD where the plan names no noise: that of a careful assay
RTOL = 1e-12  # noise-free values are a truth to test fits against, so they are solved far tighter than a fit


def check_row_count(rows: float) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"The simulation would have over {MAX_ROWS:,} rows. Lower its samples, levels or subjects.")


def planned_problem(spec: ModelSpec, plan: Simulation, measured: Problem | None) -> Problem:
    """Return a problem with the plan's times and conditions and blank measurements.

    The times, conditions and inputs that the plan omits come from the `measured` problem.
    """
    times = planned_times(spec, plan, measured)
    if measured is None:
        known = np.zeros((1, len(spec.experiment_columns)))
        model = _model_without_table(spec, plan, known)
    else:
        known = measured.data.experiments
        model = measured.model
    experiments = combined(model, known, plan.conditions, "simulate.conditions")
    check_row_count(len(times) * len(experiments))

    model = model.at_levels(model.labels, experiments)
    data = blank_measurements(model, times, experiments)
    table = Table("the plan", [], pd.DataFrame(), b"")
    inputs = measured.inputs if measured else None
    return Problem(model, data, table, Layout(), Account(), inputs, doses=measured.doses if measured else None)


def planned_times(spec: ModelSpec, plan: Simulation, measured: Problem | None) -> Floats:
    """Return the times to simulate, in rising order."""
    times = _stated_times(spec, plan, measured)
    if times[0] < spec.origin or (times[-1] == spec.origin and not spec.is_timeless):
        raise InputError(f"The times must lie after the initial time {spec.origin:g}. Change them, or 'initial_time'.")
    return times


def _stated_times(spec: ModelSpec, plan: Simulation, measured: Problem | None) -> Floats:
    if plan.times:
        return np.unique(plan.times)
    if plan.span:
        return np.unique(spec.origin + np.linspace(0, plan.span, plan.samples))
    if spec.is_timeless:
        return np.array([spec.origin])
    if measured is None:
        raise InputError("This task needs times. Add simulate.span=100, simulate.times=[1,2,4] or data=PATH.csv.")
    return measured.data.times


def _model_without_table(spec: ModelSpec, plan: Simulation, experiments: Floats) -> Model:
    """Return the model with the named levels that the plan gives, where a table would usually give them."""
    if spec.inputs or any(function.over is None for function in spec.functions.values()):
        raise InputError("The model's inputs, or the ranges of its functions, come from a table. Add data=PATH.csv.")
    missing = [name for name in spec.experiment_columns if name not in plan.conditions]
    if missing:
        raise InputError(f"This task needs levels of '{missing[0]}'. Add simulate.conditions.{missing[0]}=[0,1].")
    named = {
        name: plan.conditions[name] for name in spec.experiment_columns if name not in spec.conditions
    } | spec.levels
    labels = {name: {float(code): level for code, level in enumerate(levels)} for name, levels in named.items()}
    return Model(spec).at_levels(labels, experiments)


def blank_measurements(model: Model, times: Floats, experiments: Floats) -> Measurements:
    """Return a measurement of each observable at each time in each experiment, with the observable varying fastest.

    Their values are 0, which leaves the starts of initial values as the model file has them.
    """
    origin = model.spec.origin
    count = len(model.observables)
    time, conditions = grid_rows(times, experiments)
    observables = np.tile(np.arange(count), len(time))
    data = Measurements.blank(time.repeat(count), conditions.repeat(count, axis=0), observables)

    # An increment counts over its window, or else from the sample before.
    previous_time = np.tile(np.append(origin, times[:-1]), len(experiments))
    since = data.since.copy()
    for place, observable in enumerate(model.spec.observables.values()):
        if observable.increments and observable.window:
            since[place::count] = np.maximum(time - observable.window, origin)
        elif observable.increments:
            since[place::count] = previous_time
    return replace(data, since=since)


def _trials(problem: Problem) -> Floats:
    """Return the trials [R] behind each measurement that counts successes, and 1 for any other."""
    data = problem.data
    trials = np.ones(len(data))
    for place, (name, observable) in enumerate(problem.model.spec.observables.items()):
        own = data.observable == place
        if isinstance(observable.trials, str):
            trials[own] = np.round(data.sd[own] ** -2)  # A column's trials are kept as the scale of the noise.
        elif observable.trials:
            trials[own] = observable.trials
        if np.isnan(trials).any():
            raise InputError(f"A simulation needs the trials as a number. Add model.observables.{name}.trials=20.")
    return trials


def simulate(problem: Problem, plan: Simulation) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a wide table of measurements at the problem's times and conditions, and each curve's true parameters."""
    model = problem.model
    rows_per_curve = len(problem.data) // len(model.observables)
    curve_count = math.prod(map(len, plan.groups.values())) * math.prod(plan.subjects.values())
    check_row_count(rows_per_curve * curve_count)
    check_headers(model, plan)

    random = np.random.default_rng(plan.seed)
    sampler = Sampler(problem, model.search, *problem.data.places)
    design_columns = _design_columns(problem)
    tables = []
    truths = []
    for labels, given in _curves(plan):
        truth = true_values(problem, plan, given, random)
        try:
            clean = problem.data.pick(sampler.values(truth[model.searched], rtol=RTOL))
        except SolverError as error:
            raise InputError(f"The model cannot be simulated: {error}. Check simulate.truth and the starts.") from None
        scales = planned_scales(problem, plan, clean)
        measured = measured_columns(problem, clean, scales, random)
        for header, sds in _sd_columns(problem, clean, scales).items():
            measured.setdefault(header, sds)
        table = {**labels, **design_columns, **measured, **SIMULATED_MARK}
        if problem.doses is not None:
            table = _as_part(with_dose_rows(problem, pd.DataFrame(table), labels, list(plan.conditions)))
        elif model.spec.inputs:
            table = _as_part(_with_input_rows(problem, pd.DataFrame(table), labels))
        tables.append(table)
        truths.append({**labels, "parameter": list(model.parameters), "value": truth})
    return stacked(tables), stacked(truths)


def check_headers(model: Model, plan: Simulation, replaced: Collection[str] = ()) -> None:
    """Refuse a column of groups or subjects that would take the place of any but the `replaced` columns."""
    taken = {"time", *SIMULATED_MARK, *model.conditions, *model.spec.inputs, *model.observables} - set(replaced)
    for header in [*plan.groups, *plan.subjects]:
        if header in taken:
            raise InputError(
                f"The simulated table has a column '{header}' already. Choose another header under simulate.groups "
                "or simulate.subjects. The levels of a condition or of 'per' go under simulate.conditions."
            )
        taken.add(header)


def _as_part(rows: pd.DataFrame) -> Part:
    return {name: rows[name].to_numpy() for name in rows}


def _sd_columns(problem: Problem, clean: Floats, scales: Floats) -> Part:
    """Return the columns that the model file reads its SDs from. A fit needs them above 0, even without noise."""
    observables = problem.model.spec.observables.values()
    columns: Part = {}
    for place, observable in enumerate(observables):
        if observable.noise_column:
            own = slice(place, None, len(observables))
            sds = scales[own]
            size = 1.0 if observable.logged else np.abs(clean[own]).max()
            least = sds[sds > 0].min() if sds.any() else DEFAULT_NOISE * size
            columns[observable.noise_column] = np.maximum(sds, least)
    return columns


def _with_input_rows(problem: Problem, samples: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    """Return one curve's samples with a row for each other time of an input, so that a fit gets the same signal."""
    model = problem.model
    experiment = problem.data.experiment[:: len(model.observables)]
    parts = []
    for conditions, rows in zip(problem.data.experiments, rows_of(experiment), strict=True):
        own = samples.iloc[rows]
        signals = problem.signals(conditions)
        times = np.setdiff1d(np.concatenate([signal.times for signal in signals]), own["time"])
        shared = own[[*labels, *model.conditions, *SIMULATED_MARK]].iloc[0].to_dict()
        inputs = {name: signal.at(times) for name, signal in zip(model.spec.inputs, signals, strict=True)}
        input_rows = pd.DataFrame({"time": times, **shared, **inputs})
        parts.append(pd.concat([own, input_rows]).sort_values("time"))
    return pd.concat(parts)


def _curves(plan: Simulation) -> Iterator[tuple[dict[str, str], dict[str, float]]]:
    """Yield the labels of each subject in each group, with the values that its groups give to `plan.truth`."""
    levels = {column: list(labels) for column, labels in plan.groups.items()}
    for column, count in plan.subjects.items():
        levels[column] = [str(subject + 1) for subject in range(count)]
    for combination in product(*levels.values()):
        labels = dict(zip(levels, combination, strict=True))
        given: dict[str, float] = {}
        for column, group in plan.groups.items():
            given |= group[labels[column]]
        yield labels, given


def _design_columns(problem: Problem) -> Part:
    """Return the columns that every curve shares: the time, the conditions and the inputs."""
    model = problem.model
    data = problem.data
    count = len(model.observables)
    columns: Part = {"time": data.time[::count]}
    columns.update(zip(model.conditions, model.written(data.conditions[::count]), strict=True))
    inputs = [
        with_inputs(conditions[:0], problem.signals(conditions), data.time[rows][::count])
        for conditions, rows in zip(data.experiments, rows_of(data.experiment), strict=True)
    ]
    columns.update(zip(model.spec.inputs, np.concatenate(inputs).T, strict=True))
    return columns


def measured_columns(problem: Problem, clean: Floats, scale: Floats, random: np.random.Generator) -> Part:
    """Return a column for each observable. With noise, NAME_true and NAME_sd hold its `clean` values and its SDs."""
    is_noisy = scale > 0
    drawn = problem.noise.draw(random, clean, np.where(is_noisy, scale, 1))
    by_suffix = {"": np.where(is_noisy, drawn, clean)}
    if scale.any():
        by_suffix["_true"] = clean
        by_suffix["_sd"] = problem.noise.sd(clean, scale)
    trials = _trials(problem)  # A table has the counts of successes, and not their shares.
    by_suffix = {suffix: values * trials for suffix, values in by_suffix.items()}
    by_suffix[""] = np.where(problem.noise.is_share, by_suffix[""].round(), by_suffix[""])

    names = problem.model.observables
    columns: Part = {}
    for suffix, values in by_suffix.items():
        for place, name in enumerate(names):
            columns[name + suffix] = values[place :: len(names)]
    return columns


def planned_scales(problem: Problem, plan: Simulation, clean: Floats) -> Floats:
    """Return the scale [R] of each measurement's noise.

    The plan's `noise` is relative, so it is itself the scale of lognormal noise, and of a negative binomial's spread
    beyond Poisson's.
    """
    relative = plan.noise
    if relative is None:
        relative = 0.0 if plan.sd else DEFAULT_NOISE
    has_relative_scale = problem.noise.logged | problem.noise.counted
    scales = np.where(has_relative_scale, relative, np.hypot(relative * clean, plan.sd))
    return np.where(problem.noise.is_share & (scales > 0), _trials(problem) ** -0.5, scales)


def simulated_table(spec: ModelSpec, plan: Simulation, layout: Layout) -> Table:
    """Return a built-in model's own data, which have no noise unless the plan asks for some."""
    problem = planned_problem(spec, plan, None)
    data, _ = simulate(problem, plan.model_copy(update={"noise": plan.noise or 0.0}))
    return parse_table(data.to_csv(index=False).encode(), "simulated data", layout.wanted(spec))
