"""Draws by their names, as draws.csv holds them, and the curves and bands that they give."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.model.entries import ObservableSpec
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.bands import distinct_variables
from pinnbio.uncertainty.curves import LOOSEST_TOLERANCE, FunctionCurve, ModelCurves
from pinnbio.uncertainty.freedom import TAILS
from pinnbio.uncertainty.measurement import drawn_measurements
from pinnbio.uncertainty.posterior.parameters import drawn_places

SHARES = np.array([0.5, *TAILS])
MOST_UNSOLVED = 0.005  # of the draws. They may all lie on one side, and more would move a limit visibly.
NUMBERS_AT_ONCE = 10**7  # of the draws' curves, which is 80 MB
NOISE_SEED = 0  # so that the same draws always give the same bands


def median_and_limits(draws: Floats) -> Floats:
    """Return the median and the two limits [3, ...] of draws [..., N], which may be infinite but not NaN."""
    ranked = np.sort(draws)  # several times as fast as NumPy's quantiles, which this equals
    places = SHARES * (draws.shape[-1] - 1)
    below = ranked[..., np.floor(places).astype(int)]
    above = ranked[..., np.ceil(places).astype(int)]
    with np.errstate(invalid="ignore"):
        found = below + (places % 1) * (above - below)
    return np.moveaxis(np.where(np.isnan(ranked[..., -1:]) | np.isinf(found), np.nan, found), -1, 0)


def _repeats(observable: ObservableSpec, curves: Floats, scales: Floats) -> Floats:
    """Return the median and the limits [3, R] of a new measurement around the draws' curves [R, N]."""
    normals = np.random.default_rng(NOISE_SEED).standard_normal(size=int(curves.shape[1]))
    return median_and_limits(drawn_measurements(observable, curves, scales, normals))


def predictive_limits(problem: Problem, predicted: Floats, scales: Floats) -> Floats:
    """Return the median and the limits [3, R] of repeats of the measurements, given some draws' predictions [N, R]."""
    limits = np.empty((3, len(problem.data)))
    for place, observable in enumerate(problem.model.spec.observables.values()):
        own = problem.data.observable == place
        limits[:, own] = _repeats(observable, predicted[:, own].T, scales[:, own].T)
    return limits


@dataclass(frozen=True)
class Draws:
    """Each of the `columns` has a number for each draw [N] of the problem that was `fitted`."""

    fitted: Problem
    columns: Mapping[str, Floats]

    @cached_property
    def parameters(self) -> Floats:
        """All the parameters [N, P]. Those that were not drawn keep their starts."""
        names = list(self.fitted.model.parameters)
        places = drawn_places(self.fitted)
        drawn = np.column_stack([self.columns[names[place]] for place in places])
        parameters = np.tile(self.fitted.space.start, (len(drawn), 1))
        parameters[:, places] = drawn
        return parameters

    @cached_property
    def _scales(self) -> Floats:
        """The scale [O, N] of each observable's noise, unless that is a formula. A column of SDs gives its median."""
        problem = self.fitted
        observable = problem.data.observable
        scales = np.full((len(problem.model.observables), len(self.parameters)), np.nan)
        stated = np.asarray(problem.noise.struct.stated_scale)
        for place in np.unique(observable):
            scales[place] = np.median(stated[observable == place])
        for pool in problem.noise.pools:
            scales[np.unique(observable[pool.rows])] = self.columns[problem.scale_name(pool)]
        return scales

    def _scales_at(self, problem: Problem, time: Floats, conditions: Floats, kept: Ints) -> list[Floats]:
        """Return the scales [R or 1, kept] of each observable's noise, at some of the draws."""
        model = problem.model
        scales = list(self._scales[:, None, kept])
        if model.sd_output:
            formulas = model.search.reaching([model.search.outputs[output] for output in model.sd_output.values()])
            parameters = self.parameters[kept][:, model.places(formulas)]
            outputs = Sampler(problem, formulas, time, conditions).batch(parameters, rtol=LOOSEST_TOLERANCE).values
            for output, place in enumerate(model.sd_output):
                scales[place] = outputs[..., output].T
        return scales

    def _block(self, problem: Problem, time: Floats, conditions: Floats, with_states: bool) -> Floats:
        """Return the five columns of `of_curves` for as many rows as fit in memory."""
        model = problem.model
        found = np.full((5, len(time), len(model.variables)), np.nan)
        with_priors = [name for name, slot in model.slots.items() if slot.prior]
        columns, place = distinct_variables(problem, with_states, also_known=with_priors)
        curves = ModelCurves(problem, time, conditions, columns, LOOSEST_TOLERANCE).values(self.parameters)
        kept = np.flatnonzero(~np.isnan(curves).all(axis=(1, 2)))
        if len(kept) < (1 - MOST_UNSOLVED) * len(curves):
            return found
        curves = np.ascontiguousarray(curves[kept].transpose(2, 1, 0))  # [columns, R, draws]
        found[:3, :, place >= 0] = median_and_limits(curves).swapaxes(1, 2)[..., place[place >= 0]]
        if self.fitted.layout.is_population:  # These curves are the typical subject's, whom nobody can measure.
            return found
        found[3:] = found[1:3]
        scales = self._scales_at(problem, time, conditions, kept)
        for number, observable in enumerate(model.spec.observables.values()):
            variable = len(model.states) + number
            _, low, high = _repeats(observable, curves[place[variable]], scales[number])
            found[3, :, variable] = np.minimum(low, found[1, :, variable])
            found[4, :, variable] = np.maximum(high, found[2, :, variable])
        return found

    def of_curves(
        self, problem: Problem, best: Floats, time: Floats, conditions: Floats, with_states: bool = True
    ) -> Floats:
        """Return [5, R, V]: the median curves of `problem`, their limits, and those of a new measurement.

        Where the draws give no curve, it is that of the `best` fit, and has no limits.
        """
        size = max(NUMBERS_AT_ONCE // (len(self.parameters) * len(problem.model.variables)), 1)
        blocks = [slice(first, first + size) for first in range(0, len(time), size)]
        found = np.concatenate([self._block(problem, time[own], conditions[own], with_states) for own in blocks], 1)
        found[0] = np.where(np.isnan(found[0]), best, found[0])
        return found

    def of_function(self, curve: FunctionCurve) -> Floats:
        """Return the median and the limits [3, R] of an unknown function."""
        return median_and_limits(curve.values(self.parameters)[..., 0].T)
