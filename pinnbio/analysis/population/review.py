"""Looking over a population fit for what to distrust."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import correlation

import numpy as np
from scipy.special import ndtri

from pinnbio.analysis.estimates import Estimate
from pinnbio.analysis.findings import Finding, Kind
from pinnbio.analysis.review import naming, on_bounds
from pinnbio.population.effects import default_slots
from pinnbio.population.fitted import Fitted
from pinnbio.population.fitting import PopulationFit
from pinnbio.population.modes import nearest_modes
from pinnbio.population.search import ROUGH_GAIN
from pinnbio.shapes import Floats

ACCEPTABLE = 1.92  # the loss in log-likelihood at the edge of a 95% interval
VISIBLY = 0.1  # a relative gap that two rough fits of one optimum do not have
HIGH_SHRINKAGE = 0.3  # past which Savic and Karlsson (2009) find that plots of the subjects' estimates mislead
ROUGH_INTEGRAL = 0.25  # in log-likelihood, which is an eighth of what one more parameter must gain
CORRELATION_LEVEL = 0.01  # the chance that independent effects are said to go together
STRONG_CORRELATION = 0.5  # Shrinkage alone can make a weaker one, among many subjects.
MOST_UNSOLVED = 20  # that are named


def unsolved(fitted: Fitted) -> Finding:
    """Return the finding that names the subjects without a likelihood."""
    mixed = fitted.mixed
    cohort = mixed.cohort
    modes = nearest_modes(mixed, fitted.theta)
    failed = np.flatnonzero(np.isinf(modes.value))
    if not len(failed):
        failed = np.flatnonzero(~np.isfinite(fitted.point.shares))
    first = failed[0] if len(failed) else 0
    reason = "its likelihood is not finite"
    if np.isinf(modes.value[first]):
        reason = cohort.reason(first, modes.failure[first])
    details = {"reason": reason, "count": len(failed), "of": len(cohort)}
    return Finding(Kind.UNSOLVED_SUBJECTS, [cohort.name(subject) for subject in failed[:MOST_UNSOLVED]], details)


def on_gates(outcome: PopulationFit) -> Iterator[Finding]:
    """Name the gates that the typical subject failed in any of the search's fits."""
    tried = [one for one in outcome.seed_fits if one.parameters is not None]
    reasons: dict[str, str] = {}
    for one in tried:
        for gate, reason in one.failed_gates.items():
            reasons.setdefault(gate, reason)
    if reasons:
        details = {
            "fits": len(tried),
            "rejected": sum(bool(one.failed_gates) for one in tried),
            "reasons": list(reasons.values()),
        }
        yield Finding(Kind.TYPICAL_SUBJECT_REJECTED, list(reasons), details)


def _differences(fitted: Fitted, parameters: Floats) -> dict[str, float]:
    """Return the parameters [P] of another optimum that differ visibly from the answer's, by name."""
    model = fitted.mixed.cohort.problem.model
    has_moved = ~np.isclose(parameters, fitted.parameters, rtol=VISIBLY, atol=0) & model.named
    return {name: value for name, value, moved in zip(model.parameters, parameters, has_moved, strict=True) if moved}


def other_optima(outcome: PopulationFit, estimates: Sequence[Estimate]) -> list[tuple[float, Floats]]:
    """Return the optima that the data accept too, unless one only lies farther along an open or a wide interval."""
    rows = {estimate.parameter: estimate for estimate in estimates}

    def is_apart(parameters: Floats) -> bool:
        moved = [(rows[name], value) for name, value in _differences(outcome.fitted, parameters).items()]
        if not any(row.verdict for row, _ in moved):  # Without intervals, it takes two that have traded places.
            return len(moved) > 1
        return any(value < row.low or value > row.high for row, value in moved)

    return [(loss, parameters) for loss, parameters in outcome.others if loss < ACCEPTABLE and is_apart(parameters)]


