"""95% bands around the solver's curves: for the true curve, and for one new measurement."""

from collections.abc import Collection

import numpy as np

from pinnbio.ode.formulas import SolverError
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints
from pinnbio.uncertainty.curves import CurveTargets, FunctionCurve, ModelCurves, largest_sizes
from pinnbio.uncertainty.envelope import Envelope
from pinnbio.uncertainty.fits import Fits
from pinnbio.uncertainty.likelihood import Likelihood
from pinnbio.uncertainty.measurement import SIDES, NewMeasurement, noise_freedom, noise_scales
from pinnbio.uncertainty.smoothing import Smoothing
from pinnbio.uncertainty.wald import Wald

# Numbers in the gradients of linear bands at once. With `per`, both the rows and the parameters grow with the levels.
MOST_GRADIENTS = 2**20


def distinct_variables(problem: Problem, with_states: bool, also_known: Collection[str] = ()) -> tuple[Ints, Ints]:
    """Return the variables that need a band of their own, and each variable's place among them, or -1 for no band.

    An observable that is just a state shares its band. A variable gets none if it depends on a parameter that cannot
    reach the data, unless that is among the slots that are `also_known`.
    """
    model = problem.model
    slots = zip(model.slots, model.full.parameters, strict=True)
    unknown = {symbol for name, symbol in slots if name not in also_known} - set(model.search.parameters)
    windows = {len(model.states) + place: window for place, window in problem.windows.items()}
    keys = [(output, windows.get(variable)) for variable, output in enumerate(model.full.outputs)]
    first_with_key: dict[object, int] = {}
    for variable, key in enumerate(keys):
        is_wanted = with_states or variable >= len(model.states)
        if is_wanted and not (unknown and unknown & model.full.upstream([key[0]])):
            first_with_key.setdefault(key, variable)
    places = {key: place for place, key in enumerate(first_with_key)}
    return np.array(list(first_with_key.values()), dtype=np.intp), np.array([places.get(key, -1) for key in keys])


class Bands:
    """The bands of the fit `wald`. They are the range over the accepted fits, given some of those, or else linear."""

    def __init__(self, wald: Wald, smoothing: Smoothing, likelihood: Likelihood, accepted: Fits | None) -> None:
        self._wald = wald
        self.smoothing = smoothing
        self._likelihood = likelihood
        self._accepted = accepted
        self.cut_short = False  # whether the effort was spent before some band had settled
        self.has_failed = False  # whether some band has a gap where the fits could not be followed

    def of_curves(
        self, problem: Problem, values: Floats, time: Floats, conditions: Floats, with_states: bool = True
    ) -> Floats:
        """Return [4, R, V]: the limits of the curves `values` of `problem`, then those of a new measurement.

        An open side is NaN. A state has no noise, so its two bands are the same.
        """
        size = largest_sizes(values)
        blocks = 1 if self._accepted is not None else 1 + values.size * len(self._wald.parameters) // MOST_GRADIENTS
        limits = [
            self._of_rows(problem, values[rows], size, time[rows], conditions[rows], with_states)
            for rows in np.array_split(np.arange(len(values)), min(blocks, len(values)))
        ]
        return np.concatenate(limits, axis=1)

    def _of_rows(
        self, problem: Problem, values: Floats, size: Floats, time: Floats, conditions: Floats, with_states: bool
    ) -> Floats:
        """Return the limits [4, R, V] at some rows of curves whose largest values are `size` [V]."""
        model = problem.model
        wald = self._wald
        limits = np.full((4, *values.shape), np.nan)
        columns, place = distinct_variables(problem, with_states)
        if not wald.available or not len(columns):
            return limits
        try:
            scales = noise_scales(wald, problem, time, conditions)
            degrees = noise_freedom(wald, problem, time, conditions)
        except SolverError:
            return limits
        observables = dict(enumerate(model.spec.observables.values(), len(model.states)))
        logged = np.zeros(len(columns), dtype=bool)
        logged[[place[variable] for variable, observable in observables.items() if observable.logged]] = True
        curves = ModelCurves(problem, time, conditions, columns, self._likelihood.rtol)
        gradients = self._gradients(curves, len(time), len(columns))
        band = self._limits(curves, values[:, columns], size[columns], gradients, logged)
        limits[:2, :, place >= 0] = band[..., place[place >= 0]]
        limits[2:] = limits[:2]
        for number, (variable, observable) in enumerate(observables.items()):
            new = NewMeasurement(observable, values[:, variable], scales[:, number], degrees[:, number])
            new = new.of_new_subject(wald, number, gradients[:, place[variable]])
            limits[2:, :, variable] = new.band(limits[:2, :, variable])
        return np.where(np.isfinite(limits), limits, np.nan)

    def of_function(self, curve: FunctionCurve, values: Floats) -> Floats:
        """Return the limits [2, R] of an unknown function, which has these values."""
        if not self._wald.available:
            return np.full((2, len(values)), np.nan)
        column = values[:, None]
        gradients = self._gradients(curve, len(values), 1)
        limits = self._limits(curve, column, largest_sizes(column), gradients, logged=np.zeros(1, dtype=bool))
        return limits[..., 0]

    def _gradients(self, curves: CurveTargets, rows: int, columns: int) -> Floats:
        """Return the gradients [R, V, P] of the curves at the best fit."""
        targets = np.arange(rows * columns)
        gradients = curves.gradients(self._wald.parameters[None], np.zeros_like(targets), targets)
        return gradients.reshape(rows, columns, -1)

    def _limits(self, curves: CurveTargets, values: Floats, size: Floats, gradients: Floats, logged: Flags) -> Floats:
        """Return the limits [2, R, V] of curves with these values, and these gradients [R, V, P]."""
        flat = gradients.reshape(values.size, -1)
        freedom = self._wald.freedom(flat)
        if self._accepted is None:
            low, high = self._linear(values, size, gradients, freedom.critical_value().reshape(values.shape), logged)
        else:
            self._likelihood.allow_for_bands()
            envelope = Envelope(curves, self._likelihood, self._accepted, flat, freedom)
            low, high = envelope.limits()
            self.cut_short |= not envelope.is_settled
            self.has_failed |= envelope.has_failed
        limits = np.array([np.minimum(low, values), np.maximum(high, values)])
        return np.where(self.smoothing.decides(gradients), np.nan, limits)

    def _linear(self, values: Floats, size: Floats, gradients: Floats, critical: Floats, logged: Flags) -> Floats:
        """Return Wald's limits [2, R, V]. A band wider than its curve is large is left out, as no line holds so far."""
        with np.errstate(all="ignore"):
            half_width = critical * self._wald.se(gradients, np.where(logged, np.abs(values), size))
            offsets = SIDES[..., None] * np.where(half_width <= size, half_width, np.nan)
            return np.where(logged, values * np.exp(offsets / values), values + offsets)
