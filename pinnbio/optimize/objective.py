"""What a fit minimises, as a function of the searched coordinates: the negative log-likelihood, plus any priors."""

from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from pinnbio.model.distributions import Distribution
from pinnbio.model.equations import Equations
from pinnbio.ode.kernels.status import OUTPUT_NOT_FINITE
from pinnbio.ode.sampler import TOLERANCE, Sampler
from pinnbio.ode.system import system_of
from pinnbio.optimize.descent import Fits, Precision, descend, evaluate
from pinnbio.optimize.kernels.structs import NONE, Fit, Prior
from pinnbio.problem.families import FAMILIES
from pinnbio.problem.laws import laws_struct
from pinnbio.problem.noise import Pool, Score, pools_struct
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints

NO_PRIOR = Prior()


@dataclass(frozen=True)
class Point:
    q: Floats
    value: float
    score: Score
    gradient: Floats  # [K]
    # [rows, K], whose square is the curvature. The measurements' rows come first, then those of the SDs that are
    # formulas, and last those of the priors.
    jacobian_factor: Floats


@lru_cache(maxsize=128)
def _scale_slots(
    search: Equations, sd_outputs: tuple[tuple[int, int, int], ...], observables: int
) -> dict[int, list[int]]:
    """Return the slots of parameters that are nothing but a factor on some SDs, each with those SDs' observables.

    Each of the `sd_outputs` is an observable, the place of its SD among the outputs, and its family of noise.
    """
    with_priors = search.outputs[observables + len(sd_outputs) :]
    others = search.upstream([*search.states, *search.outputs[:observables], *with_priors])
    slots = {}
    for slot, symbol in enumerate(search.parameters):
        users = [user for user in sd_outputs if search.outputs[user[1]].has(symbol)]
        is_factor = all((search.outputs[place] / symbol).is_number for _, place, _ in users)
        if symbol not in others and is_factor and len({family for _, _, family in users}) == 1:
            slots[slot] = [observable for observable, _, _ in users]
    return slots


def _pure_scales(problem: Problem, sampler: Sampler) -> dict[int, Pool]:
    """Return the coordinates that are nothing but a factor on the SDs of some measurements. They need no search."""
    model = problem.model
    data = problem.data
    if not model.sd_output:
        return {}
    families = [FAMILIES[one.noise].code for one in model.spec.observables.values()]
    sd_outputs = tuple((observable, place, families[observable]) for observable, place in model.sd_output.items())
    scales = {}
    for slot, users in _scale_slots(model.search, sd_outputs, len(model.observables)).items():
        coordinate = np.where(np.isin(data.observable, users), sampler.binding[: len(data), slot], NONE)
        for k in sorted(set(coordinate.tolist()) - {NONE}):
            if k not in problem.priors.coordinates and not problem.searched.signed[k]:
                scales[k] = problem.noise.pool(np.flatnonzero(coordinate == k))
    return scales


def sd_outputs_of(problem: Problem) -> Ints:
    """Return for each measurement [R] the output that is the formula of its SD, or NONE."""
    model = problem.model
    by_observable = np.array([model.sd_output.get(one, NONE) for one in range(len(model.observables))])
    return np.asarray(by_observable[problem.data.observable])


def _prior_struct(problem: Problem, sampler: Sampler) -> Prior:
    priors = problem.priors
    if not priors:
        return NO_PRIOR
    definitions = priors.definitions.values()
    # A definition is the same at every sample of its experiment.
    rows = [(problem.data.conditions == derived.conditions).all(axis=1).argmax() for derived in definitions]
    is_per_log = [isinstance(law, Distribution) and law.logged and not law.per_unit for law in priors.laws]
    smoothing = np.vstack([np.empty((0, len(problem.model.searched))), *priors.smoothing.values()])
    return Prior(
        laws=laws_struct(priors.laws),
        count=len(priors.laws),
        is_per_log=np.array(is_per_log, dtype=np.int64),
        centre=np.array([law.centre for law in priors.laws], dtype=float),
        parameter_count=len(priors.coordinates),
        coordinate=np.array(priors.coordinates, dtype=np.int64),
        sample=sampler.sample[rows].astype(np.int64),
        output=np.array([problem.model.prior_output[derived.name] for derived in definitions], dtype=np.int64),
        smoothing_count=len(smoothing),
        smoothing=np.ascontiguousarray(smoothing),
    )


