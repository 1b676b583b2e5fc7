"""A method's curves with their bands, and how far they are from a solution of the ODE."""

import numpy as np
import pandas as pd

from pinnbio.analysis.ensemble import Ensemble
from pinnbio.analysis.wald import Wald
from pinnbio.methods.member import on_grid, solved_curves
from pinnbio.problem.gates import GRID_TIMES
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, grid_rows
from pinnbio.solver.check import independent_curves
from pinnbio.solver.integrate import SolverError
from pinnbio.solver.sampler import Sampler

CURVE_TIMES, GROUP_TIMES = 241, 61
RESPONSE_LEVELS = 61
COLUMNS = ["method", "kind", "variable", "time", "value", "low", "high", "ode"]


def _as_seen(ensemble: Ensemble) -> tuple[Problem, Floats] | None:
    """The problem whose observables the method reports, and the method's parameters in it."""
    if ensemble.parameters is None:
        return None
    seen = ensemble.reported[0].seen or ensemble.problem
    return seen, seen.adopt(ensemble.problem, ensemble.parameters)


def ode_mismatch(ensemble: Ensemble) -> float:
    """The largest gap between the reported observables and an independent solve, over each one's largest value."""
    if (solvable := _as_seen(ensemble)) is None:
        return np.nan
    problem = ensemble.problem
    times, settings = problem.times(GRID_TIMES), problem.data.experiments
    reported = on_grid(ensemble.curves, times, settings)[..., len(problem.model.states) :]
    try:
        solved = independent_curves(*solvable, times, settings)
    except SolverError:
        return np.inf
    defined = np.isfinite(reported) | np.isfinite(solved)  # such as the logarithm of a state that starts at 0
    with np.errstate(all="ignore"):
        gap, size = (np.where(defined, np.abs(part), 0).max(axis=(0, 1)) for part in (reported - solved, reported))
    return float(np.nan_to_num(gap / np.where(size > 0, size, 1), nan=np.inf, posinf=np.inf).max())


def _band(ensemble: Ensemble, wald: Wald | None, values: Floats, time: Floats, setting: Floats) -> Floats:
    """Half the width [R, V] of the 95% band: from dropout, from averaged members, or from the sensitivities."""
    if passes := [thinned(time, setting) for member in ensemble.chosen for thinned in member.thinned]:
        return np.asarray(1.96 * np.std(passes, axis=0, ddof=1))
    if not ensemble.method.solved and not ensemble.exploratory:
        return np.asarray(1.96 * np.std([one.curves(time, setting) for one in ensemble.chosen], axis=0, ddof=1))
    if ensemble.method.solved and wald is not None:
        problem, p = ensemble.problem, wald.parameters
        try:
            slope = problem.space.slope(p)
            gradients = Sampler(problem, problem.model.full, time, setting).linearise(p, slope)[1] / slope
        except SolverError:
            return np.full(values.shape, np.nan)
        size = np.abs(np.nan_to_num(values, posinf=0, neginf=0)).max(axis=0)
        with np.errstate(all="ignore"):
            reach = wald.quantile * wald.se(gradients, size)
        return np.where(reach <= size, reach, np.nan)  # any wider, and the linear model says nothing
    return np.full(values.shape, np.nan)


def condition_columns(problem: Problem, taken: list[str]) -> list[str]:
    """The conditions' headers in a table that has the columns `taken`."""
    return [f"condition.{name}" if name in taken else name for name in problem.model.conditions]


def curve_table(
    problem: Problem, method: str, time: Floats, setting: Floats, values: Floats, band: Floats, ode: Floats
) -> pd.DataFrame:
    """The rows of predictions.csv, from arrays [R, V]."""
    model = problem.model
    kinds = ["state"] * len(model.states) + ["observable"] * len(model.observables)
    labels = [method, np.repeat(kinds, len(time)), np.repeat(model.variables, len(time))]
    numbers = [np.tile(time, len(kinds)), *(part.T.ravel() for part in (values, values - band, values + band, ode))]
    columns = list(zip(COLUMNS, [*labels, *numbers], strict=True))
    columns[3:3] = zip(condition_columns(problem, COLUMNS), np.tile(setting.T, len(kinds)), strict=True)
    return pd.DataFrame(dict(columns))[~np.isnan(values.T.ravel())]


