"""What a fit minimises, as a function of the searched coordinates: the negative log-likelihood, plus any priors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnbio.ode.formulas import SolverError
from pinnbio.ode.integrate import TOLERANCE
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.noise import Pool, Score
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats


@dataclass(frozen=True)
class Point:
    q: Floats
    value: float
    score: Score
    gradient: Floats  # [K]
    root: Floats  # [rows, K] of the curvature. The measurements' rows come first, and the priors' last.

    def pulled(self, gaps: Floats, slopes: Floats) -> "Point":
        """With further residuals, and their derivatives [rows, K]."""
        root = np.vstack([self.root, slopes])
        return Point(self.q, self.value + float(gaps @ gaps) / 2, self.score, self.gradient + gaps @ slopes, root)


def _finite(values: Floats) -> Floats:
    if not (np.abs(values) < 1e100).all():
        raise SolverError("an observable divides by 0, or takes the logarithm of 0 or less, at a measured time")
    return values


class Objective:
    """Every method raises `SolverError` where the model has no finite value."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.space, self.noise = problem, problem.searched, problem.noise
        model, data = problem.model, problem.data
        self.sampler = Sampler(problem, model.search, *data.places, searching=True)
        self._varying = np.flatnonzero(self.noise.by_formula)
        self._sd_outputs = np.array([model.sd_output[observable] for observable in data.observable[self._varying]], int)
        self.scales = self._pure_scales()

    def _pure_scales(self) -> dict[int, Pool]:
        """The coordinates of parameters that are nothing but a factor on some SDs. They need no search."""
        model, data, scales = self.problem.model, self.problem.data, {}
        search = model.search
        formulas = {observable: search.outputs[place] for observable, place in model.sd_output.items()}
        others = search.upstream([*search.states, *search.outputs[: len(model.observables)]])
        binding = model.binding(search, data.conditions) if formulas else np.empty((0, 0), int)
        for slot, symbol in enumerate(search.parameters):
            users = [observable for observable, formula in formulas.items() if formula.has(symbol)]
            kinds = {
                list(model.spec.observables.values())[observable].noise.removeprefix("log") for observable in users
            }
            if symbol in others or len(kinds) != 1 or not all((formulas[one] / symbol).is_number for one in users):
                continue
            for k in np.unique(binding[:, slot]).tolist():
                rows = np.flatnonzero(np.isin(data.observable, users) & (binding[:, slot] == k))
                if len(rows) and k not in self.problem.priors.stated and not self.space.signed[k]:
                    scales[k] = self.noise.pool(rows)
        return scales

    def _formulas(self, outputs: Floats) -> Floats | None:
        if not len(self._varying):
            return None
        sd = np.full(len(self.problem.data), np.nan)
        sd[self._varying] = outputs[self._varying, self._sd_outputs]
        return sd

    def _best_scales(self, q: Floats, predicted: Floats, sd: Floats | None, held: Sequence[int]) -> Floats:
        """The coordinates with each pure scale at its best value, to which `sd` is changed too."""
        q, (low, high) = q.copy(), self.space.bounds
        for k, pool in self.scales.items():
            if sd is not None and k not in held:
                factor = self.noise.best_scale(pool, self.noise.transformed(predicted), sd[pool.rows])
                best = min(max(q[k] + np.log(factor), low[k]), high[k])
                sd[pool.rows] *= np.exp(best - q[k])
                q[k] = best
        return q

    def score(self, p: Floats, rtol: float = TOLERANCE) -> Score:
        """At the searched parameters' values, just as they are."""
        outputs = self.sampler.values(p, rtol)
        return self.noise.score(_finite(self.problem.data.pick(outputs)), self._formulas(outputs))

    def value(self, q: Floats, rtol: float) -> float:
        """Without derivatives, at the best scales, and infinite where the model fails."""
        try:
            outputs = self.sampler.values(self.space.values(q), rtol)
            predicted, sd = _finite(self.problem.data.pick(outputs)), self._formulas(outputs)
        except SolverError:
            return np.inf
        with np.errstate(all="ignore"):
            self._best_scales(q, predicted, sd, ())
        return self.noise.score(predicted, sd).nll + (self.problem.priors.at(q)[0] if self.problem.priors else 0)

    def at(
        self, q: Floats, rtol: float = TOLERANCE, rough: bool = False, held: Sequence[int] = (), expected: bool = False
    ) -> Point:
        """`rough` and `expected` are as in `Noise`. The coordinates `held` stay, even if they are pure scales."""
        data, sampler, p = self.problem.data, self.sampler, self.space.values(q)
        outputs, derivatives = sampler.linearise(p, self.space.slope(p), rtol)
        predicted, jacobian = _finite(data.pick(outputs)), sampler.by_parameter(_finite(data.pick(derivatives)), len(q))
        with np.errstate(all="ignore"):
            if rough:
                (score, slopes), sd = self.noise.rough(predicted), None
            else:
                given = self._formulas(outputs)
                q = self._best_scales(q, predicted, sd := None if given is None else given.copy(), held)
                score = self.noise.score(predicted, sd)
                slopes = self.noise.slopes(score, expected)
            value, gradient, root = score.nll, slopes.gradient @ jacobian, jacobian * slopes.root[:, None]
            if sd is not None and given is not None:
                by_sd = np.zeros((len(data), derivatives.shape[-1]))
                by_sd[self._varying] = derivatives[self._varying, self._sd_outputs] / given[self._varying, None]
                by_sd = sampler.by_parameter(by_sd, len(q))
                gradient = gradient + slopes.by_scale @ by_sd
                root = np.vstack([root, (by_sd * slopes.scale_root[:, None])[self._varying]])
        if self.problem.priors:
            penalty, pull, stiffness = self.problem.priors.at(q)
            value, gradient, root = value + penalty, gradient + pull, np.vstack([root, stiffness])
        if not (np.isfinite(value) and np.isfinite(gradient).all() and np.abs(root).max(initial=0) < 1e150):
            raise SolverError("the likelihood is not finite, as when an sd_formula gives 0 or less")
        return Point(q, value, score, gradient, root)
