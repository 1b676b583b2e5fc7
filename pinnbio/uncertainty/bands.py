"""95% bands around the solver's curves: for the true curve, and for one new measurement."""

import numpy as np

from pinnbio.model.spec import COUNTS
from pinnbio.ode.curves import windowed
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.families import FAMILIES
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty.wald import LEVEL, Wald


def gradients(problem: Problem, parameters: Floats, time: Floats, conditions: Floats) -> Floats:
    """Of the variables as they are shown [R, V, P], by the parameters' values."""
    slope = problem.space.slope(parameters)

    def raw(time: Floats, conditions: Floats) -> Floats:
        sampler = Sampler(problem, problem.model.full, time, conditions)
        return sampler.by_parameter(sampler.linearise(parameters, slope, 1e-8)[1], len(parameters)) / slope

    return windowed(problem, raw)(time, conditions)


def noise_scales(wald: Wald, problem: Problem, time: Floats, conditions: Floats) -> Floats:
    """The scale [R, O] of a new measurement's noise. A column of SDs gives its median."""
    model, observable = problem.model, wald.problem.data.observable
    scales = np.full((len(time), len(model.observables)), np.nan)
    for place in np.unique(observable):
        scales[:, place] = np.median(wald.scale[observable == place])
    if model.sd_output:
        outputs = Sampler(problem, model.search, time, conditions).values(wald.parameters[model.searched])
        for place, output in model.sd_output.items():
            bias = (wald.scale / wald.point.score.scale)[observable == place]
            scales[:, place] = outputs[:, output] * (np.median(bias) if len(bias) else 1)
    return scales


def _count_limits(mean: Floats, variance: Floats) -> Floats:
    from scipy.stats import nbinom

    mean = np.maximum(mean, 1e-9)
    share = np.minimum(mean / variance, 1 - 1e-9)
    return np.asarray(nbinom.ppf([[1 - LEVEL], [LEVEL]], mean * share / (1 - share), share))


def bands(wald: Wald, problem: Problem, values: Floats, time: Floats, conditions: Floats) -> Floats:
    """[4, R, V]: the limits of the curves `values` of `problem`, then those of a measurement. A state has no noise."""
    limits, quantile = np.full((4, *values.shape), np.nan), wald.freedom().quantile
    try:
        slopes, scales = (
            gradients(problem, wald.parameters, time, conditions),
            noise_scales(wald, problem, time, conditions),
        )
    except SolverError:
        return limits
    size, sides = np.abs(np.nan_to_num(values, posinf=0, neginf=0)).max(axis=0), np.array([[-1], [1]])
    with np.errstate(all="ignore"):
        se = wald.se(slopes, np.where(np.isin(np.arange(len(size)), _logged(problem)), np.abs(values), size))
        se = np.where(quantile * se <= size, se, np.nan)  # any wider, and the linear model says nothing
        limits[:] = np.tile(values + sides[..., None] * quantile * se, (2, 1, 1))
        for place, observable in enumerate(problem.model.spec.observables.values()):
            variable, family = len(problem.model.states) + place, FAMILIES[observable.noise]
            value, error = values[:, variable], se[:, variable] / (values[:, variable] if observable.logged else 1)
            total = error**2 + family.variance(value, scales[:, place])
            reach = quantile * np.concatenate([sides * error, sides * np.sqrt(total)])
            limits[..., variable] = value * np.exp(reach) if observable.logged else value + reach
            if observable.noise in COUNTS:
                limits[2:, :, variable] = _count_limits(value, total)
    return np.where(np.isfinite(limits), limits, np.nan)


def _logged(problem: Problem) -> list[int]:
    model = problem.model
    return [len(model.states) + place for place, one in enumerate(model.spec.observables.values()) if one.logged]
