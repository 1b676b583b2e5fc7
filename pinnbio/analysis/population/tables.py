"""A population's share of a run's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnbio.analysis import individuals, lodo, members, metrics, review
from pinnbio.analysis.curves import axis_of
from pinnbio.analysis.ensemble import Ensemble
from pinnbio.analysis.findings import Finding, Kind
from pinnbio.analysis.population import curves, diagnostics, estimates, posterior
from pinnbio.analysis.population import review as population_review
from pinnbio.analysis.population.left_out import left_out_nll
from pinnbio.analysis.population.residuals import Residuals
from pinnbio.analysis.population.summaries import summary_parts
from pinnbio.analysis.population.vpc import vpc_parts
from pinnbio.analysis.residuals import residual_parts
from pinnbio.analysis.rows import Part, from_records, stacked
from pinnbio.analysis.tables import Outputs, Tables
from pinnbio.methods import METHODS
from pinnbio.optimize.member import Member
from pinnbio.population.arms import Arms
from pinnbio.population.fitting import PopulationFit, SeedFit
from pinnbio.population.starts import problem_of, spread_out
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.uncertainty.population.assessment import PopulationAssessment
from pinnbio.uncertainty.population.wald import PopulationWald
from pinnbio.uncertainty.posterior.draws import Draws
from pinnbio.uncertainty.posterior.population import PopulationPosterior

EXACT_FIT = 1e-4  # of the data's size: residuals this small may be only the solver's error
OWN_COLUMNS = ("population", "cwres", "npde")  # of residuals.csv


@dataclass(frozen=True)
class PopulationGroup:
    """All that the tables and findings of one population are read from."""

    settings: Settings
    folds: lodo.Folds
    outcome: PopulationFit
    fold_outcomes: Mapping[str, PopulationFit]
    assessment: PopulationAssessment | None  # None if there is no answer
    seconds: float
    posterior: PopulationPosterior | None = None
    unsampled: Sequence[Finding] = ()  # why there is none, although it was asked for


def _member_row(problem: Problem, one: SeedFit) -> dict[str, Any]:
    """Return one seed's row of members.csv."""
    is_solved = bool(np.isfinite(one.nll))
    reasons = "; ".join(f"{gate}: {reason}" for gate, reason in one.failed_gates.items())
    if not is_solved:
        reasons = "its pooled fit was poor" if one.parameters is None else "a subject could not be solved"
    row = {
        "fold": problem.fold,
        "seed": one.seed,
        "status": "ok" if is_solved else "diverged",
        "accepted": is_solved and not one.failed_gates,
        "rss": np.nan,
        "nll": one.nll if is_solved else np.nan,
        "chosen": one.is_chosen,
        "reason": reasons,
        "route": one.route,
    }
    if is_solved:
        row |= {f"gate.{gate}": gate not in one.failed_gates for gate in problem.model.spec.gates}
    names = members.parameter_headers(problem)
    row |= zip([f"before.{name}" for name in names], one.before, strict=True)
    if is_solved and one.parameters is not None:
        row |= zip(names, one.parameters, strict=True)
    return row


def _member_parts(group: PopulationGroup) -> list[Part]:
    rows = []
    for outcome in [group.outcome, *group.fold_outcomes.values()]:
        problem = outcome.fitted.mixed.cohort.problem
        rows += [{"method": group.settings.method, **_member_row(problem, one)} for one in outcome.seed_fits]
    return from_records(rows)


