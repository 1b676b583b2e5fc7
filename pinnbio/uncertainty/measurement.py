"""The band of a new measurement, which allows both for the noise and for what is unknown of the curve."""

from dataclasses import dataclass
from statistics import median

import numpy as np
from scipy import special

from pinnbio.model.entries import COUNTS, ObservableSpec
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.families import FAMILIES
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty.freedom import KNOWN, student_quantile
from pinnbio.uncertainty.wald import Wald

ANGLES = np.linspace(0, np.pi / 2, 6)  # ways to split a count's deviation between the curve and the noise
LEAST_MEAN = 1e-9  # of a count, which keeps its quantiles defined
POISSON_LIKE = 1e-3  # a count's dispersion that cannot be told from Poisson noise
SIDES = np.array([[-1.0], [1.0]])  # the signs of a lower and an upper limit, as a column


def noise_scales(wald: Wald, problem: Problem, time: Floats, conditions: Floats) -> Floats:
    """Return the scale [R, O] of a new measurement's noise. A column of SDs gives its median."""
    model = problem.model
    observable = wald.problem.data.observable
    scales = np.full((len(time), len(model.observables)), np.nan)
    for place in set(observable.tolist()):
        scales[:, place] = median(wald.scale[observable == place].tolist())
    if model.sd_output:
        outputs = Sampler(problem, model.search, time, conditions).values(wald.parameters[model.searched])
        corrections = wald.scale / wald.point.score.scale
        for place, output in model.sd_output.items():
            own = corrections[observable == place]
            scales[:, place] = outputs[:, output] * (np.median(own) if len(own) else 1)
    return scales


def noise_freedom(wald: Wald, problem: Problem, time: Floats, conditions: Floats) -> Floats:
    """Return the degrees of freedom [R, O] of those scales.

    A formula with several parameters is less well known in some places. There they are those of a sample's SD that
    has the same relative error.
    """
    model = problem.model
    degrees = np.full((len(time), len(model.observables)), KNOWN)
    for rows, left in zip(wald.pools, wald.pool_freedom, strict=True):
        degrees[:, wald.problem.data.observable[rows]] = left
    if model.sd_output and wald.pools:
        values = wald.parameters[model.searched]
        slope = problem.searched.slope(values)
        sampler = Sampler(problem, model.search, time, conditions)
        outputs, derivatives = sampler.linearise(values, slope)
        gradients = np.zeros((*outputs.shape, len(wald.parameters)))
        gradients[..., model.searched] = sampler.by_parameter(derivatives, len(values)) / slope
        for place, output in model.sd_output.items():
            with np.errstate(all="ignore"):
                relative_error = wald.se(gradients[:, output], outputs[:, output]) / outputs[:, output]
                degrees[:, place] = np.fmin(degrees[:, place], np.maximum(0.5 / relative_error**2, 1))
    return degrees


def _deviates(observable: ObservableSpec, normal: Floats) -> Floats:
    """Return the deviates of an observable's continuous noise that are as extreme as these standard normal ones."""
    if observable.noise.endswith("laplace"):
        return np.asarray(-np.sign(normal) * (np.log(2) + special.log_ndtr(-np.abs(normal))))
    return normal


def drawn_measurements(observable: ObservableSpec, curves: Floats, scales: Floats, normals: Floats) -> Floats:
    """Return a measurement of each of the curves [R, B], whose noise has these `scales`.

    Continuous noise comes from the standard `normals` [B]. All rows share them, so that a band is smooth.
    """
    if observable.noise in COUNTS or observable.trials:
        is_solved = np.isfinite(curves) & np.isfinite(scales)
        means = np.where(is_solved, curves, 0)
        counts = FAMILIES[observable.noise].draw(np.random.default_rng(0), means, np.where(is_solved, scales, 1))
        return np.where(is_solved, counts, np.nan)
    noise = scales * _deviates(observable, normals)
    with np.errstate(over="ignore", invalid="ignore"):
        return curves * np.exp(noise) if observable.logged else curves + noise


