"""The band of a new measurement, which allows both for the noise and for what is unknown of the curve."""

import numpy as np
from scipy import special

from pinnbio.model.spec import COUNTS, ObservableSpec
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty.freedom import student_quantile
from pinnbio.uncertainty.wald import Wald

ANGLES = np.linspace(0, np.pi / 2, 7)  # ways to split a count's deviation between the curve and the noise
LEAST_MEAN = 1e-9  # of a count, which keeps its quantiles defined
SIDES = np.array([[-1.0], [1.0]])


def noise_scales(wald: Wald, problem: Problem, time: Floats, conditions: Floats) -> Floats:
    """Return the scale [R, O] of a new measurement's noise. A column of SDs gives its median."""
    model = problem.model
    observable = wald.problem.data.observable
    scales = np.full((len(time), len(model.observables)), np.nan)
    for place in np.unique(observable):
        scales[:, place] = np.median(wald.scale[observable == place])
    if model.sd_output:
        outputs = Sampler(problem, model.search, time, conditions).values(wald.parameters[model.searched])
        corrections = wald.scale / wald.point.score.scale
        for place, output in model.sd_output.items():
            own = corrections[observable == place]
            scales[:, place] = outputs[:, output] * (np.median(own) if len(own) else 1)
    return scales


def measurement_band(observable: ObservableSpec, value: Floats, band: Floats, scale: Floats, degrees: float) -> Floats:
    """Return the limits [2, R] of a new measurement, given the curve [R], its `band` [2, R] and the noise's `scale`.

    On each side, the curve's distance and the noise's quantile add in squares, as in Zou and Donner's (2008) method
    of variance estimates recovery. For a linear model with normal noise, that is the exact prediction interval.
    The scale is estimated with these `degrees` of freedom.
    """
    deviate = float(student_quantile(np.array(degrees)))
    if observable.noise in COUNTS:
        return _count_band(value, band, scale if observable.noise == "negative_binomial" else None, deviate)
    if observable.noise.endswith("laplace"):
        deviate = -np.log(2 * special.ndtr(-deviate))
    with np.errstate(all="ignore"):
        if observable.logged:
            return np.asarray(value * np.exp(SIDES * np.hypot(np.log(band / value), deviate * scale)))
        return np.asarray(value + SIDES * np.hypot(band - value, deviate * scale))


def _count_band(value: Floats, band: Floats, dispersion: Floats | None, deviate: float) -> Floats:
    """A count's noise grows with its mean, so each way to split the deviation between the two is tried."""
    roots = np.sqrt(np.maximum(value, 0))  # On this scale, Poisson noise is about the same everywhere.
    means = (roots + np.cos(ANGLES)[:, None, None] * (np.sqrt(np.maximum(band, 0)) - roots)) ** 2
    means = np.maximum(means, LEAST_MEAN)
    shares = special.ndtr(np.sin(ANGLES)[:, None, None] * SIDES * deviate)
    if dispersion is None:
        counts = special.pdtrik(shares, means)
    else:
        size = dispersion**-2.0
        counts = special.nbdtrik(shares, size, size / (size + means))
    counts = np.ceil(counts)
    return np.array([np.minimum(counts[:, 0].min(axis=0), band[0]), np.maximum(counts[:, 1].max(axis=0), band[1])])
