"""The parametric bootstrap: refits to tables drawn from the fitted model."""

from dataclasses import replace

import numpy as np

from pinnbio.data.measurements import Measurements
from pinnbio.optimize.descent import COARSE, TemporaryPriors, descend
from pinnbio.optimize.objective import Objective
from pinnbio.parallel import cores
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty.freedom import TAILS, student_quantile
from pinnbio.uncertainty.quantities import Definition, Interval, Parameter, Quantity
from pinnbio.uncertainty.targets import scales_of
from pinnbio.uncertainty.wald import Wald

ROAMING = 1.0  # the SD of a coordinate that the data leave open
RUNAWAY = 7.0  # a coordinate this far from the estimate's, a factor of a thousand, has found no limit
MEASUREMENTS_AT_ONCE = 10**6  # in all simulated tables, which take about 200 bytes for each
STREAM = 5  # keeps these random numbers apart from others of the same seed
ON_BOUND = 1e-6  # a relative gap to a bound that only rounding explains


def _censored(data: Measurements, values: Floats) -> Measurements:
    """Return the measurements with these values, hidden beyond the detection limits that the real ones have."""
    hidden = values.clip(*data.detection_limits)
    return replace(data, value=hidden, censoring=np.sign(values - hidden))


def _values_with_priors(wald: Wald) -> Floats:
    """Return the fitted values of the parameters that have priors, and then of the definitions that have."""
    problem = wald.problem
    priors = problem.priors
    defined = [Definition(name, "", problem, one).at(wald.parameters)[0] for name, one in priors.definitions.items()]
    return np.append(wald.parameters[problem.model.searched[priors.coordinates]], defined)


def _simulated(wald: Wald, random: np.random.Generator) -> Problem:
    """Return the problem with a table drawn from the fit.

    Each table has its own draw of every estimated SD, which makes the percentiles of a linear model Student's.
    """
    problem = wald.problem
    scale = wald.scale.copy()
    for rows, degrees in zip(wald.pools, wald.pool_freedom, strict=True):
        scale[rows] *= np.sqrt(degrees / random.chisquare(degrees))
    values = problem.noise.draw(random, wald.point.score.predicted, scale)
    drawn = replace(problem, data=_censored(problem.data, values))
    # Every refit keeps the fit's coordinates, which would otherwise follow its own table.
    vars(drawn).update(space=problem.space, priors=problem.priors.redrawn(random, _values_with_priors(wald)))
    return drawn


def draws(wald: Wald, count: int, seed: int, roaming: bool = False) -> Floats:
    """Return the parameters [draws, P] of the refits that succeeded.

    With `roaming`, each is also drawn faintly to a random point, so that they spread along what the data leave open.
    """
    estimate = wald.point.q
    precision = replace(COARSE, rtol=wald.tolerance)
    together = max(MEASUREMENTS_AT_ONCE // len(wald.problem.data), 2 * cores())
    found = []
    for first in range(0, count, together):
        randoms = [np.random.default_rng([seed, STREAM, draw]) for draw in range(first, min(first + together, count))]
        objectives = [Objective(_simulated(wald, random)) for random in randoms]
        centres = np.array([random.normal(estimate, ROAMING) for random in randoms])
        priors = TemporaryPriors(centres, np.array(ROAMING)) if roaming else None
        starts = np.tile(estimate, (len(randoms), 1))
        fits = descend(objectives, starts, precision, owner=np.arange(len(randoms)), priors=priors)
        found.append(fits.q[np.isfinite(fits.value)])
    return wald.problem.all_parameters(np.concatenate(found))


def percentiles(wald: Wald, quantity: Quantity, sample: Floats) -> Interval:
    """Return the percentile interval, stretched by the design effect of any pooled subjects.

    Refits stay where they start in a direction that the data do not see, so such a quantity gets no limits.
    """
    value, gradient = quantity.at(wald.parameters)
    if np.isnan(wald.se(gradient, np.array(0.0))):
        return Interval()
    if not len(sample):
        return Interval(is_unfinished=True)
    limits = np.nanquantile(quantity.at_each(sample)[0], TAILS, method="weibull")
    scale = scales_of([quantity], wald)
    centre = scale.position(np.array([value]))
    offsets = scale.position(limits) - centre
    is_open = (np.abs(offsets) > RUNAWAY) & ~scale.signed
    if isinstance(quantity, Parameter) and wald.pinned[quantity.place]:
        is_open = np.array([1, -1]) * wald.point.gradient[quantity.coordinate] > 0
    freedom = wald.freedom(gradient[None])
    stretch = freedom.critical_value() / student_quantile(freedom.residual)
    limits = np.where(scale.signed, value + stretch * (limits - value), scale.value(centre + stretch * offsets))
    inside = np.array([1, -1]) * (scale.position(limits) - scale.position(np.array(quantity.bounds))) > ON_BOUND
    return Interval(*np.where(inside & ~is_open, limits, np.nan).tolist())
