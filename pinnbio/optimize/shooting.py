"""Shooting: from each of many starts to the nearest maximum of the likelihood, through the solver.

Every start gets a coarse descent. Only the optima that may be the best are then polished, and each of those once.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pinnbio.ode.kernels import status
from pinnbio.optimize.descent import COARSE, FINE, ROUGH, Fits, Precision, TemporaryPriors, descend
from pinnbio.optimize.member import AGREEMENT, TIE, Member
from pinnbio.optimize.objective import Objective
from pinnbio.optimize.starts import Start
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints

HEAD_START = replace(COARSE, solves=25)  # most descents end within these, and show the rest what they have to beat
# Steps in one experiment. Most curves take tens, and one that explodes or rings can cost more than all others together.
WILD = 3000
OUT_OF_STEPS = (status.STEP_LIMIT, status.CHATTER, status.NO_STEADY_STATE)  # what too few steps may show as
GOOD_FIT = 0.75  # an R² that no curve reaches by averaging over an oscillation
# Each tenfold of accuracy nearly doubles the cost of a solve. So where solves are costly, polishing rises through these
# precisions, and an optimum drops out once it is clearly not the best.
FIRST_POLISHES = (replace(FINE, rtol=1e-6, gain=1e-4), replace(FINE, rtol=1e-7, gain=1e-5))
COSTLY = 10_000  # work in one coarse solve, beside which a further batch costs little
# In a very stiff model, rounding can make a solve at the full tolerance a hundred times as dear as at those. So past
# this much work in one coarse solve, the full tolerance takes only the last steps.
DEAR = 50_000
LAST_STEPS = replace(FINE, solves=4)
SAME_OPTIMUM = 0.01  # in every coordinate: ends of coarse descents that are this close would be polished to one
HOPELESS = 1.0  # in log-likelihood: polishing gains far less, so an optimum this far behind the best stays as it is
EXACT_FIT = 0.01  # of the data's size: residuals this small may be only the coarse solver's error
NO_EFFECT = 1e-2  # in standard errors: what a factor of e in an idle parameter does to the fit


def _tame(precision: Precision) -> Precision:
    return replace(precision, first_steps=WILD)


def _unfinished(fits: Fits, rows: Ints) -> Ints:
    return rows[np.isfinite(fits.value[rows]) & (fits.converged[rows] == 0)]


class _Batch:
    """The descents of some chunks of starts, which have equally many coordinates."""

    def __init__(self, chunks: Sequence[Sequence[Start]]) -> None:
        self._objectives = [Objective(chunk[0].problem) for chunk in chunks]
        self._starts = [start for chunk in chunks for start in chunk]
        sizes = [len(chunk) for chunk in chunks]
        self._chunk = np.arange(len(chunks)).repeat(sizes)
        self._first_row = np.cumsum([0, *sizes])
        self._q = np.array([start.q for start in self._starts])
        self._earlier_best = np.array([start.best for start in self._starts])
        self._solves = np.zeros(len(self._q), dtype=np.int64)
        self._work = np.zeros(len(self._q), dtype=np.int64)

    def _descend(self, rows: Ints, precision: Precision, **options: Any) -> Fits:
        fits = descend(self._objectives, self._q[rows], precision, owner=self._chunk[rows], **options)
        self._q[rows] = fits.q
        self._solves[rows] += fits.solves
        self._work[rows] += fits.work
        return fits

    def _continue(self, fits: Fits, rows: Ints, precision: Precision) -> None:
        """Descend further from these rows, and put what is found in their place among the fits."""
        if not len(rows):
            return
        further = self._descend(rows, precision, rivals=self._best(fits)[rows], keep_predictions=True)
        for old, new in zip(vars(fits).values(), vars(further).values(), strict=True):
            old[rows] = new

    def _best(self, fits: Fits) -> Floats:
        """Return for each row the best value of its chunk, or of an earlier round."""
        in_chunk = np.minimum.reduceat(fits.value, self._first_row[:-1])[self._chunk]
        return np.minimum(in_chunk, self._earlier_best)

    def _descend_roughly(self, among: Ints, precision: Precision) -> None:
        """Begin with plain least squares where the likelihood is anything else, or a start has a temporary prior."""
        centre = np.zeros_like(self._q)
        sd = np.full_like(self._q, np.inf)
        rows = []
        for row in among.tolist():
            start = self._starts[row]
            if start.prior is not None:
                centre[row] = start.prior.centre
                sd[row] = start.prior.sd
            if start.prior is not None or not start.problem.noise.is_least_squares:
                rows.append(row)
        if rows:
            self._descend(np.array(rows), precision, rough=True, priors=TemporaryPriors(centre[rows], sd[rows]))

    def _is_settled(self, fits: Fits, chunk: int) -> bool:
        """Tell whether several of a chunk's rows agree on a good fit."""
        rows = np.arange(self._first_row[chunk], self._first_row[chunk + 1])
        best = rows[fits.value[rows].argmin()]
        if (fits.value[rows] < fits.value[best] + TIE).sum() < AGREEMENT:
            return False
        objective = self._objectives[chunk]
        return objective.problem.noise.r_squared(objective.score_of(fits, best).residuals) > GOOD_FIT

    def _descend_coarsely(self) -> Fits:
        """Descend from every start. Wild ones wait for the others, and stay failed if those agree on a good fit."""
        rows = np.arange(len(self._q))
        self._descend_roughly(rows, _tame(ROUGH))
        fits = self._descend(rows, _tame(HEAD_START), keep_predictions=True)
        self._continue(fits, _unfinished(fits, rows), _tame(COARSE))

        wild = [row for row, failure in enumerate(fits.failure[:, 0].tolist()) if failure in OUT_OF_STEPS]
        rows = np.array([row for row in wild if not self._is_settled(fits, self._chunk[row])], dtype=np.intp)
        if len(rows):
            self._descend_roughly(rows, ROUGH)
            self._continue(fits, rows, HEAD_START)
            self._continue(fits, _unfinished(fits, rows), COARSE)
        return fits

    def _leaders(self, fits: Fits) -> Ints:
        """Return for each row the best row of its chunk that has reached the same optimum."""
        leaders = np.arange(len(self._q))
        for first, end in zip(self._first_row, self._first_row[1:], strict=False):
            ranked = first + fits.value[first:end].argsort(kind="stable")
            q = self._q[ranked]
            is_same = np.abs(q[:, None] - q).max(axis=2, initial=0) < SAME_OPTIMUM
            leaders[ranked] = ranked[is_same.argmax(axis=1)]
        return leaders[leaders]

    def _contenders(self, fits: Fits, rows: Ints, limits: Floats) -> Ints:
        """Return the rows whose values are below their limits [B], or whose misfit may be only the solver's error."""

        def is_exact(row: int) -> bool:
            objective = self._objectives[self._chunk[row]]
            return objective.problem.noise.is_within(objective.score_of(fits, row), EXACT_FIT)

        solved = rows[np.isfinite(fits.value[rows])].tolist()
        return np.array([row for row in solved if fits.value[row] < limits[row] or is_exact(row)], dtype=np.intp)

    def _polish(self, fits: Fits, rows: Ints) -> None:
        work_per_solve = self._work / self._solves
        self._continue(fits, rows[work_per_solve[rows] <= COSTLY], FINE)
        rows = rows[work_per_solve[rows] > COSTLY]
        if not len(rows):
            return
        for precision in FIRST_POLISHES:
            self._continue(fits, rows, precision)
            rows = self._contenders(fits, rows, np.minimum(self._best(fits) + TIE, self._earlier_best))
        self._continue(fits, rows[work_per_solve[rows] <= DEAR], FINE)
        self._continue(fits, rows[work_per_solve[rows] > DEAR], LAST_STEPS)

    def _outcome(self, fits: Fits, row: int) -> dict[str, Any]:
        """Return the fields of the members that end where this row does."""
        objective = self._objectives[self._chunk[row]]
        if not np.isfinite(fits.value[row]):
            return {"detail": str(objective.sampler.error(fits.failure[row]))}
        return {
            "status": "ok",
            "parameters": objective.problem.all_parameters(fits.q[row]),
            "score": objective.score_of(fits, row),
            "value": float(fits.value[row]),
            "idle": bool(fits.curvature[row].diagonal().min(initial=np.inf) < NO_EFFECT**2),
            "is_in_a_valley": bool(np.linalg.eigvalsh(fits.curvature[row]).min(initial=np.inf) / 2 < TIE),
        }

    def members(self) -> list[list[Member]]:
        fits = self._descend_coarsely()
        leaders = self._leaders(fits).tolist()
        self._polish(fits, self._contenders(fits, np.unique(leaders), self._best(fits) + HOPELESS))
        outcomes = {row: self._outcome(fits, row) for row in set(leaders)}
        members = []
        for chunk, objective in enumerate(self._objectives):
            rows = range(self._first_row[chunk], self._first_row[chunk + 1])
            before = objective.problem.all_parameters(np.array([self._starts[row].q for row in rows]))
            members.append(
                [self._member(row, own, outcomes[leaders[row]]) for row, own in zip(rows, before, strict=True)]
            )
        return members

    def _member(self, row: int, before: Floats, outcome: dict[str, Any]) -> Member:
        start = self._starts[row]
        costs: dict[str, Any] = {"solves": int(self._solves[row]), "work": int(self._work[row])}
        return Member(start.problem, start.seed, route=start.route, before=before, **costs, **outcome)


def shoot(chunks: Sequence[Sequence[Start]]) -> list[list[Member]]:
    """Return a member for each start. The starts of a chunk are of one problem, and chunks share nothing."""
    by_size: dict[int, list[int]] = {}
    for place, chunk in enumerate(chunks):
        by_size.setdefault(len(chunk[0].q), []).append(place)
    members: list[list[Member]] = [[] for _ in chunks]
    for places in by_size.values():
        for place, own in zip(places, _Batch([chunks[place] for place in places]).members(), strict=True):
            members[place] = own
    return members


def refined(problem: Problem, q: Floats, seed: int = 0) -> Member:
    """Return the member that descends from the coordinates `q`."""
    return shoot([[Start(problem, seed, q)]])[0][0]


def with_others_fitted(problem: Problem, q: Floats, held: Ints) -> Floats:
    """Return the best coordinates near `q`, roughly, with those at the places `held` as they are."""
    is_held = np.isin(np.arange(len(q)), held)
    low, high = (np.where(is_held, q, bound) for bound in problem.searched.bounds)
    return np.asarray(descend([Objective(problem)], q[None], ROUGH, bounds=(low, high), rough=True).q[0])
