"""The objective in batches: plain evaluations, and descents with a target held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnbio.ode.kernels.status import MOST_STEPS
from pinnbio.optimize import descent
from pinnbio.optimize.descent import Precision, descend, evaluate
from pinnbio.optimize.objective import Objective
from pinnbio.optimize.targets import Source, Targets
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.fits import Fits, Pulls
from pinnbio.uncertainty.quadratic import RIDGE

GAIN = 5e-4  # in log-likelihood. A descent that ends this far above its minimum moves a limit by 0.01% of its distance.
MOST_SOLVES = 40  # in one descent. One that needs more has lost the valley, and a shorter step is the cheaper remedy.
SOLVES_PER_DESCENT = 10  # about, for judging what further descents will cost
# A descent fails past so many steps in one experiment, plus so many times those of the cheapest fit. A step too far
# along a profile can make a model ring, and one such solve would cost as much as all the profiles.
SPARE_STEPS = 20_000
STEP_FACTOR = 100
CHEAP = 0.02  # of the effort: what may be spent on work that only improves a figure
BAND_SHARE = 0.25  # of the profiles' effort, which each table of curves may spend on its bands


@dataclass(frozen=True)
class Outputs:
    """Where the kernels find each target [N]: an output at a sample, less its value at any earlier sample."""

    sources: Sequence[Source]
    output: Ints
    sample: Ints
    earlier_sample: Ints
    steps: float = np.inf  # that the sources take to solve at a good fit, if that is known


class Likelihood:
    """A problem's objective at the solver's tolerance `rtol`, which keeps count of the solver's `effort`."""

    def __init__(self, problem: Problem, rtol: float, effort: float) -> None:
        self.problem = problem
        self.space = problem.searched
        self.rtol = rtol
        self._objectives = [Objective(problem)]
        self._precision = Precision(rtol, GAIN, RIDGE, MOST_SOLVES)
        self._effort = effort
        self._allowance = effort
        self._work = 0
        self._solves = 0
        self._least_work = np.inf  # of one solve

    @property
    def _work_per_descent(self) -> float:
        return SOLVES_PER_DESCENT * (self._work + 1) / (self._solves + 1)

    @property
    def affordable_descents(self) -> float:
        return (self._allowance - self._work) / self._work_per_descent

    def is_cheap(self, descents: int) -> bool:
        """Return whether so many descents would take only a small share of the effort."""
        return descents * self._work_per_descent < CHEAP * self._effort

    def has_spent(self, share: float) -> bool:
        """Return whether the work so far is more than this share of the effort."""
        return self._work > share * self._effort

    def is_spent(self) -> bool:
        return self._work > self._allowance

    def allow_for_bands(self) -> None:
        """Give the next table of curves its own share of the effort, whatever has been spent."""
        self._allowance = self._work + int(BAND_SHARE * self._effort)

    def parameters(self, q: Floats) -> Floats:
        """Return the values [B, P] of all the parameters at the coordinates [B, K]."""
        values = self.problem.space.start[None].repeat(len(q), axis=0)
        values[:, self.problem.model.searched] = self.space.values(q)
        return values

    def by_coordinates(self, gradients: Floats, q: Floats) -> Floats:
        """Turn gradients [B, P] by the parameters' values into gradients [B, K] by the coordinates."""
        return np.asarray(gradients[:, self.problem.model.searched] * self.space.slope(self.space.values(q)))

    def _within_reason(self, target_steps: float = 0) -> Precision:
        """Return the precision for descents whose targets usually take this many steps to solve."""
        usual = self._least_work / max(self._objectives[0].struct.system.length, 1) + target_steps
        return replace(self._precision, first_steps=int(min(SPARE_STEPS + STEP_FACTOR * usual, MOST_STEPS)))

    def _counted(self, found: descent.Fits) -> Fits:
        """Add the descents' work to the effort that is spent, and return their fits."""
        work_per_solve = (found.work / found.solves)[np.isfinite(found.value)]
        self._least_work = work_per_solve.min(initial=self._least_work)
        self._solves += int(found.solves.sum())
        self._work += int(found.work.sum())
        converged = found.converged != 0
        return Fits(
            found.q, found.value, found.gradient, found.curvature, converged, found.target, found.target_gradient
        )

    def at(self, q: Floats) -> Fits:
        """Return the fits at these very coordinates [B, K], without a target."""
        return self._counted(evaluate(self._objectives, q, self.rtol, bounds=(q, q)))

    def minimised(self, starts: Floats) -> Fits:
        """Return the nearest optima to the `starts` [B, K], without a target."""
        return self._counted(descend(self._objectives, starts, self._within_reason()))

    def held(self, starts: Floats, coordinate: Ints) -> Fits:
        """Return the best fits near the `starts` [B, K] with one coordinate [B] of each held, which is their target."""
        is_held = np.arange(starts.shape[1]) == coordinate[:, None]
        low, high = (np.where(is_held, starts, bound) for bound in self.space.bounds)
        fits = self._counted(descend(self._objectives, starts, self._within_reason(), bounds=(low, high)))
        values = self.space.values(fits.q)
        return fits.with_target(values[is_held], self.space.slope(values) * is_held)

    def pulled(self, pulls: Pulls, outputs: Outputs) -> Fits:
        """Return the best fits under a penalty on some outputs of a model."""
        targets = Targets(
            outputs.sources,
            source=0,
            sample=outputs.sample[pulls.target],
            earlier_sample=outputs.earlier_sample[pulls.target],
            output=outputs.output[pulls.target],
            signed=pulls.signed,
            unit=pulls.unit,
            goal=pulls.position,
            stiffness=pulls.slack**-2,
        )
        fits = self._counted(
            descend(self._objectives, pulls.start, self._within_reason(outputs.steps), targets=targets)
        )
        scales = pulls.scales
        values = scales.value(fits.target)
        with np.errstate(invalid="ignore"):
            return fits.with_target(values, fits.target_gradient * scales.slope(values)[:, None])
