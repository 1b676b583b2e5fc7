"""The value of a summary, such as a curve's peak or its area, and its gradient by the parameters."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from pinnbio.model.equations import Equations, free_symbols
from pinnbio.model.primitives import floor, kink, switch
from pinnbio.model.reported import Summarised
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty import scanning
from pinnbio.uncertainty.scanning import Readout, Window

RTOL = 1e-10  # the time of a peak rests on the curve's slope, which is about a hundred times less exact than this
STEP = 1e-4  # of central differences, relative. Their error is its square, and the readings' own over it.
ROUNDING = 1e-6  # of a curve's size: a dip below 0 that only the solver's error explains
_SEARCHES = {
    "max": scanning.peak,
    "time_of_max": scanning.time_of_peak,
    "area": scanning.area,
    "time_of": scanning.first_root,
}


@lru_cache(maxsize=64)
def _has_moving_corners(equations: Equations) -> bool:
    """Return whether the parameters can move a time at which the output jumps or turns a corner."""
    deciding = [part for jump in equations.jumps for part in jump.timing]
    deciding += equations.input_lags
    deciding += [call.args[0] for rate in equations.rates for call in rate.atoms(switch, floor)]
    deciding += [call.args[0] for output in equations.outputs for call in output.atoms(kink, floor)]
    return bool(free_symbols(deciding) & {*equations.states, *equations.parameters})


class SummaryReader:
    """Reads one summary in one experiment off the solver's curve. Below, `p` are its equations' own parameters."""

    def __init__(self, problem: Problem, summary: Summarised) -> None:
        self._problem = problem
        self._summary = summary
        self._places = problem.model.places(summary.equations)
        spec = summary.spec
        self._start, self._end = spec.between or (problem.model.initial_time, problem.horizon)
        if spec.at is not None:
            self._start = self._end = spec.at

    def at(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the value at all the parameters [P] and its gradient [P]. Where there is no value, it is NaN."""
        p = parameters[self._places]
        gradient = np.zeros(len(parameters))
        try:
            readout = self._read(p)
            if readout.is_sharp and _has_moving_corners(self._summary.equations):
                gradient[self._places] = self._differences(p)
            elif len(readout.times):
                gradient[self._places] = readout.weights @ self._sensitivities(p, readout.times)
        except SolverError:
            return np.nan, np.zeros(len(parameters))
        if not np.isfinite(gradient).all():
            return np.nan, np.zeros(len(parameters))
        return readout.value, gradient

    def value(self, parameters: Floats) -> float:
        """Return only the value, which costs about half as much."""
        try:
            return self._read(parameters[self._places]).value
        except SolverError:
            return np.nan

    def first_scan(self, parameters: Floats) -> Floats:
        """Return the times at which a reading at the parameters [P] first looks at the curve."""
        return Window(self._start, self._end, self._jump_times(parameters[self._places])).scan()

    def dips_below_zero(self, parameters: Floats) -> bool:
        """Return whether the curve is seen to be negative at all the parameters [P]."""
        try:
            values = self._curve(parameters[self._places], self._problem.times(scanning.CELLS))
        except SolverError:
            return False
        return bool(values.min() < -ROUNDING * np.abs(values).max())

    def _sampler(self, times: Floats) -> Sampler:
        """Every solve runs to the window's end, so that all of them follow one and the same curve."""
        summary = self._summary
        return Sampler.grid(self._problem, summary.equations, np.append(times, self._end), summary.conditions[None])

    def _curve(self, p: Floats, times: Floats) -> Floats:
        values = self._sampler(times).values(p, RTOL)[:-1, 0]
        if not np.isfinite(values).all():
            raise SolverError("a summary's curve is not finite")
        return values

    def _sensitivities(self, p: Floats, times: Floats) -> Floats:
        """Return the curve's derivatives [times, p]. They are solved for as relative changes, which have like sizes."""
        sizes = self._sizes(p)
        sampler = self._sampler(times)
        _, derivatives = sampler.linearise(p, sizes, RTOL)
        return np.asarray(sampler.by_parameter(derivatives[:-1, 0], len(p)) / sizes)

    def _sizes(self, p: Floats) -> Floats:
        """Return the size of each parameter. A signed one that happens to lie near 0 keeps the size of its start."""
        space = self._problem.space
        least = np.where(space.signed, np.abs(space.start), 0)[self._places]
        sizes = np.maximum(np.abs(p), least)
        return np.where(sizes > 0, sizes, 1.0)

    def _differences(self, p: Floats) -> Floats:
        """Return the gradient by central differences, which follow a peak or a crossing that moves with a jump."""
        steps = STEP * self._sizes(p)
        gradient = np.zeros(len(p))
        (bound,) = self._problem.model.binding(self._summary.equations, self._summary.conditions[None])
        for place in bound:
            shift = np.zeros(len(p))
            shift[place] = steps[place]
            gradient[place] = (self._read(p + shift).value - self._read(p - shift).value) / (2 * steps[place])
        return gradient

    def _read(self, p: Floats) -> Readout:
        """Return the summary of the curve that has the parameters `p`. May raise `SolverError`."""
        curve = partial(self._curve, p)
        kind = self._summary.spec.kind
        if kind == "value":
            time = np.array([self._end])
            return Readout(float(curve(time)[0]), time, np.ones(1))
        window = Window(self._start, self._end, self._jump_times(p))
        if kind == "min":
            upside_down = scanning.peak(lambda times: -curve(times), window)
            return replace(upside_down, value=0.0 - upside_down.value)
        return _SEARCHES[kind](curve, window)

    def _jump_times(self, p: Floats) -> Floats:
        if not self._summary.equations.jumps:
            return np.empty(0)
        ((times, _),) = self._sampler(np.empty(0)).jumps(p)
        return times
