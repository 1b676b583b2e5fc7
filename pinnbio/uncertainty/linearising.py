"""Finding the linear model at an optimum, for many groups at once."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import chain

import numpy as np

from pinnbio.model.model import Model
from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.descent import evaluate
from pinnbio.optimize.objective import Objective, Point
from pinnbio.problem.problem import Problem
from pinnbio.problem.stack import Stack, shape_of, stack_of
from pinnbio.shapes import Flags, Floats, Ints, in_batches
from pinnbio.uncertainty.directions import Directions, directions_of
from pinnbio.uncertainty.wald import EXACT, Wald, has_effect

NEGLIGIBLE = 0.01  # of a standard error, or of a parameter's size: a gap to a bound that changes nothing
LEAST_FREEDOM = 0.5  # residual degrees of freedom, below which an SD cannot be estimated

Optimum = tuple[Problem, Floats]  # with its parameters [P]


def _with_fitted_sd(model: Model) -> list[int]:
    """Return the observables whose SD is a formula with a parameter that no observable has."""
    if not model.sd_output:
        return []
    search = model.search
    own_parameters = set(search.parameters) - search.upstream(search.outputs[: len(model.observables)])
    return [place for place, output in model.sd_output.items() if search.outputs[output].free_symbols & own_parameters]


def _estimated_pools(objective: Objective, with_fitted_sd: list[int]) -> list[Ints]:
    """Return the sets of measurements whose noise has a scale that the data give."""
    pools = [pool.rows for pool in (*objective.problem.noise.pools, *objective.scales.values())]
    if not with_fitted_sd:
        return pools
    remaining = np.isin(objective.problem.data.observable, with_fitted_sd)
    for rows in pools:
        remaining[rows] = False
    if remaining.any():
        pools.append(np.flatnonzero(remaining))
    return pools


class _Pools:
    """The pools of all groups of a stack, numbered through, with their counts and their degrees of freedom."""

    def __init__(self, stack: Stack, objectives: Sequence[Objective], freedom: Floats) -> None:
        with_fitted_sd = _with_fitted_sd(stack.model)
        self.of_group = [_estimated_pools(objective, with_fitted_sd) for objective in objectives]
        every = list(chain.from_iterable(self.of_group))
        self.group = np.arange(len(objectives)).repeat([len(own) for own in self.of_group])  # of each pool
        self.pool = np.arange(len(every)).repeat([len(rows) for rows in every])  # of each pooled measurement
        self.rows = (self.group[self.pool], np.concatenate([np.empty(0, dtype=np.intp), *every]))  # into [G, R]
        self.counts = np.bincount(self.pool, ~stack.noise.censored[self.rows]).astype(float)
        self.freedom = np.bincount(self.pool, freedom[self.rows]).astype(float)
        self.is_available = np.ones(len(objectives), dtype=bool)  # whether each group can estimate all its SDs
        self.is_available[self.group[~(self.freedom > LEAST_FREEDOM)]] = False

    def bias(self, shape: tuple[int, ...]) -> Floats:
        """Return the factors [G, rows] that divide each sum of squares by its degrees of freedom, and not its count."""
        ratio = np.ones(len(self.group))
        np.divide(self.counts, self.freedom, out=ratio, where=self.is_available[self.group])
        factors = np.ones(shape)
        factors[self.rows] = np.sqrt(ratio)[self.pool]
        return factors


class _LinearModels:
    """The arrays of a stack's linear models."""

    def __init__(self, objectives: Sequence[Objective], optima: Sequence[Floats], points: Sequence[Point]) -> None:
        self._objectives = objectives
        self._optima = optima
        self._points = points
        self._stack = Stack([objective.problem for objective in objectives])
        self._score = stack_of([point.score for point in points])
        self._values = np.array(optima)
        self._size = np.maximum(np.abs(self._values), self._stack.space.unit)
        self._jacobian = self._by_values(np.array([point.jacobian_factor for point in points]))

    def _by_values(self, derivatives: Floats) -> Floats:
        """Turn derivatives [G, rows, K] by the searched coordinates into those [G, rows, P] by all the values."""
        spread_out = np.zeros((*derivatives.shape[:2], self._values.shape[1]))
        spread_out[..., self._stack.model.searched] = derivatives
        return np.asarray(spread_out / self._stack.space.slope(self._values)[:, None])

    def _have_an_effect(self) -> Flags:
        """Return which parameters [G, P] change the fit by more than the solver's error."""
        noise = self._stack.noise
        sd = noise.sd(noise.transformed(self._score.predicted), self._score.scale)
        magnitude = np.zeros(self._jacobian.shape[:2])
        magnitude[:, : sd.shape[1]] = noise.sizes / sd
        return np.asarray(has_effect(self._jacobian, self._size[:, None], magnitude).any(axis=1))

    def _held_by_bounds(self) -> Flags:
        """Return which parameters [G, P] the data push against a bound, and are at it or too near it to matter."""
        space = self._stack.space
        values = self._values
        gradient = self._by_values(np.array([point.gradient for point in self._points])[:, None])[:, 0]
        precision = np.linalg.norm(self._jacobian, axis=1)
        gap = np.abs(values - np.where(gradient > 0, space.low, space.high))
        size = np.where(space.low <= 0, self._size, np.abs(values))
        with np.errstate(all="ignore"):
            near = (gap * precision < NEGLIGIBLE) & (gap < NEGLIGIBLE * size)
        pushed = np.abs(gradient) > NEGLIGIBLE * precision
        return np.asarray(near & pushed & self._stack.model.named)

    def _freedom_of_rows(self, directions: Sequence[Directions]) -> Floats:
        """Return 1 less each measurement's leverage [G, R]. One that is censored, or 1 by definition, adds none."""
        stack = self._stack
        leverage = np.array([own.leverage for own in directions])[:, : stack.data.value.shape[1]]
        freedom = np.where(stack.noise.censored, 0, 1 - leverage)
        for place, observable in enumerate(stack.model.spec.observables.values()):
            if observable.normalised:
                controls = np.array([problem.controls(place) for problem in stack.problems])
                freedom[controls & (stack.data.value == 1)] -= 1
        return freedom

    def walds(self) -> list[Wald]:
        live = self._have_an_effect()
        pinned = live & self._held_by_bounds()
        freedom = self._freedom_of_rows(directions_of(self._jacobian, live & ~pinned))
        pools = _Pools(self._stack, self._objectives, freedom)
        bias = pools.bias(self._jacobian.shape[:2])
        jacobian = self._jacobian / bias[..., None]
        scale = self._score.scale * bias[:, : freedom.shape[1]]
        directions = directions_of(jacobian, live & ~pinned)
        at_bounds = np.flatnonzero(pinned.any(axis=1))
        unpinned = dict(zip(at_bounds.tolist(), directions_of(jacobian[at_bounds], live[at_bounds]), strict=True))

        walds = []
        first_pool = 0
        for g, own_pools in enumerate(pools.of_group):
            own = slice(first_pool, first_pool + len(own_pools))
            first_pool = own.stop
            wald = Wald(
                objective=self._objectives[g],
                parameters=self._optima[g],
                point=self._points[g],
                jacobian=jacobian[g],
                pinned=pinned[g],
                directions=directions[g],
                all_directions=unpinned.get(g, directions[g]),
                residual_freedom=freedom[g],
                pools=own_pools,
                pool_counts=pools.counts[own],
                pool_freedom=pools.freedom[own],
                available=bool(pools.is_available[g]),
                scale=scale[g],
            )
            walds.append(wald)
        return walds


