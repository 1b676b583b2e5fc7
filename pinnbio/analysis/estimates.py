"""The rows of parameters.csv, profiles.csv, contrasts.csv, optima.csv and noise.csv."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import median
from typing import NamedTuple

import numpy as np

from pinnbio.analysis.group import Group
from pinnbio.analysis.posterior import described, description
from pinnbio.analysis.rows import Part, from_records
from pinnbio.shapes import Floats
from pinnbio.uncertainty.assessment import Assessment
from pinnbio.uncertainty.posterior.posterior import Posterior
from pinnbio.uncertainty.quantities import Interval, Parameter, Quantity, Wanted, quantities, values_of
from pinnbio.uncertainty.wald import Wald

COLUMNS = ["parameter", "estimate", "se", "low", "high", "verdict", "source", "unit", "note"]
PROFILE_COLUMNS = ["parameter", "optimum", "value", "rise", "threshold"]
OPTIMUM_COLUMNS = ["optimum", "nll", "parameter", "estimate"]
CONTRAST_COLUMNS = ["parameter", "level", "against", "kind", "estimate", "low", "high", "p"]

NEAR_BOUND = 1e-3  # a relative gap to a bound that four printed digits would hardly show
SUGGESTED = 3.0  # standard errors, past which a reader takes a value to be ruled out
MOSTLY = 0.5  # the share of an estimate's variance from which it is said to come from a prior


@dataclass
class Estimate:
    """One row of parameters.csv."""

    parameter: str
    estimate: float = np.nan
    se: float = np.nan
    low: float = np.nan
    high: float = np.nan
    verdict: str = ""
    source: str = ""  # the method
    unit: str = ""
    note: str = ""  # what holds the estimate, if the data do not


def _is_on_bound(quantity: Quantity, value: float, assessment: Assessment | None) -> bool:
    if not isinstance(quantity, Parameter):
        return False
    if assessment is not None and assessment.wald.pinned[quantity.place]:
        return True
    return any(abs(value - bound) <= NEAR_BOUND * abs(bound) < np.inf for bound in quantity.bounds)


def _note(quantity: Quantity, value: float, gradient: Floats, assessment: Assessment | None) -> str:
    if not quantity.reaches_data:
        return "no_path"
    if _is_on_bound(quantity, value, assessment):
        return "on_bound"
    priors = quantity.problem.priors
    if assessment is None or not priors:
        return ""
    if assessment.bands.smoothing.decides(gradient):
        return "from_smoothing"
    shares = assessment.wald.shares(gradient)
    stated = shares[-len(priors) :][: len(priors.laws)]
    if stated.sum() > MOSTLY:
        return "from_prior"
    return ""


def _standard_error(quantity: Quantity, wald: Wald, interval: Interval) -> float:
    """Return the linear standard error, or NaN if a bound makes it suggest a limit where the data set none."""
    value, gradient = quantity.at(wald.parameters)
    if np.isnan(value):
        return np.nan
    if isinstance(quantity, Parameter):
        se = float(wald.parameter_se[quantity.place])
    else:
        se = float(wald.se(gradient, np.array(abs(value))))
    if wald.subjects is not None:
        se *= float(np.sqrt(wald.freedom(gradient[None]).variance_ratio[0]))
    least, most = quantity.bounds
    claims_low = np.isnan(interval.low) and value - SUGGESTED * se > least
    claims_high = np.isnan(interval.high) and value + SUGGESTED * se < most
    # Holding a parameter on its bound is what makes the error so small. Any other linear error is as it is.
    return np.nan if wald.pinned.any() and (claims_low or claims_high) else se


def fill_from_posterior(estimate: Estimate, posterior: Posterior) -> None:
    """Give an estimate the median, the SD and the limits of its draws."""
    numbers = description(posterior.draws, estimate.parameter)
    middle = numbers["median"]
    if posterior.other_peaks:  # The median of all could lie between them, where nothing fits.
        middle = described(posterior.draws.columns[estimate.parameter][posterior.mode == 0])["median"]
    if not np.isnan(middle):
        estimate.estimate = middle
    estimate.se = numbers["sd"]
    estimate.low = numbers["low"]
    estimate.high = numbers["high"]
    estimate.verdict = Interval(estimate.low, estimate.high).verdict
    is_unseen = estimate.note == "no_path" and estimate.verdict == "identified"
    if estimate.note not in ("no_path", "no_change"):  # The others are of the best fit, and not of a median.
        estimate.note = ""
    if is_unseen or posterior.shares_decided.get(estimate.parameter, 0) > MOSTLY:
        estimate.note = "from_prior"


def _estimate(group: Group, quantity: Quantity, place: int, value: float, gradient: Floats) -> Estimate:
    """Return the row of a quantity, which has this `place` among its group's."""
    assessment = group.assessment
    note = _note(quantity, value, gradient, assessment)
    if group.is_flat and quantity.reaches_data:
        note = "no_change"
    estimate = Estimate(quantity.name, value, source=group.leading.method.name, unit=quantity.unit, note=note)
    if assessment is not None:
        interval = assessment.intervals[place]
        if note != "from_smoothing":
            estimate.se = _standard_error(quantity, assessment.wald, interval)
        estimate.low = interval.low
        estimate.high = interval.high
        estimate.verdict = interval.verdict
    elif group.posterior is not None:
        fill_from_posterior(estimate, group.posterior)
    elif quantity.name in group.left_open or (group.is_flat and group.settings.intervals != "none"):
        estimate.verdict = "not_identifiable"
    return estimate


