"""A rough population fit from one start, and how it compares with others."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.model.equations import free_symbols
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.optimize.member import Member
from pinnbio.population.marginal import MarginalPoint, MixedModel
from pinnbio.population.predictions import SIMULATION_TOLERANCE, predictions_at
from pinnbio.population.starts import Start
from pinnbio.problem.gates import Gate
from pinnbio.problem.problem import Problem
from pinnbio.shapes import GRID_TIMES, Flags, Floats

SAME_ROUGH_FIT = 0.3  # in log-likelihood: rough fits of one optimum differ by less
SAME_TYPICAL_VALUES = 0.5  # in every coordinate: rough fits of one optimum lie closer than this
MIRRORED = 0.05  # in log-likelihood: pooled fits that are this close are the same curve, with other parameters
CLOSE_FIT = 0.05  # of the measurements' variance: if subjects' own curves leave less, no other optimum is worth seeking
FAIR_FIT = 0.5  # and the same where what they leave looks like noise
PATTERN = 0.2  # the correlation of neighbouring residuals from which they do not look like noise


@dataclass(frozen=True, eq=False)
class Attempt:
    """The rough population fit from one start."""

    start: Start
    mixed: MixedModel
    point: MarginalPoint
    failed_gates: dict[str, str]

    @property
    def parameters(self) -> Floats:
        return self.mixed.unknowns.parameters(self.point.theta)

    @property
    def q(self) -> Floats:
        return self.mixed.cohort.problem.coordinates(self.parameters)

    @property
    def _shapes_curve(self) -> Flags:
        unknowns = self.mixed.unknowns
        return ~unknowns.is_variance[unknowns.searched]

    @property
    def distance(self) -> float:
        """The farthest that a typical value has moved from the model file's start, in search coordinates."""
        moves = np.abs(self.q - self.mixed.cohort.problem.searched.centre)
        return float(moves[self._shapes_curve].max(initial=0))

    @property
    def is_accepted(self) -> bool:
        return bool(np.isfinite(self.point.value)) and not self.failed_gates

    @cached_property
    def is_convincing(self) -> bool:
        """Whether the subjects' own curves follow every observable closely, or fairly with residuals like noise."""
        if not self.is_accepted:
            return False
        cohort = self.mixed.cohort
        data = cohort.problem.data
        noise = cohort.problem.noise
        whole = MixedModel(cohort.whole(), self.mixed.unknowns)
        entries = whole.centres(self.point.theta)
        entries[cohort.members] = self.point.posteriors.sites.entries
        residuals = noise.residuals(predictions_at(whole, entries[None], rtol=SIMULATION_TOLERANCE).values[0])
        is_fitted = np.isin(cohort.subject, cohort.members)
        for observable in np.unique(data.observable[is_fitted]):
            rows = is_fitted & (data.observable == observable)
            own = residuals[rows]  # by subject, and then in the order of time
            looks_like_noise = own[1:] @ own[:-1] < PATTERN * (own @ own)
            allowed_share = FAIR_FIT if looks_like_noise else CLOSE_FIT
            if not np.mean(own**2) <= allowed_share * noise.measured[rows].var():
                return False
        return True

    def mirrors(self, other: "Attempt") -> bool:
        """Tell whether both began at the same pooled curve, but with two parameters or more in other places."""
        moved = np.abs(self.q - other.q)[self._shapes_curve] > SAME_TYPICAL_VALUES
        return bool(abs(float(self.start.misfit) - float(other.start.misfit)) < MIRRORED and moved.sum() >= 2)

    def is_at(self, other: "Attempt") -> bool:
        """Tell whether both have reached the same optimum."""
        is_close = np.abs(self.q - other.q).max(initial=0) < SAME_TYPICAL_VALUES
        return bool(is_close and abs(self.point.value - other.point.value) < SAME_ROUGH_FIT)


def failed_gates_of(problem: Problem, parameters: Floats) -> dict[str, str]:
    """Return how the typical subject, with these parameters [P], fails each of the gates that it does not pass."""
    gates = {name: Gate(spec, [problem]) for name, spec in problem.model.spec.gates.items()}
    return Member(problem, 0, parameters=parameters).failed_gates(gates)


def mean_hidden_level(attempt: Attempt) -> float:
    """Return the mean size of the states that no observable reads, each over its own peak, in one experiment."""
    problem = attempt.mixed.cohort.problem
    search = problem.model.search
    is_hidden = np.array([state not in free_symbols(search.outputs) for state in search.states])
    sampler = Sampler.grid(problem, search, problem.times(GRID_TIMES), problem.data.conditions[:1])
    try:
        states = np.abs(sampler.states(attempt.parameters[problem.model.searched]))[:, is_hidden]
    except SolverError:
        return np.inf
    peaks = states.max(axis=0)
    return float((states.mean(axis=0)[peaks > 0] / peaks[peaks > 0]).sum())