class _Compiled:
    """A problem as the kernels take it. It does not refer to the problem, and so ends with it."""

    def __init__(self, problem: Problem) -> None:
        model = problem.model
        data = problem.data
        space = problem.searched
        self.sampler = Sampler(problem, model.search, *data.places)
        self.scales = _pure_scales(problem, self.sampler)
        earlier_sample = np.full(len(data), NONE)
        earlier_sample[~np.isnan(data.since)] = self.sampler.sample[len(data) :]
        self.sd_output = sd_outputs_of(problem)
        self.terms = len(data) + int(problem.noise.by_formula.sum()) + len(problem.priors)
        self.struct = Fit(
            system=system_of(model.search, sensitivities=True).struct,
            schedule=self.sampler.schedule,
            coordinates=len(model.searched),
            unit=space.unit,
            is_signed=space.signed.astype(np.int64),
            least_value=space.low,
            most_value=space.high,
            data=problem.noise.struct,
            sample=self.sampler.sample,
            earlier_sample=earlier_sample,
            output=np.ascontiguousarray(data.observable),
            sd_output=self.sd_output,
            scales=pools_struct(list(self.scales.values())),
            scale_coordinate=np.array(list(self.scales), dtype=np.int64),
            prior=_prior_struct(problem, self.sampler),
        )


_COMPILED: WeakKeyDictionary[Problem, _Compiled] = WeakKeyDictionary()


class Objective:
    """One problem's objective. No result depends on an earlier one, and a problem's objectives share arrays."""

    def __init__(self, problem: Problem) -> None:
        if problem not in _COMPILED:
            _COMPILED[problem] = _Compiled(problem)
        self._compiled = _COMPILED[problem]
        self.problem = problem
        self.space = problem.searched
        self.sampler = self._compiled.sampler
        self.scales = self._compiled.scales
        self.struct = self._compiled.struct
        self.terms = self._compiled.terms  # the rows of a Jacobian factor

    def batch(self, q: Floats, rtol: float = TOLERANCE) -> Fits:
        """Evaluate many points [B, K] on all cores. Where the model fails, the value is infinite."""
        return evaluate([self], q, rtol)

    def value(self, q: Floats, rtol: float = TOLERANCE) -> float:
        return float(self.batch(q[None], rtol).value[0])

    def values(self, q: Floats, precision: Precision) -> Floats:
        """Return the values [B] alone at many points [B, K], which saves solving for the sensitivities."""
        plain = copy(self)
        plain.struct = self.struct.replaced(system=system_of(self.problem.model.search, sensitivities=False).struct)
        return descend([plain], q, replace(precision, solves=1)).value

    def score_of(self, fits: Fits, row: int) -> Score:
        """Return how one row of some fits that kept their predictions meets the measurements."""
        count = self.struct.data.count
        predicted = fits.predicted[row, :count].copy()
        scale = fits.scale[row, :count].copy()
        return Score(predicted, self.problem.noise.residuals(predicted), scale, float(fits.nll[row]))

    def point_of(self, fits: Fits, row: int, jacobian_factor: Floats) -> Point:
        """Return one row of some fits in full."""
        score = self.score_of(fits, row)
        return Point(fits.q[row].copy(), float(fits.value[row]), score, fits.gradient[row].copy(), jacobian_factor)

    def at(self, q: Floats, rtol: float = TOLERANCE, expected: bool = False) -> Point:
        """Return one point in full, or raise `SolverError`. With `expected`, the curvature is Fisher's information.

        Parameters that are only a factor on some SDs move to their best values.
        """
        factor = np.zeros((1, self.terms, len(q)))
        fits = evaluate([self], q[None], rtol, expected=expected, keep_predictions=True, jacobian_factor=factor)
        if fits.value[0] == np.inf:
            raise self.sampler.error(fits.failure[0])
        return self.point_of(fits, 0, factor[0])

    def _outputs(self, p: Floats, rtol: float) -> tuple[Floats, Floats]:
        """Return all outputs at the measurements, and what each measurement sees, or raise `SolverError`."""
        data = self.problem.data
        outputs = self.sampler.values(p, rtol)
        predicted = data.pick(outputs)
        if not np.isfinite(predicted).all():
            row = int(np.isfinite(predicted).argmin())
            failure = [OUTPUT_NOT_FINITE, data.time[row], self.sampler.experiment[row], data.observable[row]]
            raise self.sampler.error(np.array(failure, dtype=float))
        return outputs, predicted

    def predicted(self, p: Floats, rtol: float = TOLERANCE) -> Floats:
        """Return the model's values [R] at the searched parameters' values, or raise `SolverError`."""
        return self._outputs(p, rtol)[1]

    def score(self, p: Floats, rtol: float = TOLERANCE) -> Score:
        """Score the searched parameters' values just as they are, or raise `SolverError`."""
        data = self.problem.data
        outputs, predicted = self._outputs(p, rtol)
        formulas = outputs[np.arange(len(data)), self._compiled.sd_output]
        return self.problem.noise.score(predicted, formulas)
