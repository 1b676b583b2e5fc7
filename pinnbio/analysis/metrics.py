"""The rows of metrics.csv: how well each method fits, and whether its curves solve the ODE."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinnbio.analysis.ensemble import Ensemble, curves_of
from pinnbio.analysis.group import Group
from pinnbio.ode.check import check_times, mismatches
from pinnbio.ode.check.stacks import Case
from pinnbio.ode.curves import Curves, predicted
from pinnbio.problem.noise import Score
from pinnbio.problem.problem import Problem
from pinnbio.problem.stack import Stack, shape_of, stack_of
from pinnbio.shapes import Floats, grid_rows, in_batches
from pinnbio.uncertainty.subjects import SubjectScatter
from pinnbio.uncertainty.wald import Wald

COLUMNS = ["method", "n", "rss", "nll", "rmse", "mae", "r2", "aic", "bic", "members", "accepted", "ode_mismatch"]
TRUE_SOLUTION = 1e-3  # the largest ode_mismatch of a curve that counts as solving its ODE: too small to see in a figure

Metrics = dict[str, Any]  # one row


def ode_mismatches(fits: Sequence[Ensemble]) -> Floats:
    """Return each fit's largest gap between its observables and an independent solve, relative to their size."""
    cases = {}
    for place, fit in enumerate(fits):
        if fit.solvable is not None:
            cases[place] = Case(*fit.solvable, check_times(fit.problem), fit.problem.data.experiments)
    checked = [fits[place] for place in cases]
    reported = []
    rows = [grid_rows(case.times, case.experiments) for case in cases.values()]
    for case, curves in zip(cases.values(), curves_of(checked, rows), strict=True):
        observables = curves[:, len(case.problem.model.states) :]
        reported.append(observables.reshape(len(case.experiments), len(case.times), -1))
    found = mismatches(list(cases.values()), reported)
    # A network has a curve even where its ODE has no solution.
    found[np.isnan(found) & np.array([not fit.method.solved for fit in checked], dtype=bool)] = np.inf
    gaps = np.full(len(fits), np.nan)
    gaps[list(cases)] = found
    return gaps


def _mismatches_by_fit(groups: Sequence[Group]) -> dict[Ensemble, float]:
    """Return each fit's `ode_mismatch`. Methods that reached one optimum have one curve, which needs one check."""
    checked_as: dict[Ensemble, Ensemble] = {}
    for group in groups:
        fits = list(group.fits.values())
        for place, fit in enumerate(fits):
            checked_as[fit] = next((checked_as[one] for one in fits[:place] if fit.has_optimum_of(one)), fit)
    checked = list(dict.fromkeys(checked_as.values()))
    gaps = dict(zip(checked, ode_mismatches(checked).tolist(), strict=True))
    return {fit: gaps[other] for fit, other in checked_as.items()}


def holdout_error(problem: Problem, curves: Curves) -> Metrics:
    """Return the column `test_rmse` if `holdout` kept measurements out of the fit, and no column otherwise."""
    if not problem.test:
        return {}
    errors = predicted(problem, curves, problem.test) - problem.test.value
    return {"test_rmse": float(np.sqrt(np.mean(errors**2)))}


def _parameter_count(fit: Ensemble, wald: Wald | None) -> float:
    """Count the estimated SDs and the parameters that can reach an observable."""
    problem = fit.problem
    if problem.model.functions and wald is not None:  # Smoothing leaves a function less freedom than it has knots.
        return wald.fitted + len(problem.noise.pools)
    if fit.parameters is None:
        return np.nan
    return float(len(problem.model.searched) + len(problem.noise.pools))


def _goodness_in_stack(fits: Sequence[tuple[Problem, Score, float]]) -> list[Metrics]:
    noise = Stack([problem for problem, _, _ in fits]).noise
    score = stack_of([score for _, score, _ in fits])
    k = np.array([count for _, _, count in fits])
    n = score.residuals.shape[1]
    rss = np.vecdot(score.residuals, score.residuals)
    sd = np.where(noise.counted | noise.is_share, noise.sd(score.predicted, score.scale), score.scale)
    columns = {
        "rss": rss,
        "nll": score.nll,
        "rmse": np.sqrt(rss / n),
        "mae": np.abs(score.residuals).mean(axis=1),
        "r2": 1 - rss / noise.variation,
        "k": k,
        "aic": 2 * (score.nll + k),
        "aicc": 2 * (score.nll + k * n / np.where(n > k + 1, n - k - 1, np.nan)),
        "bic": 2 * score.nll + k * np.log(n),
        "chi2": np.square(score.residuals / sd).sum(axis=1),
    }
    return [dict(zip(columns, row, strict=True)) for row in np.array(list(columns.values())).T.tolist()]


def goodness_of_fit(fits: Sequence[tuple[Problem, Score, float]]) -> list[Metrics]:
    """Return the measures of each fit, which is given by its problem, its score and its number of parameters."""
    return in_batches(_goodness_in_stack, fits, key=lambda fit: shape_of(fit[0]))


def unfitted_metrics(method: str, problem: Problem) -> Metrics:
    """Return the row of a method that has no members."""
    row: Metrics = dict.fromkeys([*COLUMNS, "seconds", "exploratory", "k", "aicc", "chi2"], np.nan)
    row |= {"method": method, "n": len(problem.data), "members": 0, "accepted": 0, "seconds": 0.0, "exploratory": True}
    return row


def _allowing_for_subjects(row: Metrics, subjects: SubjectScatter) -> Metrics:
    """Return the information criteria of a pooled fit, and its largest design effect.

    Each parameter counts by its design effect, as in the composite-likelihood criteria of Varin and Vidoni (2005)
    and of Gao and Song (2010).
    """
    effects = subjects.design_effects
    extra = float(effects.sum()) - len(effects)
    return {
        "aic": row["aic"] + 2 * extra,
        "aicc": row["aicc"] + 2 * extra,
        "bic": 2 * row["nll"] + (row["k"] + extra) * np.log(subjects.count),
        "design_effect": float(effects.max(initial=1)),
    }


def _row(group: Group, fit: Ensemble, measures: Metrics | None, gap: float) -> Metrics:
    row = unfitted_metrics(fit.method.name, fit.problem)
    row["members"] = len(fit.members)
    row["accepted"] = len(fit.accepted)
    row["seconds"] = group.seconds.get(fit.method.name, 0.0)
    row["exploratory"] = fit.exploratory
    if measures is not None:
        row |= measures
        if group.wald is not None and group.wald.subjects is not None:
            row |= _allowing_for_subjects(row, group.wald.subjects)
        row |= holdout_error(fit.problem, fit.curves)
        row["ode_mismatch"] = gap
    return row


def metrics_of(groups: Sequence[Group], lodo_errors: Sequence[Mapping[str, float]]) -> list[list[Metrics]]:
    """Return for each group a row for each method, given each group's errors in cross-validation."""
    gaps = _mismatches_by_fit(groups)
    scored = {}
    for group in groups:
        for fit in group.fits.values():
            if fit.score is not None:
                scored[fit] = (fit.problem, fit.score, _parameter_count(fit, group.wald))
    measures = dict(zip(scored, goodness_of_fit(list(scored.values())), strict=True))
    found = []
    for group, errors in zip(groups, lodo_errors, strict=True):
        rows = [_row(group, fit, measures.get(fit), gaps[fit]) for fit in group.fits.values()]
        for row in rows:
            row["lodo_error"] = errors.get(row["method"], np.nan)
        found.append(rows)
    return found
