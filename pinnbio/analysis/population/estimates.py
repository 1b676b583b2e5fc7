"""A population's rows of parameters.csv, contrasts.csv, profiles.csv, optima.csv and noise.csv."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from pinnbio.analysis.estimates import MOSTLY, NEAR_BOUND, Estimate
from pinnbio.analysis.rows import Part, from_records
from pinnbio.population.fitted import Fitted
from pinnbio.problem.noise import Score
from pinnbio.shapes import Floats
from pinnbio.uncertainty.population.assessment import Assessed, PopulationAssessment
from pinnbio.uncertainty.population.estimands import (
    AT_ONE,
    AT_ZERO,
    Coordinate,
    Correlation,
    Derived,
    EffectSd,
    Estimand,
)
from pinnbio.uncertainty.population.typical import typical_quantities
from pinnbio.uncertainty.quantities import Interval

RUN_OFF = 0.03  # of its start: an SD between occasions that carry over is sought on a log scale, and never quite is 0


def _note(assessed: Assessed, assessment: PopulationAssessment, has_intervals: bool) -> str:
    """Return the code for what holds an estimate, or an empty one if the data do."""
    estimand = assessed.estimand
    wald = assessment.wald
    unknowns = wald.unknowns
    position, gradient = estimand.position(wald.theta)
    if isinstance(estimand, Derived):
        return "" if estimand.quantity.reaches_data else "no_path"
    if isinstance(estimand, Correlation):
        if estimand.lacks_variation(wald.theta):
            return "no_variation"
        return "full_correlation" if abs(assessed.estimate) > AT_ONE else ""
    if not gradient[unknowns.is_free].any():
        return "fixed"
    if isinstance(estimand, EffectSd):
        return "no_variation" if position < AT_ZERO else ""
    assert isinstance(estimand, Coordinate)
    carried = [one for one in unknowns.problem.model.carried if one.sd_name == estimand.name]
    if carried and position < np.log(RUN_OFF):
        return "no_variation"
    ends = np.array([estimand.value(end) for end in estimand.ends])
    if (np.abs(assessed.estimate - ends) <= NEAR_BOUND * np.abs(ends))[np.isfinite(ends)].any():
        return "on_bound"
    if has_intervals and unknowns.problem.priors:
        weights = wald.curvature.covariance @ gradient
        variance = gradient @ weights
        _, _, prior_curvature = wald.fitted.mixed.prior(wald.theta)
        if variance > 0 and weights @ prior_curvature @ weights > MOSTLY * variance:
            return "from_prior"
    return ""


def estimates_of(assessment: PopulationAssessment, method: str, has_intervals: bool) -> list[Estimate]:
    """Return the rows of parameters.csv. Without intervals, they have no verdicts either."""
    carried = [one.sd_name for one in assessment.wald.unknowns.problem.model.carried]
    rows = []
    for one in assessment.estimates:
        note = _note(one, assessment, has_intervals)
        row = Estimate(one.estimand.name, one.estimate, one.se, source=method, unit=one.estimand.unit, note=note)
        if has_intervals and note != "fixed":
            interval = one.interval
            if row.parameter in carried and interval.verdict == "one_sided" and np.isnan(interval.low):
                interval = replace(interval, low=0.0)  # Like any SD, it may be 0.
            row.low = interval.low
            row.high = interval.high
            row.verdict = "not_identifiable" if _is_whole_range(one.estimand, interval) else interval.verdict
        rows.append(row)
    return rows


def _is_whole_range(estimand: Estimand, interval: Interval) -> bool:
    """Tell whether the data accept every value that an SD or a correlation can have."""
    if isinstance(estimand, EffectSd):
        return interval.low == 0 and interval.verdict == "one_sided"
    return isinstance(estimand, Correlation) and (interval.low, interval.high) == (-1, 1)


def parameter_parts(rows: Sequence[Estimate], assessment: PopulationAssessment, shrinkage: Floats) -> list[Part]:
    """Return parameters.csv, with the shrinkage of each random effect in the row of its SD."""
    estimands = [one.estimand for one in assessment.estimates]
    shrunk = [shrinkage[one.effect] if isinstance(one, EffectSd) else np.nan for one in estimands]
    return from_records([vars(row) | {"shrinkage": own} for row, own in zip(rows, shrunk, strict=True)])


def contrast_parts(assessment: PopulationAssessment) -> list[Part]:
    """Return each level of `per` compared with the first."""
    records = [
        {
            "parameter": contrast.name,
            "level": contrast.compared.level,
            "against": contrast.reference.level,
            "kind": contrast.kind,
            "estimate": assessed.estimate,
            "low": assessed.interval.low,
            "high": assessed.interval.high,
            "p": assessed.p,
        }
        for contrast, assessed in assessment.contrasts
    ]
    return from_records(records)


def profile_parts(assessment: PopulationAssessment) -> list[Part]:
    """Return the profiles of the rows of parameters.csv."""
    reported = {one.estimand for one in assessment.estimates}
    parts = []
    for path in assessment.paths:
        if path.estimand in reported:
            order = np.argsort(path.positions)
            values = np.array(list(map(path.estimand.value, path.positions)))[order]
            rises = np.array(path.rises)[order]
            parts.append(
                {
                    "parameter": path.estimand.name,
                    "optimum": 0,
                    "value": values,
                    "rise": rises,
                    "threshold": path.threshold,
                }
            )
    return parts


def optimum_parts(fitted: Fitted, others: Sequence[tuple[float, Floats]]) -> list[Part]:
    """Return the typical values at the answer, which is optimum 0, and at each of the others."""
    if not others:
        return []
    own = typical_quantities(fitted.mixed.cohort.problem)
    parts = []
    for number, (loss, parameters) in enumerate([(0.0, fitted.parameters), *others]):
        values = [quantity.at(parameters)[0] for quantity in own]
        names = [quantity.name for quantity in own]
        parts.append({"optimum": number, "nll": fitted.point.nll + loss, "parameter": names, "estimate": values})
    return parts


def noise_parts(fitted: Fitted, score: Score) -> list[Part]:
    """Return the scale of each measured observable's noise, as a median if it varies."""
    cohort = fitted.mixed.cohort
    records = []
    for place, (name, observable) in enumerate(cohort.problem.model.spec.observables.items()):
        own = cohort.problem.data.observable == place
        if own.any():
            is_estimated = bool((cohort.scale_entry[own] >= 0).any())
            scale = np.nan if observable.noise in ("poisson", "binomial") else median(score.scale[own].tolist())
            records.append({"observable": name, "noise": observable.noise, "scale": scale, "estimated": is_estimated})
    return from_records(records)