def on_search(fitted: Fitted, others: Sequence[tuple[float, Floats]]) -> Iterator[Finding]:
    """Say if the descent stopped early, and name the other optima."""
    if not fitted.is_converged:
        yield Finding(Kind.STILL_IMPROVING)
    for loss, parameters in others:
        moved = _differences(fitted, parameters)
        details = {"values": list(moved.values()), "loss": 0.0 if abs(loss) < ROUGH_GAIN else loss}
        yield Finding(Kind.MIRROR_IMAGE, list(moved), details)


def on_model(fitted: Fitted) -> Iterator[Finding]:
    """Say which parameters vary by default, and whether the likelihood is only roughly known."""
    model = fitted.mixed.cohort.problem.model
    if default_slots(model):
        yield Finding(Kind.RANDOM_BY_DEFAULT, default_slots(model))
    if fitted.error > ROUGH_INTEGRAL:
        yield Finding(Kind.ROUGH_INTEGRAL, details={"error": fitted.error})


def on_correlations(fitted: Fitted, shrinkage: Floats) -> Iterator[Finding]:
    """Name the two effects that go together most, if the model says that they do not. Shrunk ones can feign that."""
    unknowns = fitted.mixed.unknowns
    count = len(fitted.etas)
    is_trusted = np.array([one.is_reported and not one.column for one in unknowns.effects])
    is_trusted &= shrinkage < HIGH_SHRINKAGE
    pairs = [pair for pair in combinations(np.flatnonzero(is_trusted).tolist(), 2) if pair not in unknowns.pairs]
    if not pairs or count <= 3:
        return
    correlations = {pair: correlation(*fitted.etas[:, pair].T) for pair in pairs}
    pair = max(pairs, key=lambda pair: abs(correlations[pair]))
    # Fisher's z has the variance 1 / (count - 3).
    by_chance = np.tanh(-ndtri(CORRELATION_LEVEL / 2 / len(pairs)) / np.sqrt(count - 3))
    if abs(correlations[pair]) > max(by_chance, STRONG_CORRELATION):
        yield Finding(Kind.SEEM_CORRELATED, [unknowns.effects[place].slot for place in pair], {"r": correlations[pair]})


def on_estimates(fitted: Fitted, estimates: Sequence[Estimate], shrinkage: Floats) -> Iterator[Finding]:
    """Name the estimates that lack a value, a limit or any variation, and those that something else holds."""
    unknowns = fitted.mixed.unknowns
    model = unknowns.problem.model
    if model.unreported:
        yield Finding(Kind.NOT_REPORTED, model.unreported)
    yield from naming(Kind.NO_VALUE, [one for one in estimates if np.isnan(one.estimate)])
    estimates = [one for one in estimates if not np.isnan(one.estimate)]
    yield from naming(Kind.NO_PATH, [one for one in estimates if one.note == "no_path"])
    sds = {effect.name for effect in unknowns.effects} | {carried.sd_name for carried in model.carried}
    constant = [one for one in estimates if one.note == "no_variation" and one.parameter in sds]
    yield from naming(Kind.NO_VARIATION, constant)
    yield from naming(Kind.FULL_CORRELATION, [one for one in estimates if one.note == "full_correlation"])
    rest = [one for one in estimates if one.note not in ("no_path", "no_variation")]
    yield from naming(Kind.UNDETERMINED, [one for one in rest if one.verdict == "not_identifiable"])
    yield from naming(Kind.ONE_SIDED, [one for one in rest if one.verdict == "one_sided"])
    yield from on_bounds(estimates, model)
    yield from naming(Kind.FROM_PRIOR, [one for one in estimates if one.note == "from_prior"])
    at_zero = {one.parameter for one in constant}
    shrunk = {}
    for effect, share in zip(unknowns.effects, shrinkage.tolist(), strict=True):
        if effect.is_reported and share > HIGH_SHRINKAGE and effect.name not in at_zero:
            shrunk[effect.name] = share
    if shrunk:
        yield Finding(Kind.HIGH_SHRINKAGE, list(shrunk), {"shares": list(shrunk.values())})
