"""Fitting one population from end to end: all its data, its folds, its intervals and its tables."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pinnbio.analysis.findings import Finding, Kind
from pinnbio.analysis.lodo import Folds
from pinnbio.analysis.population.tables import PopulationGroup, output_of
from pinnbio.analysis.tables import Outputs
from pinnbio.checkpoints import Checkpoints
from pinnbio.methods import METHODS
from pinnbio.optimize.member import Run
from pinnbio.population.attempts import failed_gates_of
from pinnbio.population.cohort import Cohort
from pinnbio.population.fitting import PopulationFit, fit
from pinnbio.population.polishing import polished
from pinnbio.settings import Settings
from pinnbio.uncertainty.population.assessment import PopulationAssessment
from pinnbio.uncertainty.posterior.openness import LeftOpen
from pinnbio.uncertainty.posterior.population import population_posterior
from pinnbio.uncertainty.posterior.posterior import NoMode

MAX_IMPROVEMENTS = 2  # times that the profiles start over from a better optimum
ASSESSING = 0.8  # the share of the progress bar's last stage that goes to the intervals. The rest goes to the tables.


def _gated(outcome: PopulationFit) -> PopulationFit:
    """Return the outcome with the gates that the typical subject fails at the end, as it may after passing before."""
    fitted = outcome.fitted
    failed = failed_gates_of(fitted.mixed.cohort.problem, fitted.parameters)
    if not failed:
        return outcome
    seed_fits = [
        replace(one, is_chosen=False, failed_gates=failed) if one.is_chosen else one for one in outcome.seed_fits
    ]
    return replace(outcome, seed_fits=seed_fits)


def assessed(
    outcome: PopulationFit, settings: Settings, advance: Callable[[float], None]
) -> tuple[PopulationFit, PopulationAssessment]:
    """Find the intervals, and start over from any clearly better fit that the profiles come across."""
    assessment = PopulationAssessment(outcome.fitted, settings, advance)
    for _ in range(MAX_IMPROVEMENTS):
        fitted = outcome.fitted
        if assessment.profiles is None or assessment.profiles.better is None:
            break
        better = polished(fitted.mixed, assessment.profiles.better, None, is_exact=fitted.rung is not None)
        improved = _gated(replace(outcome, fitted=better))
        if not (better.point.value < fitted.point.value and improved.is_accepted):
            break
        outcome = improved
        assessment = PopulationAssessment(better, settings, lambda _: None)
    return outcome, assessment


def _sampled(group: PopulationGroup, run: Run) -> PopulationGroup:
    """Return the group with its posterior. One group that the data leave open does not stop the others."""
    try:
        return replace(group, posterior=population_posterior(group.outcome.fitted, run))
    except NoMode:
        return replace(group, unsampled=[Finding(Kind.NO_POSTERIOR)])
    except LeftOpen as left_open:
        if not group.folds.problem.labels:
            raise
        return replace(group, unsampled=[Finding(Kind.POSTERIOR_OPEN, left_open.names)])


def fit_population(
    folds: Folds, settings: Settings, progress: Callable[[str, float], None], checkpoints: Checkpoints, brief: bool
) -> Outputs:
    """Return a population's output. A shard takes a share of its fits, which are the whole one and each fold's."""
    began = time.perf_counter()
    problems = [folds.problem, *folds.problems(solved=True)]

    @cache  # A shard lays out the subjects of only its own fits.
    def cohort_at(place: int) -> Cohort:
        return Cohort(problems[place])

    def advance(share: float) -> None:
        progress(settings.method, share / len(problems))

    def fit_at(place: int) -> dict[str, Any]:
        with checkpoints.within(f"fit{place}") as inner:
            return fit(cohort_at(place), settings, inner, advance).saved()

    saved = list(checkpoints.through("fits", range(len(problems) + 1), lambda places: list(map(fit_at, places))))
    outcome, *others = [PopulationFit.restored(cohort_at(place), own) for place, own in enumerate(saved)]
    seconds = time.perf_counter() - began
    if METHODS[settings.method].gated:
        outcome = _gated(outcome)
    assessment = None
    samples = settings.intervals == "posterior" and METHODS[settings.method].fitted
    advance_limits = partial(_advance_limits, progress)
    if outcome.is_accepted:
        outcome, assessment = assessed(outcome, settings, (lambda _: None) if samples else advance_limits)
    fold_outcomes = {problem.fold: own for problem, own in zip(problems[1:], others, strict=True)}
    group = PopulationGroup(settings, folds, outcome, fold_outcomes, assessment, seconds)
    if samples and assessment is not None:
        group = _sampled(group, Run(settings, advance_limits, checkpoints, name="posterior"))
    output = output_of(group, brief)
    progress("limits", 1 - ASSESSING if assessment else 1)
    return output


def _advance_limits(progress: Callable[[str, float], None], share: float) -> None:
    progress("limits", ASSESSING * share)
