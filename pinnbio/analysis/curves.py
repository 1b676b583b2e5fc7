"""A method's curves with their bands, and how far they are from a solution of the ODE."""

from functools import partial

import numpy as np

from pinnbio.analysis.ensemble import Ensemble
from pinnbio.analysis.rows import Part, condition_headers
from pinnbio.ode.check import check_times, mismatch
from pinnbio.ode.curves import on_grid, solved_curves, windowed
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, grid_rows
from pinnbio.uncertainty.bands import bands
from pinnbio.uncertainty.wald import Wald

CURVE_TIMES, GROUP_TIMES, BRIEF_TIMES = 241, 61, 11
RESPONSE_LEVELS = 61
COLUMNS = ["method", "kind", "variable", "time", "value", "low", "high", "ode", "prediction_low", "prediction_high"]


def _as_seen(ensemble: Ensemble) -> tuple[Problem, Floats] | None:
    """The problem whose observables the method reports, and the method's parameters in it."""
    if ensemble.parameters is None:
        return None
    seen = ensemble.reported[0].seen or ensemble.problem
    return seen, seen.adopt(ensemble.problem, ensemble.parameters)


def ode_mismatch(ensemble: Ensemble) -> float:
    """The largest gap between the reported observables and an independent solve, over each one's largest value."""
    solvable = _as_seen(ensemble)
    if solvable is None:
        return np.nan
    problem = ensemble.problem
    times = check_times(problem)
    settings = problem.data.experiments
    reported = on_grid(ensemble.curves, times, settings)[..., len(problem.model.states) :]
    gap = mismatch(*solvable, times, settings, reported)
    # A network has a curve even where its ODE has no solution.
    return np.inf if np.isnan(gap) and not ensemble.method.solved else gap


def _bands(ensemble: Ensemble, wald: Wald | None, values: Floats, time: Floats, conditions: Floats) -> Floats:
    """[4, R, V] as in `bands`. A network's come from dropout or from its members, and allow for no noise."""
    if ensemble.method.solved:
        return (
            np.full((4, *values.shape), np.nan)
            if wald is None
            else bands(wald, ensemble.problem, values, time, conditions)
        )
    sample = [thinned for member in ensemble.chosen for thinned in member.thinned]
    sample = sample or [member.curves for member in ensemble.chosen if not ensemble.exploratory]
    sd = (
        np.std([windowed(ensemble.problem, one)(time, conditions) for one in sample], axis=0, ddof=1)
        if sample
        else np.nan
    )
    return np.array([values + factor * sd for factor in (-1.96, 1.96, np.nan, np.nan)])


def curve_parts(problem: Problem, method: str, time: Floats, conditions: Floats, **columns: Floats) -> list[Part]:
    """Rows of predictions.csv, a part for each variable, from its numeric columns as arrays [R, V]."""
    model, parts = problem.model, []
    levels = dict(zip(condition_headers(model.conditions, COLUMNS), model.written(conditions), strict=True))
    for place, name in enumerate(model.variables):
        kept = ~np.isnan(columns["value"][:, place])
        head = {"method": method, "kind": "state" if place < len(model.states) else "observable", "variable": name}
        numbers = {key: columns[key][kept, place] if key in columns else np.nan for key in COLUMNS[4:]}
        parts.append(
            head | {header: column[kept] for header, column in levels.items()} | {"time": time[kept]} | numbers
        )
    return parts


def band_columns(limits: Floats) -> dict[str, Floats]:
    return dict(zip(("low", "high", "prediction_low", "prediction_high"), limits, strict=True))


def ode_curves(ensemble: Ensemble, time: Floats, conditions: Floats) -> Floats:
    """The solver's variables [R, V] at a network's parameters. NaN if the method's own curves are the solver's."""
    if ensemble.method.solved or (solvable := _as_seen(ensemble)) is None:
        return np.full((len(time), len(ensemble.problem.model.variables)), np.nan)
    return solved_curves(*solvable, time, conditions)


def _parts(ensemble: Ensemble, wald: Wald | None, time: Floats, conditions: Floats) -> list[Part]:
    problem = ensemble.problem
    values, ode = (windowed(problem, one)(time, conditions) for one in (ensemble.curves, partial(ode_curves, ensemble)))
    limits = band_columns(_bands(ensemble, wald, values, time, conditions))
    return curve_parts(problem, ensemble.method.name, time, conditions, value=values, ode=ode, **limits)