class _Reader:
    """Reads the tables and findings of a population that has an answer."""

    def __init__(self, group: PopulationGroup, assessment: PopulationAssessment) -> None:
        self._group = group
        self._assessment = assessment
        self._settings = group.settings
        self._fitted = group.outcome.fitted
        self._cohort = self._fitted.mixed.cohort
        self._problem = self._cohort.problem
        self._residuals = Residuals(self._fitted, group.settings.seeds.first)
        self.tables: Tables = {}
        self.findings: list[Finding] = []

    def _typical(self, problem: Problem) -> Ensemble:
        """Return the typical subject, as the one member of the run's method."""
        fitted = self._fitted
        score = self._residuals.score
        member = Member(problem, 0, "ok", parameters=fitted.parameters, score=score, value=fitted.point.value)
        return Ensemble(replace(METHODS[self._settings.method], gated=False), [member])

    def read_estimates(self) -> None:
        """Fill the tables of the estimates and of the subjects, and note what to distrust in them."""
        fitted = self._fitted
        assessment = self._assessment
        is_fitted = METHODS[self._settings.method].fitted
        rows = estimates.estimates_of(assessment, self._settings.method, assessment.has_intervals)
        sampled = self._group.posterior
        if sampled is not None:
            posterior.fill_estimates(rows, sampled)
        left_open = {name for finding in self._group.unsampled for name in finding.subjects}
        for row in rows:
            if row.parameter in left_open:
                row.verdict = "not_identifiable"
        shrinkage = individuals.shrinkage(fitted)
        others = population_review.other_optima(self._group.outcome, rows)
        self.tables |= {
            "parameters": estimates.parameter_parts(rows, assessment, shrinkage),
            "contrasts": estimates.contrast_parts(assessment),
            "profiles": estimates.profile_parts(assessment),
            "optima": estimates.optimum_parts(fitted, others),
            "noise": estimates.noise_parts(fitted, self._residuals.score),
            "individuals": individuals.individual_parts(fitted),
        }
        if sampled is not None:
            self.tables |= posterior.posterior_tables(fitted, sampled)
            self.findings += posterior.on_sampling(fitted, sampled)
        self.tables["individuals"] += summary_parts(fitted)
        self.findings += self._group.unsampled
        self.findings += population_review.on_model(fitted)
        if is_fitted:
            self.findings += population_review.on_search(fitted, others)
            self.findings += population_review.on_estimates(fitted, rows, shrinkage)
            self.findings += population_review.on_correlations(fitted, shrinkage)
        assessed = [*assessment.estimates, *(one for _, one in assessment.contrasts)]
        failed = [one.estimand.name for one in assessed if one.interval.is_unfinished]
        if failed:
            self.findings.append(Finding(Kind.PROFILES_FAILED, list(dict.fromkeys(failed))))
        if assessment.cut_short:
            self.findings.append(Finding(Kind.LINEAR_INTERVALS, assessment.cut_short))

    def read_residuals(self) -> None:
        """Fill residuals.csv and diagnostics.csv, and note any pattern or outlier."""
        problem = self._problem
        residuals = self._residuals
        parts = residual_parts([self._typical(problem)], [None])
        for part in parts:  # A condition or the subjects' column may have one of the further columns' names.
            part |= {f"condition.{name}": part.pop(name) for name in OWN_COLUMNS if name in part}
        npde = residuals.npde
        outliers = diagnostics.outliers(problem, residuals.standardised)
        parts[0] |= {"standardised": residuals.standardised, "outlier": outliers}
        parts[0] |= zip(OWN_COLUMNS, (residuals.population, residuals.cwres, npde), strict=True)
        if problem.test:
            own = self._fitted.predicted(problem.test)
            parts[1] |= {"population": parts[1]["predicted"], "predicted": own, "residual": problem.test.value - own}
        self.tables["residuals"] = parts
        self.tables["diagnostics"] = diagnostics.pattern_parts(problem, npde)
        (checks,) = self.tables["diagnostics"]
        verdicts = dict(zip(checks["observable"], checks["verdict"], strict=True))
        patterned = [name for name, verdict in verdicts.items() if verdict == "flagged"]
        if patterned and not problem.noise.is_within(residuals.score, EXACT_FIT):
            self.findings.append(Finding(Kind.LACK_OF_FIT, patterned))
        self.findings += review.on_outliers(problem, outliers)

    def read_folds(self) -> None:
        """Predict what each fold left out: by the subject's own curve if the fold has seen it, or else the typical."""
        folds = self._group.folds
        parts = []
        for fold, outcome in self._group.fold_outcomes.items():
            held = folds.problem.data[folds.held[fold]]
            is_solved = np.isfinite(outcome.fitted.point.value)
            values = outcome.fitted.predicted(held) if is_solved else np.full(len(held), np.nan)
            parts.append(
                folds.part(self._settings.method, fold, values, sum(one.is_chosen for one in outcome.seed_fits))
            )
        self.tables["lodo"] = parts + folds.baseline_parts(self._group.fold_outcomes)
        self.findings += review.on_folds(self.tables["lodo"], folds, self._settings.method)

    def read_metrics(self) -> None:
        """Fill metrics.csv. This needs the residuals and the folds to have been read."""
        group = self._group
        problem = self._problem
        method = self._settings.method
        score = self._residuals.score
        k = float(self._fitted.mixed.unknowns.is_free.sum())
        row = metrics.unfitted_metrics(method, problem) | metrics.goodness_of_fit([(problem, score, k)])[0]
        row["bic"] = 2 * score.nll + k * np.log(len(self._cohort))  # The subjects are what is independent.
        row["members"] = len(group.outcome.seed_fits)
        row["accepted"] = sum(np.isfinite(one.nll) and not one.failed_gates for one in group.outcome.seed_fits)
        row["seconds"] = group.seconds
        row["exploratory"] = False
        one_subject = problem_of(self._cohort, spread_out(self._cohort, 1)[:1])
        row["ode_mismatch"] = metrics.ode_mismatches([self._typical(one_subject)])[0]
        if problem.test:
            row["test_rmse"] = float(np.sqrt(np.mean(np.square(self.tables["residuals"][1]["residual"]))))
        held_out = self.tables["lodo"]
        row["lodo_error"] = lodo.mean_errors(stacked(held_out), None)["all"].get(method) if held_out else np.nan
        row["lodo_nll"] = left_out_nll(self._cohort, group.folds, group.fold_outcomes)
        row["subjects"] = len(self._cohort)
        standardised = self._residuals.standardised[~problem.noise.censored]
        row["noise_shrinkage"] = 1 - np.sqrt(np.mean(standardised**2))
        self.tables["metrics"] = from_records([row])
        if row["ode_mismatch"] > metrics.TRUE_SOLUTION:
            self.findings.append(Finding(Kind.NOT_A_SOLUTION, [method], {"gap": row["ode_mismatch"]}))

    def read_curves(self, brief: bool) -> None:
        """Fill the tables of curves. If `brief`, only the typical curves are given, at a few times."""
        settings = self._settings
        problem = self._problem
        arms = Arms(problem, axis_of(problem))
        source: PopulationWald | Draws | None = self._assessment.wald if self._assessment.has_intervals else None
        if self._group.posterior is not None:
            source = self._group.posterior.posterior.draws
        self.tables["predictions"] = curves.typical_parts(
            self._fitted, source, arms, settings.method, settings.until, brief
        )
        if axis_of(problem):
            self.tables["dose_response"] = self.tables["predictions"]
        if not brief:
            self.tables["individual_curves"] = curves.individual_parts(self._fitted)
            self.tables["vpc"] = vpc_parts(problem, arms, self._residuals.trials, self._residuals.population)


def _without_answer(group: PopulationGroup, findings: Sequence[Finding]) -> Outputs:
    fitted = group.outcome.fitted
    row = metrics.unfitted_metrics(group.settings.method, group.folds.problem)
    row |= {"members": len(group.outcome.seed_fits), "seconds": group.seconds}
    cause = population_review.unsolved(fitted) if np.isinf(fitted.point.value) else Finding(Kind.NO_ANSWER)
    return Outputs.of_one({"metrics": from_records([row]), "members": _member_parts(group)}, [*findings, cause], False)


def output_of(group: PopulationGroup, brief: bool) -> Outputs:
    """Read a population's tables and findings off its fit. If `brief`, its curves have few times."""
    findings = [*population_review.on_gates(group.outcome)]
    if group.assessment is None:
        return _without_answer(group, findings)
    reader = _Reader(group, group.assessment)
    reader.read_estimates()
    reader.read_residuals()
    reader.read_folds()
    reader.read_metrics()
    reader.read_curves(brief)
    findings += review.on_data(group.folds.problem)
    return Outputs.of_one(reader.tables | {"members": _member_parts(group)}, findings + reader.findings, True)
