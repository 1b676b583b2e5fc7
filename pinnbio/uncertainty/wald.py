"""Linear error propagation from the sensitivities at an optimum (Wald's method)."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.objective import Objective
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints
from pinnbio.uncertainty.freedom import KNOWN, Freedom
from pinnbio.uncertainty.subjects import SubjectScatter

NO_EFFECT = 1e-7  # a relative change in an output that is the solver's error, not a parameter's doing
SINGULAR = 1e-7  # a singular value of the normalised Jacobian, relative to the largest, that counts as 0
LEAKAGE = 1e-4  # the share of a gradient in undetermined directions that makes its quantity undetermined
NEGLIGIBLE = 0.01  # of a standard error, or of a parameter's size: a gap to a bound that changes nothing
LEAST_FREEDOM = 0.5  # residual degrees of freedom, below which an SD cannot be estimated
EXACT = 1e-11  # the solver's tightest tolerance
TOLERANCES = (1e-6, 1e-7, 1e-8, 1e-9, 1e-10)
SOLVER_SHARE = 2e-3  # of an SD: a solver's error that moves a confidence limit by a thousandth of its distance


class Directions:
    """The directions among the `live` parameters, split into determined and undetermined ones."""

    def __init__(self, jacobian: Floats, live: Flags) -> None:
        self.live = live
        columns = jacobian[:, live]
        self.norms = np.linalg.norm(columns, axis=0)
        left, singular, right = np.linalg.svd(columns / self.norms, full_matrices=len(columns) < len(self.norms))
        rank = int((singular > SINGULAR * singular.max(initial=0)).sum())
        self.rows = left[:, :rank]  # an orthonormal basis of the Jacobian's columns
        self.null = right[rank:].T
        self._covariance_factor = right[:rank].T / singular[:rank]

    def loadings(self, gradients: Floats) -> Floats:
        """Return the errors [..., rank] of quantities with these gradients [..., P], along independent directions."""
        return np.asarray(gradients[..., self.live] / self.norms @ self._covariance_factor)

    def leaks(self, gradients: Floats) -> Flags:
        """Return which of the quantities change along an undetermined direction."""
        if not self.null.size:
            return np.zeros(gradients.shape[:-1], dtype=bool)
        normalised = gradients[..., self.live] / self.norms
        undetermined = np.linalg.norm(normalised @ self.null, axis=-1)
        return np.asarray(undetermined > LEAKAGE * np.linalg.norm(normalised, axis=-1))


class Wald:
    """The linear model at `parameters` [P], which must be an optimum. Gradients are by the parameters' values.

    A parameter that its bound holds is `pinned`, and the others' errors are those with it held there.
    """

    def __init__(self, problem: Problem, parameters: Floats) -> None:
        self.problem = problem
        self.parameters = parameters
        self.objective = Objective(problem)
        self.point = self.objective.at(problem.coordinates(parameters), EXACT, expected=True)
        self._size = np.maximum(np.abs(parameters), problem.space.unit)

        searched = problem.model.searched
        self.jacobian = np.zeros((len(self.point.jacobian_factor), len(parameters)))  # the weighted Jacobian [rows, P]
        self.jacobian[:, searched] = self.point.jacobian_factor / problem.space.slope(parameters)[searched]
        self._live = self._have_an_effect()
        self.pinned = self._live & self._held_by_bounds()
        self.directions = Directions(self.jacobian, self._live & ~self.pinned)

        self.pools = self._estimated_pools()
        self.residual_freedom = (
            self._freedom_of_rows()
        )  # each measurement's share [R] of the residual degrees of freedom
        self._counts = np.array([(~problem.noise.censored[rows]).sum() for rows in self.pools])
        self.pool_freedom = np.array(
            [self.residual_freedom[rows].sum() for rows in self.pools]
        )  # those degrees, for each pool
        self.available = bool((self.pool_freedom > LEAST_FREEDOM).all())
        self.scale = self.point.score.scale.copy()  # of each measurement's noise
        if self.available and self.pools:
            self._remove_bias_of_scales()
        self._all_directions = Directions(self.jacobian, self._live) if self.pinned.any() else self.directions

    def _have_an_effect(self) -> Flags:
        """Return which parameters [P] change the fit by more than the solver's error."""
        data = self.problem.data
        noise = self.problem.noise
        score = self.point.score
        largest = np.zeros(len(self.problem.model.observables))
        np.maximum.at(largest, data.observable, np.abs(data.value))
        sd = noise.sd(noise.transformed(score.predicted), score.scale)
        magnitude = np.zeros(len(self.jacobian))
        magnitude[: len(data)] = np.where(noise.logged, 1, largest[data.observable]) / sd
        return np.asarray(self._effective(self.jacobian, magnitude).any(axis=0))

    def _effective(self, gradients: Floats, magnitude: Floats) -> Flags:
        """Return which entries of the gradients [..., P] matter to quantities of this magnitude [...]."""
        return np.asarray(~(np.abs(gradients) * self._size <= NO_EFFECT * magnitude[..., None]))

    def _held_by_bounds(self) -> Flags:
        """Return which parameters [P] the data push against a bound, and are at it or too near it to matter."""
        space = self.problem.space
        values = self.parameters
        gradient = np.zeros(len(values))
        gradient[self.problem.model.searched] = self.point.gradient
        gradient /= space.slope(values)
        precision = np.linalg.norm(self.jacobian, axis=0)
        gap = np.abs(values - np.where(gradient > 0, space.low, space.high))
        size = np.where(space.low <= 0, self._size, np.abs(values))
        with np.errstate(all="ignore"):
            near = (gap * precision < NEGLIGIBLE) & (gap < NEGLIGIBLE * size)
        pushed = np.abs(gradient) > NEGLIGIBLE * precision
        return np.asarray(near & pushed & self.problem.model.named)

    def _estimated_pools(self) -> list[Ints]:
        """Return the sets of measurements whose noise has a scale that the data give."""
        model = self.problem.model
        pools = [pool.rows for pool in (*self.problem.noise.pools, *self.objective.scales.values())]
        fitted = [observable for observable, output in model.sd_output.items() if self._has_own_parameter(output)]
        if not fitted:
            return pools
        remaining = np.isin(self.problem.data.observable, fitted)
        for rows in pools:
            remaining[rows] = False
        if remaining.any():
            pools.append(np.flatnonzero(remaining))
        return pools

    def _has_own_parameter(self, output: int) -> bool:
        """Return whether an SD's formula has a parameter that no observable has."""
        search = self.problem.model.search
        observables = search.outputs[: len(self.problem.model.observables)]
        own = search.outputs[output].free_symbols & set(search.parameters)
        return bool(own - search.upstream(observables))

    def _freedom_of_rows(self) -> Floats:
        """Return 1 less each measurement's leverage. One that is censored, or 1 by definition, adds no freedom."""
        problem = self.problem
        freedom = 1 - np.square(self.directions.rows[: len(problem.data)]).sum(axis=1)
        freedom[problem.noise.censored] = 0
        for place, observable in enumerate(problem.model.spec.observables.values()):
            if observable.normalised:
                freedom[problem.controls(place) & (problem.data.value == 1)] -= 1
        return np.asarray(freedom)

    def _remove_bias_of_scales(self) -> None:
        """Divide each sum of squares by its degrees of freedom, where the most likely scale divides by its count."""
        for rows, factor in zip(self.pools, np.sqrt(self._counts / self.pool_freedom), strict=True):
            self.jacobian[rows] /= factor
            self.scale[rows] *= factor
        self.directions = Directions(self.jacobian, self._live & ~self.pinned)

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
        return SubjectScatter(self._all_directions.rows, residuals, subject, informative)

    def se(self, gradients: Floats, magnitude: Floats) -> Floats:
        """Return the standard errors of quantities of this size with these gradients [..., P].

        They are those for independent measurements, and NaN where the data leave a quantity undetermined.
        """
        effective = self._effective(gradients, magnitude)
        gradients = np.where(effective.any(axis=-1, keepdims=True), gradients, 0)
        only_pinned = gradients.ndim == 1 and not (effective & ~self.pinned).any()
        directions = self._all_directions if only_pinned else self.directions
        undetermined = directions.leaks(gradients) | effective[..., ~self._live].any(axis=-1)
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
        return self._all_directions.loadings(gradients)

    def _unit_loadings(self, gradients: Floats) -> Floats:
        """Return the loadings [..., rank] scaled to length 1. A quantity without any gets equal ones."""
        with np.errstate(all="ignore"):
            loadings = self.loadings(gradients)
            loadings /= np.linalg.norm(loadings, axis=-1, keepdims=True)
        equal = max(loadings.shape[-1], 1) ** -0.5
        return np.where(np.isfinite(loadings).all(axis=-1, keepdims=True), loadings, equal)

    def shares(self, gradient: Floats) -> Floats:
        """Return the share of a quantity's variance that is due to each row of `jacobian`."""
        return np.asarray(np.square(self._all_directions.rows @ self._unit_loadings(gradient)))

    @cached_property
    def _has_one_sd(self) -> bool:
        """Whether all that the estimates rest on is independent measurements that share one estimated SD."""
        has_one_pool = [len(rows) for rows in self.pools] == [len(self.jacobian)]
        return has_one_pool and self.available and self.subjects is None and self._all_directions.rows.size > 0

    def freedom(self, gradients: Floats) -> Freedom:
        """Return the degrees of freedom of the quantities with these gradients [N, P].

        With several SDs, each counts by its share of a quantity's variance, as in Satterthwaite (1946). That
        they also weigh the measurements against each other adds variance (Meier, 1953). The amount that is added here
        gives the likelihood ratio its right mean.
        """
        if self._has_one_sd:  # Every share is 1, which leaves the textbook's degrees of freedom.
            ones = np.ones(len(gradients))
            degrees = max(self.pool_freedom[0], 1.0) * ones
            return Freedom(self._counts[0] * ones, degrees, ones, degrees, ones, degrees)
        loadings = self._unit_loadings(gradients)
        count = np.full(len(gradients), KNOWN)
        residual = count
        variance_ratio = np.ones(len(gradients))
        if self.available and self.pools:
            bases = [self._all_directions.rows[rows] for rows in self.pools]
            shares = np.column_stack([(loadings @ (basis.T @ basis) * loadings).sum(axis=1) for basis in bases])
            count = 1 / np.maximum((shares**2 / self._counts).sum(axis=1), 1 / KNOWN)
            used_by_others = (shares * (self._counts - self.pool_freedom - shares) / self._counts).sum(axis=1)
            residual = np.maximum(count * (1 - used_by_others) - 1, 1.0)
            variance_ratio += 2 * (shares * (1 - shares) / self._counts).sum(axis=1)
            variance_ratio += self._bias_of_noise_parameters(loadings)
        freedom = Freedom(count, residual, variance_ratio, residual, variance_ratio, residual)
        return freedom if self.subjects is None else self.subjects.allowed_for(freedom, loadings)

    def _bias_of_noise_parameters(self, loadings: Floats) -> Floats:
        """Return what the likelihood ratio's mean gains for quantities that rest on the SDs' own formulas.

        A fit absorbs part of each residual, by its leverage, and so makes such parameters too small. This is the
        leading part of Bartlett's (1937) correction.
        """
        by_formula = np.flatnonzero(self.problem.noise.by_formula)
        basis = self._all_directions.rows
        leverage = np.square(basis[by_formula]).sum(axis=1)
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
        return float(np.square(self._all_directions.rows[: len(self.problem.data)]).sum())

    @property
    def null(self) -> Floats:
        """The directions [P, N] along which the fit stays the same, among parameters that each have an effect."""
        directions = self._all_directions
        null = np.zeros((len(self.parameters), directions.null.shape[1]))
        null[directions.live] = directions.null / directions.norms[:, None]
        return null