def _walds_of_stack(optima: Sequence[Optimum], rtol: float) -> list[Wald | SolverError]:
    problems = [problem for problem, _ in optima]
    parameters = [values for _, values in optima]
    objectives = [Objective(problem) for problem in problems]
    searched = problems[0].model.searched
    q = stack_of([problem.searched for problem in problems]).coordinates(np.array(parameters)[:, searched])
    factor = np.zeros((len(q), objectives[0].terms, len(searched)))
    owner = np.arange(len(q))
    fits = evaluate(objectives, q, rtol, owner=owner, expected=True, keep_predictions=True, jacobian_factor=factor)

    found: dict[int, Wald | SolverError] = {}
    for g in np.flatnonzero(fits.value == np.inf).tolist():
        found[g] = objectives[g].sampler.error(fits.failure[g])
    solved = [g for g in range(len(q)) if g not in found]
    if solved:
        points = [objectives[g].point_of(fits, g, factor[g]) for g in solved]
        models = _LinearModels([objectives[g] for g in solved], [parameters[g] for g in solved], points)
        found.update(zip(solved, models.walds(), strict=True))
    return [found[g] for g in range(len(q))]


def _shape(optimum: Optimum) -> Hashable:
    problem, _ = optimum
    return shape_of(problem), Objective(problem).terms


def walds_at(optima: Sequence[Optimum], rtol: float = EXACT) -> list[Wald | SolverError]:
    """Return the linear model at each optimum, or why the solver fails there."""
    return in_batches(partial(_walds_of_stack, rtol=rtol), optima, key=_shape)


def wald_at(problem: Problem, parameters: Floats) -> Wald:
    """Return the linear model at one optimum [P], or raise `SolverError`."""
    (wald,) = walds_at([(problem, parameters)])
    if isinstance(wald, SolverError):
        raise wald
    return wald
