"""Shooting: from each of many starts to the nearest maximum of the likelihood, through the solver.

Every start gets a coarse descent. Only the optima that may be the best are then polished, and each of those once.
Where that is costly or slow, they are only ranked, and `finishing` takes the best of the whole search further.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pinnbio.ode.kernels import status
from pinnbio.optimize.descent import COARSE, FINE, ROUGH, Fits, Precision, TemporaryPriors, descend
from pinnbio.optimize.finishing import POLISH, SAME_OPTIMUM, finished, outcome_of
from pinnbio.optimize.member import AGREEMENT, TIE, Member
from pinnbio.optimize.objective import Objective
from pinnbio.optimize.starts import Start
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints

HEAD_START = replace(COARSE, solves=25)  # most descents end within these, and show the rest what they have to beat
# Steps in one experiment. Most curves take tens, and one that explodes or rings can cost more than all others together.
WILD = 3000
OUT_OF_STEPS = (status.STEP_LIMIT, status.CHATTER, status.NO_STEADY_STATE)  # what too few steps may show as
FEW_WILD = 0.4  # of a later round. Half of it starts from the best optima, so more are wild if those are.
GOOD_FIT = 0.75  # an R² that no curve reaches by averaging over an oscillation
COSTLY = 10_000  # work in one coarse solve, beside which a further batch costs little
QUICK_POLISH = replace(FINE, solves=8)  # twice what it takes at a regular optimum
RANKING = replace(FINE, rtol=1e-6, gain=1e-4, ends_in_valleys=True)  # to a small share of a tie
HOPELESS = 1.0  # in log-likelihood: polishing gains far less, so an optimum this far behind the best stays as it is
EXACT_FIT = 0.01  # of the data's size: residuals this small may be only the coarse solver's error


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

    def _descend_roughly(self, among: Ints, precision: Precision) -> Ints:
        """Begin with plain least squares where the likelihood is anything else, or a start has a temporary prior.

        Return the rows without those that the solver could not manage.
        """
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
        if not rows:
            return among
        fits = self._descend(np.array(rows), precision, rough=True, priors=TemporaryPriors(centre[rows], sd[rows]))
        failed = np.array(rows)[np.isinf(fits.value)]
        return np.setdiff1d(among, failed) if len(failed) else among

    def _can_spare_wild_rows(self, fits: Fits, chunk: int, is_wild: Flags) -> bool:
        """Tell whether several of a chunk's rows agree on a good fit, or few are wild in a later round."""
        rows = np.arange(self._first_row[chunk], self._first_row[chunk + 1])
        best = rows[fits.value[rows].argmin()]
        if np.isfinite(self._earlier_best[best]) and is_wild[rows].mean() < FEW_WILD:
            return True
        if (fits.value[rows] < fits.value[best] + TIE).sum() < AGREEMENT:
            return False
        objective = self._objectives[chunk]
        return objective.problem.noise.r_squared(objective.score_of(fits, best).residuals) > GOOD_FIT

    def _descend_coarsely(self) -> Fits:
        """Descend from every start. Wild ones wait for the others, and stay failed if they are not needed."""
        rows = np.arange(len(self._q))
        self._descend_roughly(rows, _tame(ROUGH))
        fits = self._descend(rows, _tame(HEAD_START), keep_predictions=True)
        self._continue(fits, _unfinished(fits, rows), _tame(COARSE))

        is_wild = np.isin(fits.failure[:, 0], OUT_OF_STEPS)
        for chunk in set(self._chunk[is_wild].tolist()):
            if self._can_spare_wild_rows(fits, chunk, is_wild):
                is_wild[self._first_row[chunk] : self._first_row[chunk + 1]] = False
        rows = np.flatnonzero(is_wild)
        if len(rows):
            rows = self._descend_roughly(rows, ROUGH)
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

    def _is_exact(self, fits: Fits, row: int) -> bool:
        """Tell whether a row's misfit may be only the solver's error, so that no coarse value ranks it."""
        objective = self._objectives[self._chunk[row]]
        return objective.problem.noise.is_within(objective.score_of(fits, row), EXACT_FIT)

    def _polish(self, fits: Fits, rows: Ints) -> list[int]:
        """Descend further from those of the rows that may be the best. Return the ones that stay unpolished."""
        rows = rows[np.isfinite(fits.value[rows])]
        hopeful = rows[fits.value[rows] < self._best(fits)[rows] + HOPELESS]
        quick = hopeful[self._work[hopeful] <= COSTLY * self._solves[hopeful]]
        self._continue(fits, quick, QUICK_POLISH)
        polished = set(quick.tolist()) - set(_unfinished(fits, quick).tolist())
        others = [row for row in rows.tolist() if row not in polished]
        exact = [row for row in others if self._is_exact(fits, row)]
        self._continue(fits, np.array(exact, dtype=np.intp), POLISH)
        unpolished = set(others) - set(exact)
        self._continue(fits, np.array([row for row in hopeful if row in unpolished], dtype=np.intp), RANKING)
        return [row for row in unpolished if np.isfinite(fits.value[row])]

    def members(self) -> list[list[Member]]:
        fits = self._descend_coarsely()
        leaders = self._leaders(fits).tolist()
        unpolished = self._polish(fits, np.unique(leaders))
        outcomes = {row: outcome_of(self._objectives[self._chunk[row]], fits, row) for row in set(leaders)}
        for row in unpolished:
            outcomes[row]["is_polished"] = False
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
    return finished(shoot([[Start(problem, seed, q)]]))[0][0]


def with_others_fitted(problem: Problem, q: Floats, held: Ints) -> Floats:
    """Return the best coordinates near `q`, roughly, with those at the places `held` as they are."""
    is_held = np.isin(np.arange(len(q)), held)
    low, high = (np.where(is_held, q, bound) for bound in problem.searched.bounds)
    return np.asarray(descend([Objective(problem)], q[None], ROUGH, bounds=(low, high), rough=True).q[0])
