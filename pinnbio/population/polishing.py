"""From near an optimum to the optimum itself, by the likelihood that was asked for."""

import numpy as np

from pinnbio.population.curvature import observed_curvature
from pinnbio.population.fitted import Fitted
from pinnbio.population.focei import Focei
from pinnbio.population.marginal import EffectPosteriors, MarginalPoint, MixedModel
from pinnbio.population.modes import better_modes
from pinnbio.population.newton import MarginalLikelihood, Minimiser
from pinnbio.population.quadrature import Quadrature
from pinnbio.population.refinement import MANY_SUBJECTS, refined, with_finer_shares
from pinnbio.shapes import Floats

# A descent ends once a step would gain this little in log-likelihood: the first where evaluations are cheap, and the
# second where they are dear. That is within a seven-hundredth, or a fifteenth, of a standard error of the optimum.
FINE_GAINS = (1e-6, 2e-3)
DEAR_WORK = 3e7  # of one evaluation, which is about a seventh of a second
FOCEI_GAIN = 1e-4  # at most, since its optimum is compared with other programs' to three decimals
COARSE_GAIN = 1e-2  # for an approximation, whose optimum is about this far from the true one anyway
NEAR = 0.005  # standard errors times the root of the subjects, within which the curvature changes by about 2%
MOST_EVALUATIONS = 200  # of one descent, which rarely needs a quarter of them
MODE_SEARCHES = 3  # for subjects' better modes, each of which moves the optimum and may bring out more
MOST_MODE_GAIN = 0.5  # in log-likelihood for each subject, that better modes can be hoped to bring
# Nodes suit the point that they were laid for, so they are laid again after this many steps.
STEPS_PER_ROUND = 6
MOST_ROUNDS = 12  # with the fewest nodes
FINE_ROUNDS = 4  # with all the nodes, which start next to the optimum
MOVED = 1.0  # in log-likelihood: a round that gained this much has moved over a standard error
CREEPING = 2e-3  # and one that gained less than this is on a plateau
REVIVED_SD = 0.1  # below which an SD is lifted, where the data cannot tell it from this


def revived(mixed: MixedModel, point: MarginalPoint) -> Floats:
    """Return `theta` with each SD lifted off 0, and each correlation off 1, since no gradient leads away from there."""
    unknowns = mixed.unknowns
    theta = point.theta.copy()
    least = np.minimum(0.5 * np.sqrt(mixed.variance_errors(theta, point.posteriors.sites)), REVIVED_SD)
    sds = theta[unknowns.sds]
    theta[unknowns.sds] = np.where(np.abs(sds) < least, np.copysign(least, sds), sds)
    angles = theta[unknowns.angles]
    theta[unknowns.angles] = np.where(np.abs(np.cos(angles)) < REVIVED_SD / 2, angles + REVIVED_SD, angles)
    return theta.clip(unknowns.low, unknowns.high)


def by_focei(focei: Focei, point: MarginalPoint, minimiser: Minimiser, gain: float) -> MarginalPoint:
    """Descend until no subject finds a better mode."""
    point = minimiser.descend(focei, point, gain, MOST_EVALUATIONS)
    for _ in range(MODE_SEARCHES):
        if point.value > minimiser.rival + MOST_MODE_GAIN * len(focei.mixed.cohort):
            break
        modes = better_modes(focei.mixed, point.theta, point.posteriors)
        if modes is None:
            break
        point = minimiser.descend(focei, focei.at_modes(point.theta, modes), gain, MOST_EVALUATIONS)
    return point


def _in_rounds(
    quadrature: Quadrature, point: MarginalPoint, minimiser: Minimiser, gain: float, rounds: int
) -> tuple[Quadrature, MarginalPoint]:
    """Descend, laying the nodes again whenever the point has moved far from where they were laid."""
    for _ in range(rounds):
        first = point.value
        point = minimiser.descend(quadrature, point, gain, STEPS_PER_ROUND)
        minimiser.is_converged |= first - point.value < CREEPING
        if minimiser.is_converged and first - point.value < MOVED:
            break
        quadrature, point = quadrature.renewed(point)
    return quadrature, point


