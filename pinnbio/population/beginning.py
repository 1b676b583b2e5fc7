"""From typical values alone to a whole first `theta`: the noise, and the sizes of the random effects."""

from dataclasses import replace

import numpy as np

from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.descent import TemporaryPriors, descend, evaluate
from pinnbio.optimize.objective import Objective
from pinnbio.population.cohort import Cohort
from pinnbio.population.effects import noise_flags, searched_slots
from pinnbio.population.kernels.subject import LINEAR
from pinnbio.population.marginal import MixedModel
from pinnbio.population.starts import POOLED, POOLED_SUBJECTS, TEMPORARY_SD, problem_of, spread_out
from pinnbio.population.stated import theta_of
from pinnbio.population.unknowns import Unknowns
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats

NOISE_ALONE = replace(POOLED, gain=0.1)  # A start needs only the size of the noise.
FAIR_PART = 0.2  # of an SD: a part of it that is large enough to have a gradient
RAISE = 0.7  # in a search coordinate, which doubles a value
MOST_RAISES = 20  # which lift a value a million times
MOST_SIZE = 100.0  # times its own size or unit, for a parameter that single subjects say next to nothing about


def _balanced(problem: Problem, q: Floats, is_noise: Flags) -> Floats:
    """Return the coordinates with each parameter of the noise raised until it has a fair part in its SDs.

    Of two parts that add up, one that is negligible has no gradient that could bring it back.
    """
    model = problem.model
    search = model.search
    measured = np.bincount(problem.data.observable, minlength=len(model.observables))
    rows = {}  # for each slot, the number of measurements whose SD it enters
    for slot, symbol in zip(searched_slots(model), search.parameters, strict=True):
        observables = [one for one, output in model.sd_output.items() if search.outputs[output].has(symbol)]
        rows[slot] = measured[observables].sum()
    slots = [model.origins[place][0] for place in model.searched]
    # A parameter that is the whole SD of a measurement gets the information 2 from it.
    whole = 2 * np.array([rows[slot] / slots.count(slot) for slot in slots])
    space = problem.searched
    for _ in range(MOST_RAISES):
        fits = evaluate([Objective(problem)], q[None], POOLED.rtol, expected=True)
        is_faint = is_noise & ~space.signed & (fits.curvature[0].diagonal() < FAIR_PART**2 * whole)
        if np.isinf(fits.value[0]) or not is_faint.any():
            break
        q = np.minimum(q + RAISE * is_faint, space.bounds[1])
    return q


def _with_noise_fitted(problem: Problem, parameters: Floats) -> Floats:
    """Return the parameters [P] with those of the noise near their best for a pooled fit."""
    is_noise = noise_flags(problem.model)
    if not is_noise.any():
        return parameters
    space = problem.searched
    q = np.where(is_noise, space.centre, problem.coordinates(parameters))
    low, high = (np.where(is_noise, bound, q) for bound in space.bounds)
    priors = TemporaryPriors(q, np.array(TEMPORARY_SD))
    fits = descend([Objective(problem)], q[None], NOISE_ALONE, bounds=(low, high), priors=priors)
    return problem.all_parameters(_balanced(problem, fits.q[0], is_noise))


def _pooled_scales(problem: Problem, parameters: Floats) -> Floats:
    """Return the scale of each pool of measurements around the typical curve, or else a guess from the data alone."""
    noise = problem.noise
    if not noise.pools:
        return np.empty(0)
    try:
        scale = Objective(problem).score(parameters[problem.model.searched], POOLED.rtol).scale
    except SolverError:
        scale = noise.guessed_sd
    return np.array([scale[pool.rows[0]] for pool in noise.pools])


def _sizes(mixed: MixedModel, theta: Floats) -> Floats:
    """Return each parameter's size [K]: its value, or the error of one subject's estimate of it if that is larger."""
    unknowns = mixed.unknowns
    points = mixed.cohort.at(unknowns.links, mixed.everyone, mixed.centres(theta))
    information = points.curvature.diagonal(axis1=1, axis2=2)
    total = np.bincount(mixed.typical.ravel(), information.ravel(), unknowns.typical.stop)[unknowns.searched]
    units = unknowns.links.unit[unknowns.searched]
    values = np.abs(theta[unknowns.searched])
    with np.errstate(divide="ignore"):
        error = np.sqrt(len(mixed.cohort) / total)
    return np.asarray(units * np.clip(error, values, MOST_SIZE * np.maximum(values, 1)))


def beginning(cohort: Cohort, parameters: Floats) -> tuple[Unknowns, Floats]:
    """Return unknowns in units that suit these typical values [P], and the first `theta`.

    The noise starts as large as in a pooled fit. That makes each subject's likelihood broad, so that its first mode
    is the one nearest to the typical values, and subjects stay on one branch of any symmetry.
    """
    some = spread_out(cohort, POOLED_SUBJECTS)
    pooled = problem_of(cohort, some)
    if len(pooled.noise.pools) < len(cohort.problem.noise.pools):
        pooled = cohort.problem
    parameters = _with_noise_fitted(pooled, parameters)
    scales = _pooled_scales(pooled, parameters)
    unknowns = Unknowns(cohort.problem)
    values = dict(zip([*pooled.model.parameters, *unknowns.noise_names], [*parameters, *scales], strict=True))
    if (unknowns.links.link == LINEAR).any():
        sizes = _sizes(MixedModel(cohort.only(some), unknowns), theta_of(unknowns, values))
        unknowns = Unknowns(cohort.problem, sizes)
    return unknowns, theta_of(unknowns, values)
