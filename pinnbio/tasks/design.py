"""What to measure next: the samples that shrink the chosen parameters' standard errors most.

The criterion is the mean logarithm of their variances, over plausible values of the parameters: the subjects' own, or
draws that fit the data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from pinnbio.analysis.curves import is_log_sampled, response_condition, spans_decades
from pinnbio.analysis.rows import condition_headers, stacked
from pinnbio.errors import InputError, listed, suggest
from pinnbio.ode.curves import solved_curves, windowed
from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.objective import Objective
from pinnbio.parallel import parallel_map
from pinnbio.problem.families import FAMILIES
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.shapes import Floats, Ints, grid_rows
from pinnbio.tasks.scenario import combined
from pinnbio.tasks.settings import Design
from pinnbio.uncertainty import bootstrap
from pinnbio.uncertainty.bands import gradients, noise_scales
from pinnbio.uncertainty.quantities import quantities
from pinnbio.uncertainty.wald import Wald

CANDIDATE_TIMES, MOST_SUBJECTS, MAX_NUMBERS = 36, 200, 2e8
VAGUE = 30.0  # the SD, relative to its value, of a parameter that nothing determines
STATE_NOISE = 0.1  # of its peak, for a state that has not been measured yet
DETERMINED = 0.5  # the relative standard error under which 95% limits lie within a factor of about 2.7


@dataclass(frozen=True)
class _Case:
    """One set of values. Information is about each parameter over its own size."""

    known: Floats  # [P, P] from the data so far
    gains: Floats  # [candidates, P, P]
    targets: Floats  # [chosen, P] their relative gradients


def _times(problem: Problem, wanted: Design, grouped: bool) -> Floats:
    measured, origin = problem.data.times, problem.model.initial_time
    if wanted.times or (grouped and wanted.count < len(measured) <= 2 * CANDIDATE_TIMES):
        return np.unique(wanted.times or measured)
    grid = problem.times(CANDIDATE_TIMES + 1)
    if is_log_sampled(measured - origin):
        grid = origin + np.geomspace(measured[measured > origin][0] - origin, problem.horizon - origin, CANDIDATE_TIMES)
    grid = origin + np.array([float(f"{elapsed:.3g}") for elapsed in grid - origin])
    return np.union1d(grid, measured if len(measured) <= CANDIDATE_TIMES else [])


def _settings(problem: Problem, wanted: Design, lodo: object) -> Floats:
    """Unless told otherwise, the measured levels of a dose, and some between and beyond them."""
    levels: dict[str, list] = dict(wanted.conditions)
    if not levels and (dose := response_condition(problem, lodo)):
        known = np.unique(problem.data.conditions[:, problem.model.condition(dose)])
        least = known[known > 0].min(initial=np.inf)
        more = np.geomspace(least / 10, known[-1], 13) if spans_decades(known) else np.linspace(known[0], known[-1], 9)
        levels = {dose: [*known, *(float(f"{level:.2g}") for level in more)]}
    return combined(problem.model, problem.data.experiments, levels, "design.conditions")


def _case(wald: Wald, values: Floats, wanted: Design, times: Floats, settings: Floats | None) -> _Case | None:
    """Without `settings`, a candidate is a time in all of the problem's own experiments."""
    problem, model = wald.problem, wald.problem.model
    time, conditions = grid_rows(times, problem.data.experiments if settings is None else settings)
    size = np.where(problem.space.signed, np.maximum(np.abs(values), problem.space.unit), values)
    try:
        slopes, scales = (
            gradients(problem, values, time, conditions) * size,
            noise_scales(wald, problem, time, conditions),
        )
        root = np.zeros_like(wald.root)
        point = Objective(problem).at(problem.coordinates(values), expected=True)
    except SolverError:
        return None
    root[:, model.searched] = point.root * (size / problem.space.slope(values))[model.searched]
    root[: len(wald.scale)] *= (point.score.scale / wald.scale)[:, None]
    curves = windowed(problem, partial(solved_curves, problem, values))(time, conditions)
    with np.errstate(all="ignore"):
        weight = np.ones_like(curves) / (STATE_NOISE * np.abs(curves).max(axis=0))
        for place, observable in enumerate(model.spec.observables.values()):
            value = curves[:, len(model.states) + place]
            weight[:, len(model.states) + place] = FAMILIES[observable.noise].information(
                value, scales[:, place]
            ) ** 0.5 / (value if observable.logged else 1)
        rows = np.nan_to_num(slopes * weight[..., None], posinf=0, neginf=0)
    rows = (
        rows[:, list(map(model.variable, wanted.measure)), None]
        if wanted.measure
        else rows[:, None, len(model.states) :]
    )
    gains = np.einsum("rvmp,rvmq->rvpq", rows, rows)
    gains = gains.reshape(-1, len(times), *gains.shape[1:]).sum(axis=0) if settings is None else gains
    by_name, targets = {one.name: one for one in quantities(problem)}, []
    for estimate, gradient in (by_name[name].at(values) for name in wanted.parameters):
        targets.append(gradient * size / (abs(estimate) or 1))
    vague = np.diag(np.where(problem.space.signed, 1e-6, 1) / VAGUE**2)
    root = root[len(point.root) - len(problem.priors.at(point.q)[2]) :] if wanted.new else root
    return _Case(vague + root.T @ root, gains.reshape(-1, *vague.shape), np.array(targets))