def ode_curves(ensemble: Ensemble, time: Floats, setting: Floats) -> Floats:
    """The solver's variables [R, V] at a network's parameters. NaN if the method's own curves are the solver's."""
    if ensemble.method.solved or (solvable := _as_seen(ensemble)) is None:
        return np.full((len(time), len(ensemble.problem.model.variables)), np.nan)
    return solved_curves(*solvable, time, setting)


def _table(ensemble: Ensemble, wald: Wald | None, time: Floats, setting: Floats) -> pd.DataFrame:
    values = ensemble.curves(time, setting)
    band, ode = _band(ensemble, wald, values, time, setting), ode_curves(ensemble, time, setting)
    return curve_table(ensemble.problem, ensemble.method.name, time, setting, values, band, ode)


def _grid(problem: Problem, until: float | None) -> tuple[Floats, Floats]:
    """Even times, joined with the measured ones if they are few, in every experiment. Groups get a coarser grid."""
    count = GROUP_TIMES if problem.labels else CURVE_TIMES
    times, settings = problem.times(count), problem.data.experiments
    measured = np.unique(np.append(problem.data.time, problem.test.time if problem.test else []))
    if len(measured) < count:
        apart = np.abs(times[:, None] - measured).min(axis=1) > 1e-9 * (times[-1] - times[0])
        times = np.union1d(times[apart], measured)
    if until is not None and until > problem.horizon:
        times = np.union1d(times, np.linspace(problem.horizon, until, count))
    return grid_rows(times, settings)


def time_courses(ensemble: Ensemble, wald: Wald | None, until: float | None) -> pd.DataFrame:
    return _table(ensemble, wald, *_grid(ensemble.problem, until))


def snapshots(ensemble: Ensemble) -> list[pd.DataFrame]:
    """The mean network's curves at each of the epochs that were kept."""
    (time, setting), tables = _grid(ensemble.problem, None), []
    for epoch in ensemble.chosen[0].snapshots:
        values = np.mean([member.snapshots[epoch](time, setting) for member in ensemble.chosen], axis=0)
        table = curve_table(ensemble.problem, ensemble.method.name, time, setting, values, values, values)
        tables.append(table.drop(columns=["low", "high", "ode"]).assign(epoch=epoch))
    return tables


def dose_response(ensemble: Ensemble, wald: Wald | None, condition: str) -> pd.DataFrame:
    """The observables over the range of one condition, at the last measured time.

    The other conditions take the values that were measured with the most levels of it.
    """
    data, place = ensemble.problem.data, ensemble.problem.model.condition(condition)
    others, counts = np.unique(np.delete(data.experiments, place, axis=1), axis=0, return_counts=True)
    levels = np.unique(data.setting[:, place])
    positive = levels[levels > 0]
    between = np.linspace(levels[0], levels[-1], RESPONSE_LEVELS)
    if spans_decades(levels):
        between = np.geomspace(positive[0] / (10 if levels[0] == 0 else 1), positive[-1], RESPONSE_LEVELS)
    levels = np.union1d(between, levels)
    setting = np.insert(np.tile(others[counts.argmax()], (len(levels), 1)), place, levels, axis=1)
    table = _table(ensemble, wald, np.full(len(levels), data.time.max()), setting)
    return table[table["kind"] == "observable"]


def spans_decades(values: Floats) -> bool:
    positive = values[values > 0]
    return bool(values.min() >= 0 and len(positive) > 1 and positive.max() >= 20 * positive.min())
