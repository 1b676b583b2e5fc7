"""Linear error propagation from the sensitivities at an optimum (Wald's method)."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.objective import Objective, Point
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints
from pinnbio.uncertainty.directions import Directions
from pinnbio.uncertainty.freedom import KNOWN, Freedom
from pinnbio.uncertainty.subjects import SubjectScatter

NO_EFFECT = 1e-7  # a relative change in an output that is the solver's error, not a parameter's doing
EXACT = 1e-11  # the solver's tightest tolerance
TOLERANCES = (1e-6, 1e-7, 1e-8, 1e-9, 1e-10)
SOLVER_SHARE = 2e-3  # of an SD: a solver's error that moves a confidence limit by a thousandth of its distance


def has_effect(gradients: Floats, size: Floats, magnitude: Floats) -> Flags:
    """Return which entries of the gradients [..., P] matter, given the parameters' and the quantities' [...] sizes."""
    return np.asarray(~(np.abs(gradients) * size <= NO_EFFECT * magnitude[..., None]))


@dataclass(eq=False)
class Wald:
    """The linear model at an optimum, as `linearising.py` finds it. Gradients are by the parameters' values."""

    objective: Objective
    parameters: Floats  # [P]
    point: Point
    jacobian: Floats  # [rows, P] weighted
    pinned: Flags  # [P] whether its bound holds a parameter. The others' errors are those with it held there.
    directions: Directions  # among the parameters that have an effect and are not pinned
    all_directions: Directions  # with the pinned ones too
    residual_freedom: Floats  # each measurement's share [R] of the residual degrees of freedom
    pools: list[Ints]  # the sets of measurements whose noise has a scale that the data give
    pool_counts: Floats  # of their measurements that are not censored
    pool_freedom: Floats
    available: bool  # whether every pool has the freedom to estimate its scale
    scale: Floats  # [R] of each measurement's noise. An estimated one is corrected for its degrees of freedom.

    @property
    def problem(self) -> Problem:
        return self.objective.problem

    @cached_property
    def has_estimated_sd(self) -> Flags:
        """Which measurements [R] are in a pool."""
        is_pooled = np.zeros(len(self.scale), dtype=bool)
        for rows in self.pools:
            is_pooled[rows] = True
        return is_pooled

    @cached_property
    def subjects(self) -> SubjectScatter | None:
        """The scatter between pooled subjects, if there are several and some were measured more than once."""
        data = self.problem.data
        noise = self.problem.noise
        if not self.available or not 1 < len(set(data.subject.tolist())) < len(data):
            return None
        slopes = noise.slopes(self.point.score)
        by_formula = np.flatnonzero(noise.by_formula)  # These measurements have a second row, for their SD.
        gradient = np.append(slopes.by_value * self.point.score.scale / self.scale, slopes.by_scale[by_formula])
        weight: Floats = np.sqrt(np.append(slopes.value_information, slopes.scale_information[by_formula]))
        residuals = np.zeros(len(self.jacobian))
        np.divide(-gradient, weight, out=residuals[: len(weight)], where=weight != 0)
        subject = np.append(data.subject, data.subject[by_formula])
        informative = np.append(self.residual_freedom > 0, np.zeros(len(by_formula), dtype=bool))
        return SubjectScatter(self.all_directions.rows, residuals, subject, informative)

    def se(self, gradients: Floats, magnitude: Floats) -> Floats:
        """Return the standard errors of quantities of this size with these gradients [..., P].

        They are those for independent measurements, and NaN where the data leave a quantity undetermined.
        """
        size = np.maximum(np.abs(self.parameters), self.problem.space.unit)
        effective = has_effect(gradients, size, magnitude)
        gradients = np.where(effective.any(axis=-1, keepdims=True), gradients, 0)
        only_pinned = gradients.ndim == 1 and not (effective & ~self.pinned).any()
        directions = self.all_directions if only_pinned else self.directions
        undetermined = directions.leaks(gradients) | effective[..., ~self.all_directions.live].any(axis=-1)
        errors = np.linalg.norm(directions.loadings(gradients), axis=-1)
        return np.where(undetermined | (not self.available), np.nan, errors)

    @cached_property
    def parameter_se(self) -> Floats:
        """The standard errors [P] of the parameters themselves."""
        gradients = np.eye(len(self.parameters))
        errors = self.se(gradients, np.zeros(len(gradients)))
        for place in np.flatnonzero(self.pinned):
            errors[place] = self.se(gradients[place], np.array(0.0))
        return errors

    def loadings(self, gradients: Floats) -> Floats:
        """Return the errors [..., rank] of quantities with these gradients [..., P], along independent directions."""
        return self.all_directions.loadings(gradients)

    def _unit_loadings(self, gradients: Floats) -> Floats:
        """Return the loadings [..., rank] scaled to length 1. A quantity without any gets equal ones."""
        with np.errstate(all="ignore"):
            loadings = self.loadings(gradients)
            loadings /= np.linalg.norm(loadings, axis=-1, keepdims=True)
        equal = max(loadings.shape[-1], 1) ** -0.5
        return np.where(np.isfinite(loadings).all(axis=-1, keepdims=True), loadings, equal)

    def shares(self, gradient: Floats) -> Floats:
        """Return the share of a quantity's variance that is due to each row of `jacobian`."""
        return np.asarray(np.square(self.all_directions.rows @ self._unit_loadings(gradient)))

    @cached_property
    def _has_one_sd(self) -> bool:
        """Whether all that the estimates rest on is independent measurements that share one estimated SD."""
        has_one_pool = [len(rows) for rows in self.pools] == [len(self.jacobian)]
        return has_one_pool and self.available and self.subjects is None and self.all_directions.rows.size > 0

    def freedom(self, gradients: Floats) -> Freedom:
        """Return the degrees of freedom of the quantities with these gradients [N, P].

        With several SDs, each counts by its share of a quantity's variance, as in Satterthwaite (1946). That
        they also weigh the measurements against each other adds variance (Meier, 1953). The amount that is added here
        gives the likelihood ratio its right mean.
        """
        if self._has_one_sd:  # Every share is 1, which leaves the textbook's degrees of freedom.
            ones = np.ones(len(gradients))
            degrees = max(self.pool_freedom[0], 1.0) * ones
            return Freedom(self.pool_counts[0] * ones, degrees, ones, degrees, ones, degrees)
        loadings = self._unit_loadings(gradients)
        count = np.full(len(gradients), KNOWN)
        residual = count
        variance_ratio = np.ones(len(gradients))
        if self.available and self.pools:
            bases = [self.all_directions.rows[rows] for rows in self.pools]
            shares = np.column_stack([(loadings @ (basis.T @ basis) * loadings).sum(axis=1) for basis in bases])
            count = 1 / np.maximum((shares**2 / self.pool_counts).sum(axis=1), 1 / KNOWN)
            used_by_others = (shares * (self.pool_counts - self.pool_freedom - shares) / self.pool_counts).sum(axis=1)
            residual = np.maximum(count * (1 - used_by_others) - 1, 1.0)
            variance_ratio += 2 * (shares * (1 - shares) / self.pool_counts).sum(axis=1)
            variance_ratio += self._bias_of_noise_parameters(loadings)
        freedom = Freedom(count, residual, variance_ratio, residual, variance_ratio, residual)
        return freedom if self.subjects is None else self.subjects.allowed_for(freedom, loadings)

    def _bias_of_noise_parameters(self, loadings: Floats) -> Floats:
        """Return what the likelihood ratio's mean gains for quantities that rest on the SDs' own formulas.

        A fit absorbs part of each residual, by its leverage, and so makes such parameters too small. This is the
        leading part of Bartlett's (1937) correction.
        """
        by_formula = np.flatnonzero(self.problem.noise.by_formula)
        basis = self.all_directions.rows
        leverage = self.all_directions.leverage[by_formula]
        sd_basis = basis[len(self.problem.data) :][: len(by_formula)]
        bias = loadings @ (leverage @ sd_basis) / np.sqrt(2)
        return np.asarray(bias**2 + (loadings @ (sd_basis.T * leverage @ sd_basis) * loadings).sum(axis=1))

    @cached_property
    def tolerance(self) -> float:
        """The solver's loosest tolerance whose error stays far below the noise, which is tiny for exact data."""
        exact = self.point.score
        values = self.parameters[self.problem.model.searched]
        weight = np.sqrt(self.problem.noise.slopes(exact).value_information)
        for rtol in TOLERANCES:
            with suppress(SolverError):
                error = self.objective.predicted(values, rtol) - exact.predicted
                if np.linalg.norm(weight * error) < SOLVER_SHARE:
                    return rtol
        return EXACT

    @property
    def fitted(self) -> float:
        """The effective number of parameters, which smoothing and priors lower."""
        return float(self.all_directions.leverage[: len(self.problem.data)].sum())

    @property
    def null(self) -> Floats:
        """The directions [P, N] along which the fit stays the same, among parameters that each have an effect."""
        directions = self.all_directions
        null = np.zeros((len(self.parameters), directions.null.shape[1]))
        null[directions.live] = directions.null / directions.norms[:, None]
        return null