class _Chooser:
    def __init__(self, cases: Sequence[_Case]) -> None:
        self._known, self._gains, self._targets = (
            np.array([getattr(case, name) for case in cases]) for name in ("known", "gains", "targets")
        )

    def _errors(self, information: Floats) -> Floats:
        """Relative standard errors [cases, ..., chosen] from the information [cases, ..., P, P]."""
        size = np.sqrt(np.diagonal(information, axis1=-2, axis2=-1))[..., None]
        targets = (
            self._targets.swapaxes(1, 2).reshape(
                len(information), *[1] * (information.ndim - 3), information.shape[-1], -1
            )
            / size
        )
        scaled = information / size / size.swapaxes(-1, -2) + 1e-13 * np.eye(information.shape[-1])
        return np.asarray(np.sqrt((targets * np.linalg.solve(scaled, targets)).sum(axis=-2).clip(1e-300)))

    def errors(self, chosen: Sequence[int] | Ints) -> Floats:
        return self._errors(self._known + self._gains[:, list(chosen)].sum(axis=1))

    def _best_addition(self, chosen: list[int], allowed: Ints, repeats: bool) -> int:
        options = allowed if repeats else np.setdiff1d(allowed, chosen)
        information = (self._known + self._gains[:, chosen].sum(axis=1))[:, None] + self._gains[:, options]
        return int(options[np.log(self._errors(information)).mean(axis=(0, 2)).argmin()])

    def choose(self, count: int, allowed: Ints, repeats: bool) -> list[int]:
        """Greedily, and then by exchanging each sample for the best other until none changes."""
        chosen: list[int] = []
        for _ in range(count):
            chosen.append(self._best_addition(chosen, allowed, repeats))
        for _ in range(20):
            before = sorted(chosen)
            for _ in range(count):
                chosen = [*chosen[1:], self._best_addition(chosen[1:], allowed, repeats)]
            if sorted(chosen) == before:
                break
        return sorted(chosen)


def _completed(result: Result, wanted: Design) -> Design:
    if not result.answers or result.settings.method in ("paper", "nn"):
        raise InputError(
            "A design needs the estimates of pinn, nls or de. Fit with one of those until a member is accepted."
        )
    problem = result.answers[0][0]
    if any(list(other.model.parameters) != list(problem.model.parameters) for other, _ in result.answers):
        raise InputError(
            "The groups have different 'per' parameters, so no design suits them all. Choose some with select."
        )
    known = quantities(problem)
    levels = {name: [one.name for one in known if one.name.startswith(f"{name}[")] for name in wanted.parameters}
    wanted = wanted.model_copy(update={"parameters": [one for name, own in levels.items() for one in own or [name]]})
    for name in set(wanted.parameters) - {one.name for one in known}:
        raise InputError(
            f"design.parameters: '{name}' is no parameter or definition. {suggest(name, [one.name for one in known])}"
        )
    if min([*wanted.times, *wanted.against], default=np.inf) < problem.model.initial_time:
        raise InputError("design has a time before the initial one. Choose later ones.")
    names = wanted.parameters or [one.name for one in known if one.searched is not None]
    if not names:
        raise InputError(
            "The model has no named parameter that reaches an observable. Name some with design.parameters."
        )
    return wanted.model_copy(
        update={"parameters": names, "new": bool(problem.labels) if wanted.new is None else wanted.new}
    )