def _wanted(group: Group) -> list[Wanted]:
    answer = group.answer
    if answer is None or answer.parameters is None:
        return []
    reported = group.assessment.quantities if group.assessment else quantities(answer.problem)
    return [(quantity, answer.parameters) for quantity in reported]


def estimates_of(groups: Sequence[Group]) -> list[list[Estimate]]:
    """Return the parameters, definitions and summaries of each group's answer."""
    wanted = [_wanted(group) for group in groups]
    values = iter(values_of(list(chain.from_iterable(wanted))))
    estimates = []
    for group, own in zip(groups, wanted, strict=True):
        estimates.append([_estimate(group, quantity, place, *next(values)) for place, (quantity, _) in enumerate(own)])
    return estimates


def profile_parts(assessment: Assessment) -> list[Part]:
    return [
        {
            "parameter": path.quantity.name,
            "optimum": path.optimum,
            "value": path.values,
            "rise": path.rises,
            "threshold": path.threshold,
        }
        for path in assessment.paths
    ]


def contrast_parts(assessment: Assessment) -> list[Part]:
    """Return each level of `per` compared with the first."""
    records = []
    for comparison in assessment.comparisons:
        contrast = comparison.contrast
        estimate, _ = contrast.at(assessment.wald.parameters)
        records.append(
            {
                "parameter": contrast.name,
                "level": contrast.compared.level,
                "against": contrast.reference.level,
                "kind": contrast.kind,
                "estimate": estimate,
                "low": comparison.interval.low,
                "high": comparison.interval.high,
                "p": comparison.p,
            }
        )
    return from_records(records)


def optimum_parts(assessment: Assessment) -> list[Part]:
    """Return the estimates at each optimum that the data accept, if there are several. The answer is optimum 0."""
    if not assessment.others:
        return []
    optima = [(assessment.wald.point.score.nll, assessment.wald.parameters)]
    optima += [(other.nll, other.parameters) for other in assessment.others if other.parameters is not None]
    names = [quantity.name for quantity in assessment.quantities]
    parts = []
    for number, (nll, parameters) in enumerate(optima):
        values = [quantity.at(parameters)[0] for quantity in assessment.quantities]
        parts.append({"optimum": number, "nll": nll, "parameter": names, "estimate": values})
    return parts


class NoiseRow(NamedTuple):
    """One row of noise.csv."""

    observable: str
    noise: str
    scale: float
    estimated: bool


def noise_rows(wald: Wald) -> list[NoiseRow]:
    """Return the scale of each measured observable's noise, as a median if it varies."""
    codes = wald.problem.data.observable
    estimated = set(codes[wald.has_estimated_sd].tolist())
    rows = []
    for place, (name, observable) in enumerate(wald.problem.model.spec.observables.items()):
        scales = wald.scale[codes == place].tolist()
        if not scales:
            continue
        has_scale = observable.noise not in ("poisson", "binomial") and (wald.available or place not in estimated)
        rows.append(NoiseRow(name, observable.noise, median(scales) if has_scale else np.nan, place in estimated))
    return rows