@dataclass(frozen=True)
class NewMeasurement:
    """An observable's curve `value` [R], and the noise around it."""

    observable: ObservableSpec
    value: Floats
    scale: Floats  # [R]
    degrees: Floats  # [R] of freedom of the scale

    def of_new_subject(self, wald: Wald, number: int, gradients: Floats) -> "NewMeasurement":
        """Return the measurement of a subject that differs like the pooled ones, given the curve's gradients [R, P].

        Its variance is that of the noise within subjects, plus that of the subjects' own curves at each row.
        """
        subjects = wald.subjects
        if subjects is None or self.observable.trials:
            return self
        within_ratio, within_degrees = subjects.noise(np.flatnonzero(wald.problem.data.observable == number))
        between = subjects.variance_between(wald.loadings(gradients))
        if between is None or not within_ratio:  # The pooled scale then stands for both.
            return NewMeasurement(self.observable, self.value, self.scale, np.minimum(self.degrees, subjects.count - 1))
        family = FAMILIES[self.observable.noise]
        with np.errstate(all="ignore"):
            between = np.nan_to_num(between / self.value**2 if self.observable.logged else between)
            within = within_ratio * family.variance(self.value, self.scale)
            total = within + between
            degrees = total**2 / (within**2 / within_degrees + between**2 / (subjects.count - 1))
            if self.observable.noise not in COUNTS:
                scale = np.sqrt(total / family.variance(self.value, np.ones(1)))
                return NewMeasurement(self.observable, self.value, scale, degrees)
            dispersion = np.fmax(np.sqrt(total - self.value) / self.value, POISSON_LIKE)
        overdispersed = self.observable.model_copy(update={"noise": "negative_binomial"})
        return NewMeasurement(overdispersed, self.value, dispersion, degrees)

    def band(self, curve_band: Floats) -> Floats:
        """Return its limits [2, R], given those of the curve.

        On each side, the curve's distance and the noise's quantile add in squares, as in Zou and Donner's (2008)
        method of variance estimates recovery. For a linear model with normal noise, that is the exact interval.
        """
        distinct, place = np.unique(self.degrees, return_inverse=True)
        deviate = student_quantile(distinct)[place]
        value = self.value
        with np.errstate(all="ignore"):
            if self.observable.noise in COUNTS or self.observable.trials:
                return self._count_band(curve_band, deviate)
            deviate = _deviates(self.observable, deviate)
            if self.observable.logged:
                distance = np.log(curve_band / value)
                limits = value * np.exp(SIDES * np.hypot(distance, deviate * self.scale))
                return np.where(value == 0, curve_band, limits)
            return np.asarray(value + SIDES * np.hypot(curve_band - value, deviate * self.scale))

    def _count_band(self, curve_band: Floats, deviate: Floats) -> Floats:
        """Return a count's limits, as the widest over some splits of the deviate between the curve and the noise."""
        root = np.sqrt(np.maximum(self.value, 0))  # On this scale, Poisson noise is about the same everywhere.
        means = (root + np.cos(ANGLES)[1:, None, None] * (np.sqrt(np.maximum(curve_band, 0)) - root)) ** 2
        means = np.maximum(means, LEAST_MEAN)
        shares = special.ndtr(np.sin(ANGLES)[1:, None, None] * SIDES * deviate)
        if self.observable.noise == "poisson":
            counts = np.ceil(special.pdtrik(shares, means))
        elif self.observable.trials:  # The limits are shares of the trials, like the curve.
            trials = np.round(self.scale**-2.0)
            counts = np.ceil(special.bdtrik(shares, trials, np.minimum(means, 1 - LEAST_MEAN))) / trials
        else:
            size = self.scale**-2.0
            counts = np.ceil(special.nbdtrik(shares, size, size / (size + means)))
        low = np.minimum(counts[:, 0].min(axis=0), curve_band[0])
        high = np.maximum(counts[:, 1].max(axis=0), curve_band[1])
        return np.array([low, high])