def first_quadrature(mixed: MixedModel, point: MarginalPoint) -> tuple[Quadrature, MarginalPoint]:
    """Return the cheapest quadrature, adapted from a point that another likelihood gave."""
    quadrature = Quadrature(mixed, point.theta, point.posteriors, np.zeros(len(mixed.cohort), dtype=np.intp))
    return quadrature.renewed(quadrature.at(point.theta))


def _coarse_gain(mixed: MixedModel) -> float:
    """Return how closely to meet the optimum of an approximation, whose own error grows with the subjects."""
    return COARSE_GAIN * max(len(mixed.cohort) / MANY_SUBJECTS, 1)


def _fine_start(
    likelihood: MarginalLikelihood, theta: Floats, near: EffectPosteriors | None
) -> tuple[MarginalPoint, float]:
    """Return the point at `theta`, and the gain at which a descent should end, by what that evaluation cost."""
    cohort = likelihood.mixed.cohort
    before = cohort.work
    point = likelihood.at(theta, near)
    least, most = FINE_GAINS
    return point, float(np.clip(most * ((cohort.work - before) / DEAR_WORK) ** 2, least, most))


def _by_quadrature(mixed: MixedModel, point: MarginalPoint, minimiser: Minimiser) -> Fitted:
    """Descend on the marginal likelihood itself: first with few nodes, and then with as many as it takes."""
    lifted = Focei(mixed).at(revived(mixed, point), point.posteriors)
    coarse, point = first_quadrature(mixed, lifted if np.isfinite(lifted.value) else point)
    if np.isinf(point.value):
        return Fitted(mixed, point)
    coarse, point = _in_rounds(coarse, point, minimiser, _coarse_gain(mixed), MOST_ROUNDS)
    curvature = observed_curvature(coarse, point)
    fine, settled, error = refined(coarse, point)
    minimiser = Minimiser(curvature.matrix)
    point, gain = _fine_start(fine, point.theta, point.posteriors)
    fine, point = _in_rounds(fine, point, minimiser, gain, FINE_ROUNDS)
    step = point.theta - curvature.theta
    is_near = step @ curvature.matrix @ step < NEAR**2 * len(mixed.cohort)
    point = with_finer_shares(fine, point, settled)
    return Fitted(mixed, point, fine.rung, minimiser.is_converged, error, curvature if is_near else None)


def polished(mixed: MixedModel, theta: Floats, near: EffectPosteriors | None, is_exact: bool) -> Fitted:
    """Return the optimum that `theta` leads to. Its value is infinite if some subject cannot be solved."""
    focei = Focei(mixed)
    minimiser = Minimiser()
    point, gain = _fine_start(focei, theta, near)
    if np.isinf(point.value):
        return Fitted(mixed, point)
    if near is None:
        point = by_focei(focei, point, minimiser, _coarse_gain(mixed))
    if is_exact:
        return _by_quadrature(mixed, point, minimiser)
    point = minimiser.descend(focei, point, min(gain, FOCEI_GAIN), MOST_EVALUATIONS)
    return Fitted(mixed, point, is_converged=minimiser.is_converged)


def evaluated(mixed: MixedModel, theta: Floats, is_exact: bool) -> Fitted:
    """Return the likelihood at `theta` itself. For FOCEi, each mode is the one that NONMEM would find, from 0."""
    focei = Focei(mixed)
    point = focei.at(theta)
    if np.isinf(point.value) or not is_exact:
        return Fitted(mixed, point)
    modes = better_modes(mixed, theta, point.posteriors)
    coarse, point = first_quadrature(mixed, point if modes is None else focei.at_modes(theta, modes))
    fine, settled, error = refined(coarse, point)
    return Fitted(mixed, with_finer_shares(fine, fine.at(theta), settled), fine.rung, error=error)