def _plausible(result: Result, wanted: Design) -> Iterator[tuple[Wald, Floats]]:
    answers, found = result.answers, 0
    for place in np.unique(np.linspace(0, len(answers) - 1, min(len(answers), MOST_SUBJECTS)).astype(int)):
        try:
            wald = Wald(*answers[place])
        except SolverError:
            continue
        if wald.available:
            own = (
                [wald.parameters]
                if wald.problem.labels
                else bootstrap.draws(wald, wanted.draws, result.settings.seeds.first, roaming=True)
            )
            found += 1
            yield from ((wald, values) for values in own)
    if not found:
        raise InputError("A design needs the size of the noise, which these data cannot give. State 'sd' in the model.")


def design(result: Result, wanted: Design) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The samples, and each chosen parameter's median relative standard error without and with them."""
    wanted, whole = _completed(result, wanted), result.problem
    model, grouped = whole.model, bool(whole.layout.each)
    candidates = _times(whole, wanted, grouped)
    times = np.union1d(candidates, wanted.against)
    settings = (
        None if grouped and not wanted.conditions else _settings(result.answers[0][0], wanted, result.settings.lodo)
    )
    time, conditions = grid_rows(times, np.empty((1, 0)) if settings is None else settings)
    kinds, plausible = max(len(wanted.measure), 1), list(_plausible(result, wanted))
    if len(plausible) * len(time) * kinds * len(result.answers[0][1]) ** 2 > MAX_NUMBERS:
        raise InputError(
            "There are too many candidates. Name fewer with design.times and design.conditions, or lower design.draws."
        )
    allowed = np.flatnonzero(np.isin(time, candidates).repeat(kinds))
    if wanted.count > len(allowed) and not wanted.repeats:
        raise InputError(f"There are only {len(allowed)} candidates. Add design.times, or set design.repeats=true.")
    cases = list(filter(None, parallel_map(lambda one: _case(*one, wanted, times, settings), plausible)))
    if not cases:
        raise InputError(
            "The model cannot be solved at the candidates. Choose other design.times or design.conditions."
        )
    chooser = _Chooser(cases)
    row, kind = np.divmod(chosen := chooser.choose(wanted.count, allowed, wanted.repeats), kinds)
    levels = (
        {}
        if settings is None
        else dict(
            zip(condition_headers(model.conditions, ["time", "measure"]), model.written(conditions[row]), strict=True)
        )
    )
    samples = stacked(
        [
            {
                **levels,
                "time": time[row],
                "measure": [(wanted.measure or [listed(model.observables)])[one] for one in kind],
            }
        ]
    )
    errors = {"before": chooser.errors([]), "after": chooser.errors(chosen)}
    if wanted.against:
        errors["against"] = chooser.errors(np.flatnonzero(np.isin(time, wanted.against).repeat(kinds)))
    medians = {
        name: np.where((median := np.median(own, axis=0)) < VAGUE / 10, median, np.nan) for name, own in errors.items()
    }
    precision = pd.DataFrame(
        {"parameter": wanted.parameters, **medians, "determined": (errors["after"] < DETERMINED).mean(axis=0)}
    )
    return samples, precision.drop(columns=["before"] if wanted.new else [])


def advice(precision: pd.DataFrame, count: int) -> str:
    determined = precision["determined"] >= 0.5
    sentences = [
        f"These {count} samples would determine {listed(list(precision['parameter'][determined]))}."
        * bool(determined.any()),
        f"They would leave {listed(list(precision['parameter'][~determined]))} with a standard error of over "
        f"{DETERMINED:.0%}: try a larger design.count, other levels, or another variable with design.measure."
        * (not determined.all()),
    ]
    return " ".join(filter(None, sentences)).replace("They", f"These {count} samples", not determined.any())