def with_jumps(problem: Problem, parameters: Floats | None, times: Floats, settings: Floats) -> tuple[Floats, Floats]:
    """Rows at the `times` in each experiment, and on both sides of each of its jumps, so that peaks are drawn whole."""
    equations = problem.model.full
    if not equations.jumps:
        return grid_rows(times, settings)
    rows, gap = [], 1e-9 * np.abs(times).max()
    for conditions in settings[:, None]:
        ((block, course),) = Sampler.grid(problem, equations, times, conditions).courses(
            problem.space.start if parameters is None else parameters
        )
        try:
            sides = [[t, t - gap if jumps[0].seen else t + gap] for t, jumps in course.timetable(block.times).items()]
        except SolverError:
            sides = []
        rows.append(grid_rows(np.union1d(times, np.clip(sides, times[0], times[-1])), conditions))
    return np.concatenate([time for time, _ in rows]), np.concatenate([conditions for _, conditions in rows])


def _grid(ensemble: Ensemble, until: float | None = None, brief: bool = False) -> tuple[Floats, Floats]:
    """Even times, joined with the measured ones if they are few, in every experiment. Groups get a coarser grid."""
    problem = ensemble.problem
    count, origin = BRIEF_TIMES if brief else GROUP_TIMES if problem.labels else CURVE_TIMES, problem.model.initial_time
    times, measured = problem.times(count), np.union1d(problem.data.times, problem.test.times if problem.test else [])
    if is_log_sampled(measured - origin):
        times = np.union1d(
            times,
            origin + np.geomspace((measured[measured > origin][0] - origin) / 2, times[1] - origin, count // 2)[:-1],
        )
    if 0 < len(measured) < count:
        apart = np.abs(times[:, None] - measured).min(axis=1) > 1e-9 * (times - origin)
        times = np.union1d(times[apart], measured)
    if until is not None and until > problem.horizon:
        times = np.union1d(times, np.linspace(problem.horizon, until, count))
    return with_jumps(problem, ensemble.parameters, times, problem.data.experiments)


def time_courses(ensemble: Ensemble, wald: Wald | None, until: float | None, brief: bool) -> list[Part]:
    return _parts(ensemble, wald, *_grid(ensemble, until, brief))


def snapshots(ensemble: Ensemble) -> list[Part]:
    """The mean network's curves at each of the epochs that were kept."""
    problem, parts = ensemble.problem, []
    for epoch in ensemble.chosen[0].snapshots if ensemble.chosen else ():
        time, conditions = _grid(ensemble)
        values = np.mean([windowed(problem, one.snapshots[epoch])(time, conditions) for one in ensemble.chosen], axis=0)
        for part in curve_parts(problem, ensemble.method.name, time, conditions, value=values):
            parts.append({name: column for name, column in part.items() if name not in COLUMNS[5:]} | {"epoch": epoch})
    return parts


def response_condition(problem: Problem, preferred: object) -> str | None:
    """The condition that a dose response runs along: the `preferred` one, or else the one with the most levels."""
    model = problem.model
    levels = {
        name: len(np.unique(column)) for name, column in zip(model.conditions, problem.data.experiments.T, strict=True)
    }
    usable = {name: count for name, count in levels.items() if count > 1}
    if not usable or model.spec.inputs or model.labels or model.spec.uses("per") or not len(problem.data.times):
        return None
    return str(preferred) if preferred in usable else max(usable, key=usable.__getitem__)


def dose_response(ensemble: Ensemble, wald: Wald | None, condition: str) -> list[Part]:
    """The observables over the range of one condition, at the last measured time.

    The other conditions take the values that were measured with the most levels of it.
    """
    data, place = ensemble.problem.data, ensemble.problem.model.condition(condition)
    others, counts = np.unique(np.delete(data.experiments, place, axis=1), axis=0, return_counts=True)
    levels = np.unique(data.conditions[:, place])
    positive = levels[levels > 0]
    between = np.linspace(levels[0], levels[-1], RESPONSE_LEVELS)
    if spans_decades(levels):
        between = np.geomspace(positive[0] / (10 if levels[0] == 0 else 1), positive[-1], RESPONSE_LEVELS)
    levels = np.union1d(between, levels)
    conditions = np.insert(np.tile(others[counts.argmax()], (len(levels), 1)), place, levels, axis=1)
    parts = _parts(ensemble, wald, np.full(len(levels), data.times[-1]), conditions)
    return [part for part in parts if part["kind"] == "observable"]


def spans_decades(values: Floats) -> bool:
    positive = values[values > 0]
    return bool(values.min() >= 0 and len(positive) > 1 and positive.max() >= 20 * positive.min())


def is_log_sampled(elapsed: Floats) -> bool:
    """Whether most of these times since the initial one crowd at the start."""
    later = elapsed[elapsed > 0]
    return bool(len(later) and np.median(later) < 0.02 * later.max())
